/* The profile: a function table in front of a window's own, which times each call for the report.
 *
 * It passes calls on to the table that it finds, which may be the audit's. Like that, it is for all
 * windows of a process or for none.
 */
#ifndef ORIEL_OSC_TOOLS_PROFILE_H
#define ORIEL_OSC_TOOLS_PROFILE_H

#include "ompi/mca/osc/rdma/api/module.h"
#include "ompi/mca/osc/rdma/tools/summary.h"

/** For a window with `size` bytes here, inside the call that began making it at `start_ns`. */
void oriel_profile_open(oriel_module_t *module, size_t size, uint64_t start_ns);

/** Fill in the row's `creation` and `usage`. No other thread is in a call on the window. */
void oriel_profile_read(const oriel_module_t *module, oriel_row_t *row);

#endif /* ORIEL_OSC_TOOLS_PROFILE_H */
