// Windows and regions come and go without end, or stay in great numbers, and nothing piles up.
// run: ranks=2 routes=direct,strict args=attaches args=200000
// run: ranks=2 routes=direct,strict args=attaches args=10000000 full
// run: ranks=2 routes=direct,message,strict args=windows args=100000 full
// run: ranks=2 routes=direct,mailbox,message,strict args=open args=2000
// run: ranks=4 routes=direct,nocma,hosts,strict-mixed,ucp args=open args=2000 full
// run: ranks=3 routes=direct,mailbox,hosts,strict args=windows args=200 sanitizers=asan full
#include "support/process.h"
#include "support/window.h"

#include <sys/resource.h>

enum {
    USUAL_DESCRIPTOR_LIMIT = 1024,
    /* A leak of one smallest malloc block per window would be six times this in the long run. */
    SLACK_KIB = 512,
    SLACK_MAPPINGS = 4,
    LIVE_REGIONS = 1000,
    CYCLES_PER_ACCESS = 5000,
};

struct usage {
    long descriptors, mappings, kib;
};

static struct usage usage_now(void)
{
    struct usage usage = {.descriptors = count_descriptors(), .kib = resident_kib()};
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps) {
        fail("cannot read /proc/self");
    }
    for (int letter; (letter = getc(maps)) != EOF;) {
        usage.mappings += letter == '\n';
    }
    fclose(maps);
    return usage;
}

/* The first tenth of the cycles fills the caches, the host's too. */
static void expect_flat(void (*cycle)(int64_t turn), int64_t cycles)
{
    struct usage before = {0};
    for (int64_t turn = 0; turn < cycles; turn++) {
        if (turn == cycles / 10) {
            before = usage_now();
        }
        cycle(turn);
    }
    struct usage after = usage_now();
    printf("rank %d: %+ld descriptors, %+ld mappings, %+ld KiB\n", rank,
           after.descriptors - before.descriptors, after.mappings - before.mappings,
           after.kib - before.kib);
    AT_MOST(after.descriptors - before.descriptors, 0);
#ifndef __SANITIZE_ADDRESS__ /* which holds freed memory back, and finds leaks by itself */
    AT_MOST(after.mappings - before.mappings, SLACK_MAPPINGS);
    AT_MOST(after.kib - before.kib, SLACK_KIB);
#endif
}

static void pass_word(const struct window *window, int64_t value)
{
    MPI_Win_fence(0, window->win);
    put_word(window, &value, window->next, 0);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    EXPECT(window->words[0], value);
}

/* A shared window comes with a new communicator, which is slow. */
static enum flavor flavor_for(int64_t turn)
{
    return turn % 100 == 0 ? SHARED : (enum flavor)(turn % SHARED);
}

static void cycle_window(int64_t turn)
{
    struct window window = window_open(flavor_for(turn), sizeof(int64_t) << turn % 11);
    pass_word(&window, turn);
    window_close(&window);
}

static MPI_Win dynamic;

/* Each turn replaces the oldest region by one somewhere else. */
static void cycle_region(int64_t turn)
{
    enum { ARENA_WORDS = 1 << 15 };
    static int64_t *live[LIVE_REGIONS];
    static int64_t arena[ARENA_WORDS];
    static bool from_pool[LIVE_REGIONS];
    int index = (int) (turn % LIVE_REGIONS);
    if (turn == 0) {
        memset(arena, 1, sizeof arena);
    }
    if (live[index]) {
        MPI_Win_detach(dynamic, live[index]);
    }
    if (from_pool[index]) {
        MPI_Free_mem(live[index]);
    }
    from_pool[index] = turn % 7 == 0;
    /* An odd step visits every word before it returns to one. */
    live[index] = from_pool[index] ? allocate_mpi(8) : &arena[turn * 12347 % ARENA_WORDS];
    MPI_Win_attach(dynamic, live[index], 8);
    if (turn % CYCLES_PER_ACCESS == 0) {
        MPI_Put(&turn, 1, WORD, next, address_on(next, live[index]), 1, WORD, dynamic);
        settle(dynamic);
        EXPECT(*live[index], turn);
    }
}

static void keep_open(int count)
{
    struct window *windows = allocate(count * sizeof *windows);
    for (int i = 0; i < count; i++) {
        windows[i] = window_open(flavor_for(i), 4096);
    }
    for (int i = 0; i < count; i++) {
        pass_word(&windows[i], i);
    }
    /* The program keeps most of its descriptors. */
    AT_MOST(usage_now().descriptors, USUAL_DESCRIPTOR_LIMIT / 8);
    for (int i = 0; i < count; i++) {
        EXPECT(windows[i].words[0], i);
        window_close(&windows[i]);
    }
    free(windows);
}

int main(int argc, char **argv)
{
    struct rlimit limit = {USUAL_DESCRIPTOR_LIMIT, USUAL_DESCRIPTOR_LIMIT};
    EXPECT(setrlimit(RLIMIT_NOFILE, &limit), 0);
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(argc, 3);
    int count = (int) strtol(argv[2], NULL, 10);
    if (part("windows")) {
        expect_flat(cycle_window, count);
    }
    if (part("attaches")) {
        dynamic = open_dynamic();
        expect_flat(cycle_region, count);
        close_window(&dynamic);
    }
    if (part("open")) {
        keep_open(count);
    }
    return finish();
}
