/* Rings: a target that is in MPI applies fragments for its origins, at memory speed.
 *
 * A process has a few rings for all windows. An origin takes one by setting its bit in
 * `ring_owners`, and gives it back once its fragments are done. It may keep one of the lower half
 * for a moment longer; the upper half is thus always there for the origins that are active.
 *
 * Fragments are numbered on from one owner to the next. The origin puts fragment n in its slot, and
 * after that n + 1 in its tag. The target puts the results back, and after them the status.
 *
 * Claiming back takes two words, since a NIC's atomics do not mix with a processor's.
 *   Target: set `turn` to 2n + 1; then read `cancelled`. If that is above n, put `turn` back. Else
 *           apply the fragment, and set `turn` to 2n + 2.
 *   Origin: put the next number in `cancelled`; after that, get `turn` until it is even.
 * Invariant: one of the two sees the other's word, so the fragments below turn / 2 are the
 * target's, and it never touches the rest. The target posts a reply before it leaves its poll.
 */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

#include "ompi/runtime/mpiruntime.h"
#include "ompi/win/win.h"

enum { NONE, TAKING, HELD, CANCELLING, DRAINING };

enum {
    /* From here on, a fragment is worth the round trip that taking a ring costs. */
    COSTLY_BLOCKS = 16,
    COSTLY_BYTES = 32 << 10,
    PROBED_BLOCKS = 128, /* beside so many requests, one more costs nothing */
    KEPT_IDLE_NS = 2000 * 1000,
    LONGEST_PATIENCE_NS = 1000 * 1000,
    FRAGS_PER_RETRY = 32,
    FIRST_PROBE_INTERVAL = 4,
    LONGEST_PROBE_INTERVAL = 256,
};

/** What precedes a fragment's records in its slot. The handle of `reply` follows. */
typedef struct {
    uint64_t window;
    uint64_t
        reply; /* the address of the status, which a cache line of its own parts from the results */
    uint64_t applied;
    uint32_t record_bytes, result_bytes;
    int32_t source;
} header_t;

_Static_assert(sizeof(header_t) + sizeof(oriel_handle_t) <= ORIEL_RDMA_SLOT_HEADER, "it fits");

/* The target's side. A ring's mutex guards its queue, and its bit here says that it has requests.
 */
static struct {
    oriel_mutex_t mutex;
    oriel_rdma_queue_t replies;
} rings[ORIEL_RINGS_MAX];
static _Atomic uint64_t replying;

/* The header lies just before the records, so that one put takes both and little else. */
static size_t header_bytes(void)
{
    return oriel_round_up(sizeof(header_t) + oriel_device.handle_bytes, ORIEL_CACHE_LINE);
}

static size_t reply_offset(const oriel_frag_t *frag)
{
    return header_bytes() + oriel_round_up(frag->used, ORIEL_CACHE_LINE);
}

static size_t buffer_bytes(const oriel_frag_t *frag)
{
    return reply_offset(frag) + ORIEL_CACHE_LINE + frag->result_bytes;
}

static oriel_remote_address_t in_area(const oriel_rdma_peer_t *rdma, const void *like_this_one)
{
    return oriel_rdma_part(rdma, ORIEL_PART_AREA,
                           oriel_address(like_this_one) - oriel_address(oriel_device.area));
}

static const oriel_rdma_ring_head_t *head_of(const oriel_rdma_peer_t *rdma)
{
    return &oriel_device.area->heads[rdma->ring.index];
}

bool oriel_ring_is_in_use(const oriel_rdma_peer_t *rdma)
{
    return rdma->ring.state != NONE;
}

static unsigned keepable_rings(const oriel_rdma_peer_t *rdma)
{
    return rdma->record->ring_count / 2;
}

/* Try for one of the first `count` rings that were free when last seen. */
static void take(oriel_rdma_peer_t *rdma, unsigned count)
{
    oriel_ring_user_t *ring = &rdma->ring;
    uint64_t free_rings = ~ring->owners & ((UINT64_C(1) << count) - 1);
    if (free_rings == 0) {
        ring->owners = 0;
        ring->frags_until_retry = FRAGS_PER_RETRY;
        return;
    }
    ring->index = (uint8_t) __builtin_ctzll(free_rings);
    ring->expected_owners = ring->owners;
    oriel_queue_compare_swap(&rdma->queue, in_area(rdma, &oriel_device.area->ring_owners),
                             ring->owners, ring->owners | UINT64_C(1) << ring->index, &ring->owners,
                             ORIEL_UNORDERED);
    oriel_queue_read(&rdma->queue, in_area(rdma, head_of(rdma)), ring->head, sizeof ring->head,
                     ORIEL_IN_ORDER);
    ring->asked_ns = oriel_clock_ns();
    ring->mark = oriel_rdma_end_step(rdma);
    ring->state = TAKING;
}

static void conclude_taking(oriel_rdma_peer_t *rdma)
{
    enum { MOST_ATTEMPTS = 3 };
    oriel_ring_user_t *ring = &rdma->ring;
    uint64_t now = ring->last_use_ns = oriel_clock_ns();
    /* The caller may have been away meanwhile, so the shortest seen counts. */
    ring->round_trip_ns = oriel_min(now - ring->asked_ns, ring->round_trip_ns - 1) + 1;
    ring->state = ring->owners == ring->expected_owners ? HELD : NONE;
    ring->oldest = ring->next = oriel_max(ring->head[0] / 2, ring->head[1]);
    ring->failures = ring->state == HELD ? 0 : ring->failures + 1;
    if (ring->failures == MOST_ATTEMPTS) {
        ring->failures = 0;
        ring->frags_until_retry = FRAGS_PER_RETRY;
    }
}

static bool post(oriel_rdma_peer_t *rdma, oriel_frag_t *frag)
{
    oriel_ring_user_t *ring = &rdma->ring;
    const oriel_window_t *window = rdma->super.window;
    size_t slot = ring->next % ORIEL_RDMA_RING_SLOTS;
    unsigned char *buffer = NULL;
    oriel_queue_post(&rdma->queue);
    if (ring->next - ring->oldest == ORIEL_RDMA_RING_SLOTS || rdma->queue.unposted != NULL
        || (buffer = oriel_bounce_alloc(buffer_bytes(frag), true)) == NULL) {
        return false;
    }
    unsigned char *reply = buffer + reply_offset(frag);
    *(header_t *) buffer = (header_t){window->key, oriel_address(reply), frag->applied,
                                      frag->used,  frag->result_bytes,   window->rank};
    oriel_device_export(oriel_device.area_registration, false, buffer + sizeof(header_t));
    oriel_copy(buffer + header_bytes(), frag->records, frag->used);
    ORIEL_STORE(*(_Atomic uint64_t *) reply, 0);
    oriel_queue_move(
        &rdma->queue, ORIEL_RDMA_PUT,
        oriel_rdma_part(rdma, ORIEL_PART_AREA,
                        offsetof(oriel_rdma_area_t, slots) + ORIEL_RDMA_SLOT_HEADER - header_bytes()
                            + (ring->index * ORIEL_RDMA_RING_SLOTS + slot)
                                  * sizeof(oriel_rdma_slot_t)),
        buffer, oriel_device.area_registration, header_bytes() + frag->used, ORIEL_UNORDERED);
    ring->next++;
    oriel_queue_write(&rdma->queue, in_area(rdma, &head_of(rdma)->tags[slot]), &ring->next,
                      sizeof ring->next, ORIEL_IN_ORDER);
    frag->requests_end = oriel_rdma_end_step(rdma);
    frag->flags |= ORIEL_FRAG_IN_RING;
    ring->slots[slot].frag = frag;
    ring->slots[slot].buffer = buffer;
    return true;
}

bool oriel_ring_target_is_away(oriel_rdma_peer_t *rdma)
{
    return rdma->ring.believes_away &= rdma->ring.away != 0;
}

/* A reply has all of a fragment's results, so one that is partly done must have none. */
oriel_ring_answer_t oriel_ring_offer(oriel_rdma_peer_t *rdma, oriel_frag_t *frag)
{
    oriel_ring_user_t *ring = &rdma->ring;
    bool is_needed = oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER;
    if (ring->state >= CANCELLING) {
        return ORIEL_RING_NOT_YET;
    }
    if (oriel_ring_target_is_away(rdma) || (frag->flags & ORIEL_FRAG_NOT_FOR_RING)
        || !(is_needed || (frag->flags & ORIEL_FRAG_NEEDS_SEVERAL))
        || (frag->applied != 0 && frag->result_bytes != 0)) {
        return ORIEL_RING_DECLINES;
    }
    if (ring->state == HELD) {
        return post(rdma, frag) ? ORIEL_RING_TOOK_IT : ORIEL_RING_NOT_YET;
    }
    bool is_costly = is_needed || frag->block_count >= COSTLY_BLOCKS
                     || frag->used + frag->result_bytes >= COSTLY_BYTES;
    if (ring->state == NONE && ring->frags_until_retry == 0) {
        uint64_t now = oriel_clock_ns();
        if (is_costly || now - ring->last_use_ns < KEPT_IDLE_NS / 4) {
            take(rdma, is_costly ? rdma->record->ring_count : keepable_rings(rdma));
        }
        ring->last_use_ns = now;
    } else if (ring->state == NONE) {
        ring->frags_until_retry--;
    }
    return is_costly && ring->state == TAKING ? ORIEL_RING_NOT_YET : ORIEL_RING_DECLINES;
}

static void collect(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    for (; ring->oldest < ring->next; ring->oldest++) {
        oriel_frag_t *frag = ring->slots[ring->oldest % ORIEL_RDMA_RING_SLOTS].frag;
        const unsigned char *buffer = ring->slots[ring->oldest % ORIEL_RDMA_RING_SLOTS].buffer;
        if (frag == NULL) {
            continue; /* claimed back */
        }
        uint64_t reply = ORIEL_LOAD(*(const _Atomic uint64_t *) (buffer + reply_offset(frag)));
        if (reply == 0 || !oriel_rdma_has_retired(rdma, frag->requests_end)) {
            return;
        }
        frag->status = (uint8_t) (reply - 1);
        oriel_rdma_finish_frag(rdma, frag, buffer + reply_offset(frag) + ORIEL_CACHE_LINE);
        oriel_bounce_free(buffer, buffer_bytes(frag));
        oriel_count(&rdma->super.window->stats, ORIEL_RING_FRAGS, 1);
        ring->deadline_ns = ring->last_use_ns = 0;
        ring->probe_interval = 0;
    }
}

/* Waiting is worth about as long as doing it oneself would take. */
static bool is_late(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    const oriel_frag_t *frag = ring->slots[ring->oldest % ORIEL_RDMA_RING_SLOTS].frag;
    if (oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER
        || !oriel_rdma_has_retired(rdma, frag->requests_end)) {
        return false;
    }
    uint64_t now = oriel_clock_ns();
    if (ring->deadline_ns == 0) {
        uint64_t cost = ring->round_trip_ns * (32 + frag->block_count) / 16
                        + 2 * (uint64_t) (frag->used + frag->result_bytes);
        ring->deadline_ns = now + oriel_min(cost, LONGEST_PATIENCE_NS);
    }
    return now >= ring->deadline_ns;
}

static void read_turn(oriel_rdma_peer_t *rdma)
{
    oriel_queue_read(&rdma->queue, in_area(rdma, &head_of(rdma)->turn), rdma->ring.head,
                     sizeof(uint64_t), ORIEL_IN_ORDER);
    rdma->ring.mark = oriel_rdma_end_step(rdma);
}

static void cancel(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    oriel_queue_write(&rdma->queue, in_area(rdma, &head_of(rdma)->cancelled), &ring->next,
                      sizeof ring->next, ORIEL_IN_ORDER);
    oriel_queue_write(&rdma->queue, in_area(rdma, &oriel_device.area->away), &(uint64_t){1},
                      sizeof(uint64_t), ORIEL_UNORDERED);
    read_turn(rdma);
    ring->believes_away = true;
    ring->away = 1;
    ring->state = CANCELLING;
}

static void conclude_cancelling(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    uint64_t served = ring->head[0] / 2;
    if (ring->head[0] % 2 != 0 || served > ring->oldest) {
        ring->believes_away = false;
    }
    if (ring->head[0] % 2 != 0) {
        read_turn(rdma);
        return;
    }
    for (uint64_t number = oriel_max(served, ring->oldest); number < ring->next; number++) {
        oriel_frag_t **frag = &ring->slots[number % ORIEL_RDMA_RING_SLOTS].frag;
        oriel_bounce_free(ring->slots[number % ORIEL_RDMA_RING_SLOTS].buffer, buffer_bytes(*frag));
        oriel_count(&rdma->super.window->stats, ORIEL_RING_CLAIM_BACKS, 1);
        (*frag)->flags = ((*frag)->flags & ~ORIEL_FRAG_IN_RING) | ORIEL_FRAG_NOT_FOR_RING;
        *frag = NULL;
    }
    ring->probe_interval = oriel_min(oriel_max(2 * ring->probe_interval, FIRST_PROBE_INTERVAL),
                                     LONGEST_PROBE_INTERVAL);
    ring->rounds_until_probe = ring->probe_interval;
    ring->away = 1; /* a probe may have overtaken the cancellation */
    ring->deadline_ns = 0;
    ring->state = DRAINING;
}

/* In the barrier of MPI_Finalize it is kept for good: the target may have left that already. */
static bool may_keep(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    if (ring->believes_away || rdma->record_frags != 0) {
        return !ring->believes_away;
    }
    uint64_t now = oriel_clock_ns();
    ring->last_use_ns = ring->last_use_ns != 0 ? ring->last_use_ns : now;
    return ring->index < keepable_rings(rdma) && !rdma->is_quiescing
           && (now - ring->last_use_ns < KEPT_IDLE_NS
               || ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT);
}

void oriel_ring_advance(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    if (ring->state == TAKING && oriel_rdma_has_retired(rdma, ring->mark)) {
        conclude_taking(rdma);
    } else if (ring->state == CANCELLING && oriel_rdma_has_retired(rdma, ring->mark)) {
        conclude_cancelling(rdma);
    }
    if (ring->state != HELD && ring->state != DRAINING) {
        return;
    }
    collect(rdma);
    if (ring->oldest < ring->next) {
        if (ring->state == HELD && !rdma->is_in_round && is_late(rdma)) {
            oriel_rounds_schedule(rdma);
        }
        return;
    }
    ring->state = HELD;
    if (!may_keep(rdma)) {
        oriel_queue_add(&rdma->queue, in_area(rdma, &oriel_device.area->ring_owners),
                        -(UINT64_C(1) << ring->index), ORIEL_UNORDERED);
        oriel_queue_post(&rdma->queue);
        ring->state = NONE;
    }
}

void oriel_ring_claim_back(oriel_rdma_peer_t *rdma)
{
    oriel_ring_user_t *ring = &rdma->ring;
    if (ring->state == HELD && ring->oldest < ring->next && is_late(rdma)) {
        cancel(rdma);
    }
    /* Only other pollers free bounce buffers, so without one the rest is left to later polls. */
    for (unsigned attempts = 0;
         ring->state >= CANCELLING && !oriel_queue_lacks_bounce_buffer(&rdma->queue); attempts++) {
        oriel_mutex_unlock(&rdma->super.mutex);
        oriel_queue_spin(attempts);
        oriel_mutex_lock(&rdma->super.mutex);
        oriel_queue_progress(&rdma->queue);
        oriel_ring_advance(rdma);
    }
}

void oriel_ring_probe(oriel_rdma_peer_t *rdma, uint64_t blocks)
{
    oriel_ring_user_t *ring = &rdma->ring;
    if (ring->believes_away && (--ring->rounds_until_probe == 0 || blocks >= PROBED_BLOCKS)) {
        ring->rounds_until_probe = ring->probe_interval =
            oriel_min(ring->probe_interval + FIRST_PROBE_INTERVAL, LONGEST_PROBE_INTERVAL);
        oriel_queue_read(&rdma->queue, in_area(rdma, &oriel_device.area->away), &ring->away,
                         sizeof ring->away, ORIEL_UNORDERED);
        oriel_queue_post(&rdma->queue);
    }
}

/* A reply must never wait for a bounce buffer, since only other pollers free them. So its buffer
 * has the results and then, unless the device takes it inline, the status. */
static size_t reply_buffer_bytes(size_t result_bytes)
{
    return oriel_device.btl->btl_put_local_registration_threshold >= sizeof(uint64_t)
               ? result_bytes
               : oriel_round_up(result_bytes, sizeof(uint64_t)) + sizeof(uint64_t);
}

static void reply(oriel_rdma_queue_t *queue, oriel_remote_address_t to, unsigned char *buffer,
                  size_t result_bytes, oriel_status_t status)
{
    uint64_t word = status + 1;
    size_t bytes = reply_buffer_bytes(result_bytes);
    oriel_order_t order = result_bytes != 0 ? ORIEL_IN_ORDER : ORIEL_UNORDERED;
    if (result_bytes != 0) {
        oriel_queue_move(queue, ORIEL_RDMA_PUT, oriel_remote_at(to, ORIEL_CACHE_LINE), buffer,
                         oriel_device.area_registration, result_bytes, ORIEL_UNORDERED)
            ->bounce_bytes = bytes == result_bytes ? (uint32_t) bytes : 0;
    }
    if (bytes == result_bytes) {
        oriel_queue_write(queue, to, &word, sizeof word, order);
    } else {
        oriel_queue_move(queue, ORIEL_RDMA_PUT, to,
                         memcpy(buffer + bytes - sizeof word, &word, sizeof word),
                         oriel_device.area_registration, sizeof word, order)
            ->bounce_bytes = (uint32_t) bytes;
    }
    oriel_queue_post(queue);
}

/* An origin that has claimed its fragment back may overwrite the slot, so the header may be torn,
 * and is trusted only once the claim here has succeeded. */
static bool serve_next(unsigned index)
{
    oriel_rdma_ring_head_t *head = &oriel_device.area->heads[index];
    uint64_t turn = ORIEL_LOAD(head->turn);
    uint64_t number = oriel_max(turn / 2, head->cancelled);
    unsigned char *records =
        oriel_device.area->slots[index][number % ORIEL_RDMA_RING_SLOTS].records;
    const header_t *slot_header = (const header_t *) (records - header_bytes());
    if (ORIEL_LOAD(head->tags[number % ORIEL_RDMA_RING_SLOTS]) != number + 1) {
        return false;
    }
    header_t header = *slot_header;
    oriel_handle_t handle;
    memcpy(&handle, slot_header + 1, oriel_device.handle_bytes);
    size_t result_bytes = oriel_min(header.result_bytes, ORIEL_RDMA_FRAG_BYTES);
    size_t bytes = reply_buffer_bytes(result_bytes);
    unsigned char *results = bytes != 0 ? oriel_bounce_alloc(bytes, true) : NULL;
    oriel_window_t *window = oriel_window_find(header.window);
    head->turn = 2 * number + 1;
    bool is_claimed =
        head->cancelled <= number && window != NULL && (results != NULL || bytes == 0);
    if (is_claimed) {
        oriel_executor_t executor = {.applier = {.stripes = &window->self->control->stripes},
                                     .applied = header.applied};
        oriel_tsan_order_via_origin();
        oriel_status_t status = oriel_execute(
            &executor, &(oriel_reader_t){records, header.record_bytes, results, result_bytes});
        oriel_tsan_order_via_origin();
        ORIEL_STORE(head->turn, 2 * number + 2);
        oriel_remote_address_t to = {oriel_device_endpoint(window->win->w_group, header.source),
                                     header.reply, &handle};
        if (to.endpoint == NULL) {
            oriel_abort("a rank that reaches this one by RDMA cannot be reached in turn");
        }
        reply(&rings[index].replies, to, results, result_bytes, status);
    } else {
        ORIEL_STORE(head->turn, turn);
        if (results != NULL) {
            oriel_bounce_free(results, bytes);
        }
    }
    if (window != NULL) {
        oriel_window_release(window);
    }
    return is_claimed;
}

/* A device in software needs this process to poll anyway, and might wait for the origin to. */
static int serve(unsigned index)
{
    oriel_rdma_queue_t *replies = &rings[index].replies;
    int served = 0;
    bool had_replies = !oriel_queue_is_empty(replies);
    if (had_replies) {
        oriel_device_poll();
        oriel_queue_progress(replies);
    }
    while (served < ORIEL_RDMA_RING_SLOTS && serve_next(index)) {
        served++;
        oriel_context()->frags_served++;
    }
    for (unsigned attempts = 0;
         replies->unposted != NULL && oriel_device.passive != ORIEL_BTL_PASSIVE_NEVER; attempts++) {
        oriel_queue_spin(attempts);
        oriel_queue_progress(replies);
    }
    if (had_replies == oriel_queue_is_empty(replies)) {
        replying ^= UINT64_C(1) << index;
    }
    return served;
}

int oriel_rings_serve(void)
{
    oriel_rdma_area_t *area = oriel_device.area;
    int served = 0;
    if (ORIEL_UNLIKELY(ORIEL_LOAD(area->away) != 0)) {
        ORIEL_STORE(area->away, 0);
    }
    for (uint64_t left = ORIEL_LOAD(area->ring_owners) | ORIEL_LOAD(replying); left != 0;
         left &= left - 1) {
        unsigned index = (unsigned) __builtin_ctzll(left);
        if (oriel_mutex_trylock(&rings[index].mutex)) {
            served += serve(index);
            oriel_mutex_unlock(&rings[index].mutex);
        }
    }
    return served;
}

/* All replies have landed by now, but their callbacks must come while this code is loaded. */
void oriel_rings_finalize(void)
{
    enum { PATIENCE_NS = 1000 * 1000 * 1000 };
    for (uint64_t start = oriel_clock_ns();
         replying != 0 && oriel_clock_ns() - start < PATIENCE_NS;) {
        (void) oriel_rings_serve();
    }
    memset(rings, 0, sizeof rings);
    replying = 0;
}
