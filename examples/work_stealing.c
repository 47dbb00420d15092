/* Work stealing, to count the ways of placing N queens on an N by N board. Plain MPI-3.
 *
 *   work_stealing [N]
 *
 * Each rank has a queue of partly filled boards, guarded by its window lock. The owner works at the
 * newest end; an idle rank steals from the oldest, where the largest tasks are. A counter of
 * unfinished tasks tells everyone when to stop.
 */
#include <stddef.h>

#include "example.h"

/* A queue holds at most one row's choices for each row. */
enum { MOST_QUEENS = 16, CAPACITY = MOST_QUEENS * MOST_QUEENS };

typedef struct {
    uint32_t columns, rising, falling; /* the squares of the next row that are under attack */
} task_t;

typedef struct {
    uint64_t ends[2]; /* OLDEST and PAST_NEWEST, modulo CAPACITY */
    task_t tasks[CAPACITY];
} queue_t;
enum { OLDEST, PAST_NEWEST };

static int rank, ranks;
static uint32_t all_columns;
static queue_t *queue;
static MPI_Win queues, unfinished;

static void push(const task_t *tasks, int count)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, queues);
    for (int i = 0; i < count; i++) {
        queue->tasks[queue->ends[PAST_NEWEST]++ % CAPACITY] = tasks[i];
    }
    MPI_Win_unlock(rank, queues);
}

static bool pop(task_t *task)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, queues);
    bool found = queue->ends[OLDEST] < queue->ends[PAST_NEWEST];
    if (found) {
        *task = queue->tasks[--queue->ends[PAST_NEWEST] % CAPACITY];
    }
    MPI_Win_unlock(rank, queues);
    return found;
}

static bool steal(int victim, task_t *task)
{
    uint64_t ends[2];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, victim, 0, queues);
    MPI_Get(ends, 2, MPI_UINT64_T, victim, offsetof(queue_t, ends), 2, MPI_UINT64_T, queues);
    MPI_Win_flush(victim, queues);
    bool found = ends[OLDEST] < ends[PAST_NEWEST];
    if (found) {
        MPI_Aint at = offsetof(queue_t, tasks) + ends[OLDEST]++ % CAPACITY * sizeof *task;
        MPI_Get(task, sizeof *task, MPI_BYTE, victim, at, sizeof *task, MPI_BYTE, queues);
        MPI_Put(ends, 1, MPI_UINT64_T, victim, offsetof(queue_t, ends), 1, MPI_UINT64_T, queues);
    }
    MPI_Win_unlock(victim, queues);
    return found;
}

/* Returns the count before the change. */
static int64_t add_unfinished(int64_t change)
{
    int64_t before;
    MPI_Fetch_and_op(&change, &before, MPI_INT64_T, 0, 0, MPI_SUM, unfinished);
    MPI_Win_flush(0, unfinished);
    return before;
}

/* The boards with one more queen; returns how many. */
static int expand(task_t task, task_t children[MOST_QUEENS])
{
    int count = 0;
    for (uint32_t queen = 1; queen & all_columns; queen <<= 1) {
        if (!(queen & (task.columns | task.rising | task.falling))) {
            children[count++] = (task_t){task.columns | queen, (task.rising | queen) << 1,
                                         (task.falling | queen) >> 1};
        }
    }
    return count;
}

static long count_alone(task_t task)
{
    task_t children[MOST_QUEENS];
    long solutions = task.columns == all_columns;
    for (int i = expand(task, children); i > 0; i--) {
        solutions += count_alone(children[i - 1]);
    }
    return solutions;
}

static void work(long *solutions, long *steals)
{
    int victim = rank;
    for (;;) {
        task_t task, children[MOST_QUEENS];
        if (!pop(&task)) {
            if (add_unfinished(0) == 0) {
                return;
            }
            victim = (victim + 1) % ranks;
            if (victim == rank || !steal(victim, &task)) {
                continue;
            }
            ++*steals;
        }
        *solutions += task.columns == all_columns;
        int count = expand(task, children);
        add_unfinished(count - 1); /* before a thief can finish a child, or it might reach 0 */
        push(children, count);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long queens = size_argument(argc, argv, 10, MOST_QUEENS, "usage: work_stealing [1..16]");
    all_columns = (UINT32_C(1) << queens) - 1;

    const task_t empty_board = {0};
    int64_t *counter;
    MPI_Win_allocate(sizeof *queue, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &queue, &queues);
    MPI_Win_allocate(sizeof *counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &unfinished);
    queue->ends[OLDEST] = queue->ends[PAST_NEWEST] = 0;
    push(&empty_board, rank == 0);
    MPI_Win_lock_all(0, unfinished);
    *counter = 1;
    MPI_Win_sync(unfinished);
    MPI_Barrier(MPI_COMM_WORLD);

    long mine[2] = {0, 0}, totals[2];
    work(&mine[0], &mine[1]);
    MPI_Win_unlock_all(unfinished);

    MPI_Reduce(mine, totals, 2, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        expect(totals[0] == count_alone(empty_board), "a task was lost or done twice");
        print_server(queues);
        printf("%d ranks, %ld steals, %ld solutions for %ld queens, the count correct\n", ranks,
               totals[1], totals[0], queens);
    }
    MPI_Win_free(&unfinished);
    MPI_Win_free(&queues);
    MPI_Finalize();
    return 0;
}
