/* The audit's record of the locks that this process holds or waits for, in all windows.
 *
 * A wait that lasts osc_rdma_audit_lock_seconds is reported from the progress loop, with the locks
 * that are held meanwhile. Each rank of a deadlock so names its own link of the cycle, and needs no
 * answer from the others. Any thread may call these.
 */
#ifndef ORIEL_OSC_TOOLS_LOCK_WAITS_H
#define ORIEL_OSC_TOOLS_LOCK_WAITS_H

#include <stdbool.h>

struct ompi_win_t;

typedef struct oriel_lock_record oriel_lock_record_t;

void oriel_lock_waits_init(void);
void oriel_lock_waits_finalize(void);

/** Around the wait for a lock. `made_at` is the call site that tells a window without a name from
 *  others, and `rank` is ORIEL_ALL_RANKS for MPI_Win_lock_all. */
oriel_lock_record_t *oriel_lock_waits_begin(const struct ompi_win_t *win, const void *made_at,
                                            int rank, bool exclusive);
void oriel_lock_waits_end(oriel_lock_record_t *record, bool granted);

/** Forget the window's lock on `rank`, or with ORIEL_ALL_RANKS all of its locks. */
void oriel_lock_waits_release(const struct ompi_win_t *win, int rank);

#endif /* ORIEL_OSC_TOOLS_LOCK_WAITS_H */
