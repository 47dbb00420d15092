/* Contexts and mutexes: what a thread has to itself, and how threads share the rest.
 *
 * A context holds one thread's caches, pools and scratch space, so that it needs no lock for them.
 * Unless Open MPI uses threads, there is one context for the process and mutexes do nothing.
 *
 * Mutexes are taken in this order, and none is held while waiting for another rank:
 *   a module's lock_mutex; its window's regions_mutex or signals_mutex; a peer, and then its
 * fallback peer; an outbox, an inbox channel or an RDMA ring; the GPU; then any one of those that
 * guard a single list.
 */
#ifndef ORIEL_OSC_BASE_CONTEXT_H
#define ORIEL_OSC_BASE_CONTEXT_H

#include "opal_config.h"

#include <stdlib.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "ompi/mca/osc/rdma/base/compiler.h"
#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/debug.h"
#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/spin.h"

enum { ORIEL_LOOKUP_CACHES = 256, ORIEL_CACHED_DATATYPES = 64, ORIEL_THREAD_SLOTS = 1024 };

/** Spare blocks of one size, linked through their first word. */
typedef struct {
    void *first;
    unsigned count;
} oriel_free_list_t;

/* All blocks but fragments come from malloc and own nothing. */
typedef enum {
    ORIEL_SPARE_OPERATIONS,
    ORIEL_SPARE_WALKS,
    ORIEL_SPARE_RDMA_REQUESTS,
    ORIEL_SPARE_RDMA_ROUNDS,
    ORIEL_SPARE_CMA_JOBS,
    ORIEL_SPARE_FRAGS,
    ORIEL_SPARE_SHARED_FRAGS,
    ORIEL_FREE_LISTS,
} oriel_free_list_kind_t;

typedef struct oriel_context {
    unsigned calls_before_poll; /* see oriel_progress_is_due */
    unsigned index;             /* the lowest that no other living thread had */
    unsigned btl_depth;         /* BTL calls under way, which may poll and so call back */
    unsigned mutexes_held;      /* counted only for assertions */
    unsigned calls_per_poll, polls_before_clock;
    uint64_t last_poll_ns, next_opal_progress_ns;
    unsigned frags_served;
    _Atomic uint64_t activity; /* rises while the thread works, for waiting threads to see */
    oriel_free_list_t free_lists[ORIEL_FREE_LISTS];
    struct {
        uint64_t window_key, ticket; /* ticket 0 if there is none */
        int rank;
    } requested_lock; /* the thread's last MPI_Win_lock, while it may not have been granted */
    oriel_gpu_cache_t host_memory;
    struct {
        const void *type;
        const struct oriel_datatype *compiled;
        uint64_t generation;
    } datatypes[ORIEL_CACHED_DATATYPES];
    struct oriel_lookup_cache *lookup_caches[ORIEL_LOOKUP_CACHES]; /* only with threads */
    oriel_list_item_t in_all;
    bool is_listed;
} oriel_context_t;

/* A loaded library reaches thread-local storage by a call, which the fast path cannot afford. So a
 * thread also enters its context in this table, in one of the two slots that its thread pointer
 * hashes to. It claims `thread` by compare-and-swap, and no other thread reads `context`. */
typedef struct {
    _Atomic uintptr_t thread;
    oriel_context_t *context;
} oriel_thread_slot_t;

extern ORIEL_HIDDEN oriel_thread_slot_t oriel_thread_slots[ORIEL_THREAD_SLOTS + 1];
extern ORIEL_HIDDEN oriel_context_t oriel_process_context;

ORIEL_INLINE bool oriel_has_threads(void)
{
    return ORIEL_UNLIKELY(opal_using_threads());
}

ORIEL_INLINE uintptr_t oriel_thread_pointer(void)
{
#if defined(__x86_64__) /* where GCC before 11 lacks the built-in */
    uintptr_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return (uintptr_t) __builtin_thread_pointer();
#endif
}

ORIEL_INLINE oriel_thread_slot_t *oriel_thread_slot(uintptr_t thread)
{
    return &oriel_thread_slots[(uint32_t) ((thread >> 12) * 0x9e3779b1U) >> 22];
}

ORIEL_INLINE oriel_context_t *oriel_context_of_slot(void)
{
    uintptr_t thread = oriel_thread_pointer();
    oriel_thread_slot_t *slot = oriel_thread_slot(thread);
    return ORIEL_LIKELY(atomic_load_explicit(&slot->thread, memory_order_relaxed) == thread)
                   || atomic_load_explicit(&(++slot)->thread, memory_order_relaxed) == thread
               ? slot->context
               : NULL;
}

/** The caller's context if finding it takes no call, or else NULL. */
ORIEL_INLINE oriel_context_t *oriel_context_if_at_hand(void)
{
    return oriel_has_threads() ? oriel_context_of_slot() : &oriel_process_context;
}

oriel_context_t *oriel_context_of_thread(void) __attribute__((returns_nonnull));

/** The caller's context. A thread's is made on first use, and goes when the thread does. */
ORIEL_INLINE oriel_context_t *oriel_context(void)
{
    oriel_context_t *context = oriel_context_if_at_hand();
    return ORIEL_LIKELY(context != NULL) ? context : oriel_context_of_thread();
}

/** `free_frag` releases a spare fragment of a context that ends. */
void oriel_contexts_init(void (*free_frag)(void *frag));
void oriel_contexts_finalize(void);

/** The sum of the other threads' `activity`. */
uint64_t oriel_contexts_activity(void);

/** A spare block of the caller's, or NULL. */
ORIEL_INLINE void *oriel_free_list_get(oriel_free_list_kind_t kind)
{
    oriel_free_list_t *list = &oriel_context()->free_lists[kind];
    void **block = list->first;
    if (ORIEL_LIKELY(block != NULL)) {
        list->first = *block;
        list->count--;
    }
    return block;
}

/** Keep a block as a spare of the caller's, unless it has `most` of them. */
ORIEL_INLINE bool oriel_free_list_keep(oriel_free_list_kind_t kind, void *block, unsigned most)
{
    oriel_free_list_t *list = &oriel_context()->free_lists[kind];
    if (ORIEL_UNLIKELY(list->count >= most)) {
        return false;
    }
    *(void **) block = list->first;
    list->first = block;
    list->count++;
    return true;
}

/** The same two, falling back on malloc and free. */
ORIEL_INLINE void *oriel_free_list_alloc(oriel_free_list_kind_t kind, size_t bytes)
{
    void *block = oriel_free_list_get(kind);
    return ORIEL_LIKELY(block != NULL) ? block : malloc(bytes);
}

ORIEL_INLINE void oriel_free_list_return(oriel_free_list_kind_t kind, void *block, unsigned most)
{
    if (!oriel_free_list_keep(kind, block, most)) {
        free(block);
    }
}

/** These two bracket a BTL call. A callback that finds the depth above 0 leaves its work for later,
 *  since its thread is part-way through something. */
ORIEL_INLINE void oriel_btl_call_begin(void)
{
    oriel_context()->btl_depth++;
}

ORIEL_INLINE void oriel_btl_call_end(void)
{
    oriel_context()->btl_depth--;
}

/** The program orders its own accesses to a window, and those that another thread serves, by way of
 *  the origin's process, which TSan cannot see. This stands for that, round serving, in an attach,
 *  in MPI_Win_sync, and under a process's lock on itself. */
ORIEL_INLINE void oriel_tsan_order_via_origin(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(oriel_thread_slots);
    __tsan_release(oriel_thread_slots);
#endif
}

/** A spin lock between threads. All zeros is unlocked. */
typedef struct {
    oriel_spin_lock_t spin;
#if ORIEL_ENABLE_DEBUG
    _Atomic uintptr_t owner;
#endif
} oriel_mutex_t;

#if ORIEL_ENABLE_DEBUG
#define ORIEL_ASSERT_HELD(mutex) ORIEL_ASSERT((mutex)->owner == oriel_thread_pointer())
#else
#define ORIEL_ASSERT_HELD(mutex) ((void) (mutex))
#endif

ORIEL_INLINE void oriel_mutex_note(oriel_mutex_t *mutex, bool is_held)
{
#if ORIEL_ENABLE_DEBUG
    ORIEL_ASSERT(mutex->owner == (is_held ? 0 : oriel_thread_pointer()));
    atomic_store_explicit(&mutex->owner, is_held ? oriel_thread_pointer() : 0,
                          memory_order_relaxed);
    oriel_context()->mutexes_held += is_held ? 1 : -1;
#else
    (void) mutex, (void) is_held;
#endif
}

ORIEL_INLINE void oriel_mutex_lock(oriel_mutex_t *mutex)
{
    if (oriel_has_threads()) {
        oriel_spin_lock(&mutex->spin);
    }
    oriel_mutex_note(mutex, true);
}

ORIEL_INLINE bool oriel_mutex_trylock(oriel_mutex_t *mutex)
{
    if (oriel_has_threads()
        && (atomic_load_explicit(&mutex->spin.held, memory_order_relaxed)
            || !oriel_spin_trylock(&mutex->spin))) {
        return false;
    }
    oriel_mutex_note(mutex, true);
    return true;
}

/* Without threads the store changes nothing, and costs less than asking. */
ORIEL_INLINE void oriel_mutex_unlock(oriel_mutex_t *mutex)
{
    oriel_mutex_note(mutex, false);
    oriel_spin_unlock(&mutex->spin);
}

/** Add to a count that threads share, with an atomic instruction only if there are threads. */
ORIEL_INLINE void oriel_shared_add(unsigned long *count, long amount)
{
    if (oriel_has_threads()) {
        __atomic_fetch_add(count, (unsigned long) amount, __ATOMIC_ACQ_REL);
    } else {
        *count += (unsigned long) amount;
    }
}

ORIEL_INLINE unsigned long oriel_shared_load(const unsigned long *count)
{
    return __atomic_load_n(count, __ATOMIC_ACQUIRE);
}

/** A stack that any thread pushes on, with release, and that is only taken whole, with acquire. */
typedef struct oriel_stack_item {
    struct oriel_stack_item *next;
} oriel_stack_item_t;

typedef _Atomic(oriel_stack_item_t *) oriel_stack_t;

ORIEL_INLINE void oriel_stack_push(oriel_stack_t *stack, oriel_stack_item_t *item)
{
    item->next = atomic_load_explicit(stack, memory_order_relaxed);
    if (!oriel_has_threads()) {
        ORIEL_STORE(*stack, item);
        return;
    }
    while (!atomic_compare_exchange_weak_explicit(stack, &item->next, item, memory_order_release,
                                                  memory_order_relaxed)) {
    }
}

ORIEL_INLINE oriel_stack_item_t *oriel_stack_take(oriel_stack_t *stack)
{
    oriel_stack_item_t *top = atomic_load_explicit(stack, memory_order_relaxed);
    if (top != NULL && oriel_has_threads()) {
        return atomic_exchange_explicit(stack, NULL, memory_order_acquire);
    }
    if (top != NULL) {
        ORIEL_STORE(*stack, NULL);
    }
    return top;
}

#endif /* ORIEL_OSC_BASE_CONTEXT_H */
