/* GPU memory: finding a driver, telling GPU memory from host (CPU) memory, and copying it.
 *
 * GPU addresses are integers, since the CPU must never follow one. The caller
 * serializes the driver's calls other than `find` and `export_dmabuf`; all else here may be called
 * from any thread. No call needs or changes the calling thread's current CUDA context.
 */
#ifndef ORIEL_GPU_H
#define ORIEL_GPU_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** One allocation of GPU memory, as the driver describes it. */
typedef struct {
    uint64_t base, length;
    uint64_t identity;  /* a number that no other allocation of this process has; 0 if unknown */
    bool managed;       /* it migrates, so neither another process nor a NIC can be given it */
    bool syncs_memops;  /* the program's blocking copies to it are complete when they return */
    bool unknown;       /* after a failed `find`: the driver has not allocated or pinned it */
    const char *defect; /* why neither the CPU nor the driver can reach it, or NULL */
    int ordinal;        /* of its GPU */
    void *context;      /* the driver's own */
} oriel_gpu_allocation_t;

/** A strided copy: `count` rows of `length` bytes, each a pitch after the last. With more than one
 *  row, no pitch is less than the length. */
typedef struct {
    uint64_t to, from;
    uint64_t to_pitch, from_pitch;
    uint64_t length, count;
} oriel_gpu_rows_t;

/** An IPC handle: what another process of the node needs to map an allocation. */
typedef struct {
    unsigned char bytes[64];
} oriel_gpu_handle_t;

/** Another process's allocation, mapped here from its IPC handle. */
typedef struct {
    uint64_t address;
    void *context; /* the only one in which it can be used or closed, whatever `find` says */
} oriel_gpu_opened_t;

/** A GPU driver. `near` is an allocation on whose GPU the call should work. */
typedef struct {
    /** Describe the allocation that holds `address`. False for host memory, pinned or not. */
    bool (*find)(uint64_t address, oriel_gpu_allocation_t *found);
    /** Make the program's blocking copies to an allocation complete before they return, from now
     *  on. If the driver refuses that, wait for those that have returned so far. */
    void (*sync_memops)(const oriel_gpu_allocation_t *allocation);
    /** Start a copy. Each side is host memory or lies in one allocation, and `near` is one of
     * those. False if it is turned down as a whole, as one across the bounds of pinned memory is.
     */
    bool (*copy)(const oriel_gpu_allocation_t *near, const oriel_gpu_rows_t *rows);
    /** Wait for all copies. Returns NULL, or why one that was started since the last call failed.
     */
    const char *(*finish)(void);
    /** Pin host memory that is never freed, to speed up copies. May be repeated, or do nothing. */
    void (*pin)(const oriel_gpu_allocation_t *near, void *memory, size_t bytes);

    /* These three are NULL without IPC. */
    bool (*export)(const oriel_gpu_allocation_t *allocation, oriel_gpu_handle_t *handle);
    /** Map another process's allocation. With a NULL `near`, on any GPU that is in use. */
    bool (*open)(const oriel_gpu_handle_t *handle, const oriel_gpu_allocation_t *near,
                 oriel_gpu_opened_t *opened);
    void (*close)(const oriel_gpu_opened_t *opened);

    /** A dma-buf of whole pages of an allocation, as a descriptor that the caller closes; or -1.
     * May be NULL. */
    int (*export_dmabuf)(const oriel_gpu_allocation_t *allocation, uint64_t pages, size_t bytes);
} oriel_gpu_driver_t;

/** The driver in use. NULL until one has been found; it then stays. */
extern const oriel_gpu_driver_t *_Atomic oriel_gpu;

/** The CUDA driver, if the process has loaded one other than the toolkit's stub; else NULL. It then
 *  stays loaded. */
const oriel_gpu_driver_t *oriel_cuda_if_loaded(void);

/** The driver that goes through Open MPI 5's accelerator framework. NULL if that has selected no
 *  accelerator, or CUDA, which is better used directly for its IPC and copies of rows. */
const oriel_gpu_driver_t *oriel_compat_accelerator(void);

/** At start-up: use `preferred`, or if that is NULL the CUDA driver, once the process loads it. */
void oriel_gpu_start(const oriel_gpu_driver_t *preferred);

/** Make oriel_gpu_is_possible false from now on, even if another component calls oriel_gpu_start.
 */
void oriel_gpu_ignore(void);

/* A program may load its driver between any two MPI calls. There is none while the linker's count
 * of libraries is what it was when Oriel last looked in vain. The count only rises, so any mix of
 * old and new values errs towards looking again, and relaxed loads suffice. */
typedef struct {
    const unsigned long long *_Atomic loads;
    _Atomic unsigned long long loads_without_driver;
} oriel_gpu_watch_t;

extern oriel_gpu_watch_t oriel_gpu_watch;

/** False only if the process has no GPU memory. */
static inline bool oriel_gpu_is_possible(void)
{
    const unsigned long long *loads =
        atomic_load_explicit(&oriel_gpu_watch.loads, memory_order_relaxed);
    return __builtin_expect(
        __atomic_load_n(loads, __ATOMIC_RELAXED)
            != atomic_load_explicit(&oriel_gpu_watch.loads_without_driver, memory_order_relaxed),
        0);
}

/** The slow path of oriel_gpu_is_present: look among the libraries loaded since the last call. */
bool oriel_gpu_notice(void);

/** Whether the process has loaded a driver. Oriel loads none, and a window's ranks may differ. */
static inline bool oriel_gpu_is_present(void)
{
    return oriel_gpu_is_possible() && (oriel_gpu != NULL || oriel_gpu_notice());
}

enum { ORIEL_GPU_CACHE_RANGES = 8 };

typedef struct {
    uintptr_t start;
    size_t length;
} oriel_gpu_range_t;

/** Ranges that are known to be host (CPU) memory. One thread at a time may use it. All zeros is
 *  empty, and it needs no destruction. */
typedef struct {
    uint64_t generation; /* the ranges hold while this equals oriel_gpu_generation */
    oriel_gpu_range_t ranges[ORIEL_GPU_CACHE_RANGES];
    uint64_t misses; /* that went to the driver */
} oriel_gpu_cache_t;

/** Rises whenever memory that may be in some cache is unmapped. */
extern _Atomic uint64_t oriel_gpu_generation;

static inline bool oriel_gpu_range_holds(oriel_gpu_range_t range, uintptr_t start, size_t bytes)
{
    return start - range.start < range.length && bytes <= range.length - (start - range.start);
}

/** True if all of the buffer is host memory. False means only that the cache does not know. */
__attribute__((always_inline)) static inline bool
oriel_gpu_is_known_host(oriel_gpu_cache_t *cache, const void *address, size_t bytes)
{
    const oriel_gpu_range_t *range = cache->ranges;
    while (!oriel_gpu_range_holds(*range, (uintptr_t) address, bytes)) {
        if (++range == cache->ranges + ORIEL_GPU_CACHE_RANGES) {
            return false;
        }
    }
    return cache->generation == atomic_load_explicit(&oriel_gpu_generation, memory_order_relaxed);
}

/** After a miss: whether a contiguous buffer, which the program is using, is host memory. If so it
 *  is cached, with as much around it as is safe, unless it could be unmapped unnoticed. Of a buffer
 *  in no known range, the driver is asked about both ends. */
bool oriel_gpu_learn_host(oriel_gpu_cache_t *cache, const void *address, size_t bytes);

/** For oriel_gpu_start: empty all caches and, with a driver, turn Open MPI's memory hooks on. */
void oriel_gpu_cache_start(bool has_driver);

/** The driver's `find`, or false if no driver has been found so far. */
static inline bool oriel_gpu_find(uint64_t address, oriel_gpu_allocation_t *found)
{
    const oriel_gpu_driver_t *driver = oriel_gpu;
    if (driver == NULL || !driver->find(address, found)) {
        return false;
    }
    /* The driver has given no bounds. It is GPU memory all the same, but cannot be shared. */
    if (address - found->base >= found->length) {
        found->base = address;
        found->length = UINT64_MAX - address;
        found->identity = 0;
    }
    return true;
}

/** Whether a range that begins in `allocation` may be handed to another process or a NIC. It must
 *  lie wholly inside, and the allocation must stay in place and have an identity. */
static inline bool oriel_gpu_can_share(const oriel_gpu_allocation_t *allocation, uint64_t address,
                                       uint64_t length)
{
    return allocation->identity != 0 && !allocation->managed
           && length <= allocation->base + allocation->length - address;
}

#endif /* ORIEL_GPU_H */
