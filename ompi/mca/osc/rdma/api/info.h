/* A window's info keys. Values are read in any letter case, and spaces around them are ignored. */
#ifndef ORIEL_OSC_API_INFO_H
#define ORIEL_OSC_API_INFO_H

#include "ompi/mca/osc/rdma/api/module.h"

bool oriel_info_flag(opal_info_t *info, const char *key, bool otherwise);

/** The alignment that mpi_minimum_memory_alignment asks for, if more than `least`. */
size_t oriel_info_alignment(opal_info_t *info, size_t least);

/** Whether mpi_accumulate_granularity asks for no more than one element at a time. */
bool oriel_info_is_elementwise(opal_info_t *info);

/** The object that oriel_info_subscribe takes over, made while the window can still fail; or NULL.
 */
opal_info_t *oriel_info_prepare(void);

/** Give the window the keys that it knows, with their values in effect, and follow their changes.
 */
void oriel_info_subscribe(ompi_win_t *win, opal_info_t *info, opal_info_t *fresh,
                          bool noncontiguous);

/** Before the host destroys the window. */
void oriel_info_unsubscribe(ompi_win_t *win);

void oriel_info_init(void);
void oriel_info_finalize(void);

#endif /* ORIEL_OSC_API_INFO_H */
