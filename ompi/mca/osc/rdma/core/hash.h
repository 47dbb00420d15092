/* Names as numbers, for ranks to compare (FNV-1a). */
#ifndef ORIEL_HASH_H
#define ORIEL_HASH_H

#include <stdint.h>

#define ORIEL_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t oriel_hash_text(uint64_t hash, const char *text)
{
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char) *text) * UINT64_C(0x100000001b3);
    }
    return hash;
}

#endif /* ORIEL_HASH_H */
