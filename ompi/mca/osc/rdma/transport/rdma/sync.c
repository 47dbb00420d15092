/* Synchronization over RDMA: the NICs' side of sync/window_lock.h, and signals.
 *
 * A barrier's signal is added to a word for its round. In a window that is small enough, a post or
 * a complete is added to a word for its source. In any other, the sender swaps its rank and its
 * count into any word that is 0, and the receiver notes that and clears it. A NIC's failed swap may
 * put a cleared value back, which does no harm, since the count is absolute.
 */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

/* A lock's stages. */
enum { NEW, FIRST_ATTEMPT, ATTEMPT, RESTING, LOOKING, BECOMING_HEAD };
/* Those of the rest. */
enum { SENT = 1 };

enum { LONGEST_REST_NS = 50 * 1000, SIGNAL_RANK_SHIFT = 34, SIGNAL_KIND_SHIFT = 32 };

static oriel_remote_address_t nic_word(const oriel_rdma_peer_t *rdma)
{
    return oriel_rdma_part(rdma, ORIEL_PART_CONTROL, offsetof(oriel_control_t, lock.nic));
}

static void read_lock(oriel_rdma_peer_t *rdma, size_t bytes)
{
    oriel_queue_read(&rdma->queue,
                     oriel_rdma_part(rdma, ORIEL_PART_CONTROL, offsetof(oriel_control_t, lock)),
                     &rdma->lock_words, bytes, ORIEL_IN_ORDER);
}

/* Enter the NICs' word, and then read the processors'. */
static void attempt(oriel_rdma_peer_t *rdma)
{
    uint64_t *old = (uint64_t *) &rdma->lock_words.nic;
    rdma->lock_expected = *old & ORIEL_LOCK_MARKS;
    if (rdma->claim.exclusive) {
        oriel_queue_compare_swap(&rdma->queue, nic_word(rdma), rdma->lock_expected,
                                 rdma->lock_expected | ORIEL_LOCK_EXCLUSIVE_BIT, old, ORIEL_FENCED);
    } else {
        oriel_queue_fetch_op(&rdma->queue, nic_word(rdma), MCA_BTL_ATOMIC_ADD,
                             ORIEL_LOCK_ONE_SHARER, old, ORIEL_UNORDERED);
    }
    read_lock(rdma, offsetof(oriel_window_lock_t, nic));
}

static uint64_t lock_state(const oriel_rdma_peer_t *rdma)
{
    return rdma->lock_words.cpu | rdma->lock_words.cpu_marks | rdma->lock_words.nic;
}

/* A claim that has failed leaves the word, and then only looks until its way seems clear, since the
 * counts of failed attempts would keep an exclusive claim out. */
static bool conclude_attempt(oriel_rdma_peer_t *rdma)
{
    oriel_lock_claim_t *claim = &rdma->claim;
    bool has_entered = !claim->exclusive || rdma->lock_words.nic == rdma->lock_expected;
    bool is_granted = has_entered && oriel_lock_admits(claim, lock_state(rdma));
    uint64_t leaving = is_granted    ? claim->marks
                       : has_entered ? oriel_lock_entry(claim->exclusive)
                                     : 0;
    if (leaving != 0) {
        oriel_queue_add(&rdma->queue, nic_word(rdma), -leaving, ORIEL_UNORDERED);
    }
    if (is_granted) {
        oriel_lock_claim_end(claim);
    }
    return is_granted;
}

/* Returns the next stage. */
static uint8_t conclude_look(oriel_rdma_peer_t *rdma)
{
    oriel_lock_claim_t *claim = &rdma->claim;
    uint64_t word = rdma->lock_words.nic;
    if (oriel_lock_admits(claim, lock_state(rdma))) {
        attempt(rdma);
        return ATTEMPT;
    }
    uint8_t marks = oriel_lock_marks_for(claim, lock_state(rdma), word & ORIEL_LOCK_MARKS);
    if (claim->marks == 0 && marks != 0) {
        rdma->lock_expected = word;
        oriel_queue_compare_swap(&rdma->queue, nic_word(rdma), word, word | ORIEL_LOCK_MARKS,
                                 (uint64_t *) &rdma->lock_words.nic, ORIEL_UNORDERED);
        return BECOMING_HEAD;
    }
    if (marks != claim->marks) {
        oriel_queue_add(&rdma->queue, nic_word(rdma), (uint64_t) marks - claim->marks,
                        ORIEL_UNORDERED);
        claim->marks = marks;
    }
    return RESTING;
}

static bool start_lock(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    if (operation->stage != NEW && !oriel_rdma_has_retired(rdma, rdma->mark)) {
        if (operation->stage == FIRST_ATTEMPT && oriel_device.is_ordered) {
            oriel_rdma_prefetch(rdma, operation);
        }
        return false;
    }
    uint8_t stage = operation->stage;
    uint64_t now = stage > ATTEMPT ? oriel_clock_ns() : 0;
    if (stage == NEW) {
        rdma->claim.exclusive = operation->exclusive;
        rdma->lock_words.nic = 0;
        attempt(rdma);
        operation->stage = FIRST_ATTEMPT;
    } else if (stage <= ATTEMPT && conclude_attempt(rdma)) {
        oriel_queue_post(&rdma->queue);
        return true;
    } else if (stage == RESTING && now >= rdma->lock_retry_ns) {
        read_lock(rdma, sizeof rdma->lock_words);
        operation->stage = LOOKING;
    } else if (stage == LOOKING) {
        operation->stage = conclude_look(rdma);
        /* At random, so that two sides that have backed off for each other do not meet again. */
        rdma->lock_retry_ns = now + now % LONGEST_REST_NS / (rdma->claim.marks != 0 ? 16 : 2);
    } else if (stage != RESTING) {
        if (stage == BECOMING_HEAD && rdma->lock_words.nic == rdma->lock_expected) {
            rdma->claim.marks = ORIEL_LOCK_MARKS;
        }
        oriel_rdma_discard_prefetches(operation);
        operation->stage = RESTING;
    }
    rdma->mark = oriel_rdma_end_step(rdma);
    return false;
}

/* Nothing waits for the release, unless the device might not send it before this process next
 * polls.
 */
static bool start_unlock(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    if (operation->stage == NEW) {
        if (rdma->super.first_frag != NULL) {
            return false;
        }
        oriel_queue_add(&rdma->queue, nic_word(rdma), -oriel_lock_entry(operation->exclusive),
                        ORIEL_UNORDERED);
        rdma->mark = oriel_rdma_end_step(rdma);
        operation->stage = SENT;
    }
    return (oriel_device.passive == ORIEL_BTL_PASSIVE_ALWAYS ? rdma->queue.posted
                                                             : rdma->queue.retired)
           >= rdma->mark;
}

static bool has_word_for_each(const oriel_window_t *window)
{
    return window->size <= (int) oriel_min(window->rdma->radix, ORIEL_EAGER_RANKS_MAX);
}

static size_t word_of(int source, oriel_signal_t signal)
{
    return (2 * (size_t) source + (signal == ORIEL_SIGNAL_COMPLETE)) % ORIEL_SIGNAL_WORDS;
}

static oriel_remote_address_t epoch_word(const oriel_rdma_peer_t *rdma, size_t word)
{
    return oriel_rdma_part(rdma, ORIEL_PART_STATE,
                           offsetof(oriel_rdma_state_t, epoch_signals)
                               + word % ORIEL_SIGNAL_WORDS * sizeof(uint64_t));
}

/* Whether `count` has been delivered, or at least needs nothing but to be posted. */
static bool send_epoch_signal(oriel_rdma_peer_t *rdma, oriel_signal_sender_t *sender,
                              oriel_signal_t signal, uint32_t count, oriel_order_t order)
{
    const oriel_window_t *window = rdma->super.window;
    size_t word = word_of(window->rank, signal);
    if (has_word_for_each(window)) {
        oriel_queue_add(&rdma->queue, epoch_word(rdma, word), count - sender->sent, order);
        sender->mark = oriel_rdma_end_step(rdma);
        sender->sent = count;
        return true;
    }
    if (sender->is_under_way && !oriel_rdma_has_retired(rdma, sender->mark)) {
        return false;
    }
    if (sender->is_under_way && sender->old == 0) {
        sender->is_under_way = false;
        sender->sent = sender->sending;
        return sender->sent == count;
    }
    if (sender->is_under_way) {
        oriel_queue_write(
            &rdma->queue,
            oriel_rdma_part(rdma, ORIEL_PART_AREA, offsetof(oriel_rdma_area_t, full_window)),
            &window->key, sizeof window->key, ORIEL_UNORDERED);
        sender->attempts++;
    }
    oriel_queue_compare_swap(&rdma->queue, epoch_word(rdma, word + 37 * (size_t) sender->attempts),
                             0,
                             (uint64_t) window->rank << SIGNAL_RANK_SHIFT
                                 | (uint64_t) signal << SIGNAL_KIND_SHIFT | count,
                             &sender->old, order);
    sender->mark = oriel_rdma_end_step(rdma);
    sender->sending = count;
    sender->is_under_way = true;
    return false;
}

bool oriel_rdma_send_posts(oriel_rdma_peer_t *rdma)
{
    return send_epoch_signal(rdma, &rdma->post_sender, ORIEL_SIGNAL_POST,
                             rdma->super.signals_sent[ORIEL_SIGNAL_POST], ORIEL_UNORDERED);
}

static unsigned barrier_round(const oriel_window_t *window, int from, int to)
{
    return (unsigned) __builtin_ctzll(((uint64_t) to + window->size - from) % window->size);
}

static bool start_signal(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    const oriel_window_t *window = rdma->super.window;
    if (rdma->record_frags != 0) {
        return false;
    }
    if (operation->stage == NEW && operation->signal == ORIEL_SIGNAL_BARRIER) {
        size_t word = barrier_round(window, window->rank, rdma->super.rank) * sizeof(uint64_t);
        oriel_queue_add(&rdma->queue,
                        oriel_rdma_part(rdma, ORIEL_PART_STATE,
                                        offsetof(oriel_rdma_state_t, barrier_signals) + word),
                        1, ORIEL_FENCED);
    } else if (operation->stage == NEW
               && !send_epoch_signal(rdma, &rdma->complete_sender, ORIEL_SIGNAL_COMPLETE,
                                     operation->count, ORIEL_FENCED)) {
        return false;
    }
    operation->stage = SENT;
    return oriel_rdma_await_requests(rdma, operation);
}

void oriel_rdma_take_signals(oriel_rdma_window_t *rdma)
{
    for (size_t word = 0; word < ORIEL_SIGNAL_WORDS; word++) {
        _Atomic uint64_t *slot = &rdma->state->epoch_signals[word];
        oriel_peer_t *source = NULL;
        if (ORIEL_LOAD(*slot) == 0) {
            continue;
        }
        oriel_mutex_lock(&rdma->signals_mutex);
        uint64_t value = *slot;
        if (value != 0
            && oriel_window_peer(rdma->window, (int) (value >> SIGNAL_RANK_SHIFT), &source)
                   == MPI_SUCCESS) {
            _Atomic uint32_t *heard =
                &((oriel_rdma_peer_t *) source)->heard[(value >> SIGNAL_KIND_SHIFT) % 4];
            *heard = oriel_count_reaches((uint32_t) value, *heard) ? (uint32_t) value : *heard;
            *slot = 0;
        }
        oriel_mutex_unlock(&rdma->signals_mutex);
    }
}

uint32_t oriel_rdma_signals_heard(oriel_peer_t *peer, oriel_signal_t signal)
{
    const oriel_window_t *window = peer->window;
    const oriel_rdma_state_t *state = window->rdma->state;
    if (oriel_device.passive != ORIEL_BTL_PASSIVE_ALWAYS) {
        oriel_device_poll();
    }
    if (signal == ORIEL_SIGNAL_BARRIER) {
        return ORIEL_LOAD(state->barrier_signals[barrier_round(window, peer->rank, window->rank)]);
    }
    if (has_word_for_each(window)) {
        return ORIEL_LOAD(state->epoch_signals[word_of(peer->rank, signal)]);
    }
    oriel_rdma_take_signals(window->rdma);
    return ((oriel_rdma_peer_t *) peer)->heard[signal];
}

bool oriel_rdma_start_sync(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    switch (operation->kind) {
    case ORIEL_LOCK:
        return start_lock(rdma, operation);
    case ORIEL_UNLOCK:
        return start_unlock(rdma, operation);
    case ORIEL_SIGNAL:
        return start_signal(rdma, operation);
    default:
        return oriel_peer_has_signaled(&rdma->super, ORIEL_SIGNAL_POST, operation->count);
    }
}
