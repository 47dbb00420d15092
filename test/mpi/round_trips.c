// What each shape of operation costs in round trips, as btl strict counts them.
// run: ranks=2 routes=strict args=computing
// run: ranks=2 routes=strict args=in_mpi
// run: ranks=2 routes=strict args=unordered mca=btl_strict_ordered=0
#include "support/pvar.h"
#include "support/route.h"
#include "support/side_channel.h"
#include "support/window.h"

enum { ORIGIN, TARGET, STEPS = 31, TRAIN = 100, ROWS = 32, COLUMNS = 16, PITCH = 128 };
enum { WORDS = ROWS * PITCH, TILE = ROWS * COLUMNS, PATIENCE_SECONDS = 20 };
enum { TARGET_IS_READY, ORIGIN_IS_DONE };

struct cost {
    long round_trips, requests, ring_frags, ring_claim_backs;
};

static struct window window;
static struct pvar round_trips, ring_frags, ring_claim_backs;
static MPI_Datatype tile;
static int64_t ones[TILE], fetched[TILE];
/* The origin's copy of what the target should hold. */
static int64_t model[WORDS];

static int word_of_tile(int element)
{
    return element / COLUMNS * PITCH + element % COLUMNS;
}

static void put(void)
{
    model[0]++;
    put_word(&window, &model[0], TARGET, 0);
    MPI_Win_flush(TARGET, window.win);
}

static void get(void)
{
    EXPECT(get_word(&window, TARGET, 0), model[0]);
}

static void add_to_words(int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Accumulate(ones, 1, WORD, TARGET, word_at(&window, TARGET, 3 * i), 1, WORD, MPI_SUM,
                       window.win);
        model[3 * i]++;
    }
    MPI_Win_flush(TARGET, window.win);
}

static void accumulate(void)
{
    add_to_words(1);
}

static void accumulate_train(void)
{
    add_to_words(TRAIN);
}

static void fetch_and_op(void)
{
    EXPECT(fetch_word(&window, MPI_SUM, 1, TARGET, 0), model[0]++);
}

static void put_tile(void)
{
    MPI_Put(ones, TILE, WORD, TARGET, window.base[TARGET], 1, tile, window.win);
    MPI_Win_flush(TARGET, window.win);
    for (int i = 0; i < TILE; i++) {
        model[word_of_tile(i)] = 1;
    }
}

static void get_tile(void)
{
    memset(fetched, -1, sizeof fetched);
    MPI_Get(fetched, TILE, WORD, TARGET, window.base[TARGET], 1, tile, window.win);
    MPI_Win_flush(TARGET, window.win);
    for (int i = 0; i < TILE; i++) {
        EXPECT(fetched[i], model[word_of_tile(i)]);
    }
}

static void accumulate_tile(void)
{
    MPI_Accumulate(ones, TILE, WORD, TARGET, window.base[TARGET], 1, tile, MPI_SUM, window.win);
    MPI_Win_flush(TARGET, window.win);
    for (int i = 0; i < TILE; i++) {
        model[word_of_tile(i)]++;
    }
}

static void lock_get(int lock_type)
{
    int64_t value = -1;
    MPI_Win_lock(lock_type, TARGET, 0, window.win);
    MPI_Get(&value, 1, WORD, TARGET, window.base[TARGET], 1, WORD, window.win);
    MPI_Win_unlock(TARGET, window.win);
    EXPECT(value, model[0]);
}

static void shared_get(void)
{
    lock_get(MPI_LOCK_SHARED);
}

static void exclusive_get(void)
{
    lock_get(MPI_LOCK_EXCLUSIVE);
}

/* An accumulate takes the lock and reads in one round trip, and writes and releases in another.
 * Without order those are five steps, however many accumulates share them. The lock of an epoch
 * shares a round trip with the get, and its release is another. */
static const struct shape {
    const char *name;
    void (*step)(void);
    int ordered, unordered; /* round trips without the target's help */
    int at_best;            /* with it */
    bool uses_ring, takes_lock;
} shapes[] = {
    {"put", put, 1, 1, 1, false, false},
    {"get", get, 1, 1, 1, false, false},
    {"put of a tile", put_tile, 1, 1, 1, true, false},
    {"accumulate", accumulate, 2, 5, 1, true, false},
    {"fetch-and-op", fetch_and_op, 2, 5, 1, true, false},
    {"train of accumulates", accumulate_train, 2, 5, 1, true, false},
    {"accumulate of a tile", accumulate_tile, 2, 5, 1, true, false},
    {"get of a tile", get_tile, 1, 1, 1, true, false},
    {"shared lock and get", shared_get, 2, 4, 1, false, true},
    {"exclusive lock and get", exclusive_get, 2, 4, 2, false, true},
};

static struct cost cost_so_far(void)
{
    return (struct cost){pvar_read(&round_trips), counter_read(NIC_OPERATIONS),
                         pvar_read(&ring_frags), pvar_read(&ring_claim_backs)};
}

static struct cost cost_since(struct cost before)
{
    struct cost after = cost_so_far();
    return (struct cost){after.round_trips - before.round_trips, after.requests - before.requests,
                         after.ring_frags - before.ring_frags,
                         after.ring_claim_backs - before.ring_claim_backs};
}

static struct cost cost_of_step(const struct shape *shape)
{
    struct cost before = cost_so_far();
    shape->step();
    return cost_since(before);
}

static int by_cost(const void *a, const void *b)
{
    const struct cost *first = a;
    const struct cost *second = b;
    long difference = first->round_trips - second->round_trips;
    return (int) (difference != 0 ? difference : first->requests - second->requests);
}

/* The median leaves out the first steps, which fetch the region and find the target absent. */
static struct cost usual_cost(const struct shape *shape)
{
    struct cost costs[STEPS];
    for (int i = 0; i < STEPS; i++) {
        costs[i] = cost_of_step(shape);
    }
    qsort(costs, STEPS, sizeof *costs, by_cost);
    return costs[STEPS / 2];
}

/* A target that has lost its core looks absent, so it is enough that some step costs this little. A
 * ring takes two puts: the fragment, and its number. A release that nobody waits for shares its
 * round trip with the next shared lock; an exclusive one must not pass it. */
static void expect_best_cost(const struct shape *shape)
{
    for (double deadline = MPI_Wtime() + PATIENCE_SECONDS;;) {
        struct cost cost = cost_of_step(shape);
        if (cost.round_trips <= shape->at_best && cost.ring_frags == shape->uses_ring
            && cost.ring_claim_backs == 0 && (!shape->uses_ring || cost.requests == 2)) {
            return;
        }
        if (MPI_Wtime() > deadline) {
            fail("still %ld round trips, %ld requests, %ld fragments served and %ld taken back",
                 cost.round_trips, cost.requests, cost.ring_frags, cost.ring_claim_backs);
        }
    }
}

static void run_shapes(bool in_mpi, struct cost costs[])
{
    for (int i = 0; i < LENGTH(shapes); i++) {
        describe("flavor %d, %s", window.flavor, shapes[i].name);
        if (!shapes[i].takes_lock) {
            MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window.win);
        }
        if (in_mpi) {
            expect_best_cost(&shapes[i]);
        } else {
            costs[i] = usual_cost(&shapes[i]);
        }
        if (!shapes[i].takes_lock) {
            MPI_Win_unlock(TARGET, window.win);
        }
    }
}

static void expect_model(void)
{
    MPI_Bcast(model, WORDS, WORD, ORIGIN, MPI_COMM_WORLD);
    window_settle(&window);
    if (rank == TARGET) {
        EXPECT_BYTES(window.words, model, sizeof model);
    }
}

static void visit_target(bool in_mpi, struct cost costs[])
{
    side_reset();
    if (rank == TARGET) {
        side[TARGET_IS_READY] = 1;
        if (!in_mpi) {
            side_await(ORIGIN_IS_DONE, 1, "operations that need no target");
        }
    } else {
        side_await_in_mpi(TARGET_IS_READY, 1, "the target");
        run_shapes(in_mpi, costs);
        side[ORIGIN_IS_DONE] = 1;
    }
    expect_model();
}

static void open_window(enum flavor flavor)
{
    window = window_open(flavor, sizeof model);
    memset(model, 0, sizeof model);
}

static void target_computes(bool is_ordered)
{
    struct cost costs[FLAVORS][LENGTH(shapes)] = {0};
    for (enum flavor flavor = CREATED; flavor <= DYNAMIC; flavor++) {
        open_window(flavor);
        visit_target(false, costs[flavor]);
        for (int i = 0; rank == ORIGIN && i < LENGTH(shapes); i++) {
            const struct cost *cost = &costs[flavor][i];
            describe("flavor %d, %s", flavor, shapes[i].name);
            AT_LEAST(cost->round_trips, 1);
            AT_MOST(cost->round_trips, is_ordered ? shapes[i].ordered : shapes[i].unordered);
            /* Whether a release overlaps the next lock is a matter of timing. */
            if (!shapes[i].takes_lock) {
                EXPECT(cost->round_trips, costs[CREATED][i].round_trips);
            }
            EXPECT(cost->requests, costs[CREATED][i].requests);
        }
        window_close(&window);
    }
    EXPECT(pvar_read(&ring_frags), 0);
    AT_LEAST(pvar_read(&ring_claim_backs), rank == ORIGIN);
}

/* On the dynamic window the target has been away first, and must be found to be back. */
static void target_in_mpi(void)
{
    struct cost costs[LENGTH(shapes)];
    open_window(CREATED);
    visit_target(true, NULL);
    window_close(&window);

    open_window(DYNAMIC);
    visit_target(false, costs);
    visit_target(true, NULL);
    window_close(&window);
}

/* Returns what it cost. The words are `spacing` apart. */
static struct cost run_train(bool gets, int spacing)
{
    int count = WORDS / spacing < TRAIN ? WORDS / spacing : TRAIN;
    struct cost before = cost_so_far();
    for (int i = 0; i < count; i++) {
        fetched[i] = gets ? -1 : ++model[i * spacing];
        if (gets) {
            MPI_Get(&fetched[i], 1, WORD, TARGET, word_at(&window, TARGET, i * spacing), 1, WORD,
                    window.win);
        } else {
            put_word(&window, &fetched[i], TARGET, i * spacing);
        }
    }
    MPI_Win_flush(TARGET, window.win);
    for (int i = 0; i < count; i++) {
        EXPECT(fetched[i], model[i * spacing]);
    }
    return cost_since(before);
}

/* Past the first few, adjacent words share one request. Scattered ones share a fragment in the
 * ring, even if the target was away before and nothing else would find that it is back. */
static void trains(void)
{
    enum { MOST_REQUESTS = 12 };
    struct cost costs[LENGTH(shapes)];
    open_window(DYNAMIC);
    visit_target(false, costs);
    epoch_open(&window, LOCK_ALL);
    double deadline = MPI_Wtime() + PATIENCE_SECONDS;
    for (int gets = 0; rank == ORIGIN && gets <= 1; gets++) {
        while (run_train(gets, PITCH).ring_frags == 0) {
            if (MPI_Wtime() > deadline) {
                fail("no scattered %s went through the ring", gets ? "get" : "put");
            }
        }
    }
    epoch_close(&window, LOCK_ALL);
    expect_model();
    window_close(&window);

    open_window(DYNAMIC);
    epoch_open(&window, LOCK_ALL);
    EXPECT(get_word(&window, window.next, 0), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        AT_MOST(run_train(false, 1).requests, MOST_REQUESTS);
        AT_MOST(run_train(true, 1).requests, MOST_REQUESTS);
        AT_MOST(run_train(true, 3).requests, MOST_REQUESTS); /* a get may span small gaps */
    }
    epoch_close(&window, LOCK_ALL);
    expect_model();
    window_close(&window);
}

int main(int argc, char **argv)
{
    /* A refusal would count as a round trip. An origin waits for its target about as long as a few
     * round trips take, which must be time enough for the target to get a core. */
    EXPECT(setenv("OMPI_MCA_btl_strict_refuse_percent", "0", 1), 0);
    EXPECT(setenv("OMPI_MCA_btl_strict_queue_depth", "256", 1), 0);
    EXPECT(setenv("OMPI_MCA_btl_strict_latency", "100000", 1), 0);
    start(argc, argv, MPI_THREAD_SINGLE);
    side_open();
    round_trips = pvar_open("btl_strict_round_trips");
    ring_frags = pvar_open("osc_rdma_ring_frags");
    ring_claim_backs = pvar_open("osc_rdma_ring_claim_backs");
    MPI_Type_vector(ROWS, COLUMNS, PITCH, WORD, &tile);
    MPI_Type_commit(&tile);
    for (int i = 0; i < TILE; i++) {
        ones[i] = 1;
    }

    if (part("computing")) {
        target_computes(true);
    }
    if (part("in_mpi")) {
        target_in_mpi();
        trains();
    }
    if (argc > 1 && part("unordered")) {
        target_computes(false);
    }

    MPI_Type_free(&tile);
    pvar_close(&ring_claim_backs);
    pvar_close(&ring_frags);
    pvar_close(&round_trips);
    side_close();
    return finish();
}
