/* The part of libxpmem's interface that Oriel uses, so that building needs no header of XPMEM's.
 * Each call returns -1 and sets errno on failure. */
#ifndef ORIEL_XPMEM_API_H
#define ORIEL_XPMEM_API_H

#include <stddef.h>
#include <stdint.h>

#define ORIEL_XPMEM_LIBRARY "libxpmem.so.0"

/** As a segment's size: up to the end of the address space. */
#define ORIEL_XPMEM_ALL SIZE_MAX

enum { ORIEL_XPMEM_PERMIT_MODE = 1, ORIEL_XPMEM_READ_WRITE = 2 };

typedef struct {
    int64_t permit;
    int64_t offset; /* in the permit's segment; whole pages */
} oriel_xpmem_address_t;

/* X(result, name, parameters) for each function xpmem_NAME. */
#define ORIEL_XPMEM_CALLS(X)                                                           \
    X(int64_t, make, (void *start, size_t size, int permit_type, void *mode))          \
    X(int64_t, get, (int64_t segment, int access, int permit_type, void *unused))      \
    X(int, release, (int64_t permit))                                                  \
    X(void *, attach, (oriel_xpmem_address_t address, size_t size, void *fixed_start)) \
    X(int, detach, (void *start))

#endif /* ORIEL_XPMEM_API_H */
