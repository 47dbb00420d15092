/* A stand-in for the CUDA driver, for tests on machines without a GPU.
 *
 * It keeps to the documentation where that is hardest on a caller. Its memory faults when a
 * processor touches it, the lowest free address is reused at once, and a copy happens as late as it
 * may. What a real driver reports, it reports; on what is undefined, it ends the process.
 */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "test/gpu/cuda_calls.h"

#pragma GCC visibility push(default)
#define PROTOTYPE(name, parameters) unsigned name parameters;
ALL_CUDA_CALLS(PROTOTYPE)
standin_bus_address_t standin_bus_address;
standin_mappings_t standin_mappings;
standin_claim_t standin_claim;
#pragma GCC visibility pop

enum { GPUS = 2 };

typedef struct CUctx_st {
    unsigned long long id; /* 0 while it is not active */
    int ordinal;
} context_t;

typedef enum { PLAIN, MANAGED, POOLED, IMPORTED, PINNED, MAPPED } kind_t;

/** What an IPC handle says of an allocation. */
typedef struct {
    uint64_t base, length, inode;
    pid_t pid;
    int fd;
} source_t;

typedef struct allocation {
    uint64_t base, length;
    unsigned long long id;
    kind_t kind;
    context_t *context;
    bool syncs_memops;
    source_t source;
    unsigned opens;
    struct allocation *next;
    bool is_on_host; /* but only for a GPU to reach */
} allocation_t;

/** Begins each call: holds the driver's lock until it returns, and returns unless the driver is
 *  initialized and, with `needs_context`, the thread has a live context. */
#define ENTER(needs_context)                                                             \
    __attribute__((cleanup(driver_leave))) unsigned entry = driver_enter(needs_context); \
    if (entry != ORIEL_CUDA_SUCCESS) {                                                   \
        return entry;                                                                    \
    }

unsigned driver_enter(bool needs_context);
void driver_leave(const unsigned *entry);
context_t *current_context(void);
_Noreturn void undefined(const char *what);

bool memory_start(void);
/** NULL for pageable host memory, and for a device address that is not allocated. */
allocation_t *allocation_at(uint64_t address);
/** Takes over the descriptor. NULL on failure. */
allocation_t *allocation_map_at(kind_t kind, uint64_t base, source_t source);
/** Likewise, at the lowest free address. */
allocation_t *allocation_map(kind_t kind, source_t source);
void allocation_release(allocation_t *allocation);
allocation_t *first_allocation(void);

source_t source_create(size_t bytes);

/** Reservations lie in addresses of their own, each in a slot of one size. */
enum { RESERVATIONS = 16, RESERVATION_BYTES = 16 << 20 };
uint64_t first_reservation(void);
/** The start of the reservation that holds `address`, or 0. */
uint64_t reservation_at(uint64_t address, size_t *length);

/** Carry out the copies of the current context's default stream. */
void default_stream_drain(void);
/** Carry out the copies of all streams. */
void streams_drain(void);
bool streams_use(const allocation_t *allocation);

#endif /* STANDIN_DRIVER_H */
