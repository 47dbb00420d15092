/* Shortages that no call can report, met while serving another rank. Other threads and processes
 * may soon free what is lacking, so it is sought for a while; after that the job ends, since the
 * other rank would wait for ever.
 */
#ifndef ORIEL_SHORTAGE_H
#define ORIEL_SHORTAGE_H

#include <stddef.h>
#include <stdint.h>

/** Note one more failure. `since` is 0 before the first. */
void oriel_shortage_endure(uint64_t *since, const char *cause);

/** malloc for a message that has arrived or been numbered; never NULL. */
void *oriel_shortage_malloc(size_t bytes);

#endif /* ORIEL_SHORTAGE_H */
