/* The progress thread, which serves other nodes' batches while the program computes.
 *
 * It only calls the host's progress, which the component has made thread-safe for it. Callers hold
 * the process lock.
 */
#ifndef ORIEL_THREAD_H
#define ORIEL_THREAD_H

/** Start it, if it is wanted and not running. Returns 0 or an errno value. */
int oriel_thread_start(void);

/** Drops the lock while the thread ends. */
void oriel_thread_stop(void);

#endif /* ORIEL_THREAD_H */
