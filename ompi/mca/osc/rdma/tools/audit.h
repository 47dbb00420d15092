/* The audit: a second function table, which watches the program around each call of the first.
 *
 * It is for all windows of a process or for none, since osc/monitoring keeps one table for all.
 */
#ifndef ORIEL_OSC_TOOLS_AUDIT_H
#define ORIEL_OSC_TOOLS_AUDIT_H

#include "ompi/mca/osc/rdma/api/module.h"

/** Both do nothing without osc_rdma_audit. The second is for a window that has just been made. */
void oriel_audit_init(void);
void oriel_audit_open(oriel_module_t *module);

#endif /* ORIEL_OSC_TOOLS_AUDIT_H */
