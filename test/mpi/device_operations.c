/* Every operation and kind of datatype, with the window and the buffers on the host or a GPU. */
// run: ranks=2 routes=direct,message,strict-fallback
// run: ranks=2 routes=strict mca=btl_strict_gpu=1
// run: ranks=2 routes=nocma args=queued
// run: ranks=1,3 routes=direct full
// run: ranks=3 routes=nocma,hosts,hosts-ucx,strict-fallback full
// run: ranks=3 routes=strict-tight mca=btl_strict_gpu=1 full
#include "support/gpu_window.h"
#include "support/route.h"

enum { TRIALS = 18, WINDOW_BYTES = 3 << 20 };

/* No NIC takes managed memory, so where messages are ruled out it is no window. */
static bool is_served(enum place place)
{
    return place != GPU_MANAGED || route() != ROUTE_STRICT;
}

static void random_trials(enum flavor flavor, enum place place)
{
    static const int sizes[] = {1, 2, 4, 8};
    const MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_BXOR, MPI_MAX, MPI_NO_OP};
    uint64_t random = flavor * PLACES + place;
    struct window window = gpu_window_open(flavor, place, WINDOW_BYTES, MPI_INFO_NULL);
    for (int i = 0; i < TRIALS; i++) {
        enum kind kind = i % KINDS;
        int size = sizes[random_below(&random, LENGTH(sizes))];
        MPI_Op op = ops[random_below(&random, LENGTH(ops) - (kind == ACCUMULATE))];
        enum epoch epoch = random_below(&random, EPOCHS);
        bool by_request =
            kind < FETCH_AND_OP && epoch_is_passive(epoch) && random_below(&random, 2);
        enum place origin = random_below(&random, PLACES);
        enum place result = random_below(&random, PLACES);
        struct layout target = kind >= FETCH_AND_OP ? layout_element(size)
                               : i < KINDS          ? layout_times(300, layout_element(size))
                                                    : layout_random(size, &random);
        describe("flavor %d, window in %d, trial %d: kind %d, epoch %d, origin in %d, result in %d",
                 flavor, place, i, kind, epoch, origin, result);
        gpu_trial_run(trial_make(kind, op, target, random_next(&random)), &window, epoch,
                      by_request, origin, result);
    }
    gpu_window_close(&window);
}

static struct layout uneven_blocks(int count)
{
    int *blocks = allocate(count * sizeof *blocks);
    int *places = allocate(count * sizeof *places);
    for (int i = 0; i < count; i++) {
        blocks[i] = 60 + i % 7;
        places[i] = 70 * i;
    }
    struct layout layout = layout_indexed(count, blocks, places, layout_element(8));
    free(blocks);
    free(places);
    return layout;
}

/* Each takes several pieces of staging, and the last has more runs than one piece does. */
static void large_trials(enum place place)
{
    struct window window = gpu_window_open(DYNAMIC, place, WINDOW_BYTES, MPI_INFO_NULL);
    for (int i = 0; i < 6; i++) {
        enum kind kind = (enum kind[]){PUT, GET, GET_ACCUMULATE, GET, ACCUMULATE, PUT}[i];
        struct layout target = i < 2   ? layout_times(150001, layout_element(8))
                               : i < 4 ? layout_vector(300, 500, 700, layout_element(8))
                                       : uneven_blocks(2200);
        describe("window in %d, trial %d", place, i);
        gpu_trial_run(trial_make(kind, MPI_SUM, target, i), &window, LOCK_ALL, false, GPU_PLAIN,
                      GPU_PLAIN);
    }
    gpu_window_close(&window);
}

/* Without CMA a piece outruns the credit, so its layout is still needed while the next is made. */
static void queued_pieces(void)
{
    struct window window = gpu_window_open(DYNAMIC, ON_HOST, WINDOW_BYTES, MPI_INFO_NULL);
    gpu_trial_run(trial_make(PUT, MPI_REPLACE, uneven_blocks(2200), 1), &window, LOCK_ALL, false,
                  GPU_PLAIN, GPU_PLAIN);
    AT_LEAST(counter_read(GPU_STAGED_BYTES), 1 << 20);
    gpu_window_close(&window);
}

/* Of the pairs, the first has a gap inside and the second a size that is no power of two. */
static void pair_trial(const struct window *window, bool is_short, int count)
{
    MPI_Datatype type = is_short ? MPI_SHORT_INT : MPI_DOUBLE_INT;
    size_t half = is_short ? sizeof(int) : sizeof(double);
    size_t bytes = 2 * half * count;
    unsigned char *old = allocate(bytes);
    unsigned char *new = allocate(bytes);
    unsigned char *merged = allocate(bytes);
    for (int i = 0; i < 2 * count; i++) {
        unsigned char *pair = (i < count ? old : new) + 2 * half * (i % count);
        short narrow = (short) (i < count ? 50 : i % 2 ? 70 : 30);
        double wide = narrow;
        memcpy(pair, is_short ? (void *) &narrow : &wide, is_short ? sizeof narrow : sizeof wide);
        memcpy(pair + half, &i, sizeof i);
        if (narrow != 30) {
            memcpy(merged + 2 * half * (i % count), pair, 2 * half);
        }
    }
    void *given = gpu_allocate(GPU_PLAIN, bytes);
    void *fetched = gpu_allocate(GPU_PLAIN, bytes);
    describe("%d pairs, short: %d", count, is_short);
    gpu_write(window->memory, old, bytes);
    gpu_write(given, new, bytes);
    epoch_open(window, FENCE);
    MPI_Get_accumulate(given, count, type, fetched, count, type, next, window->base[next], count,
                       type, MPI_MAXLOC, window->win);
    epoch_close(window, FENCE);
    EXPECT_ON_GPU(fetched, old, bytes);
    EXPECT_ON_GPU(window->memory, merged, bytes);
    gpu_free(given);
    gpu_free(fetched);
    free(old);
    free(new);
    free(merged);
}

static void swap_trial(const struct window *window)
{
    const int64_t values[] = {7, 0, -1, 9, 8, -1}; /* twice: new, expected, fetched */
    int64_t *on_gpu = gpu_allocate(GPU_PLAIN, sizeof values);
    gpu_write(on_gpu, values, sizeof values);
    gpu_fill(window->memory, 0, sizeof(int64_t));
    epoch_open(window, LOCK_EXCLUSIVE);
    for (int i = 0; i < LENGTH(values); i += 3) {
        MPI_Compare_and_swap(on_gpu + i, on_gpu + i + 1, on_gpu + i + 2, WORD, next,
                             window->base[next], window->win);
    }
    epoch_close(window, LOCK_EXCLUSIVE);
    EXPECT(gpu_word(on_gpu + 2), 0);
    EXPECT(gpu_word(on_gpu + 5), 7);
    EXPECT(gpu_word(window->memory), 7);
    gpu_free(on_gpu);
}

/* All ranks add to rank 0's counters, one at a time and in bulk. */
static void contend(enum flavor flavor, enum place place, const char *single_intrinsic)
{
    enum { ROUNDS = 40, WORDS = 2100 };
    bool in_bulk = strcmp(single_intrinsic, "false") == 0;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", single_intrinsic);
    struct window window = gpu_window_open(flavor, place, WORDS * sizeof(int64_t), info);
    MPI_Info_free(&info);
    int64_t ones[WORDS];
    int64_t tickets = 0;
    for (int i = 0; i < WORDS; i++) {
        ones[i] = i != 1;
    }
    describe("flavor %d, window in %d, in bulk: %d", flavor, place, in_bulk);
    epoch_open(&window, LOCK_ALL);
    for (int round = 0; round < ROUNDS; round++) {
        tickets += fetch_word(&window, MPI_SUM, 1, 0, 1);
        (void) fetch_word(&window, MPI_SUM, 1, 0, WORDS - 1);
        MPI_Accumulate(ones, in_bulk ? WORDS : 0, WORD, 0, window.base[0], in_bulk ? WORDS : 0,
                       WORD, MPI_SUM, window.win);
    }
    epoch_close(&window, LOCK_ALL);
    int64_t all = (int64_t) ROUNDS * ranks;
    EXPECT(total(tickets), all * (all - 1) / 2);
    EXPECT(gpu_word(window.words), rank == 0 && in_bulk ? all : 0);
    EXPECT(gpu_word(window.words + WORDS - 1), rank == 0 ? all + all * in_bulk : 0);
    gpu_window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (argc > 1 && part("queued")) {
        queued_pieces();
        return finish();
    }
    for (enum place place = ON_HOST; place < PLACES; place++) {
        if (!is_served(place)) {
            continue;
        }
        if (part("random")) {
            random_trials(CREATED, place);
            random_trials(DYNAMIC, place);
        }
        if (place != GPU_MANAGED && part("large")) {
            large_trials(place);
        }
        if (place != GPU_MANAGED && part("elements")) {
            struct window window = gpu_window_open(DYNAMIC, place, WINDOW_BYTES, MPI_INFO_NULL);
            pair_trial(&window, true, 500);
            pair_trial(&window, false, place == GPU_PLAIN ? 45000 : 500);
            swap_trial(&window);
            gpu_window_close(&window);
        }
        if (place != ON_HOST && place != GPU_MANAGED && part("atomicity")) {
            contend(DYNAMIC, place, "false");
            contend(place == GPU_PLAIN ? DYNAMIC : CREATED, place, "true");
        }
    }
    if (route() != ROUTE_UNKNOWN) {
        bool maps = route_is_node() && ranks > 1 && getenv("ORIEL_TEST_NO_IPC") == NULL;
        AT_LEAST(counter_read(GPU_COPIES), 1);
        if (route() != ROUTE_HOSTS) {
            EXPECT(total(counter_read(GPU_MAPPINGS)) > 0, maps);
        }
    }
    return finish();
}
