/* The functions that the host calls for a window. Each takes the process lock itself. */
#ifndef ORIEL_CALLS_H
#define ORIEL_CALLS_H

#include "ompi/mca/osc/rdma/api/module.h"

/* create.c */
int oriel_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
                 struct ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model);
int oriel_shared_query(ompi_win_t *win, int rank, size_t *size, int *disp_unit, void *baseptr);

/* free.c */
int oriel_free(ompi_win_t *win);
/** Release whatever the module has, without a word to its peers. The caller holds the lock. */
void oriel_module_destroy(oriel_module_t *module);

/** Keep the host from destroying this window until oriel_free has been called. */
void oriel_free_watch(ompi_win_t *win);

/* attach.c */
int oriel_attach(ompi_win_t *win, void *base, size_t size);
int oriel_detach(ompi_win_t *win, const void *base);

/* operations.c */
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

/* fence.c */
int oriel_fence(int assertion, ompi_win_t *win);
/** Make the targets that a barrier needs, so that none can fail. The caller holds the lock. */
int oriel_barrier_prepare(oriel_window_t *window);
/** Complete all ranks' operations. The caller holds the lock. */
void oriel_barrier(oriel_module_t *module);

/* pscw.c */
int oriel_post(ompi_group_t *group, int assertion, ompi_win_t *win);
int oriel_start(ompi_group_t *group, int assertion, ompi_win_t *win);
int oriel_complete(ompi_win_t *win);
int oriel_wait(ompi_win_t *win);
int oriel_test(ompi_win_t *win, int *flag);
void oriel_partners_clear(oriel_partners_t *partners);
/** End the epoch of an MPI_Win_start that was set aside, if there is one. The caller holds the
 * lock. */
void oriel_complete_set_aside(oriel_module_t *module);

/* passive.c */
int oriel_lock(int lock_type, int rank, int assertion, ompi_win_t *win);
int oriel_unlock(int rank, ompi_win_t *win);
int oriel_lock_all(int assertion, ompi_win_t *win);
int oriel_unlock_all(ompi_win_t *win);
int oriel_sync(ompi_win_t *win);
int oriel_flush(int rank, ompi_win_t *win);
int oriel_flush_all(ompi_win_t *win);
int oriel_flush_local(int rank, ompi_win_t *win);
int oriel_flush_local_all(ompi_win_t *win);
/** End a passive-target epoch of any kind. The caller holds the lock. */
void oriel_release_locks(oriel_module_t *module);

#endif /* ORIEL_CALLS_H */
