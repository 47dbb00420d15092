/* The module: one window as MPI sees it, with its epochs.
 *
 * MPI lets only one thread at a time open or close an access epoch, or an exposure epoch, but any
 * may issue operations meanwhile, and lock other ranks. So what they read is atomic, stored with
 * release and loaded with acquire, and only the state of locks has a mutex.
 */
#ifndef ORIEL_OSC_API_MODULE_H
#define ORIEL_OSC_API_MODULE_H

#include "ompi_config.h"

#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/transport/window.h"

typedef enum {
    ORIEL_ACCESS_NONE,
    ORIEL_ACCESS_POST_AFTER_FENCE, /* none either, but osc/rdma would take an operation */
    ORIEL_ACCESS_AFTER_FENCE,      /* a fence epoch only if an operation follows */
    ORIEL_ACCESS_FENCE,
    ORIEL_ACCESS_START,
    ORIEL_ACCESS_LOCKS,
    ORIEL_ACCESS_LOCK_ALL,
    ORIEL_ACCESS_MIXED_LOCKS, /* only after a tolerated mistake; see mixed_locks.h */
} oriel_access_t;

/** A group of MPI_Win_start or MPI_Win_post, kept translated until another is given. */
typedef struct {
    ompi_group_t *group;
    oriel_peer_t **peers;
    int count;
} oriel_partners_t;

typedef struct {
    ompi_osc_base_module_t super;
    _Atomic uint64_t epoch; /* rises whenever the peers' admission ends; never 0 */
    _Atomic oriel_access_t access;
    oriel_window_t window;

    /* Guards the next three, and `access` from one passive-target value to another. */
    oriel_mutex_t lock_mutex;
    int lock_count;       /* of peers, in ORIEL_ACCESS_LOCKS and ORIEL_ACCESS_MIXED_LOCKS */
    oriel_peer_t *locked; /* by MPI_Win_lock_all, so far */
    struct oriel_lock_modes *lock_modes; /* by rank, once locks have been mixed; or NULL */

    atomic_bool no_locks;
    bool made_with_no_locks;
    bool lock_all_unchecked;
    atomic_bool exposed; /* between post and wait */
    oriel_partners_t started, posted;
    uint32_t barriers;
    atomic_bool loads_and_stores; /* the program has addresses of other ranks' memory */
    int first_with_memory;        /* of the ranks on this node; 0 if none has any */
    atomic_bool fence_sleeps;
    bool start_is_set_aside; /* MPI_Win_complete is still due, though `access` has moved on */

    oriel_control_t *control;
    opal_hash_table_t own_subscribers; /* the host window's, while it uses borrowed ones */

    /* Attachments of size 0, as regions of one byte in a table that no peer reads. The window's
     * regions mutex guards them. */
    oriel_table_head_t *empty_head;
    oriel_table_t *empty_table;
    void *pool_memory, *heap_memory; /* what the window allocated for the user */
    struct oriel_audit *audit;       /* or NULL */
    struct oriel_profile *profile;   /* NULL without a report */
} oriel_module_t;

ORIEL_INLINE oriel_module_t *oriel_module_of(const ompi_win_t *win)
{
    return (oriel_module_t *) win->w_osc_module;
}

ORIEL_INLINE bool oriel_is_passive(const oriel_module_t *module)
{
    return ORIEL_LOAD(module->access) >= ORIEL_ACCESS_LOCKS;
}

/** Shown each window just before it is freed, if set. */
extern void (*oriel_free_observer)(oriel_window_t *window);

/* The functions that the host calls. */

/* window.c */
int oriel_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
                 struct ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model);
int oriel_shared_query(ompi_win_t *win, int rank, size_t *size, int *disp_unit, void *baseptr);
int oriel_free(ompi_win_t *win);

/* dynamic.c */
int oriel_attach(ompi_win_t *win, void *base, size_t size);
int oriel_detach(ompi_win_t *win, const void *base);

/* comm.c */
int oriel_put(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
              ptrdiff_t disp, int target_count, MPI_Datatype target_type, ompi_win_t *win);
int oriel_get(void *origin, int origin_count, MPI_Datatype origin_type, int rank, ptrdiff_t disp,
              int target_count, MPI_Datatype target_type, ompi_win_t *win);
int oriel_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
                     ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                     ompi_win_t *win);
int oriel_get_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type,
                         void *result, int result_count, MPI_Datatype result_type, int rank,
                         ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                         ompi_win_t *win);
int oriel_fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank,
                       ptrdiff_t disp, MPI_Op op, ompi_win_t *win);
int oriel_compare_and_swap(const void *origin, const void *compare, void *result, MPI_Datatype type,
                           int rank, ptrdiff_t disp, ompi_win_t *win);
int oriel_rput(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
               ptrdiff_t disp, int target_count, MPI_Datatype target_type, ompi_win_t *win,
               MPI_Request *request);
int oriel_rget(void *origin, int origin_count, MPI_Datatype origin_type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request);
int oriel_raccumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
                      ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                      ompi_win_t *win, MPI_Request *request);
int oriel_rget_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type,
                          void *result, int result_count, MPI_Datatype result_type, int rank,
                          ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                          ompi_win_t *win, MPI_Request *request);

/* active_target.c */
int oriel_fence(int assertion, ompi_win_t *win);
int oriel_post(ompi_group_t *group, int assertion, ompi_win_t *win);
int oriel_start(ompi_group_t *group, int assertion, ompi_win_t *win);
int oriel_complete(ompi_win_t *win);
int oriel_wait(ompi_win_t *win);
int oriel_test(ompi_win_t *win, int *flag);

/* passive_target.c */
int oriel_lock(int lock_type, int rank, int assertion, ompi_win_t *win);
int oriel_unlock(int rank, ompi_win_t *win);
int oriel_lock_all(int assertion, ompi_win_t *win);
int oriel_unlock_all(ompi_win_t *win);
int oriel_sync(ompi_win_t *win);
int oriel_flush(int rank, ompi_win_t *win);
int oriel_flush_all(ompi_win_t *win);
int oriel_flush_local(int rank, ompi_win_t *win);
int oriel_flush_local_all(ompi_win_t *win);

#endif /* ORIEL_OSC_API_MODULE_H */
