// Every operation, plain and by request, in every kind of epoch, at the sizes where a route
// changes its method.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message full
#include "support/trial.h"

enum { BYTES = 3 << 20, REQUESTS = 600 };

static uint64_t seed;

static void in_every_epoch(const struct window *window)
{
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        for (enum kind kind = 0; kind < KINDS; kind++) {
            int forms = epoch_is_passive(epoch) && kind < FETCH_AND_OP ? 2 : 1;
            for (int by_request = 0; by_request < forms; by_request++) {
                describe("flavor %d, epoch %d, kind %d, request %d", window->flavor, epoch, kind,
                         by_request);
                struct layout target = layout_times(kind < FETCH_AND_OP ? 3 : 1, layout_element(8));
                trial_run(trial_make(kind, MPI_SUM, target, ++seed), window, epoch, by_request, 8);
            }
        }
    }
}

static void at_size(const struct window *window, int bytes)
{
    int size = bytes % 8 == 0 ? 8 : 1;
    for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
        describe("%d bytes, kind %d", bytes, kind);
        struct layout origin = layout_times(bytes / size, layout_element(size));
        struct layout target = layout_times(bytes / size, layout_element(size));
        enum epoch epoch = random_below(&seed, EPOCHS);
        bool by_request = epoch_is_passive(epoch) && random_below(&seed, 2);
        trial_run(trial_make_from(kind, MPI_BXOR, origin, target, seed), window, epoch, by_request,
                  bytes % 5);
    }
}

static void expect_no_effect(const struct window *window, enum kind kind, int count, int target)
{
    int64_t origin = 1;
    int64_t result = -1;
    struct access access = word_access(kind, &origin, &result, count, target, window->base[next]);
    issue(&access, window->win, NULL);
    if (kind < FETCH_AND_OP) {
        MPI_Request request;
        issue(&access, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    settle(window->win);
    EXPECT(result, -1);
    EXPECT(window->words[0], 0);
}

static void empty_operations(const struct window *window)
{
    window->words[0] = 0;
    epoch_open(window, LOCK_ALL);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        describe("kind %d", kind);
        expect_no_effect(window, kind, 1, MPI_PROC_NULL);
        if (kind < FETCH_AND_OP) {
            expect_no_effect(window, kind, 0, next);
        }
    }
    epoch_close(window, LOCK_ALL);
}

/* With MPI_NO_OP the origin's arguments mean nothing. */
static void fetch_without_origin(const struct window *window)
{
    int64_t fetched[3] = {0};
    window->words[0] = 10 + rank;
    window->words[1] = 20 + rank;
    epoch_open(window, FENCE);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, fetched, 2, WORD, next, window->base[next], 2,
                       WORD, MPI_NO_OP, window->win);
    MPI_Fetch_and_op(NULL, &fetched[2], WORD, next, window->base[next], MPI_NO_OP, window->win);
    epoch_close(window, FENCE);
    EXPECT(fetched[0], 10 + next);
    EXPECT(fetched[1], 20 + next);
    EXPECT(fetched[2], 10 + next);
}

/* MPI asks for disjoint buffers, but programs do this, and other libraries let them. */
static void fetch_into_operand(const struct window *window)
{
    window->words[0] = 10;
    for (int round = 0; round < 2; round++) {
        int64_t word = 1;
        int target = round == 0 ? rank : next;
        epoch_open(window, FENCE);
        MPI_Fetch_and_op(&word, &word, WORD, target, window->base[target], MPI_SUM, window->win);
        epoch_close(window, FENCE);
        EXPECT(word, 10 + round);
        EXPECT(window->words[0], 11 + round);
    }
}

/* Requests finish by testing alone, and may outlive their epoch. */
static void many_requests(const struct window *window, bool after_epoch)
{
    static MPI_Request requests[REQUESTS];
    static int64_t origin[REQUESTS];
    static int64_t result[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        window->words[i] = 1000 * rank + i;
        origin[i] = 5;
        result[i] = -1;
    }
    epoch_open(window, LOCK_ALL);
    for (int i = 0; i < REQUESTS; i++) {
        struct access access =
            word_access(i % 4, &origin[i], &result[i], 1, next, word_at(window, next, i));
        issue(&access, window->win, &requests[i]);
    }
    if (after_epoch) {
        epoch_close(window, LOCK_ALL);
    }
    for (int done = 0; !done;) {
        MPI_Testall(REQUESTS, requests, &done, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < REQUESTS; i++) {
        EXPECT(result[i], i % 4 == GET || i % 4 == GET_ACCUMULATE ? 1000 * next + i : -1);
        origin[i] = 0;
    }
    if (!after_epoch) {
        epoch_close(window, LOCK_ALL);
    }
    for (int i = 0; i < REQUESTS; i++) {
        int64_t before = 1000 * rank + i;
        const int64_t after[] = {5, before, before + 5, before + 5};
        EXPECT(window->words[i], after[i % 4]);
    }
}

int main(int argc, char **argv)
{
    static const int sizes[] = {1,     2,     7,     8,      9,      63,           64,
                                255,   256,   1025,  4096,   8191,   16384,        32767,
                                32768, 32776, 65537, 131072, 300008, (2 << 20) + 8};
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("epochs")) {
        for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
            struct window small = window_open(flavor, 64);
            in_every_epoch(&small);
            window_close(&small);
        }
    }
    struct window window = window_open(DYNAMIC, BYTES);
    if (part("sizes")) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            at_size(&window, sizes[i]);
        }
    }
    if (part("empty")) {
        empty_operations(&window);
    }
    if (part("no_op")) {
        fetch_without_origin(&window);
    }
    if (part("own_operand")) {
        fetch_into_operand(&window);
    }
    if (part("requests")) {
        many_requests(&window, false);
        many_requests(&window, true);
    }
    window_close(&window);
    return finish();
}
