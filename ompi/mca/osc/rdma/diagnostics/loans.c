#include "ompi/mca/osc/rdma/diagnostics/loans.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/request/grequest.h"

#include "ompi/mca/osc/rdma/core/datatype.h"
#include "ompi/mca/osc/rdma/core/unattached.h"
#include "ompi/mca/osc/rdma/diagnostics/finding.h"

enum { MOST_RECORD_BYTES = 64 << 20, WORDS_AT_ONCE = 512 };

typedef struct {
    oriel_loans_t *loans; /* NULL once it has ended */
    oriel_list_item_t of_rank;
    bool has_request; /* which keeps the record */
    const char *call;
    int rank;
    uint64_t record_bytes;
    struct {
        oriel_buffer_t buffer; /* with its own copy of the layout: the datatype may be freed */
        uint64_t hash;
    } lent[ORIEL_LENT_MAX];
} loan_t;

/* Each step is one to one, so a change in a single word always shows. */
static uint64_t hash_of(const oriel_buffer_t *buffer)
{
    uint64_t hash = 0;
    uint64_t words[WORDS_AT_ONCE];
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t left = buffer->bytes; left > 0;) {
        uint64_t bytes = oriel_min(left, sizeof words);
        uint64_t last = (bytes - 1) / sizeof *words;
        words[last] = 0;
        oriel_cursor_pack(&cursor, words, bytes);
        for (uint64_t i = 0; i <= last; i++) {
            hash = (hash ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
            hash ^= hash >> 32;
        }
        left -= bytes;
    }
    return hash;
}

/* Device memory is not readable, and is left out. */
static void lend(loan_t *loan, int role, oriel_data_t data)
{
    const oriel_datatype_t *type =
        data.count > 0 && data.type->super.size != 0 ? oriel_datatype_compiled(data.type) : NULL;
    if (type == NULL) {
        return;
    }
    oriel_buffer_t buffer =
        oriel_datatype_buffer(type, oriel_address(data.address), (uint64_t) data.count);
    if (!oriel_buffer_is_usable(&buffer, ORIEL_GET)) {
        return;
    }
    if (buffer.layout != NULL) {
        uint64_t bytes =
            sizeof *buffer.layout + buffer.layout->node_count * sizeof *buffer.layout->nodes;
        buffer.layout = memcpy(oriel_audit_allocate(bytes), buffer.layout, bytes);
        loan->record_bytes += bytes;
    }
    loan->lent[role].buffer = buffer;
    loan->lent[role].hash = hash_of(&buffer);
}

static void check(const loan_t *loan, const char *call)
{
    static const char *const roles[ORIEL_LENT_MAX] = {"origin", "compare", "result"};
    for (int role = 0; role < ORIEL_LENT_MAX; role++) {
        const oriel_buffer_t *buffer = &loan->lent[role].buffer;
        bool is_gone = buffer->bytes != 0 && !oriel_buffer_is_usable(buffer, ORIEL_GET);
        if (is_gone || hash_of(buffer) != loan->lent[role].hash) {
            oriel_finding(ORIEL_BUFFER_CHANGED, loan->loans->window->win,
                          "%" PRIu64 " bytes at 0x%" PRIx64
                          ", the %s buffer of %s with target %d, %s before %s",
                          buffer->bytes, buffer->address, roles[role], loan->call, loan->rank,
                          is_gone ? "unmapped" : "written", call);
        }
    }
}

static void end(loan_t *loan)
{
    oriel_list_remove(&loan->loans->by_rank[loan->rank], &loan->of_rank);
    loan->loans->bytes -= loan->record_bytes;
    loan->loans = NULL;
    for (int role = 0; role < ORIEL_LENT_MAX; role++) {
        free((void *) loan->lent[role].buffer.layout);
    }
    if (!loan->has_request) {
        free(loan);
    }
}

/* Without a `call`, nothing is checked. */
static void end_list(oriel_list_t *list, const char *call)
{
    for (oriel_list_item_t *item = list->last, *newer; item != NULL; item = newer) {
        loan_t *loan = ORIEL_LIST_OWNER(item, loan_t, of_rank);
        newer = item->previous;
        if (call != NULL) {
            check(loan, call);
        }
        end(loan);
    }
}

static void end_all(oriel_loans_t *loans, const char *call)
{
    for (int rank = 0; loans->bytes != 0; rank++) {
        end_list(&loans->by_rank[rank], call);
    }
}

static int on_completion_seen(void *state, MPI_Status *status)
{
    (void) status;
    loan_t *loan = state;
    oriel_enter();
    if (loan->loans != NULL) {
        check(loan, "the wait or test of its request");
        end(loan);
    }
    oriel_leave();
    return MPI_SUCCESS;
}

static int on_request_freed(void *state)
{
    loan_t *loan = state;
    oriel_enter();
    loan->has_request = false;
    if (loan->loans == NULL) {
        free(loan);
    }
    oriel_leave();
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int complete)
{
    (void) state, (void) complete;
    return MPI_SUCCESS;
}

/* Only a generalized request hears of every wait, test and MPI_Request_get_status. */
static void replace_request(MPI_Request *request, loan_t *loan)
{
    ompi_request_free(request);
    if (ompi_grequest_start(on_completion_seen, on_request_freed, on_cancel, loan, request)
        != OMPI_SUCCESS) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
    ompi_grequest_complete(*request);
}

static loan_t *begin(oriel_loans_t *loans, const oriel_lending_t *lending, bool has_request)
{
    if (loans->by_rank == NULL) {
        loans->by_rank =
            oriel_audit_allocate((uint64_t) loans->window->size * sizeof *loans->by_rank);
    }
    if (loans->bytes > MOST_RECORD_BYTES) {
        end_all(loans, "a later operation");
    }
    loan_t *loan = oriel_audit_allocate(sizeof *loan);
    *loan = (loan_t){.loans = loans,
                     .has_request = has_request,
                     .call = lending->call,
                     .rank = lending->rank,
                     .record_bytes = sizeof *loan};
    for (int role = 0; role < ORIEL_LENT_MAX; role++) {
        lend(loan, role, lending->data[role]);
    }
    loans->bytes += loan->record_bytes;
    oriel_list_prepend(&loans->by_rank[loan->rank], &loan->of_rank);
    return loan;
}

void oriel_loans_add(oriel_loans_t *loans, const oriel_lending_t *lending, MPI_Request *request)
{
    loan_t *loan = NULL;
    oriel_enter();
    oriel_target_t *target = oriel_window_known(loans->window, lending->rank);
    if (target != NULL && (lending->fetches || request != NULL)) {
        oriel_target_drain(target, ORIEL_LOCALLY);
    }
    /* A request that has failed stays, to carry its error. */
    if (target != NULL
        && (request == NULL
            || (REQUEST_COMPLETE(*request) && (*request)->req_status.MPI_ERROR == MPI_SUCCESS))) {
        loan = begin(loans, lending, request != NULL);
    }
    oriel_leave();
    if (loan != NULL && request != NULL) {
        replace_request(request, loan);
    }
}

void oriel_loans_end(oriel_loans_t *loans, int rank, const char *call)
{
    oriel_enter();
    if (rank == ORIEL_ALL_RANKS) {
        end_all(loans, call);
    } else if (loans->bytes != 0 && rank >= 0 && rank < loans->window->size) {
        end_list(&loans->by_rank[rank], call);
    }
    oriel_leave();
}

void oriel_loans_close(oriel_loans_t *loans)
{
    oriel_loans_end(loans, ORIEL_ALL_RANKS, NULL);
    free(loans->by_rank);
}
