// Credits bound the memory of a flood on both sides, and floods that cross do not deadlock.
// run: ranks=3 routes=message
// run: ranks=2 routes=hosts
// run: ranks=8 routes=message,hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links full
// run: ranks=3 routes=hosts mca=osc_rdma_progress_thread=1 full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=ucp full
#include "support/route.h"
#include "support/window.h"

#include <unistd.h>

enum { WORDS = 1 << 17, PUTS = 10 * 1000 * 1000, ROUNDS = 40 };

/* A peer has at most 1 MiB of batches under way. The BTL's own buffers hold them once more and grow
 * in steps. Without credits, a flood of rank 0 would take over 40 MiB for each origin. */
enum { FIXED_KIB = 8 << 10, KIB_PER_PEER = 3 << 10 };

static int64_t values[WORDS];
static int64_t fetched[WORDS];

static long peak_kib(void)
{
    char line[256];
    long peak = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, "VmHWM:", 6) == 0) {
            peak = strtol(line + 6, NULL, 10);
        }
    }
    AT_LEAST(peak, 1);
    fclose(file);
    return peak;
}

/* By RDMA each put is an operation of its own, and the queue is full after a few hundred. */
static int scaled(int count, int least)
{
    return route_is_nic() ? least : count;
}

/* Each origin has WORDS of its own. */
static void put_words(const struct window *window, int target, int count)
{
    for (int i = 0; i < count; i++) {
        put_word(window, &values[i % WORDS], target, rank * WORDS + i % WORDS);
    }
}

static void expect_words_of(const struct window *window, int origin, int count)
{
    EXPECT_BYTES(window->words + origin * WORDS, values, count * sizeof *values);
}

static void ten_million(const struct window *window)
{
    if (rank == ranks - 1) {
        put_words(window, 0, scaled(PUTS, affordable(WORDS)));
    }
    settle(window->win);
    if (rank == 0) {
        expect_words_of(window, ranks - 1, affordable(WORDS));
    }
}

static void all_on_one(const struct window *window)
{
    if (rank == 0) {
        usleep(100 * 1000); /* as if computing, while the origins run out of credits */
    } else {
        put_words(window, 0, scaled(PUTS / 5, affordable(WORDS)));
    }
    settle(window->win);
    for (int origin = 1; origin < ranks && rank == 0; origin++) {
        expect_words_of(window, origin, affordable(WORDS));
    }
}

/* Nobody writes a rank's own words but that rank. */
static void crossing(const struct window *window)
{
    int partner = ranks - 1 - rank;
    memcpy(window->words + rank * WORDS, values, sizeof values);
    settle(window->win);
    for (int round = 0; round < scaled(ROUNDS, 3) && partner != rank; round++) {
        MPI_Get(fetched, WORDS, WORD, partner, word_at(window, partner, partner * WORDS), WORDS,
                WORD, window->win);
        MPI_Put(values, WORDS, WORD, partner, word_at(window, partner, rank * WORDS), WORDS, WORD,
                window->win);
        put_words(window, partner, affordable(WORDS / 8));
    }
    settle(window->win);
    if (partner != rank) {
        EXPECT_BYTES(fetched, values, sizeof values);
        expect_words_of(window, partner, WORDS);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct window *window);
    } parts[] = {{"ten_million", ten_million}, {"all_on_one", all_on_one}, {"crossing", crossing}};
    start(argc, argv, MPI_THREAD_SINGLE);
    fill_random(values, sizeof values, 1);
    fill_random(fetched, sizeof fetched, 2);
    struct window window = window_open(DYNAMIC, ranks * sizeof values);
    MPI_Win_lock_all(0, window.win);
    long before = resident_kib();
    for (int i = 0; i < LENGTH(parts); i++) {
        if (part(parts[i].name)) {
            memset(window.memory, 0, window.bytes);
            settle(window.win);
            parts[i].run(&window);
            AT_MOST(peak_kib() - before, FIXED_KIB + KIB_PER_PEER * (rank == 0 ? ranks - 1 : 2));
        }
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    return finish();
}
