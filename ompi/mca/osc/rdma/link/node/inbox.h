/* The mailbox route at the target: serve the batches that neighbors have posted.
 *
 * Their origins have checked them against this process's tables. Callers hold the process lock.
 */
#ifndef ORIEL_INBOX_H
#define ORIEL_INBOX_H

#include "opal/mca/common/oriel/shmem/proc.h"

void oriel_inbox_open(oriel_proc_t *own_peer);

/** Drop the channel of a process that has gone. False if that must be tried again later. */
bool oriel_inbox_forget(const oriel_proc_t *origin);

/** Returns the number of batches served. */
int oriel_inbox_poll(void);

#endif /* ORIEL_INBOX_H */
