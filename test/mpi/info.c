// A window reports the standard's hints: their defaults, and the values given at creation or later.
// run: ranks=1,3 routes=direct,message
// run: ranks=4 routes=hosts
// run: ranks=2,8 routes=direct,mailbox,nocma,message full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/window.h"

static const struct {
    const char *key, *usual, *other;
} hints[] = {
    {"no_locks", "false", "true"},
    {"accumulate_ordering", "rar,raw,war,waw", "none"},
    {"accumulate_ops", "same_op_no_op", "same_op"},
    {"same_size", "false", "true"},
    {"same_disp_unit", "false", "true"},
};

static void expect_hint(MPI_Win win, const char *key, const char *want)
{
    MPI_Info info;
    char got[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, got, &found);
    MPI_Info_free(&info);
    if (!found || strcmp(got, want) != 0) {
        fail("%s is %s, expected %s", key, found ? got : "missing", want);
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

static void set_hint(MPI_Win win, const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    expect_hint(win, key, value);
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
