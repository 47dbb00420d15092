/* What kind of mappings a range of this process lies in, found without touching it. */
#ifndef ORIEL_PRIVATE_MEMORY_H
#define ORIEL_PRIVATE_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/** Whether all these bytes are mapped privately, for reading and writing. Any thread may ask.
 *
 *  From Linux 6.11 the kernel tells that for each mapping. An older one only lists them all, so the
 *  list is kept while the sizes of all mappings, and of the private and writable ones, stay the
 *  same. That misses changes which cancel out in both. */
bool oriel_memory_is_private_and_writable(uint64_t start, uint64_t length);

#endif /* ORIEL_PRIVATE_MEMORY_H */
