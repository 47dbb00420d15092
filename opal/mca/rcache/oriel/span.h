/* Spans: half-open, non-empty ranges of addresses. */
#ifndef ORIEL_SPAN_H
#define ORIEL_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t start, end;
} oriel_span_t;

#define ORIEL_SPAN_ALL ((oriel_span_t){0, UINTPTR_MAX})

static inline size_t oriel_span_size(oriel_span_t span)
{
    return span.end - span.start;
}

static inline bool oriel_span_covers(oriel_span_t outer, oriel_span_t inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/** The smallest span that covers both. */
static inline oriel_span_t oriel_span_join(oriel_span_t a, oriel_span_t b)
{
    return (oriel_span_t){a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
}

/** The part that both have. They must overlap. */
static inline oriel_span_t oriel_span_clip(oriel_span_t a, oriel_span_t b)
{
    return (oriel_span_t){a.start > b.start ? a.start : b.start, a.end < b.end ? a.end : b.end};
}

/** Rounded outward to multiples of `unit`, a power of two. */
static inline oriel_span_t oriel_span_align(oriel_span_t span, size_t unit)
{
    return (oriel_span_t){span.start & ~(unit - 1), (span.end + unit - 1) & ~(unit - 1)};
}

#endif /* ORIEL_SPAN_H */
