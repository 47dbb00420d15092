/* Puts, gets and atomics in plain MPI, for Open MPI's own osc rdma to carry over btl strict.
 *
 *   stock create|allocate|dynamic
 */
#include "test/strict_checks/check.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 20000, ROUNDS = 200 };
enum { TICKETS = WORDS, SUM, LOCKED, SWAPPED, ALL_WORDS };

static MPI_Win win;
static int64_t *exposed;
static MPI_Aint *bases;

static MPI_Aint at(int target, int word)
{
    return bases[target] + word * (MPI_Aint) sizeof(int64_t);
}

static void open_window(const char *flavor)
{
    MPI_Aint size = ALL_WORDS * sizeof(int64_t), base = 0;
    static int64_t memory[ALL_WORDS];
    exposed = memory;
    if (strcmp(flavor, "allocate") == 0) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &win);
        memset(exposed, 0, size);
    } else if (strcmp(flavor, "create") == 0) {
        MPI_Win_create(exposed, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, exposed, size);
        MPI_Get_address(exposed, &base);
    }
    bases = calloc(ranks, sizeof *bases);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);
}

/* Small sizes go through the component's own buffers; it registers the program's for large ones. */
static void transfer(int words)
{
    static int64_t sent[WORDS], received[WORDS];
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int i = 0; i < words; i++) {
        sent[i] = rank + words + i;
    }
    unsigned long puts = counter("puts"), bytes_read = counter("bytes_read");
    MPI_Win_fence(0, win);
    MPI_Put(sent, words, MPI_INT64_T, next, at(next, 0), words, MPI_INT64_T, win);
    MPI_Win_fence(0, win);
    MPI_Get(received, words, MPI_INT64_T, next, at(next, 0), words, MPI_INT64_T, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < words; i++) {
        CHECK(exposed[i] == previous + words + i && received[i] == sent[i]);
    }
    CHECK(counter("puts") > puts);
    CHECK(counter("bytes_read") >= bytes_read + words * sizeof(int64_t));
}

/* Returns whether this rank was the first to swap. */
static bool add_atomically(void)
{
    const int64_t one = 1, mine = rank + 1;
    int64_t ticket, last_ticket = -1, found;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, at(0, TICKETS), MPI_SUM, win);
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, at(0, SUM), 1, MPI_INT64_T, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(ticket > last_ticket);
        last_ticket = ticket;
    }
    MPI_Compare_and_swap(&mine, &(int64_t){0}, &found, MPI_INT64_T, 0, at(0, SWAPPED), win);
    MPI_Win_unlock(0, win);
    CHECK(counter("atomics") >= ROUNDS);
    return found == 0;
}

static void add_under_lock(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        int64_t value;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&value, 1, MPI_INT64_T, 0, at(0, LOCKED), 1, MPI_INT64_T, win);
        MPI_Win_flush(0, win);
        value++;
        MPI_Put(&value, 1, MPI_INT64_T, 0, at(0, LOCKED), 1, MPI_INT64_T, win);
        MPI_Win_unlock(0, win);
    }
}

int main(int argc, char **argv)
{
    check_start(false);
    CHECK(argc == 2);
    open_window(argv[1]);
    transfer(1);
    transfer(100);
    transfer(WORDS);
    /* The component serves a rank's own window with the CPU, so the owner stays out of these. */
    int won = 0, winners;
    if (rank != 0) {
        won = add_atomically();
        add_under_lock();
    }
    MPI_Allreduce(&won, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(winners == 1);
    if (rank == 0) {
        int64_t total = (int64_t) ROUNDS * (ranks - 1);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        CHECK(exposed[TICKETS] == total && exposed[SUM] == total && exposed[LOCKED] == total);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
    free(bases);
    check_finish();
    return 0;
}
