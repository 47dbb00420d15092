/* GPU memory: the one interface to it, and noticing that a process may have some.
 *
 * Addresses are integers, since a processor must never follow one that is a GPU's. `find` may be
 * called from any thread at any time; the caller serializes all other calls. None needs or changes
 * the calling thread's current context.
 */
#ifndef ORIEL_GPU_H
#define ORIEL_GPU_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t base, length;
    uint64_t identity;  /* never that of another allocation of this process; 0 if unknown */
    bool managed;       /* it migrates, so neither a peer nor a NIC can be given it */
    bool adopted;       /* the program's blocking copies to it are complete when they return */
    const char *defect; /* why neither the processor nor the driver can reach it, or NULL */
    int ordinal;
    void *context; /* the driver's own */
} oriel_gpu_allocation_t;

/** `count` rows of `length` bytes. With more than one, no pitch is less than the length. */
typedef struct {
    uint64_t to, from;
    uint64_t to_pitch, from_pitch;
    uint64_t length, count;
} oriel_gpu_rows_t;

/** What another process of the node needs to map an allocation. */
typedef struct {
    unsigned char bytes[64];
} oriel_gpu_handle_t;

typedef struct {
    uint64_t address;
    void *context; /* the only one in which it can be used or closed, whatever `find` says */
} oriel_gpu_opened_t;

typedef struct {
    /** The allocation that holds `address`. False for the processor's memory, pinned or not. */
    bool (*find)(uint64_t address, oriel_gpu_allocation_t *found);
    /** Let it be `adopted`; failing that, wait for the blocking copies that have returned so far.
     */
    void (*adopt)(const oriel_gpu_allocation_t *allocation);
    /** Start a copy, of which one side or both lie in one allocation each; `near` is one of those.
     *  False if it is turned down as a whole, as one across the bounds of pinned memory is. */
    bool (*copy)(const oriel_gpu_allocation_t *near, const oriel_gpu_rows_t *rows);
    /** Complete all copies. Returns NULL, or why one that was started since the last call failed.
     */
    const char *(*finish)(void);
    /** Speed up copies of host memory that stays for good. May be repeated, and may do nothing. */
    void (*pin)(const oriel_gpu_allocation_t *near, void *memory, size_t bytes);

    /* These three are NULL without IPC. */
    bool (*export)(const oriel_gpu_allocation_t *allocation, oriel_gpu_handle_t *handle);
    /** Map a peer's allocation on the GPU of `near`, or if that is NULL on one that is in use. */
    bool (*open)(const oriel_gpu_handle_t *handle, const oriel_gpu_allocation_t *near,
                 oriel_gpu_opened_t *opened);
    void (*close)(const oriel_gpu_opened_t *opened);
} oriel_gpu_driver_t;

/** NULL until one has been found; it then stays. */
extern const oriel_gpu_driver_t *_Atomic oriel_gpu;

/** Take `preferred`, or if that is NULL the CUDA driver, should the process have loaded it. */
void oriel_gpu_start(const oriel_gpu_driver_t *preferred);

/* A program may load its driver between any two MPI calls, and asking the loader costs more than an
 * operation. But the loader appends to a list, so an empty library is kept at the end of that, and
 * this points to its link. The caller serializes the next four functions. */
extern void *const volatile *oriel_gpu_watch;

/** From now on, take all memory for the host's. */
void oriel_gpu_ignore(void);

/** False only if the process has no GPU memory. */
static inline bool oriel_gpu_is_possible(void)
{
    return __builtin_expect(*oriel_gpu_watch != NULL, 0);
}

/** Whether there is a driver, counting libraries loaded since the last call. Loads none. */
bool oriel_gpu_notice(void);

static inline bool oriel_gpu_is_present(void)
{
    return oriel_gpu_is_possible() && oriel_gpu_notice();
}

/** As `find`, with the driver that has been noticed, if any. */
static inline bool oriel_gpu_find(uint64_t address, oriel_gpu_allocation_t *found)
{
    const oriel_gpu_driver_t *driver = oriel_gpu;
    if (driver == NULL || !driver->find(address, found)) {
        return false;
    }
    /* Without bounds it is still not the processor's, but nobody else can be given it. */
    if (address - found->base >= found->length) {
        found->base = address;
        found->length = UINT64_MAX - address;
        found->identity = 0;
    }
    return true;
}

/** Whether others may be given these bytes, which begin in it, and know them by its identity. */
static inline bool oriel_gpu_vouches_for(const oriel_gpu_allocation_t *allocation, uint64_t address,
                                         uint64_t length)
{
    return allocation->identity != 0 && !allocation->managed
           && length <= allocation->base + allocation->length - address;
}

#endif /* ORIEL_GPU_H */
