// A wrong argument gives its error class, writes nothing and leaves the window usable.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1 routes=direct
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/errors.h"

enum { WORDS = 4 };

static int64_t ones[WORDS] = {1, 1, 1, 1};
static int64_t result[WORDS];

static struct access typed(const struct window *window, enum kind kind, MPI_Datatype type)
{
    struct access access =
        word_access(kind, ones, result, 1, window->next, window->base[window->next]);
    access.type = access.origin.type = access.result.type = type;
    return access;
}

static void refuse(const struct window *window, const struct access *access, int class)
{
    MPI_Request request;
    describe("flavor %d, kind %d", window->flavor, access->kind);
    memset(result, GUARD, sizeof result);
    EXPECT_ERROR(issue(access, window->win, NULL), class);
    if (access->kind < FETCH_AND_OP) {
        EXPECT_ERROR(issue(access, window->win, &request), class);
    }
    MPI_Win_flush_all(window->win);
    EXPECT_FILLED(result, GUARD, sizeof result);
}

static void bad_ranks(const struct window *window)
{
    const int bad[] = {window->ranks, 9999, -77};
    for (int i = 0; i < LENGTH(bad); i++) {
        EXPECT_ERROR(MPI_Win_flush(bad[i], window->win), MPI_ERR_RANK);
        EXPECT_ERROR(MPI_Win_flush_local(bad[i], window->win), MPI_ERR_RANK);
        for (enum kind kind = 0; kind < KINDS; kind++) {
            struct access access = word_access(kind, ones, result, 1, bad[i], 0);
            refuse(window, &access, MPI_ERR_RANK);
        }
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature. */
static void user_function(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void) in, (void) inout, (void) count, (void) type;
    fail("a user's operation was applied");
}

static void bad_ops(const struct window *window)
{
    MPI_Op user;
    MPI_Op_create(user_function, 1, &user);
    const struct {
        MPI_Op op;
        MPI_Datatype type;
    } bad[] = {
        {MPI_BAND, MPI_DOUBLE}, {MPI_LOR, MPI_FLOAT}, {MPI_MAX, MPI_C_DOUBLE_COMPLEX},
        {MPI_SUM, MPI_C_BOOL},  {MPI_SUM, MPI_2INT},  {MPI_MINLOC, MPI_INT},
        {MPI_OP_NULL, MPI_INT}, {user, MPI_INT},
    };
    for (int i = 0; i < LENGTH(bad); i++) {
        for (enum kind kind = ACCUMULATE; kind <= FETCH_AND_OP; kind++) {
            struct access access = typed(window, kind, bad[i].type);
            access.op = bad[i].op;
            refuse(window, &access, MPI_ERR_OP);
        }
    }
    MPI_Op_free(&user);
}

static void bad_types(const struct window *window)
{
    MPI_Datatype derived;
    MPI_Type_contiguous(2, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    const struct access bad[] = {
        typed(window, COMPARE_AND_SWAP, MPI_FLOAT),
        typed(window, COMPARE_AND_SWAP, MPI_DOUBLE),
        typed(window, COMPARE_AND_SWAP, derived),
        typed(window, FETCH_AND_OP, derived),
    };
    for (int i = 0; i < LENGTH(bad); i++) {
        refuse(window, &bad[i], MPI_ERR_TYPE);
    }
    MPI_Type_free(&derived);
}

static struct access counted(const struct window *window, enum kind kind, int sent, int room)
{
    struct access access = typed(window, kind, WORD);
    access.origin.count = sent;
    access.count = kind == GET ? sent : room;
    access.result.count = room;
    return access;
}

static void too_much_data(const struct window *window)
{
    for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
        struct access access = counted(window, kind, 3, 2);
        refuse(window, &access, MPI_ERR_TRUNCATE);
    }
    struct access access = counted(window, GET_ACCUMULATE, 3, 3);
    access.result.count = 2;
    refuse(window, &access, MPI_ERR_TRUNCATE);
}

/* As with a receive, room to spare is legal, and stays untouched. */
static void spare_room(const struct window *window)
{
    memset(result, GUARD, sizeof result);
    const enum kind kinds[] = {PUT, ACCUMULATE, GET};
    for (int i = 0; i < LENGTH(kinds); i++) {
        struct access access = counted(window, kinds[i], 2, WORDS);
        issue(&access, window->win, NULL);
        settle(window->win);
    }
    for (int i = 0; i < WORDS; i++) {
        EXPECT(window->words[i], i < 2 ? 2 : 0);
    }
    EXPECT_BYTES(result, window->words, 2 * sizeof *result);
    EXPECT_FILLED(result + 2, GUARD, (WORDS - 2) * sizeof *result);
    memset(window->memory, 0, window->bytes);
}

static void bad_attaches(const struct window *window)
{
    if (window->flavor != DYNAMIC) {
        EXPECT_ERROR(MPI_Win_attach(window->win, result, 8), MPI_ERR_RMA_FLAVOR);
        EXPECT_ERROR(MPI_Win_detach(window->win, window->memory), MPI_ERR_RMA_FLAVOR);
        return;
    }
    EXPECT_ERROR(MPI_Win_attach(window->win, result, -1), MPI_ERR_SIZE);
    EXPECT_ERROR(MPI_Win_attach(window->win, (void *) (UINTPTR_MAX - 7), 16), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_detach(window->win, result), MPI_ERR_BASE);
}

static void foreign_group(void)
{
    MPI_Win win;
    MPI_Group world;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    errors_catch(win);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    EXPECT_ERROR(MPI_Win_post(world, 0, win), MPI_ERR_GROUP);
    EXPECT_ERROR(MPI_Win_start(world, 0, win), MPI_ERR_GROUP);
    MPI_Group_free(&world);
    /* Neither call opened an epoch, or this would be refused. */
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct window *window);
    } parts[] = {
        {"ranks", bad_ranks},          {"ops", bad_ops},           {"types", bad_types},
        {"truncation", too_much_data}, {"spare_room", spare_room}, {"attach", bad_attaches},
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = window_open(flavor, sizeof ones);
        errors_catch(window.win);
        for (int i = 0; i < LENGTH(parts); i++) {
            if (part(parts[i].name)) {
                epoch_open(&window, LOCK_ALL);
                parts[i].run(&window);
                epoch_close(&window, LOCK_ALL);
                expect_unharmed(&window);
            }
        }
        window_close(&window);
    }
    if (part("group") && ranks > 1) {
        foreign_group();
    }
    return finish();
}
