// Windows over a communicator that merges spawned processes with their parents. The parents keep
// nothing of children that have gone.
// run: ranks=2 routes=direct,mailbox mca=btl_tcp_if_include=lo
// run: ranks=1 routes=message mca=btl=self,tcp mca=btl_tcp_if_include=lo
#include "support/process.h"
#include "support/route.h"

#include <signal.h>
#include <unistd.h>

enum { GENERATIONS = 2, WORDS = 1 << 12 };

static int64_t ones[WORDS], old[WORDS];

/* Each member adds to all the others, in pool memory and in static memory. */
static void add_to_all(MPI_Comm merged, bool spans_jobs)
{
    static int64_t own[WORDS];
    int64_t *allocated;
    int member, members;
    MPI_Win wins[2];
    MPI_Comm_rank(merged, &member);
    MPI_Comm_size(merged, &members);
    memset(own, 0, sizeof own);
    MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, merged, &allocated, &wins[0]);
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, merged, &wins[1]);
    for (int i = 0; i < LENGTH(wins); i++) {
        for (int step = 1; step < members; step++) {
            int target = (member + step) % members;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, wins[i]);
            MPI_Get_accumulate(ones, WORDS, WORD, old, WORDS, WORD, target, 0, WORDS, WORD, MPI_SUM,
                               wins[i]);
            MPI_Win_unlock(target, wins[i]);
            EXPECT(old[WORDS - 1], old[0]);
        }
        MPI_Win_fence(MPI_MODE_NOSUCCEED, wins[i]);
    }
    for (int i = 0; i < WORDS; i++) {
        EXPECT(allocated[i], members - 1);
        EXPECT(own[i], members - 1);
    }
    int mappings = count_segment_mappings();
    MPI_Win_free(&wins[0]);
    MPI_Win_free(&wins[1]);
    /* The other job's pool. */
    AT_MOST(count_segment_mappings(), mappings - (spans_jobs && route() == ROUTE_DIRECT));
}

/* Returns the child's process id. */
static int work_together(MPI_Comm others, bool is_child)
{
    MPI_Comm merged;
    int members;
    int child = getpid();
    MPI_Intercomm_merge(others, is_child, &merged);
    MPI_Comm_size(merged, &members);
    add_to_all(merged, true);
    add_to_all(merged, true);
    MPI_Bcast(&child, 1, MPI_INT, members - 1, merged);
    if (route_has_shared_heap()) {
        EXPECT(counter_read(MAILBOX_OPERATIONS), 0);
    } else {
        AT_LEAST(counter_read(route_is_node() ? MAILBOX_BATCHES : MESSAGES_SENT), 1);
    }
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&others);
    return child;
}

static void be_the_parents(const char *program)
{
    add_to_all(MPI_COMM_WORLD, false);
    int mappings = count_segment_mappings();
    for (int generation = 0; generation < GENERATIONS; generation++) {
        MPI_Comm children;
        char *arguments[] = {getenv("ORIEL_TEST_ROUTE"), NULL};
        MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                       MPI_ERRCODES_IGNORE);
        for (int child = work_together(children, false); kill(child, 0) == 0;) {
            usleep(1000);
        }
        add_to_all(MPI_COMM_WORLD, false);
        EXPECT(count_segment_mappings(), mappings);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    /* Open MPI 5.0 does not give children what mpirun's -x gave their parents. */
    if (argc > 1) {
        EXPECT(setenv("ORIEL_TEST_ROUTE", argv[1], 1), 0);
    }
    start(1, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < WORDS; i++) {
        ones[i] = 1;
    }
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) {
        work_together(parents, true);
    } else {
        be_the_parents(argv[0]);
    }
    return finish();
}
