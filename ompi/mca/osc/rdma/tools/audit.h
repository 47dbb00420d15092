/* The audit: a second function table, which watches the program around each call of the first.
 *
 * It is for all windows of a process or for none, since osc/monitoring keeps one table for all.
 */
#ifndef ORIEL_OSC_TOOLS_AUDIT_H
#define ORIEL_OSC_TOOLS_AUDIT_H

#include "ompi/mca/osc/rdma/api/module.h"

/** All do nothing without osc_rdma_audit. */
void oriel_audit_init(void);
void oriel_audit_finalize(void);

/** For a window that has just been made, with the arguments that made it. */
void oriel_audit_open(oriel_module_t *module, void *const *base, size_t size);

#endif /* ORIEL_OSC_TOOLS_AUDIT_H */
