/* A pointer into a dynamic window: a rank and an address in one word, so that one atomic operation
 * replaces both. */
#ifndef LINK_H
#define LINK_H

#include "example.h"

typedef uint64_t link_t;
enum { NO_LINK = 0, ADDRESS_BITS = 48 };

static inline link_t link_to(int rank, MPI_Aint address)
{
    expect(rank >> (64 - ADDRESS_BITS) == 0 && address >> ADDRESS_BITS == 0,
           "a rank or an address does not fit in a link");
    return (link_t) rank << ADDRESS_BITS | (link_t) address;
}

static inline int rank_of(link_t link)
{
    return (int) (link >> ADDRESS_BITS);
}

static inline MPI_Aint address_of(link_t link)
{
    return (MPI_Aint) (link & ((UINT64_C(1) << ADDRESS_BITS) - 1));
}

/* Reads what a link points to, inside a passive epoch. */
static inline void link_read(link_t link, void *copy, int bytes, MPI_Win window)
{
    MPI_Get(copy, bytes, MPI_BYTE, rank_of(link), address_of(link), bytes, MPI_BYTE, window);
    MPI_Win_flush(rank_of(link), window);
}

#endif /* LINK_H */
