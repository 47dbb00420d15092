#include "ompi/mca/osc/rdma/tools/origin_buffers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/request/grequest.h"

#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/region/lookup.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"
#include "ompi/mca/osc/rdma/tools/finding.h"

enum { MOST_RECORD_BYTES = 64 << 20, WORDS_AT_ONCE = 512 };

typedef struct {
    oriel_origin_buffers_t *buffers; /* NULL once it has ended */
    oriel_list_item_t of_rank;
    bool has_request; /* which keeps the record */
    const char *call;
    const void *site;
    int rank;
    uint64_t record_bytes;
    struct {
        oriel_buffer_t buffer; /* with its own copy of the layout: the datatype may be freed */
        uint64_t hash;
    } watched[ORIEL_BUFFER_ROLES];
} entry_t;

/* For all windows, since a record may outlast its own. */
static oriel_mutex_t mutex;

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
static void watch(entry_t *entry, int role, oriel_data_t data)
{
    const oriel_datatype_t *type =
        data.count > 0 && data.type->super.size != 0 ? oriel_datatype_compiled(data.type) : NULL;
    if (type == NULL) {
        return;
    }
    oriel_buffer_t buffer =
        oriel_datatype_buffer(type, oriel_address(data.address), (uint64_t) data.count);
    if (oriel_buffer_is_usable(&buffer, ORIEL_GET)) {
        if (buffer.layout != NULL) {
            uint64_t bytes =
                sizeof *buffer.layout + buffer.layout->node_count * sizeof *buffer.layout->nodes;
            buffer.layout = memcpy(oriel_audit_allocate(bytes), buffer.layout, bytes);
            entry->record_bytes += bytes;
        }
        entry->watched[role].buffer = buffer;
        entry->watched[role].hash = hash_of(&buffer);
    }
    oriel_datatype_release(type);
}

static void check(const entry_t *entry, const char *call)
{
    static const char *const roles[ORIEL_BUFFER_ROLES] = {"origin", "compare", "result"};
    for (int role = 0; role < ORIEL_BUFFER_ROLES; role++) {
        const oriel_buffer_t *buffer = &entry->watched[role].buffer;
        bool is_gone = buffer->bytes != 0 && !oriel_buffer_is_usable(buffer, ORIEL_GET);
        if (is_gone || hash_of(buffer) != entry->watched[role].hash) {
            oriel_finding_t finding = oriel_finding(
                ORIEL_BUFFER_CHANGED, entry->buffers->window->win, entry->site, oriel_call_site());
            oriel_finding_report(&finding,
                                 "%" PRIu64 " bytes at 0x%" PRIx64
                                 ", the %s buffer of %s with target %d, %s before %s",
                                 buffer->bytes, buffer->address, roles[role], entry->call,
                                 entry->rank, is_gone ? "unmapped" : "written", call);
        }
    }
}

static void end(entry_t *entry)
{
    oriel_list_remove(&entry->buffers->by_rank[entry->rank], &entry->of_rank);
    entry->buffers->bytes -= entry->record_bytes;
    entry->buffers = NULL;
    for (int role = 0; role < ORIEL_BUFFER_ROLES; role++) {
        free((void *) entry->watched[role].buffer.layout);
    }
    if (!entry->has_request) {
        free(entry);
    }
}

/* Without a `call`, nothing is checked. */
static void end_list(oriel_list_t *list, const char *call)
{
    for (oriel_list_item_t *item = list->last, *newer; item != NULL; item = newer) {
        entry_t *entry = ORIEL_LIST_OWNER(item, entry_t, of_rank);
        newer = item->previous;
        if (call != NULL) {
            check(entry, call);
        }
        end(entry);
    }
}

static void end_all(oriel_origin_buffers_t *buffers, const char *call)
{
    for (int rank = 0; buffers->bytes != 0; rank++) {
        end_list(&buffers->by_rank[rank], call);
    }
}

static int on_completion_seen(void *state, MPI_Status *status)
{
    (void) status;
    entry_t *entry = state;
    oriel_mutex_lock(&mutex);
    if (entry->buffers != NULL) {
        check(entry, "the wait or test of its request");
        end(entry);
    }
    oriel_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

static int on_request_freed(void *state)
{
    entry_t *entry = state;
    oriel_mutex_lock(&mutex);
    entry->has_request = false;
    if (entry->buffers == NULL) {
        free(entry);
    }
    oriel_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int complete)
{
    (void) state, (void) complete;
    return MPI_SUCCESS;
}

/* Only a generalized request hears of every wait, test and MPI_Request_get_status. */
static void replace_request(MPI_Request *request, entry_t *entry)
{
    ompi_request_free(request);
    if (ompi_grequest_start(on_completion_seen, on_request_freed, on_cancel, entry, request)
        != OMPI_SUCCESS) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
    ompi_grequest_complete(*request);
}

static entry_t *begin(oriel_origin_buffers_t *buffers, const oriel_call_buffers_t *given,
                      bool has_request)
{
    if (buffers->by_rank == NULL) {
        buffers->by_rank =
            oriel_audit_allocate((uint64_t) buffers->window->size * sizeof *buffers->by_rank);
    }
    if (buffers->bytes > MOST_RECORD_BYTES) {
        end_all(buffers, "a later operation");
    }
    entry_t *entry = oriel_audit_allocate(sizeof *entry);
    *entry = (entry_t){.buffers = buffers,
                       .has_request = has_request,
                       .call = given->call,
                       .site = oriel_call_site(),
                       .rank = given->rank,
                       .record_bytes = sizeof *entry};
    for (int role = 0; role < ORIEL_BUFFER_ROLES; role++) {
        watch(entry, role, given->data[role]);
    }
    buffers->bytes += entry->record_bytes;
    oriel_list_prepend(&buffers->by_rank[entry->rank], &entry->of_rank);
    return entry;
}

void oriel_origin_buffers_add(oriel_origin_buffers_t *buffers, const oriel_call_buffers_t *given,
                              MPI_Request *request)
{
    entry_t *entry = NULL;
    oriel_peer_t *peer = oriel_window_known_peer(buffers->window, given->rank);
    if (peer != NULL && (given->fetches || request != NULL)) {
        oriel_epoch_flush(peer, ORIEL_LOCALLY);
    }
    oriel_mutex_lock(&mutex);
    /* A request that has failed stays, to carry its error. */
    if (peer != NULL
        && (request == NULL
            || (REQUEST_COMPLETE(*request) && (*request)->req_status.MPI_ERROR == MPI_SUCCESS))) {
        entry = begin(buffers, given, request != NULL);
    }
    oriel_mutex_unlock(&mutex);
    if (entry != NULL && request != NULL) {
        replace_request(request, entry);
    }
}

void oriel_origin_buffers_end(oriel_origin_buffers_t *buffers, int rank, const char *call)
{
    oriel_mutex_lock(&mutex);
    if (rank == ORIEL_ALL_RANKS) {
        end_all(buffers, call);
    } else if (buffers->bytes != 0 && rank >= 0 && rank < buffers->window->size) {
        end_list(&buffers->by_rank[rank], call);
    }
    oriel_mutex_unlock(&mutex);
}

void oriel_origin_buffers_close(oriel_origin_buffers_t *buffers)
{
    oriel_origin_buffers_end(buffers, ORIEL_ALL_RANKS, NULL);
    free(buffers->by_rank);
}
