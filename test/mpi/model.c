// Random attaches, detaches, operations, datatypes and epochs, on pool and heap memory, against a
// model. All ranks draw the same sequence and model every rank; each issues only its own share.
// Arguments: [SEED [ROUNDS]].
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=5 routes=hosts-ucx,hosts-links args=2
// run: ranks=2,4 routes=direct,mailbox,nocma,message,hosts args=3 args=1000 full
// run: ranks=3 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
// run: ranks=3 routes=ucp mca=btl_ucp_max_keys=2 full
#include "support/trial.h"

enum {
    ARENAS = 2,
    ARENA_BYTES = 96 << 10,
    REGIONS = 24,
    OPERATIONS = 48,
    ROUNDS = 60,
    PLACEMENTS = 8
};

/* What an epoch has done to a byte. Accumulates have claims of their own, from ATOMIC up. */
enum { UNUSED, READ, WRITTEN, ATOMIC };

struct arena {
    MPI_Aint address;
    /* Region i is [cuts[i], cuts[i + 1]). */
    int cuts[REGIONS + 1];
    bool attached[ARENA_BYTES];
    uint16_t claims[ARENA_BYTES];
    unsigned char image[ARENA_BYTES];
    /* NULL on other ranks. */
    unsigned char *memory;
};

struct pending {
    struct trial trial;
    MPI_Request request;
    int target;
};

static struct window window;
static struct arena *arenas;
static uint64_t state;
static struct pending pending[OPERATIONS];
static int pending_count;

static int draw(int bound)
{
    return random_below(&state, bound);
}

static void toggle(struct arena *arena, int region)
{
    int first = arena->cuts[region];
    int bytes = arena->cuts[region + 1] - first;
    bool attach = !arena->attached[first];
    memset(arena->attached + first, attach, bytes);
    if (arena->memory && attach) {
        MPI_Win_attach(window.win, arena->memory + first, bytes);
    } else if (arena->memory) {
        MPI_Win_detach(window.win, arena->memory + first);
    }
}

/* Detaches everything and cuts the arena anew, so that old addresses get new bounds. */
static void recut(struct arena *arena)
{
    for (int region = 0; region < REGIONS; region++) {
        if (arena->attached[arena->cuts[region]]) {
            toggle(arena, region);
        }
    }
    for (int region = 1; region < REGIONS; region++) {
        arena->cuts[region] =
            arena->cuts[region - 1] + 1 + draw(draw(4) ? ARENA_BYTES / REGIONS : 16);
    }
    arena->cuts[REGIONS] = ARENA_BYTES;
    for (int region = 0; region < REGIONS; region++) {
        if (draw(8)) {
            toggle(arena, region);
        }
    }
}

static void change_regions(struct arena *arena)
{
    if (draw(10) == 0) {
        recut(arena);
    }
    for (int changes = draw(8); changes > 0; changes--) {
        int region = draw(REGIONS);
        if (!arena->attached[arena->cuts[region]] || draw(5) == 0) {
            toggle(arena, region);
        }
    }
    memset(arena->claims, UNUSED, sizeof arena->claims);
}

/* Only gets, or accumulates that MPI orders, may share bytes: those of one origin, with one
 * operation, on the same elements. */
static int claim_of(const struct trial *trial, int family, MPI_Aint element)
{
    if (trial->kind == PUT || trial->kind == GET) {
        return trial->kind == GET ? READ : WRITTEN;
    }
    int size = trial->target.element_size;
    return ATOMIC + 16 * family + size + (int) (element % size);
}

static bool try_claim(struct arena *arena, const struct trial *trial, int family, MPI_Aint offset)
{
    const struct layout *layout = &trial->target;
    for (int i = 0; i < layout->elements; i++) {
        MPI_Aint first = offset + layout->offsets[i];
        int claim = claim_of(trial, family, first);
        for (MPI_Aint at = first; at < first + layout->element_size; at++) {
            bool is_shareable = arena->claims[at] == claim && claim != WRITTEN;
            if (!arena->attached[at] || (arena->claims[at] != UNUSED && !is_shareable)) {
                return false;
            }
        }
    }
    for (int i = 0; i < layout->elements; i++) {
        MPI_Aint first = offset + layout->offsets[i];
        for (int byte = 0; byte < layout->element_size; byte++) {
            arena->claims[first + byte] = (uint16_t) claim_of(trial, family, first);
        }
    }
    return true;
}

/* Often at a region's edge, where mistakes are likely and accumulates meet. */
static bool place(struct arena *arena, const struct trial *trial, int family, MPI_Aint *offset)
{
    int span = (int) (trial->target.high - trial->target.low);
    for (int attempt = 0; attempt < PLACEMENTS; attempt++) {
        int cut = arena->cuts[draw(REGIONS + 1)];
        const int starts[] = {cut, cut - span, cut - span / 2, draw(ARENA_BYTES)};
        int first = starts[draw(LENGTH(starts))];
        *offset = first - trial->target.low;
        if (first >= 0 && first + span <= ARENA_BYTES && try_claim(arena, trial, family, *offset)) {
            return true;
        }
    }
    return false;
}

static struct layout draw_layout(enum kind kind)
{
    int size = 1 << draw(4);
    if (kind >= FETCH_AND_OP) {
        return layout_element(size);
    }
    if (draw(2)) {
        return layout_random(size, &state);
    }
    int elements = 1 + draw(draw(6) ? 40 : 6000);
    return layout_holding(elements, size, &state);
}

static void draw_operation(enum epoch epoch)
{
    const MPI_Op ops[] = {MPI_REPLACE, MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BXOR, MPI_LAND};
    int origin = draw(ranks);
    int target = epoch == LOCK_EXCLUSIVE ? (origin + 1) % ranks : draw(ranks);
    struct arena *arena = &arenas[ARENAS * target + draw(ARENAS)];
    enum kind kind = draw(KINDS);
    int op = kind == COMPARE_AND_SWAP ? LENGTH(ops) : draw(draw(2) ? 2 : LENGTH(ops));
    bool only_fetches = draw(4) == 0 && kind != ACCUMULATE;
    bool by_request = draw(3) == 0 && epoch_is_passive(epoch) && kind < FETCH_AND_OP;
    struct layout layout = draw_layout(kind);
    struct trial trial = trial_make(kind, only_fetches ? MPI_NO_OP : ops[op % LENGTH(ops)], layout,
                                    random_next(&state));

    MPI_Aint offset;
    bool is_placed = place(arena, &trial, origin * (LENGTH(ops) + 1) + op, &offset);
    if (is_placed) {
        trial_model(&trial, arena->image, offset);
    }
    if (!is_placed || origin != rank) {
        trial_free(&trial);
        return;
    }
    struct pending *entry = &pending[pending_count++];
    *entry = (struct pending){trial, MPI_REQUEST_NULL, target};
    trial_issue(&entry->trial, target, arena->address + offset, window.win,
                by_request ? &entry->request : NULL);
}

/* Checks what has completed locally, at one target or at MPI_ANY_SOURCE. */
static void retire(int target)
{
    for (int i = 0; i < pending_count; i++) {
        struct pending *entry = &pending[i];
        if (entry->target != MPI_PROC_NULL
            && (target == MPI_ANY_SOURCE || target == entry->target)) {
            MPI_Wait(&entry->request, MPI_STATUS_IGNORE);
            trial_check(&entry->trial);
            trial_free(&entry->trial);
            entry->target = MPI_PROC_NULL;
        }
    }
}

static void draw_flush(enum epoch epoch)
{
    int origin = draw(ranks);
    int target = epoch == LOCK_EXCLUSIVE ? (origin + 1) % ranks : draw(ranks);
    bool is_local = draw(2);
    bool to_all = draw(3) == 0;
    if (origin != rank) {
        return;
    }
    if (to_all) {
        (is_local ? MPI_Win_flush_local_all : MPI_Win_flush_all)(window.win);
    } else {
        (is_local ? MPI_Win_flush_local : MPI_Win_flush)(target, window.win);
    }
    retire(to_all ? MPI_ANY_SOURCE : target);
}

static void run_round(void)
{
    for (int i = 0; i < ranks * ARENAS; i++) {
        change_regions(&arenas[i]);
    }
    enum epoch epoch = draw(EPOCHS);
    pending_count = 0;
    epoch_open(&window, epoch);
    for (int i = draw(OPERATIONS); i >= 0; i--) {
        draw_operation(epoch);
        if (epoch_is_passive(epoch) && draw(5) == 0) {
            draw_flush(epoch);
        }
    }
    epoch_close(&window, epoch);
    retire(MPI_ANY_SOURCE);
    for (int i = rank * ARENAS; i < (rank + 1) * ARENAS; i++) {
        EXPECT_BYTES(arenas[i].memory, arenas[i].image, ARENA_BYTES);
    }
}

int main(int argc, char **argv)
{
    start(1, argv, MPI_THREAD_SINGLE);
    unsigned long long seed = argc > 1 ? strtoull(argv[1], NULL, 0) : 1;
    long rounds = argc > 2 ? strtol(argv[2], NULL, 0) : affordable(ROUNDS);
    /* Said up front as well, since a crash or a hang prints nothing. */
    if (rank == 0) {
        fprintf(stderr, "seed %llu\n", seed);
    }
    state = seed;
    window = window_open(DYNAMIC, 8);
    unsigned char *memory[ARENAS] = {allocate_mpi(ARENA_BYTES), allocate(ARENA_BYTES)};
    arenas = allocate(sizeof *arenas * ranks * ARENAS);
    for (int i = 0; i < ranks * ARENAS; i++) {
        struct arena *arena = &arenas[i];
        arena->address = address_on(i / ARENAS, memory[i % ARENAS]);
        fill_random(arena->image, ARENA_BYTES, random_next(&state));
        if (i / ARENAS == rank) {
            arena->memory = memcpy(memory[i % ARENAS], arena->image, ARENA_BYTES);
        }
        recut(arena);
    }
    for (long round = 0; round < rounds; round++) {
        describe("seed %llu, round %ld", seed, round);
        run_round();
    }
    window_close(&window);
    MPI_Free_mem(memory[0]);
    free(memory[1]);
    free(arenas);
    return finish();
}
