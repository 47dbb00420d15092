/* Size classes: 1 to 8 units, then four to each doubling (10, 12, 14, 16, 20, 24 ...).
 *
 * Rounding up to a class wastes under a fifth, and keeps a multiple of a power of two a multiple.
 */
#ifndef ORIEL_SIZE_CLASS_H
#define ORIEL_SIZE_CLASS_H

#include <stddef.h>

/** The smallest class that holds `units`, which is at least 1. */
static inline unsigned oriel_size_class(size_t units)
{
    size_t last = units - 1;
    if (last < 8) {
        return (unsigned) last;
    }
    unsigned step_bits = 61 - (unsigned) __builtin_clzll(last);
    return 4 * step_bits + (unsigned) (last >> step_bits);
}

static inline size_t oriel_size_class_units(unsigned size_class)
{
    if (size_class < 8) {
        return size_class + 1;
    }
    return (size_t) (size_class % 4 + 5) << (size_class / 4 - 1);
}

#endif /* ORIEL_SIZE_CLASS_H */
