/* The module: one window as MPI sees it, with its epochs. Guarded by the process lock. */
#ifndef ORIEL_MODULE_H
#define ORIEL_MODULE_H

#include "ompi_config.h"

#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/link/window.h"
#include "opal/mca/common/oriel/list.h"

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
    oriel_target_t **targets;
    int count;
} oriel_partners_t;

typedef struct {
    ompi_osc_base_module_t super;
    uint64_t epoch; /* rises whenever the targets' admission ends; never 0 */
    oriel_access_t access;
    oriel_window_t window;

    int lock_count; /* of targets, in ORIEL_ACCESS_LOCKS and ORIEL_ACCESS_MIXED_LOCKS */
    bool no_locks, made_with_no_locks;
    bool lock_all_unchecked;
    oriel_target_t *locked; /* by MPI_Win_lock_all, so far */
    bool exposed;           /* between post and wait */
    oriel_partners_t started, posted;
    uint32_t barriers;
    bool loads_and_stores; /* the program has addresses of other ranks' memory */
    int first_with_memory; /* of the ranks on this node; 0 if none has any */
    bool fence_sleeps, accumulates_elementwise;

    /* For tolerated mistakes. */
    bool start_is_set_aside; /* MPI_Win_complete is still due, though `access` has moved on */
    struct oriel_lock_modes *lock_modes; /* by rank; or NULL */

    oriel_control_t *control;
    opal_hash_table_t own_subscribers; /* the host window's, while it uses borrowed ones */

    /* Attachments of size 0, as regions of one byte in a table that no peer reads. */
    oriel_table_head_t *empty_head;
    oriel_table_t *empty_table;
    void *pool_memory, *heap_memory; /* what the window allocated for the user */
    struct {
        int fortran_handle;
        ompi_errhandler_t *handler;
    } refused_free;
    oriel_list_item_t in_ledger;
    struct oriel_audit *audit; /* or NULL */
} oriel_module_t;

ORIEL_INLINE oriel_module_t *oriel_module_of(const ompi_win_t *win)
{
    return (oriel_module_t *) win->w_osc_module;
}

ORIEL_INLINE bool oriel_is_passive(const oriel_module_t *module)
{
    return module->access >= ORIEL_ACCESS_LOCKS;
}

/** End a synchronization call: leave the lock, and return `error` or else the deferred one. */
ORIEL_INLINE int oriel_finish_sync(oriel_module_t *module, int error)
{
    if (ORIEL_UNLIKELY(oriel_errors_are_pending(&module->window.errors)) && error == MPI_SUCCESS) {
        error = oriel_errors_take(&module->window.errors);
    }
    oriel_leave();
    return error;
}

#endif /* ORIEL_MODULE_H */
