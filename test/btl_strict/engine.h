/* The device's own thread: it lands the operations of an origin that has stopped making progress.
 *
 * It looks about once a millisecond while operations are being posted, and sleeps otherwise.
 */
#ifndef STRICT_ENGINE_H
#define STRICT_ENGINE_H

void strict_engine_start(void);
void strict_engine_stop(void);

/** Call after posting. A system call only if the thread sleeps. */
void strict_engine_notify(void);

#endif /* STRICT_ENGINE_H */
