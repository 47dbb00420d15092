/* What operations do, and when. strict_operations.sh has the parameters that each scenario needs.
 */
#include "test/strict_checks/rig.h"

#include "opal/runtime/opal_progress.h"

#include <pthread.h>
#include <sched.h>

enum { WORD = sizeof(uint64_t), THREADS = 3, ADDITIONS = 1000 };

static local_t mine;
static remote_t theirs;

/* For the scenarios in which the target operates on itself, and so sees each effect at once. */
static volatile uint64_t *exposed;

static void set_up(void)
{
    local_t memory = make_local(1, ANY);
    exposed = memory.words;
    theirs = share(memory);
    mine = make_local(1, MCA_BTL_REG_FLAG_LOCAL_WRITE);
}

static void wait_for(const atomic_int *done, int count)
{
    while (*done < count) {
        opal_progress();
    }
}

static void check_reductions(int flags, uint64_t mask)
{
    const uint64_t old = UINT64_C(0x12345678f0f0ff00), operand = UINT64_C(0x0ff00ff03c3c3c3c);
    const struct {
        mca_btl_base_atomic_op_t op;
        uint64_t result;
    } cases[] = {
        {MCA_BTL_ATOMIC_ADD, old + operand}, {MCA_BTL_ATOMIC_AND, old & operand},
        {MCA_BTL_ATOMIC_OR, old | operand},  {MCA_BTL_ATOMIC_XOR, old ^ operand},
        {MCA_BTL_ATOMIC_SWAP, operand},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint64_t expected = (old & ~mask) | (cases[i].result & mask);
        *exposed = old;
        reduce(theirs, cases[i].op, operand, flags);
        CHECK(*exposed == expected);
        *exposed = old;
        *mine.words = 0;
        fetch(mine, theirs, cases[i].op, operand, flags);
        CHECK(*exposed == expected && *mine.words == (old & mask));
    }
    *exposed = old;
    compare_swap(mine, theirs, old + 1, operand, flags);
    CHECK(*exposed == old && *mine.words == (old & mask));
    compare_swap(mine, theirs, old, operand, flags);
    CHECK(*exposed == ((old & ~mask) | (operand & mask)) && *mine.words == (old & mask));
}

static void results(void)
{
    set_up();
    if (rank != TARGET) {
        return;
    }
    check_reductions(0, UINT64_MAX);
    check_reductions(MCA_BTL_ATOMIC_FLAG_32BIT, UINT32_MAX);
    enum { ROUNDS = 100, LAST = PAGE / WORD - 1 };
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        mine.words[0] = mine.words[LAST] = round;
        put(mine, theirs, PAGE);
        CHECK(exposed[0]++ == round && exposed[LAST]++ == round);
        get(mine, theirs, PAGE);
        CHECK(mine.words[0] == round + 1 && mine.words[LAST] == round + 1);
    }
    CHECK(counter("puts") == ROUNDS && counter("gets") == ROUNDS && counter("atomics") == 24);
    CHECK(counter("operations") == 2 * ROUNDS + 24 && counter("bytes_read") == ROUNDS * PAGE);
    CHECK(counter("refusals") > 0);
}

static void *add_many(void *unused)
{
    local_t result = make_local(1, MCA_BTL_REG_FLAG_LOCAL_WRITE);
    for (int i = 0; i < ADDITIONS; i++) {
        fetch(result, theirs, MCA_BTL_ATOMIC_ADD, 1, 0);
    }
    return unused;
}

static void atomic_among_themselves(void)
{
    set_up();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, add_many, NULL) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    barrier();
    CHECK(rank != TARGET || *exposed == 2 * THREADS * ADDITIONS);
}

/* The device only ever adds zero, yet the CPU's count falls behind. Ends once it has. */
static void lost_cpu_update(void)
{
    set_up();
    MPI_Request seen;
    if (rank == TARGET) {
        for (uint64_t count = 0; atomic_fetch_add((_Atomic uint64_t *) exposed, 1) == count;) {
            count++;
        }
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &seen);
    for (int over = 0; !over; MPI_Test(&seen, &over, MPI_STATUS_IGNORE)) {
        reduce(theirs, MCA_BTL_ATOMIC_ADD, 0, 0);
    }
}

static void late(void)
{
    set_up();
    if (rank != TARGET) {
        return;
    }
    atomic_int done = 0;
    *mine.words = 1;
    CHECK(post_put(mine, theirs, WORD, &done) == OPAL_SUCCESS);
    CHECK(*exposed == 0 && done == 0);
    *mine.words = 2;
    wait_for(&done, 1);
    CHECK(*exposed == 2);
}

/* Ends once an older put has overwritten a newer one. */
static void reordered(void)
{
    set_up();
    local_t newer = {mine.words + 1, mine.handle};
    *mine.words = 1;
    *newer.words = 2;
    while (rank == TARGET && *exposed != 1) {
        CHECK(post_put(mine, theirs, WORD, NULL) == OPAL_SUCCESS);
        put(newer, theirs, WORD);
    }
}

static void lands_unattended(void)
{
    set_up();
    for (uint64_t round = 1; rank == TARGET && round <= 20; round++) {
        atomic_int done = 0;
        *mine.words = round;
        CHECK(post_put(mine, theirs, WORD, &done) == OPAL_SUCCESS);
        while (*exposed != round) {
            sched_yield();
        }
        CHECK(done == 0);
        wait_for(&done, 1);
    }
}

static void early(void)
{
    set_up();
    if (rank != TARGET) {
        return;
    }
    atomic_int done = 0;
    *mine.words = 1;
    CHECK(post_put(mine, theirs, WORD, &done) == OPAL_SUCCESS);
    CHECK(done == 1 && *exposed == 0);
    *mine.words = 2;
    btl->btl_flush(btl, target);
    CHECK(*exposed == 1);

    /* Above the threshold. Ends once a callback has come before the data. */
    do {
        done = 0;
        *exposed = 0;
        CHECK(post_put(mine, theirs, 2 * WORD, &done) == OPAL_SUCCESS && done == 0);
        wait_for(&done, 1);
        done = *exposed == 0;
        btl->btl_flush(btl, target);
        CHECK(*exposed == 2);
    } while (!done);
}

/* Ends once a flush has left a callback for later. */
static void flush_without_callbacks(void)
{
    set_up();
    for (bool left = false; rank == TARGET && !left;) {
        atomic_int done = 0;
        ++*mine.words;
        CHECK(post_put(mine, theirs, WORD, &done) == OPAL_SUCCESS);
        btl->btl_flush(btl, NULL);
        CHECK(*exposed == *mine.words);
        left = done == 0;
        wait_for(&done, 1);
    }
}

static void turned_down(void)
{
    set_up();
    remote_t odd = {theirs.address + 2, theirs.handle};
    CHECK(post_put(mine, theirs, 64 + 4, NULL) == OPAL_ERR_NOT_AVAILABLE);
    CHECK(post_get(mine, theirs, 128 + 8, NULL) == OPAL_ERR_NOT_AVAILABLE);
    CHECK(post_put(mine, odd, WORD, NULL) == OPAL_ERR_NOT_AVAILABLE);
    CHECK(post_get(mine, theirs, 4, NULL) == OPAL_ERR_NOT_AVAILABLE);
    CHECK(btl->btl_atomic_op(btl, target, odd.address, &odd.handle, MCA_BTL_ATOMIC_ADD, 1, 0,
                             MCA_BTL_NO_ORDER, NULL, NULL, NULL)
          == OPAL_ERR_NOT_AVAILABLE);
    CHECK(btl->btl_atomic_op(btl, target, theirs.address, &theirs.handle, MCA_BTL_ATOMIC_MIN, 1, 0,
                             MCA_BTL_NO_ORDER, NULL, NULL, NULL)
          == OPAL_ERR_NOT_AVAILABLE);

    atomic_int done = 0;
    CHECK(post_put(mine, theirs, 64, &done) == OPAL_SUCCESS);
    CHECK(post_get(mine, theirs, 128, &done) == OPAL_SUCCESS);
    CHECK(post_put((local_t){mine.words, NULL}, theirs, WORD, &done) == OPAL_SUCCESS);
    CHECK(post_put(mine, theirs, WORD, &done) == OPAL_ERR_OUT_OF_RESOURCE);
    wait_for(&done, 3);
    CHECK(counter("operations") == 3);
}

int main(int argc, char **argv)
{
    static const scenario_t scenarios[] = {
        {"results", results},
        {"atomic_among_themselves", atomic_among_themselves},
        {"lost_cpu_update", lost_cpu_update},
        {"late", late},
        {"reordered", reordered},
        {"lands_unattended", lands_unattended},
        {"early", early},
        {"flush_without_callbacks", flush_without_callbacks},
        {"turned_down", turned_down},
        {0},
    };
    return rig_main(argc, argv, scenarios);
}
