// A window reports the standard's hints: their defaults, and the values given at creation or later.
// run: ranks=1,3 routes=direct,message
// run: ranks=4 routes=hosts
// run: ranks=2,8 routes=direct,mailbox,nocma,message full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#define _GNU_SOURCE
#include "support/route.h"
#include "support/window.h"

#include <sys/resource.h>
#include <unistd.h>

static const struct {
    const char *key, *usual, *other;
} hints[] = {
    {"no_locks", "false", "true"},
    {"accumulate_ordering", "rar,raw,war,waw", "none"},
    {"accumulate_ops", "same_op_no_op", "same_op"},
    {"same_size", "false", "true"},
    {"same_disp_unit", "false", "true"},
    {"blocking_fence", "false", "true"},
    {"mpi_accumulate_granularity", "0", "4096"},
};

/* How each of `hints` might be given sloppily, and a value that it cannot take. */
static const struct {
    const char *other, *invalid;
} spellings[LENGTH(hints)] = {
    {" TRUE ", "maybe"}, {" None", "rar,,waw"}, {" Same_Op ", "any_op"}, {"Yes", "-1"},
    {" 2", "truer"},     {"True ", "1.0"},      {" 4096 ", "-8"},
};

static void expect_hint(MPI_Win win, const char *key, const char *want)
{
    MPI_Info info;
    char got[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, got, &found);
    MPI_Info_free(&info);
    if (strcmp(found ? got : "missing", want) != 0) {
        fail("%s is '%s', expected '%s'", key, found ? got : "missing", want);
    }
}

static struct window open_with_hint(enum flavor flavor, const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Info_set(info, "a_key_nobody_knows", "is ignored");
    struct window window = window_open_with(flavor, 8, info);
    /* The window must not depend on the caller's object. */
    MPI_Info_set(info, key, "changed");
    MPI_Info_free(&info);
    return window;
}

static void try_hint(MPI_Win win, const char *key, const char *value, const char *want)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    expect_hint(win, key, want);
}

static void set_hint(MPI_Win win, const char *key, const char *value)
{
    try_hint(win, key, value, value);
}

static void use_and_close(struct window *window, enum epoch epoch)
{
    int64_t value = 1 + window->rank;
    epoch_open(window, epoch);
    MPI_Accumulate(&value, 1, WORD, window->next, window->base[window->next], 1, WORD, MPI_SUM,
                   window->win);
    epoch_close(window, epoch);
    EXPECT(window->words[0], 1 + window->prev);
    window_close(window);
}

static void at_creation(enum flavor flavor)
{
    for (int changed = 0; changed < LENGTH(hints); changed++) {
        struct window window = open_with_hint(flavor, hints[changed].key, hints[changed].other);
        for (int i = 0; i < LENGTH(hints); i++) {
            expect_hint(window.win, hints[i].key, i == changed ? hints[i].other : hints[i].usual);
        }
        use_and_close(&window, FENCE);
    }
}

static void later(enum flavor flavor)
{
    struct window window = window_open(flavor, 8);
    set_hint(window.win, "no_locks", "true");
    set_hint(window.win, "accumulate_ordering", "rar,waw");
    set_hint(window.win, "accumulate_ops", "same_op");
    expect_hint(window.win, "no_locks", "true");
    set_hint(window.win, "no_locks", "false");
    expect_hint(window.win, "accumulate_ordering", "rar,waw");
    use_and_close(&window, LOCK_EXCLUSIVE);
}

static void spelled(void)
{
    for (int i = 0; i < LENGTH(hints); i++) {
        const char *key = hints[i].key;
        struct window window = open_with_hint(ALLOCATED, key, spellings[i].other);
        expect_hint(window.win, key, hints[i].other);
        expect_hint(window.win, "a_key_nobody_knows", "missing");
        try_hint(window.win, key, spellings[i].invalid, hints[i].other);
        if (!route_is_nic()) { /* exact and sloppy values in turn */
            set_hint(window.win, key, hints[i].usual);
            try_hint(window.win, key, spellings[i].other, hints[i].other);
            set_hint(window.win, key, hints[i].usual);
        }
        window_close(&window);

        window = open_with_hint(ALLOCATED, key, spellings[i].invalid);
        expect_hint(window.win, key, hints[i].usual);
        bool is_fixed = route_is_nic() && strcmp(key, "mpi_accumulate_granularity") == 0;
        try_hint(window.win, key, spellings[i].other, is_fixed ? hints[i].usual : hints[i].other);
        try_hint(window.win, "a_key_nobody_knows", "true", "missing");
        window_close(&window);
    }
    struct window window = open_with_hint(CREATED, "accumulate_order", "WAW, rar");
    expect_hint(window.win, "accumulate_ordering", "waw,rar");
    window_close(&window);
}

static void expect_fixed(const char *key, const char *given, const char *want)
{
    struct window window = open_with_hint(ALLOCATED, key, given);
    expect_hint(window.win, key, want);
    try_hint(window.win, key, "1", want);
    try_hint(window.win, key, "2", want);
    window_close(&window);
}

static void fixed(void)
{
    expect_fixed("mpi_minimum_memory_alignment", " 8192", "8192");
    expect_fixed("mpi_minimum_memory_alignment", "24", "missing");
    expect_fixed("mpi_assert_memory_alloc_kinds", "System, mpi", "system,mpi");
    expect_fixed("mpi_assert_memory_alloc_kinds", "system,tape", "missing");
    expect_fixed("acc_single_intrinsic", "false", "false");

    struct window window = window_open(DYNAMIC, 8);
    try_hint(window.win, "mpi_memory_alloc_kinds", "tape", "mpi,system");
    window_close(&window);
}

/* Spinning and yielding are no voluntary switches. */
static void blocking_fence(void)
{
    struct window window = open_with_hint(ALLOCATED, "blocking_fence", "true");
    struct rusage before;
    struct rusage after;
    enum { ENOUGH_SLEEPS = 10, ATTEMPTS = 100 };
    long sleeps = 0;
    for (int attempt = 0; ranks > 1 && total(sleeps) < ENOUGH_SLEEPS; attempt++) {
        AT_MOST(attempt, ATTEMPTS);
        usleep(rank == 0 ? 20000 : 0);
        getrusage(RUSAGE_THREAD, &before);
        MPI_Win_fence(0, window.win);
        getrusage(RUSAGE_THREAD, &after);
        sleeps = after.ru_nvcsw - before.ru_nvcsw;
    }
    use_and_close(&window, FENCE);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        if (part("creation")) {
            at_creation(flavor);
        }
        if (part("later")) {
            later(flavor);
        }
    }
    if (part("spelled")) {
        spelled();
    }
    if (part("fixed")) {
        fixed();
    }
    if (part("blocking_fence")) {
        blocking_fence();
    }
    if (part("noncontig")) {
        struct window window = window_open(SHARED, 8);
        expect_hint(window.win, "alloc_shared_noncontig", "false");
        use_and_close(&window, FENCE);
        window = open_with_hint(SHARED, "alloc_shared_noncontig", "true");
        expect_hint(window.win, "alloc_shared_noncontig", "true");
        use_and_close(&window, FENCE);
    }
    return finish();
}
