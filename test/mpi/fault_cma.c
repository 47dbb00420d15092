// CMA is withdrawn at each of its calls in turn. What it had begun is finished through the target:
// nothing is lost, and no accumulate is applied twice.
// run: ranks=2 routes=mailbox
// run: ranks=2 routes=mailbox args=only_target
#define _GNU_SOURCE
#include "support/process.h"
#include "support/route.h"
#include "support/window.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ORIGIN, TARGET };

/* A stripe has 2048 words, and a change of stripe takes new system calls. */
enum { WORDS = 1 << 17, BLOCKS = 5, BLOCK = 100, STRIDE = 2030, LONG = 5000 };

static int calls_left = INT_MAX;
static bool was_denied;
static struct beacon beacon;
static int64_t turn;
static int64_t operand[WORDS], result[WORDS], model[WORDS], expected[WORDS];
static int fetched;

static ssize_t cross(int call, pid_t pid, const struct iovec *here, unsigned long here_count,
                     const struct iovec *there, unsigned long there_count)
{
    if (calls_left > 0) {
        calls_left--;
        return syscall(call, pid, here, here_count, there, there_count, 0UL);
    }
    was_denied = true;
    *beacon.word = turn;
    errno = EPERM;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t process_vm_readv(pid_t pid, const struct iovec *here, unsigned long here_count,
                         const struct iovec *there, unsigned long there_count, unsigned long flags)
{
    (void) flags;
    return cross(SYS_process_vm_readv, pid, here, here_count, there, there_count);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *here, unsigned long here_count,
                          const struct iovec *there, unsigned long there_count, unsigned long flags)
{
    (void) flags;
    return cross(SYS_process_vm_writev, pid, here, here_count, there, there_count);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Both ranks follow the operations in the model; only the origin issues them. */
static void add(const struct window *window, int first, int blocks, int block)
{
    int count = blocks * block;
    if (rank == ORIGIN) {
        MPI_Datatype strided;
        MPI_Type_vector(blocks, block, STRIDE, WORD, &strided);
        MPI_Type_commit(&strided);
        MPI_Get_accumulate(operand, count, WORD, result + fetched, count, WORD, TARGET,
                           word_at(window, TARGET, first), 1, strided, MPI_SUM, window->win);
        MPI_Type_free(&strided);
    }
    for (int i = 0; i < count; i++) {
        int64_t *word = &model[first + i / block * STRIDE + i % block];
        expected[fetched++] = *word;
        *word += operand[i];
    }
}

static void put(const struct window *window, int first, int count)
{
    if (rank == ORIGIN) {
        MPI_Put(operand, count, WORD, TARGET, word_at(window, TARGET, first), count, WORD,
                window->win);
    }
    memcpy(model + first, operand, count * sizeof *model);
}

static void get(const struct window *window, int first, int count)
{
    if (rank == ORIGIN) {
        MPI_Get(result + fetched, count, WORD, TARGET, word_at(window, TARGET, first), count, WORD,
                window->win);
    }
    memcpy(expected + fetched, model + first, count * sizeof *model);
    fetched += count;
}

static void two_in_a_slot(const struct window *window)
{
    add(window, 0, 1, 1);
    add(window, 0, 1, 1);
}

static void mixture(const struct window *window)
{
    add(window, 1, BLOCKS, BLOCK);
    put(window, WORDS - BLOCK, BLOCK);
    add(window, 7, BLOCKS, BLOCK);
    get(window, WORDS / 2, BLOCK);
    add(window, 3, 1, LONG);
    get(window, WORDS / 2, LONG);
}

static void long_put(const struct window *window)
{
    put(window, 0, WORDS);
}

static void long_get(const struct window *window)
{
    get(window, 0, WORDS);
}

/* A new window tries CMA anew. An absent target is back once CMA has been denied or all is done.
 * Returns whether it was denied. */
static bool run(void (*operations)(const struct window *), int calls, bool target_is_absent)
{
    struct window window = window_open(DYNAMIC, sizeof model);
    describe("turn %lld, %d calls", (long long) ++turn, calls);
    fill_random(model, sizeof model, turn);
    for (int i = 0; i < WORDS; i++) {
        window.words[i] = model[i] /= 4;
    }
    memset(result, 0, sizeof result);
    fetched = 0;
    epoch_open(&window, LOCK_ALL);
    /* The first contact, which the target serves or soon sees. */
    EXPECT(get_word(&window, next, 0), model[0]);
    settle(window.win);
    calls_left = calls;
    was_denied = false;
    MPI_Send(NULL, 0, WORD, next, 0, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, WORD, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (target_is_absent && rank == TARGET) {
        *beacon.word = turn++;
        beacon_await(&beacon, turn);
    } else if (target_is_absent) {
        beacon_await(&beacon, turn++);
    }
    operations(&window);
    MPI_Win_flush(TARGET, window.win);
    *beacon.word = turn;
    epoch_close(&window, LOCK_ALL);
    calls_left = INT_MAX;
    if (rank == ORIGIN) {
        EXPECT_BYTES(result, expected, fetched * sizeof *result);
    } else {
        EXPECT_BYTES(window.words, model, sizeof model);
    }
    window_close(&window);
    return total(was_denied) != 0;
}

static void sweep(void (*operations)(const struct window *), int least_calls)
{
    int calls = 0;
    while (run(operations, rank == ORIGIN ? calls : INT_MAX, true)) {
        calls++;
    }
    AT_LEAST(calls, least_calls);
}

/* A target that was denied its share of a copy is never given another, so this comes last. It gets
 * its share only if it is quicker than the origin's patience. */
static void deny_target(int origin_calls)
{
    bool target_was_denied = false;
    while (!target_was_denied) {
        run(long_put, rank == ORIGIN ? origin_calls : 0, false);
        target_was_denied = total(rank == TARGET && was_denied) != 0;
    }
    run(long_get, rank == ORIGIN ? origin_calls : 0, false);
}

int main(int argc, char **argv)
{
    keep_btls_from_cma();
    start(argc, argv, MPI_THREAD_SINGLE);
    beacon = beacon_open();
    for (int i = 0; i < WORDS; i++) {
        operand[i] = i + 1;
    }
    if (part("origin")) {
        sweep(two_in_a_slot, 4);
        sweep(mixture, 4 * BLOCKS);
        sweep(long_put, 1);
        sweep(long_get, 1);
        deny_target(1);
    } else if (part("only_target")) {
        deny_target(INT_MAX);
    }
    beacon_close(&beacon);
    return finish();
}
