/* Carrying fragments out without the target: rounds of reading, reducing here and writing back.
 *
 * A round has two steps. The first takes the stripes (sync/stripe.h), reads the processors' words
 * and reads the data, which is dropped if the stripes were not won. The second writes what has
 * changed and releases them. On an ordered device each step is one round trip, however many
 * accumulates share it.
 *
 * Nobody else can use those stripes meanwhile, so the poll that begins a round sees it through,
 * runs no handler, and has all its memory beforehand. The rounds of all peers that are ready
 * overlap. That poll also claims fragments back from a ring: they count as being on their way, so
 * the program may make no further call.
 */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

enum {
    MOST_PIECES = 512,
    MOST_FRAGS = 16,
    /* Reading a gap this small costs less than another get. */
    BRIDGED_GAP_BYTES = 512,
    LONGEST_BACK_OFF_NS = 20 * 1000,
};

/** Pieces that are read as one range, and whose copy keeps their distances. */
typedef struct {
    uint64_t low, high, offset;
    bool is_read;
} cluster_t;

/** The start of a round's bounce buffer. The clusters' copies follow. */
typedef struct {
    oriel_stripes_t stripes;
    uint64_t old_mask;
} scratch_t;

typedef enum { READING, WRITING, FINISHED, LOST } stage_t;

typedef struct round {
    oriel_sink_t super;
    struct round *next;
    oriel_rdma_peer_t *rdma;
    oriel_rdma_queue_t queue;
    stage_t stage;
    uint64_t mask, expected_mask; /* of stripes */
    bool has_mask;
    unsigned char *buffer;
    size_t buffer_bytes;
    unsigned frag_count, piece_count, cluster_count;
    uint64_t applied;                  /* of the last fragment, if that is not finished; else 0 */
    const oriel_rdma_extent_t *extent; /* the one found last */
    oriel_frag_t *frags[MOST_FRAGS];
    oriel_piece_t pieces[MOST_PIECES];
    oriel_piece_t *sorted[MOST_PIECES];
    cluster_t clusters[MOST_PIECES];
} round_t;

/* The peers that have a round to run. Each holds a reference to its window. */
static oriel_stack_t ready_peers;

void oriel_rounds_schedule(oriel_rdma_peer_t *rdma)
{
    if (rdma->no_round_before_ns != 0 && oriel_clock_ns() < rdma->no_round_before_ns) {
        return;
    }
    rdma->no_round_before_ns = 0;
    rdma->is_in_round = true;
    oriel_window_retain(rdma->super.window);
    oriel_stack_push(&ready_peers, &rdma->in_ready);
}

static void add_run(oriel_sink_t *sink, oriel_action_t action, const oriel_run_t *run,
                    const unsigned char *operand, unsigned char *result)
{
    round_t *round = (round_t *) sink;
    for (uint64_t block = 0; block < run->count; block++) {
        uint64_t address = oriel_run_block(run, block);
        oriel_piece_t *piece = round->sorted[round->piece_count] =
            &round->pieces[round->piece_count];
        round->piece_count++;
        *piece =
            (oriel_piece_t){.action = action,
                            .address = address,
                            .length = run->length,
                            .operand = oriel_pointer(oriel_address(operand) + block * run->length),
                            .result = oriel_pointer(oriel_address(result) + block * run->length)};
        for (uint64_t at = address & -ORIEL_STRIPE_BYTES;
             (action.traits & ORIEL_ATOMIC) && at < address + run->length;
             at += ORIEL_STRIPE_BYTES) {
            round->mask |= UINT64_C(1) << oriel_stripe_index(at);
        }
    }
}

/* Under the peer's mutex. The fragments are closed, and stay until they are marked as applied. */
static void gather(round_t *round)
{
    uint64_t room = oriel_device.bounce_bytes / 4 + 4096;
    for (oriel_frag_t *frag = round->rdma->super.first_frag;
         frag != NULL && frag != round->rdma->super.open && round->frag_count < MOST_FRAGS
         && round->piece_count < MOST_PIECES && round->applied == 0;
         frag = frag->next) {
        if (frag->flags & ORIEL_FRAG_IN_RING) {
            return;
        }
        if (!oriel_frag_awaits_executor(frag)) {
            continue;
        }
        uint64_t bytes = frag->record_count > 1 ? frag->used + frag->result_bytes
                                                : oriel_max(frag->used, frag->result_bytes);
        if (round->frag_count != 0 && bytes > room) {
            return;
        }
        oriel_executor_t executor = {.sink = &round->super,
                                     .applied = frag->applied,
                                     .block_limit = MOST_PIECES - round->piece_count};
        oriel_reader_t reader = {frag->records, frag->used,
                                 oriel_results_behind(frag->records, frag->used),
                                 frag->result_bytes};
        round->applied =
            oriel_execute(&executor, &reader) == ORIEL_STATUS_UNFINISHED ? executor.applied : 0;
        round->frags[round->frag_count++] = frag;
        room -= oriel_min(bytes, room);
    }
}

/* The registered range that holds `address`; of length 0 for the gap inside an element. */
static oriel_remote_region_t region_at(round_t *round, uint64_t address)
{
    const oriel_rkey_record_t *record = round->rdma->record;
    if (!round->rdma->super.window->dynamic) {
        return (oriel_remote_region_t){record->addresses[ORIEL_PART_MEMORY], record->memory_length,
                                       oriel_rkey_handle(record, ORIEL_PART_MEMORY), false};
    }
    const oriel_rdma_extent_t *extent = round->extent;
    for (unsigned frag = 0, i = 0; extent == NULL || address - extent->address >= extent->length;
         i++) {
        for (; frag < round->frag_count && i == round->frags[frag]->region_count; frag++) {
            i = 0;
        }
        if (frag == round->frag_count) {
            return (oriel_remote_region_t){0};
        }
        extent =
            (const oriel_rdma_extent_t *) (round->frags[frag]->regions + i * oriel_extent_bytes());
    }
    round->extent = extent;
    return (oriel_remote_region_t){extent->address, extent->length, extent + 1, false};
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = (*(oriel_piece_t *const *) a)->address;
    uint64_t second = (*(oriel_piece_t *const *) b)->address;
    return (first > second) - (first < second);
}

static uint64_t end_of(const oriel_piece_t *piece)
{
    oriel_run_t ranges[2];
    const oriel_run_t *last = &ranges[oriel_piece_ranges(piece, ranges) - 1];
    return last->address + last->length;
}

static bool joins(round_t *round, const cluster_t *cluster, const oriel_piece_t *piece,
                  uint64_t *gaps_left)
{
    uint64_t gap = piece->address - cluster->high;
    if (piece->address <= cluster->high) {
        return true;
    }
    if (!cluster->is_read || gap > oriel_min(BRIDGED_GAP_BYTES, *gaps_left)) {
        return false;
    }
    oriel_remote_region_t region = region_at(round, piece->address);
    *gaps_left -= gap;
    return region.base < cluster->high;
}

/* Overlapping pieces share their copy, and so see each other's effects in order. */
static bool plan(round_t *round)
{
    uint64_t alignment = oriel_max(oriel_device.get_alignment, sizeof(uint64_t));
    uint64_t gaps_left = oriel_device.bounce_bytes / 8;
    bool is_sorted = true;
    for (unsigned i = 1; i < round->piece_count; i++) {
        is_sorted &= round->pieces[i - 1].address <= round->pieces[i].address;
    }
    if (!is_sorted) {
        qsort(round->sorted, round->piece_count, sizeof(oriel_piece_t *), compare_addresses);
    }
    cluster_t *cluster = NULL;
    for (unsigned i = 0; i < round->piece_count; i++) {
        oriel_piece_t *piece = round->sorted[i];
        if (cluster == NULL || !joins(round, cluster, piece, &gaps_left)) {
            cluster = &round->clusters[round->cluster_count++];
            *cluster = (cluster_t){piece->address, piece->address,
                                   round->buffer_bytes + piece->address % alignment, false};
        }
        cluster->high = oriel_max(cluster->high, end_of(piece));
        cluster->is_read |=
            (piece->action.traits & ORIEL_FETCHES) || piece->action.operation != ORIEL_REPLACE;
        piece->here = oriel_pointer(cluster->offset + piece->address - cluster->low);
        round->buffer_bytes =
            oriel_round_up(cluster->offset + cluster->high - cluster->low, alignment);
    }
    round->buffer = oriel_bounce_alloc(round->buffer_bytes, false);
    for (unsigned i = 0; round->buffer != NULL && i < round->piece_count; i++) {
        round->pieces[i].here = round->buffer + oriel_address(round->pieces[i].here);
    }
    return round->buffer != NULL;
}

/* A get is widened, for which a cluster's copy has room. */
static void move(round_t *round, oriel_rdma_kind_t kind, uint64_t low, uint64_t high,
                 unsigned char *here, oriel_order_t order)
{
    uint64_t alignment = kind == ORIEL_RDMA_GET ? oriel_device.get_alignment : 1;
    for (uint64_t at = low, end = 0; at < high; at = end) {
        oriel_remote_region_t region = region_at(round, at);
        uint64_t start = at & -alignment;
        end = region.length != 0 ? oriel_min(high, region.base + region.length) : at + 1;
        if (region.length != 0) {
            oriel_queue_move(&round->queue, kind,
                             (oriel_remote_address_t){round->rdma->endpoint, start, region.handle},
                             here + (start - low), oriel_device.area_registration,
                             oriel_round_up(end, alignment) - start, order);
            order = ORIEL_UNORDERED;
        }
    }
}

static oriel_remote_address_t stripes_of(const round_t *round)
{
    return oriel_rdma_part(round->rdma, ORIEL_PART_CONTROL, offsetof(oriel_control_t, stripes));
}

static void read_all(round_t *round)
{
    scratch_t *scratch = (scratch_t *) round->buffer;
    oriel_order_t order = round->mask != 0 ? ORIEL_IN_ORDER : ORIEL_UNORDERED;
    if (round->mask != 0 && !round->has_mask) {
        oriel_queue_compare_swap(&round->queue, stripes_of(round), round->expected_mask,
                                 round->expected_mask | round->mask, NULL, ORIEL_UNORDERED)
            ->local = (unsigned char *) &scratch->old_mask;
    }
    if (round->mask != 0) {
        oriel_queue_move(&round->queue, ORIEL_RDMA_GET, stripes_of(round), round->buffer,
                         oriel_device.area_registration, sizeof scratch->stripes, ORIEL_IN_ORDER);
    }
    for (const cluster_t *cluster = round->clusters;
         cluster < round->clusters + round->cluster_count; cluster++) {
        if (cluster->is_read) {
            move(round, ORIEL_RDMA_GET, cluster->low, cluster->high,
                 round->buffer + cluster->offset, order);
            order = ORIEL_UNORDERED;
        }
    }
}

/* Only the bytes of pieces are written: those between them may be someone else's to change. */
static void reduce_and_write(round_t *round)
{
    for (oriel_piece_t *piece = round->pieces; piece < round->pieces + round->piece_count;
         piece++) {
        piece->skipped = oriel_piece_changes_nothing(piece);
        if (piece->action.element == ORIEL_SHORT_INT) {
            oriel_reduce_gapped(piece->action, piece->here, piece->operand, piece->result);
        } else {
            oriel_reduce(piece->action, piece->here, piece->operand, piece->result, piece->length);
        }
    }
    uint64_t low = 0;
    uint64_t high = 0;
    unsigned char *here = NULL;
    for (unsigned i = 0; i < round->piece_count; i++) {
        const oriel_piece_t *piece = round->sorted[i];
        oriel_run_t ranges[2];
        for (unsigned part = 0, parts = oriel_piece_ranges(piece, ranges);
             !piece->skipped && part < parts; part++) {
            if (ranges[part].address > high || ranges[part].address < low || here == NULL) {
                move(round, ORIEL_RDMA_PUT, low, high, here, ORIEL_UNORDERED);
                low = high = ranges[part].address;
                here = piece->here + (low - piece->address);
            }
            high = oriel_max(high, ranges[part].address + ranges[part].length);
        }
    }
    move(round, ORIEL_RDMA_PUT, low, high, here, ORIEL_UNORDERED);
    if (round->mask != 0) {
        oriel_queue_add(&round->queue, stripes_of(round), -round->mask, ORIEL_IN_ORDER);
    }
}

/* Once a step has landed. */
static void go_on(round_t *round)
{
    const scratch_t *scratch = (const scratch_t *) round->buffer;
    if (round->stage == WRITING) {
        round->stage = FINISHED;
    } else if (round->mask != 0 && !round->has_mask && scratch->old_mask != round->expected_mask) {
        bool may_join = round->expected_mask == 0 && !(scratch->old_mask & round->mask);
        round->expected_mask = scratch->old_mask;
        round->stage = may_join ? READING : LOST;
    } else {
        round->has_mask = true;
        if (round->mask == 0 || !(oriel_stripes_held_by_cpus(&scratch->stripes) & round->mask)) {
            round->stage = WRITING;
            reduce_and_write(round);
        }
    }
    if (round->stage == READING) {
        read_all(round);
    }
    oriel_queue_post(&round->queue);
}

/* Returns whether some of what was claimed back is left, and there is memory to go on with it. */
static bool end_round(oriel_rdma_peer_t *rdma, const round_t *round)
{
    oriel_window_t *window = rdma->super.window;
    oriel_mutex_lock(&rdma->super.mutex);
    for (unsigned i = 0; round != NULL && round->stage == FINISHED && i < round->frag_count; i++) {
        oriel_frag_t *frag = round->frags[i];
        if (i + 1 == round->frag_count && round->applied != 0) {
            frag->applied = round->applied;
        } else {
            oriel_rdma_finish_frag(rdma, frag, oriel_results_behind(frag->records, frag->used));
        }
    }
    bool has_more = false;
    for (const oriel_frag_t *frag = rdma->super.first_frag; frag != rdma->super.unsent;
         frag = frag->next) {
        has_more |= oriel_frag_awaits_executor(frag) && !(frag->flags & ORIEL_FRAG_IN_RING);
    }
    has_more &= round != NULL && round->buffer != NULL;
    if (round != NULL && round->stage == LOST && !has_more) {
        uint64_t now = oriel_clock_ns();
        rdma->no_round_before_ns = now + now % LONGEST_BACK_OFF_NS;
    }
    rdma->is_in_round = false;
    oriel_peer_advance(&rdma->super);
    oriel_mutex_unlock(&rdma->super.mutex);
    oriel_window_release(window);
    return has_more;
}

static round_t *prepare(oriel_rdma_peer_t *rdma)
{
    round_t *round = oriel_free_list_alloc(ORIEL_SPARE_RDMA_ROUNDS, sizeof *round);
    if (round == NULL) {
        (void) end_round(rdma, NULL);
        return NULL;
    }
    memset(round, 0, offsetof(round_t, frags));
    round->super.add = add_run;
    round->rdma = rdma;
    round->queue.stats = &rdma->super.window->stats;
    round->buffer_bytes = sizeof(scratch_t);
    oriel_mutex_lock(&rdma->super.mutex);
    oriel_ring_claim_back(rdma);
    gather(round);
    oriel_ring_probe(rdma, round->piece_count);
    oriel_mutex_unlock(&rdma->super.mutex);
    round->stage = plan(round) ? READING : LOST;
    return round;
}

static int run_ready(bool *has_more)
{
    enum { MOST_SPARE_ROUNDS = 4 };
    round_t *rounds = NULL;
    int finished = 0;
    for (oriel_stack_item_t *item = oriel_stack_take(&ready_peers), *next; item != NULL;
         item = next) {
        next = item->next;
        round_t *round = prepare(ORIEL_LIST_OWNER(item, oriel_rdma_peer_t, in_ready));
        if (round != NULL) {
            round->next = rounds;
            rounds = round;
        }
    }
    for (round_t *round = rounds; round != NULL; round = round->next) {
        if (round->stage == READING) {
            read_all(round);
            oriel_queue_post(&round->queue);
        }
    }
    for (unsigned attempts = 0, running = rounds != NULL; running != 0; attempts++) {
        running = 0;
        oriel_queue_spin(attempts);
        for (round_t *round = rounds; round != NULL; round = round->next) {
            oriel_queue_progress(&round->queue);
            while (round->stage < FINISHED && oriel_queue_is_empty(&round->queue)) {
                go_on(round);
            }
            running += round->stage < FINISHED;
        }
    }
    for (round_t *round = rounds, *next; round != NULL; round = next) {
        next = round->next;
        finished += round->stage == FINISHED;
        if (round->buffer != NULL) {
            oriel_bounce_free(round->buffer, round->buffer_bytes);
        }
        *has_more |= end_round(round->rdma, round);
        oriel_free_list_return(ORIEL_SPARE_RDMA_ROUNDS, round, MOST_SPARE_ROUNDS);
    }
    return finished;
}

int oriel_rounds_run(void)
{
    int finished = 0;
    for (bool has_more = true; has_more;) {
        has_more = false;
        finished += run_ready(&has_more);
    }
    return finished;
}
