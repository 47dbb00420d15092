#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/transport/wireup.h"

oriel_rkey_record_t *oriel_rdma_record(const oriel_rdma_window_t *rdma, int level, int64_t digit)
{
    size_t index = (size_t) level * (size_t) rdma->radix + (size_t) digit;
    return (oriel_rkey_record_t *) ((char *) rdma->state
                                    + oriel_records_offset(rdma->window->dynamic)
                                    + index * oriel_rkey_record_bytes(oriel_device.handle_bytes));
}

/* The record for the highest digit of a distance, which is taken off it. */
static oriel_rkey_record_t *take_digit(const oriel_rdma_window_t *rdma, int64_t *distance)
{
    int level = 0;
    int64_t stride = 1;
    for (; *distance / stride >= rdma->radix; level++) {
        stride *= rdma->radix;
    }
    oriel_rkey_record_t *record = oriel_rdma_record(rdma, level, *distance / stride);
    *distance %= stride;
    return record;
}

static int64_t distance_to(const oriel_window_t *window, int rank)
{
    return ((int64_t) rank - window->rank + window->size) % window->size;
}

/* Every rank's table has the same shape, so a record's place in this one is its place in theirs. */
static ORIEL_NOINLINE bool fetch_record(oriel_rdma_peer_t *rdma)
{
    oriel_window_t *window = rdma->super.window;
    const oriel_rkey_record_t *via = rdma->way.record;
    if (!oriel_rdma_has_retired(rdma, rdma->way.mark)) {
        return false;
    }
    if (rdma->way.distance == 0) {
        rdma->record = via;
        return true;
    }
    int rank = (int) ((rdma->super.rank - rdma->way.distance + window->size) % window->size);
    size_t offset = (size_t) ((char *) take_digit(window->rdma, &rdma->way.distance)
                              - (char *) window->rdma->state);
    oriel_remote_address_t there = {oriel_device_endpoint(window->win->w_group, rank),
                                    via->addresses[ORIEL_PART_STATE] + offset,
                                    oriel_rkey_handle(via, ORIEL_PART_STATE)};
    if (there.endpoint == NULL) {
        oriel_abort("RDMA reaches a rank, but not the one that has its keys. Use one network for "
                    "all ranks, or --mca osc_rdma_link message");
    }
    oriel_queue_read(&rdma->queue, there, rdma->way.record,
                     oriel_rkey_record_bytes(oriel_device.handle_bytes), ORIEL_UNORDERED);
    rdma->way.mark = oriel_rdma_end_step(rdma);
    return false;
}

static bool has_record(oriel_rdma_peer_t *rdma)
{
    return ORIEL_LIKELY(rdma->record != NULL) || fetch_record(rdma);
}

bool oriel_rdma_await_requests(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    oriel_frag_t *frag = oriel_peer_frag(&rdma->super, operation, 0, 0);
    if (frag != NULL) {
        frag->requests_end = oriel_rdma_end_step(rdma);
    }
    return frag != NULL;
}

void oriel_rdma_finish_frag(oriel_rdma_peer_t *rdma, oriel_frag_t *frag,
                            const unsigned char *results)
{
    if (frag->status == ORIEL_STATUS_DONE) {
        oriel_frag_deliver(frag, results);
    }
    frag->flags = (frag->flags & ~ORIEL_FRAG_IN_RING) | ORIEL_FRAG_APPLIED;
    rdma->record_frags--;
}

static bool start(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_rdma_peer_t *rdma = (oriel_rdma_peer_t *) peer;
    return has_record(rdma)
           && (operation->transfer != NULL ? oriel_rdma_start_transfer(rdma, operation)
                                           : oriel_rdma_start_sync(rdma, operation));
}

/* Accumulates keep their order, so the ring and a round never have fragments at the same time. */
static void route_frags(oriel_rdma_peer_t *rdma)
{
    bool ring_has_some = false;
    for (oriel_frag_t *frag = rdma->super.first_frag; frag != NULL; frag = frag->next) {
        oriel_ring_answer_t answer = ORIEL_RING_TOOK_IT;
        if (oriel_frag_awaits_executor(frag) && !(frag->flags & ORIEL_FRAG_IN_RING)) {
            answer = oriel_ring_offer(rdma, frag);
        }
        if (answer == ORIEL_RING_DECLINES && !ring_has_some) {
            oriel_rounds_schedule(rdma);
        }
        if (answer != ORIEL_RING_TOOK_IT) {
            return;
        }
        ring_has_some |= frag->flags & ORIEL_FRAG_IN_RING;
    }
}

static bool owes_posts(const oriel_rdma_peer_t *rdma)
{
    return rdma->post_sender.sent != ORIEL_LOAD(rdma->super.signals_sent[ORIEL_SIGNAL_POST]);
}

static void advance(oriel_peer_t *peer)
{
    oriel_rdma_peer_t *rdma = (oriel_rdma_peer_t *) peer;
    oriel_rdma_queue_t *queue = &rdma->queue;
    if (!oriel_queue_is_empty(queue) || rdma->ring.oldest != rdma->ring.next) {
        oriel_device_poll();
        oriel_queue_progress(queue);
    }
    if (rdma->prefetch_mark != 0 && oriel_rdma_has_retired(rdma, rdma->prefetch_mark)) {
        rdma->prefetch_mark = 0;
        ORIEL_STORE(*oriel_prefetch_word(rdma), *oriel_prefetch_word(rdma) + 1);
    }
    if (ORIEL_UNLIKELY(owes_posts(rdma)) && has_record(rdma)) {
        (void) oriel_rdma_send_posts(rdma);
    }
    if (oriel_ring_is_in_use(rdma)) {
        oriel_ring_advance(rdma);
    }
    if (rdma->record_frags != 0 && !rdma->is_in_round) {
        route_frags(rdma);
    }
    for (oriel_frag_t *frag;
         (frag = peer->unsent) != NULL && queue->posted >= frag->requests_end
         && (!oriel_frag_awaits_executor(frag) || (frag->flags & ORIEL_FRAG_IN_RING));) {
        peer->unsent = frag->next;
    }
    for (oriel_frag_t *frag = peer->first_frag;
         frag != NULL && !oriel_frag_awaits_executor(frag) && queue->retired >= frag->requests_end;
         frag = frag->next) {
        ORIEL_STORE(frag->is_done, true);
    }
}

static bool needs_polling(const oriel_peer_t *peer)
{
    const oriel_rdma_peer_t *rdma = (const oriel_rdma_peer_t *) peer;
    return peer->first_frag != NULL || !oriel_queue_is_empty(&rdma->queue)
           || oriel_ring_is_in_use(rdma) || owes_posts(rdma);
}

/* A post passes the queue of operations, which may be waiting for the peer's own post. */
static void synchronize(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_rdma_peer_t *rdma = (oriel_rdma_peer_t *) peer;
    if (operation->kind != ORIEL_SIGNAL || operation->signal != ORIEL_SIGNAL_POST) {
        (void) oriel_peer_submit(peer, operation);
        return;
    }
    for (oriel_wait_t wait = {0};; oriel_wait_step(&wait)) {
        oriel_mutex_lock(&peer->mutex);
        oriel_peer_advance(peer);
        bool has_left = !owes_posts(rdma) && rdma->queue.posted >= rdma->post_sender.mark;
        oriel_mutex_unlock(&peer->mutex);
        if (has_left) {
            return;
        }
    }
}

static bool reaches(const oriel_window_t *window, int rank)
{
    int64_t distance = distance_to(window, rank);
    return window->rdma != NULL
           && take_digit(window->rdma, &distance)->addresses[ORIEL_PART_CONTROL] != 0
           && oriel_device_endpoint(window->win->w_group, rank) != NULL;
}

static int add_peer(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    enum { CREDIT_BYTES = 1 << 20 };
    if (!reaches(window, rank)) {
        return MPI_ERR_OTHER;
    }
    int64_t distance = distance_to(window, rank);
    const oriel_rkey_record_t *record = take_digit(window->rdma, &distance);
    size_t copy_bytes = distance != 0 ? oriel_rkey_record_bytes(oriel_device.handle_bytes) : 0;
    oriel_rdma_peer_t *rdma = calloc(1, sizeof *rdma + copy_bytes);
    if (rdma == NULL) {
        return MPI_ERR_NO_MEM;
    }
    rdma->record = distance == 0 ? record : NULL;
    rdma->way.record = memcpy(rdma + 1, record, copy_bytes);
    rdma->way.distance = distance;
    rdma->endpoint = oriel_device_endpoint(window->win->w_group, rank);
    rdma->queue.stats = &window->stats;
    rdma->super.frag_shape = (oriel_frag_shape_t){.record_limit = ORIEL_RDMA_FRAG_BYTES + 1024,
                                                  .result_limit = ORIEL_RDMA_FRAG_BYTES,
                                                  .keeps_results = true};
    rdma->super.credit = CREDIT_BYTES;
    *peer = &rdma->super;
    oriel_trace(ORIEL_TRACE_PEERS, window->win,
                "rank %d gets transport rdma, by btl %s (%s, %s), since %s; route: rdma", rank,
                oriel_device.btl->btl_component->btl_version.mca_component_name,
                oriel_device.is_ordered ? "ordered" : "unordered",
                oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER ? "emulated" : "passive",
                oriel_window_local_peer(window, rank) != NULL ? "the window has native atomics"
                : window->rdma_only                           ? "osc_rdma_link says so"
                                                              : "shared memory does not reach it");
    return MPI_SUCCESS;
}

static void remove_peer(oriel_peer_t *peer)
{
    oriel_rdma_peer_t *rdma = (oriel_rdma_peer_t *) peer;
    oriel_regions_destroy(rdma->regions);
    free(rdma->forwarded);
    free(rdma);
}

static int poll_device(void)
{
    uint64_t key = ORIEL_LOAD(oriel_device.area->full_window);
    if (ORIEL_UNLIKELY(key != 0)) {
        oriel_device.area->full_window = 0;
        oriel_window_t *window = oriel_window_find(key);
        if (window != NULL) {
            oriel_rdma_take_signals(window->rdma);
            oriel_window_release(window);
        }
    }
    return oriel_rings_serve() + oriel_rounds_run();
}

static int refuse_window(const oriel_window_t *window)
{
    if (window->is_on_gpu) {
        return oriel_fail(window->win, MPI_ERR_WIN,
                          "No route serves the window's GPU memory: the network cannot register "
                          "it, and osc_rdma_link=nic rules out messages.");
    }
    return oriel_fail(window->win, MPI_ERR_NO_MEM,
                      "The window's memory cannot be registered with the network (see ulimit -l), "
                      "and osc_rdma_link=nic rules out messages.");
}

/* A rank that cannot register its part leaves its record blank, and is reached by messages. */
static bool exchange_records(const oriel_wireup_t *wireup, int radix, unsigned char *records,
                             size_t record_bytes)
{
    int64_t size = ompi_comm_size(wireup->comm);
    unsigned char *level = records;
    bool is_sound = true;
    for (int64_t stride = 1; stride < size && is_sound; stride *= radix) {
        memmove(level, records, record_bytes);
        is_sound = oriel_wireup_gather_ahead(
            wireup, level, record_bytes, (int) oriel_min(radix, (size - 1) / stride + 1), stride);
        level += (size_t) radix * record_bytes;
    }
    return is_sound;
}

static bool reaches_all(const oriel_window_t *window)
{
    bool all = !window->is_on_gpu;
    for (int rank = 0; rank < window->size && all; rank++) {
        all = reaches(window, rank);
    }
    return all;
}

static void destroy(oriel_window_t *window)
{
    if (window->rdma != NULL) {
        oriel_rdma_window_destroy(window->rdma);
        window->rdma = NULL;
    }
}

static void adopt_window(oriel_window_t *window, const oriel_wireup_t *wireup, int radix)
{
    /* A rank on the way to a record must be within reach too. */
    if (radix < window->size && !oriel_wireup_all(wireup, window->rdma != NULL)) {
        oriel_trace(ORIEL_TRACE_FALLBACKS, window->win, "gives up RDMA, which some rank lacks");
        destroy(window);
    }
    if (window->rdma != NULL) {
        window->rdma->radix = radix;
        window->registrar = &oriel_rdma_transport;
        oriel_progress_add(poll_device);
    }
    if (!wireup->facts[ORIEL_FACT_DECLINES_NATIVE_ATOMICS]
        && oriel_wireup_all(wireup, reaches_all(window))) {
        window->native_atomics = &oriel_rdma_transport;
    }
}

static int create(oriel_window_t *window, oriel_wireup_t *wireup, int error)
{
    int64_t kind = wireup->facts[ORIEL_FACT_DEVICE];
    if (!wireup->needs_network || kind == 0 || wireup->facts[ORIEL_FACT_ASKS_FOR_MESSAGES]) {
        return error;
    }
    /* A third party on a device in software would have to be in MPI. */
    int radix = (int) oriel_max(wireup->facts[ORIEL_FACT_EAGER_RANKS], 2);
    /* With a power of two, no barrier needs a third party, which may have freed the window. */
    radix = oriel_device_is_emulated(kind) || radix >= window->size
                ? window->size
                : 1 << (31 - __builtin_clz(radix));
    size_t count = 0;
    for (int64_t stride = 1; stride < window->size; stride *= radix) {
        count += (size_t) radix;
    }
    size_t record_bytes = oriel_rkey_record_bytes(oriel_device_handle_bytes(kind));
    unsigned char *records = calloc(count + 1, record_bytes);
    window->may_use_rdma = true;
    if (error == MPI_SUCCESS && records == NULL) {
        error = oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    if (error == MPI_SUCCESS && wireup->self->facts[ORIEL_FACT_DEVICE] == kind) {
        window->rdma = oriel_rdma_window_create(window, count);
        error = window->rdma == NULL && window->rdma_only ? refuse_window(window) : error;
    }
    if ((error = oriel_wireup_agree(wireup, error)) == MPI_SUCCESS && records != NULL) {
        void *own = window->rdma != NULL ? oriel_rdma_record(window->rdma, 0, 0) : NULL;
        if (own != NULL) {
            memcpy(records, own, record_bytes);
        }
        error = exchange_records(wireup, radix, records, record_bytes) ? MPI_SUCCESS : MPI_ERR_WIN;
        if (own != NULL) {
            memcpy(own, records, count * record_bytes);
        }
        adopt_window(window, wireup, radix);
    }
    free(records);
    return error;
}

/* No flush waits for the release of a lock or a ring, which must land before its target is freed.
 */
static void quiesce_peer(oriel_peer_t *peer)
{
    for (oriel_wait_t wait = {0}; peer->transport == &oriel_rdma_transport;
         oriel_wait_step(&wait)) {
        oriel_mutex_lock(&peer->mutex);
        ((oriel_rdma_peer_t *) peer)->is_quiescing = true;
        oriel_peer_advance(peer);
        bool is_quiet = !needs_polling(peer) && peer->first_operation == NULL;
        oriel_mutex_unlock(&peer->mutex);
        if (is_quiet) {
            return;
        }
    }
}

static void quiesce(oriel_window_t *window)
{
    if (window->rdma != NULL) {
        oriel_rdma_window_quiesce(window->rdma);
        oriel_window_visit_peers(window, quiesce_peer);
    }
}

static void finalize(void)
{
    oriel_rings_finalize();
    oriel_device_stop();
}

const oriel_transport_t oriel_rdma_transport = {
    .name = "rdma",
    .arrival = ORIEL_BY_RDMA,
    .takes_gpu_buffers = true,
    .create = create,
    .quiesce = quiesce,
    .destroy = destroy,
    .attach = oriel_rdma_attach,
    .detach = oriel_rdma_detach,
    .issue_atomic = oriel_rdma_issue_atomic,
    .finalize = finalize,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .issue = oriel_rdma_issue,
    .synchronize = synchronize,
    .signals_heard = oriel_rdma_signals_heard,
    .start = start,
    .advance = advance,
    .needs_polling = needs_polling,
};
