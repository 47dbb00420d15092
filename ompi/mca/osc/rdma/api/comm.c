/* The operations' entry points. A plain call takes the fast path; any other, or any doubt, goes to
 * oriel_issue. */
#include "ompi/mca/osc/rdma/api/fast_path.h"

ORIEL_INLINE oriel_plain_t plain_move(oriel_action_t action, int count, MPI_Datatype type)
{
    return (oriel_plain_t){.action = action,
                           .bytes = ORIEL_LIKELY(count > 0)
                                        ? (uint64_t) count * oriel_predefined_of(type).plain_size
                                        : 0};
}

ORIEL_INLINE oriel_plain_t plain_atomic(uint8_t traits, oriel_op_t operation, int count,
                                        MPI_Datatype type)
{
    oriel_predefined_t element = oriel_predefined_of(type);
    oriel_plain_t plain = plain_move(
        (oriel_action_t){traits | ORIEL_ATOMIC, element.element, (uint8_t) operation}, count, type);
    plain.bytes = ORIEL_LIKELY(oriel_predefined_has(element, operation)) ? plain.bytes : 0;
    return plain;
}

ORIEL_INLINE bool same_data(int count, MPI_Datatype type, int target_count,
                            MPI_Datatype target_type)
{
    return ORIEL_LIKELY(type == target_type) && ORIEL_LIKELY(count == target_count);
}

/* Every call in one shape; the compiler keeps, for each entry point, only what applies to it. */
ORIEL_INLINE int operate_with(ompi_win_t *win, oriel_call_t call, MPI_Request *request,
                              bool needs_context)
{
    bool sends = !(call.traits & ORIEL_FETCHES) || call.operation != ORIEL_NO_OP;
    bool fetches = call.traits & ORIEL_FETCHES;
    if (ORIEL_LIKELY((!sends
                      || same_data(call.operand.count, call.operand.type, call.target_count,
                                   call.target_type))
                     && (!fetches
                         || same_data(call.result.count, call.result.type, call.target_count,
                                      call.target_type)))) {
        oriel_plain_t plain =
            call.traits & ORIEL_ATOMIC
                ? plain_atomic(call.traits, call.operation, call.target_count, call.target_type)
                : plain_move(fetches ? ORIEL_GET : ORIEL_PUT, call.target_count, call.target_type);
        plain.operand = call.operand.address;
        plain.result = (void *) call.result.address;
        int error = MPI_SUCCESS;
        if (ORIEL_LIKELY(oriel_fast_path(win, plain, call.rank, call.disp, request, needs_context,
                                         &error))) {
            return error;
        }
    }
    oriel_call_t general = call;
    if (general.operation == ORIEL_COMPARE_SWAP) {
        general.operand.count = 2;
    }
    return oriel_issue(win, &general, request);
}

ORIEL_INLINE int operate(ompi_win_t *win, oriel_call_t call, MPI_Request *request)
{
    return operate_with(win, call, request, true);
}

/* The commonest calls have two copies, so that a process with neither threads nor a GPU does not
 * pay for the registers that those take. */
#define ENTRY_POINT(name, call, parameters, arguments)                                 \
    static ORIEL_NOINLINE int name##_with_context parameters                           \
    {                                                                                  \
        return operate(win, call, NULL);                                               \
    }                                                                                  \
    int name parameters                                                                \
    {                                                                                  \
        return oriel_fast_path_needs_context() ? name##_with_context arguments         \
                                               : operate_with(win, call, NULL, false); \
    }

ORIEL_INLINE oriel_call_t call_on(int rank, ptrdiff_t disp, int count, MPI_Datatype type)
{
    return (oriel_call_t){.rank = rank, .disp = disp, .target_count = count, .target_type = type};
}

ORIEL_INLINE oriel_call_t put_call(oriel_data_t origin, oriel_call_t call)
{
    call.operation = ORIEL_REPLACE;
    call.operand = origin;
    return call;
}

ORIEL_INLINE oriel_call_t get_call(oriel_data_t origin, oriel_call_t call)
{
    call.traits = ORIEL_FETCHES;
    call.operation = ORIEL_NO_OP;
    call.result = origin;
    return call;
}

ORIEL_INLINE oriel_call_t fetch_call(oriel_data_t origin, oriel_data_t result, MPI_Op op,
                                     oriel_call_t call)
{
    call.traits = ORIEL_ATOMIC | ORIEL_FETCHES;
    call.operation = oriel_op_of(op);
    call.op = op;
    call.operand = origin;
    call.result = result;
    return call;
}

ORIEL_INLINE oriel_call_t accumulate_call(oriel_data_t origin, MPI_Op op, oriel_call_t call)
{
    call = fetch_call(origin, (oriel_data_t){0}, op, call);
    call.traits = ORIEL_ATOMIC;
    if (ORIEL_UNLIKELY(call.operation == ORIEL_NO_OP)) {
        call.operation = ORIEL_OPS;
    }
    return call;
}

ENTRY_POINT(oriel_put,
            put_call((oriel_data_t){origin, origin_count, origin_type},
                     call_on(rank, disp, target_count, target_type)),
            (const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
             ptrdiff_t disp, int target_count, MPI_Datatype target_type, ompi_win_t *win),
            (origin, origin_count, origin_type, rank, disp, target_count, target_type, win))

int oriel_rput(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
               ptrdiff_t disp, int target_count, MPI_Datatype target_type, ompi_win_t *win,
               MPI_Request *request)
{
    oriel_data_t data = {origin, origin_count, origin_type};
    return operate(win, put_call(data, call_on(rank, disp, target_count, target_type)), request);
}

ENTRY_POINT(oriel_get,
            get_call((oriel_data_t){origin, origin_count, origin_type},
                     call_on(rank, disp, target_count, target_type)),
            (void *origin, int origin_count, MPI_Datatype origin_type, int rank, ptrdiff_t disp,
             int target_count, MPI_Datatype target_type, ompi_win_t *win),
            (origin, origin_count, origin_type, rank, disp, target_count, target_type, win))

int oriel_rget(void *origin, int origin_count, MPI_Datatype origin_type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request)
{
    oriel_data_t data = {origin, origin_count, origin_type};
    return operate(win, get_call(data, call_on(rank, disp, target_count, target_type)), request);
}

ENTRY_POINT(oriel_accumulate,
            accumulate_call((oriel_data_t){origin, origin_count, origin_type}, op,
                            call_on(rank, disp, target_count, target_type)),
            (const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
             ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
             ompi_win_t *win),
            (origin, origin_count, origin_type, rank, disp, target_count, target_type, op, win))

int oriel_raccumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
                      ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                      ompi_win_t *win, MPI_Request *request)
{
    oriel_data_t data = {origin, origin_count, origin_type};
    return operate(win, accumulate_call(data, op, call_on(rank, disp, target_count, target_type)),
                   request);
}

int oriel_get_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type,
                         void *result, int result_count, MPI_Datatype result_type, int rank,
                         ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                         ompi_win_t *win)
{
    oriel_data_t data = {origin, origin_count, origin_type};
    oriel_data_t fetched = {result, result_count, result_type};
    return operate(
        win, fetch_call(data, fetched, op, call_on(rank, disp, target_count, target_type)), NULL);
}

int oriel_rget_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type,
                          void *result, int result_count, MPI_Datatype result_type, int rank,
                          ptrdiff_t disp, int target_count, MPI_Datatype target_type, MPI_Op op,
                          ompi_win_t *win, MPI_Request *request)
{
    oriel_data_t data = {origin, origin_count, origin_type};
    oriel_data_t fetched = {result, result_count, result_type};
    return operate(win,
                   fetch_call(data, fetched, op, call_on(rank, disp, target_count, target_type)),
                   request);
}

static int wrong_type(ompi_win_t *win, bool stock_runs_it, const char *call, const char *wanted)
{
    return oriel_fail_or_warn(win, stock_runs_it, MPI_ERR_TYPE, "%s takes only %s.", call, wanted);
}

static ORIEL_NOINLINE int fetch_and_op_derived(const void *origin, void *result, MPI_Datatype type,
                                               int rank, ptrdiff_t disp, MPI_Op op, ompi_win_t *win)
{
    int error = wrong_type(win, true, "MPI_Fetch_and_op", "predefined datatypes");
    return error == MPI_SUCCESS ? oriel_get_accumulate(origin, 1, type, result, 1, type, rank, disp,
                                                       1, type, op, win)
                                : error;
}

int oriel_fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank,
                       ptrdiff_t disp, MPI_Op op, ompi_win_t *win)
{
    if (ORIEL_UNLIKELY(!ompi_datatype_is_predefined(type))) {
        return fetch_and_op_derived(origin, result, type, rank, disp, op, win);
    }
    oriel_data_t data = {origin, 1, type};
    oriel_data_t fetched = {result, 1, type};
    return operate(win, fetch_call(data, fetched, op, call_on(rank, disp, 1, type)), NULL);
}

ORIEL_INLINE int swap(const unsigned char *values, void *result, MPI_Datatype type, int rank,
                      ptrdiff_t disp, ompi_win_t *win)
{
    oriel_call_t call = fetch_call((oriel_data_t){values, 1, type}, (oriel_data_t){result, 1, type},
                                   NULL, call_on(rank, disp, 1, type));
    call.operation = ORIEL_COMPARE_SWAP;
    return operate(win, call, NULL);
}

/* Either value may be in GPU memory. */
static ORIEL_NOINLINE int swap_with_gpu(const void *origin, const void *compare, void *result,
                                        MPI_Datatype type, int rank, ptrdiff_t disp,
                                        ompi_win_t *win)
{
    unsigned char values[2 * sizeof(uint64_t)];
    int error = oriel_accelerator_read_pair(win, values, origin, compare, type->super.size);
    return error == MPI_SUCCESS ? swap(values, result, type, rank, disp, win) : error;
}

/* The stock components compare the bits at the start of the buffer, whatever the type. */
static ORIEL_NOINLINE int swap_other_type(const void *origin, const void *compare, void *result,
                                          MPI_Datatype type, int rank, ptrdiff_t disp,
                                          ompi_win_t *win)
{
    MPI_Datatype integer = oriel_integer_of_size(type->super.size);
    bool is_word = integer != NULL && type->super.true_lb == 0
                   && ompi_datatype_is_contiguous_memory_layout(type, 1);
    int error = wrong_type(win, is_word, "MPI_Compare_and_swap",
                           "predefined integer, logical and byte datatypes");
    return is_word && error == MPI_SUCCESS
               ? swap_with_gpu(origin, compare, result, integer, rank, disp, win)
               : error;
}

int oriel_compare_and_swap(const void *origin, const void *compare, void *result, MPI_Datatype type,
                           int rank, ptrdiff_t disp, ompi_win_t *win)
{
    unsigned char values[2 * sizeof(uint64_t)];
    size_t size = type->super.size;
    if (ORIEL_UNLIKELY(!ompi_datatype_is_predefined(type) || size > sizeof(uint64_t))) {
        return swap_other_type(origin, compare, result, type, rank, disp, win);
    }
    if (oriel_gpu_is_possible()
        && !(oriel_accelerator_is_host(origin, size) && oriel_accelerator_is_host(compare, size))) {
        return swap_with_gpu(origin, compare, result, type, rank, disp, win);
    }
    oriel_copy(values, origin, size);
    oriel_copy(values + size, compare, size);
    return swap(values, result, type, rank, disp, win);
}
