/* Assertions. They are active only where ORIEL_ENABLE_DEBUG is 1, as in the sanitized tests. */
#ifndef ORIEL_DEBUG_H
#define ORIEL_DEBUG_H

#ifndef ORIEL_ENABLE_DEBUG
#define ORIEL_ENABLE_DEBUG 0
#endif

#if ORIEL_ENABLE_DEBUG

#include <stdio.h>
#include <stdlib.h>

__attribute__((cold)) _Noreturn static inline void oriel_assert_failed(const char *file, int line,
                                                                       const char *condition)
{
    (void) fprintf(stderr, "%s:%d: Oriel's assertion failed: %s\n", file, line, condition);
    abort();
}

#define ORIEL_ASSERT(condition) \
    ((condition) ? (void) 0 : oriel_assert_failed(__FILE__, __LINE__, #condition))

#else

/* The condition is compiled, so that its variables count as used, but never evaluated. */
#define ORIEL_ASSERT(condition) ((void) (0 && (condition)))

#endif

#endif /* ORIEL_DEBUG_H */
