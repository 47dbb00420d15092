#include "ompi/mca/osc/rdma/tools/audit.h"

#include <stdlib.h>

#include "ompi/op/op.h"

#include "ompi/mca/osc/rdma/api/module.h"
#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/tools/attachments.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"
#include "ompi/mca/osc/rdma/tools/finding.h"
#include "ompi/mca/osc/rdma/tools/lock_waits.h"
#include "ompi/mca/osc/rdma/tools/origin_buffers.h"

typedef struct oriel_audit {
    oriel_attachments_t attachments;
    oriel_origin_buffers_t buffers;
    const void *made_at;
} audit_t;

static audit_t *audit_of(const ompi_win_t *win)
{
    return oriel_module_of(win)->audit;
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    int error = oriel_attach(win, base, size);
    if (error == MPI_SUCCESS) {
        oriel_attachments_add(&audit_of(win)->attachments, oriel_address(base), size);
    }
    return error;
}

static int detach(ompi_win_t *win, const void *base)
{
    int error = oriel_detach(win, base);
    if (error == MPI_SUCCESS) {
        oriel_attachments_remove(&audit_of(win)->attachments, oriel_address(base));
    }
    return error;
}

static int free_window(ompi_win_t *win)
{
    audit_t *audit = audit_of(win);
    int error = oriel_free(win);
    if (error == MPI_SUCCESS) {
        oriel_attachments_close(&audit->attachments);
        oriel_origin_buffers_close(&audit->buffers);
        oriel_lock_waits_release(win, ORIEL_ALL_RANKS);
        free(audit);
    }
    return error;
}

static int issued(int error, ompi_win_t *win, oriel_call_buffers_t given, MPI_Request *request)
{
    if (error == MPI_SUCCESS) {
        oriel_origin_buffers_add(&audit_of(win)->buffers, &given, request);
    }
    return error;
}

static oriel_call_buffers_t sending(const char *call, int rank, oriel_data_t origin)
{
    return (oriel_call_buffers_t){.call = call, .rank = rank, .data[ORIEL_ORIGIN_BUFFER] = origin};
}

static oriel_call_buffers_t getting(const char *call, int rank, oriel_data_t origin)
{
    oriel_call_buffers_t given = sending(call, rank, origin);
    given.fetches = true;
    return given;
}

static oriel_call_buffers_t fetching(const char *call, int rank, oriel_data_t origin,
                                     oriel_data_t result, MPI_Op op)
{
    oriel_call_buffers_t given = getting(call, rank, op != MPI_NO_OP ? origin : (oriel_data_t){0});
    given.data[ORIEL_RESULT_BUFFER] = result;
    return given;
}

static int put(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win)
{
    return issued(oriel_put(origin, count, type, rank, disp, target_count, target_type, win), win,
                  sending("MPI_Put", rank, (oriel_data_t){origin, count, type}), NULL);
}

static int rput(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request)
{
    int error =
        oriel_rput(origin, count, type, rank, disp, target_count, target_type, win, request);
    return issued(error, win, sending("MPI_Rput", rank, (oriel_data_t){origin, count, type}),
                  request);
}

static int get(void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win)
{
    return issued(oriel_get(origin, count, type, rank, disp, target_count, target_type, win), win,
                  getting("MPI_Get", rank, (oriel_data_t){origin, count, type}), NULL);
}

static int rget(void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request)
{
    int error =
        oriel_rget(origin, count, type, rank, disp, target_count, target_type, win, request);
    return issued(error, win, getting("MPI_Rget", rank, (oriel_data_t){origin, count, type}),
                  request);
}

static int accumulate(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                      int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win)
{
    int error =
        oriel_accumulate(origin, count, type, rank, disp, target_count, target_type, op, win);
    return issued(error, win, sending("MPI_Accumulate", rank, (oriel_data_t){origin, count, type}),
                  NULL);
}

static int raccumulate(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                       int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win,
                       MPI_Request *request)
{
    int error = oriel_raccumulate(origin, count, type, rank, disp, target_count, target_type, op,
                                  win, request);
    return issued(error, win, sending("MPI_Raccumulate", rank, (oriel_data_t){origin, count, type}),
                  request);
}

static int get_accumulate(const void *origin, int count, MPI_Datatype type, void *result,
                          int result_count, MPI_Datatype result_type, int rank, ptrdiff_t disp,
                          int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win)
{
    int error = oriel_get_accumulate(origin, count, type, result, result_count, result_type, rank,
                                     disp, target_count, target_type, op, win);
    return issued(error, win,
                  fetching("MPI_Get_accumulate", rank, (oriel_data_t){origin, count, type},
                           (oriel_data_t){result, result_count, result_type}, op),
                  NULL);
}

static int rget_accumulate(const void *origin, int count, MPI_Datatype type, void *result,
                           int result_count, MPI_Datatype result_type, int rank, ptrdiff_t disp,
                           int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win,
                           MPI_Request *request)
{
    int error = oriel_rget_accumulate(origin, count, type, result, result_count, result_type, rank,
                                      disp, target_count, target_type, op, win, request);
    return issued(error, win,
                  fetching("MPI_Rget_accumulate", rank, (oriel_data_t){origin, count, type},
                           (oriel_data_t){result, result_count, result_type}, op),
                  request);
}

static int fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank,
                        ptrdiff_t disp, MPI_Op op, ompi_win_t *win)
{
    return issued(oriel_fetch_and_op(origin, result, type, rank, disp, op, win), win,
                  fetching("MPI_Fetch_and_op", rank, (oriel_data_t){origin, 1, type},
                           (oriel_data_t){result, 1, type}, op),
                  NULL);
}

static int compare_and_swap(const void *origin, const void *compare, void *result,
                            MPI_Datatype type, int rank, ptrdiff_t disp, ompi_win_t *win)
{
    oriel_call_buffers_t given =
        fetching("MPI_Compare_and_swap", rank, (oriel_data_t){origin, 1, type},
                 (oriel_data_t){result, 1, type}, MPI_REPLACE);
    given.data[ORIEL_COMPARE_BUFFER] = (oriel_data_t){compare, 1, type};
    return issued(oriel_compare_and_swap(origin, compare, result, type, rank, disp, win), win,
                  given, NULL);
}

/* Defines NAME, for an MPI_Win_NAME that completes the operations on `rank`. */
#define COMPLETING(name, rank, parameters, arguments)                              \
    static int name parameters                                                     \
    {                                                                              \
        oriel_origin_buffers_end(&audit_of(win)->buffers, rank, "MPI_Win_" #name); \
        return oriel_##name arguments;                                             \
    }

/* clang-format off */
COMPLETING(fence, ORIEL_ALL_RANKS, (int assertion, ompi_win_t *win), (assertion, win))
COMPLETING(complete, ORIEL_ALL_RANKS, (ompi_win_t *win), (win))
COMPLETING(flush, rank, (int rank, ompi_win_t *win), (rank, win))
COMPLETING(flush_all, ORIEL_ALL_RANKS, (ompi_win_t *win), (win))
COMPLETING(flush_local, rank, (int rank, ompi_win_t *win), (rank, win))
COMPLETING(flush_local_all, ORIEL_ALL_RANKS, (ompi_win_t *win), (win))
/* clang-format on */

/* A lock on another node is normally only requested, and some later call waits for it. */
static int lock(int lock_type, int rank, int assertion, ompi_win_t *win)
{
    oriel_window_t *window = &oriel_module_of(win)->window;
    if ((assertion & MPI_MODE_NOCHECK) || rank < 0 || rank >= window->size) {
        return oriel_lock(lock_type, rank, assertion, win);
    }
    oriel_lock_record_t *record =
        oriel_lock_waits_begin(win, audit_of(win)->made_at, rank, lock_type == MPI_LOCK_EXCLUSIVE);
    int error = oriel_lock(lock_type, rank, assertion, win);
    if (error == MPI_SUCCESS && oriel_settings.audit_lock_seconds != 0) {
        oriel_peer_flush(oriel_window_known_peer(window, rank), ORIEL_AT_TARGET);
    }
    oriel_lock_waits_end(record, error == MPI_SUCCESS);
    return error;
}

static int lock_all(int assertion, ompi_win_t *win)
{
    if (assertion & MPI_MODE_NOCHECK) {
        return oriel_lock_all(assertion, win);
    }
    oriel_lock_record_t *record =
        oriel_lock_waits_begin(win, audit_of(win)->made_at, ORIEL_ALL_RANKS, false);
    int error = oriel_lock_all(assertion, win);
    oriel_lock_waits_end(record, error == MPI_SUCCESS);
    return error;
}

static int unlock(int rank, ompi_win_t *win)
{
    oriel_origin_buffers_end(&audit_of(win)->buffers, rank, "MPI_Win_unlock");
    oriel_lock_waits_release(win, rank);
    return oriel_unlock(rank, win);
}

static int unlock_all(ompi_win_t *win)
{
    oriel_origin_buffers_end(&audit_of(win)->buffers, ORIEL_ALL_RANKS, "MPI_Win_unlock_all");
    oriel_lock_waits_release(win, ORIEL_ALL_RANKS);
    return oriel_unlock_all(win);
}

void oriel_audit_init(void)
{
    oriel_settings.audit |= oriel_settings.audit_fail;
    if (oriel_settings.audit) {
        oriel_attachments_watch();
        oriel_lock_waits_init();
    }
    if (oriel_settings.audit_fail) {
        oriel_findings_fail_at_exit();
    }
}

void oriel_audit_finalize(void)
{
    if (oriel_settings.audit) {
        oriel_lock_waits_finalize();
        oriel_findings_finalize();
    }
}

void oriel_audit_open(oriel_module_t *module, void *const *base, size_t size)
{
    if (!oriel_settings.audit) {
        return;
    }
    module->audit = oriel_audit_allocate(sizeof *module->audit);
    module->audit->attachments.win = module->window.win;
    module->audit->made_at = oriel_call_site();
    module->audit->buffers.window = &module->window;
    if (module->window.win->w_flavor == MPI_WIN_FLAVOR_CREATE && size != 0) {
        oriel_attachments_add(&module->audit->attachments, oriel_address(*base), size);
    }

    ompi_osc_base_module_t *calls = &module->super;
    calls->osc_win_attach = attach;
    calls->osc_win_detach = detach;
    calls->osc_free = free_window;
    calls->osc_put = put;
    calls->osc_rput = rput;
    calls->osc_get = get;
    calls->osc_rget = rget;
    calls->osc_accumulate = accumulate;
    calls->osc_raccumulate = raccumulate;
    calls->osc_get_accumulate = get_accumulate;
    calls->osc_rget_accumulate = rget_accumulate;
    calls->osc_fetch_and_op = fetch_and_op;
    calls->osc_compare_and_swap = compare_and_swap;
    calls->osc_fence = fence;
    calls->osc_complete = complete;
    calls->osc_lock = lock;
    calls->osc_lock_all = lock_all;
    calls->osc_unlock = unlock;
    calls->osc_unlock_all = unlock_all;
    calls->osc_flush = flush;
    calls->osc_flush_all = flush_all;
    calls->osc_flush_local = flush_local;
    calls->osc_flush_local_all = flush_local_all;
}
