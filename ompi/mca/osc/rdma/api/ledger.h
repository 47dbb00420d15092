/* The ledger: this process's windows, and the sum of the tallies of those that are gone.
 *
 * Callers hold the process lock.
 */
#ifndef ORIEL_LEDGER_H
#define ORIEL_LEDGER_H

#include "ompi/mca/osc/rdma/api/module.h"

typedef void oriel_module_visitor_t(oriel_module_t *module);

void oriel_ledger_enter(oriel_module_t *module);

/** For a window that was entered and is about to be destroyed. */
void oriel_ledger_strike(oriel_module_t *module);

/** Show `witness` each window that is struck from now on. */
void oriel_ledger_watch(oriel_module_visitor_t *witness);

void oriel_ledger_visit(oriel_module_visitor_t *visitor);

/** All zeros if `win` has been freed, or is another component's. */
oriel_tally_t oriel_ledger_tally(const ompi_win_t *win);

/** All that this process has done. */
oriel_tally_t oriel_ledger_total(void);

#endif /* ORIEL_LEDGER_H */
