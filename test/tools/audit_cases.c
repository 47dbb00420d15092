/* One mistake for the audit, chosen by the argument, on two ranks. Its test finds the lines of the
 * calls by their comments. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;
static MPI_Win win;

static void change_often(void)
{
    static long word;
    MPI_Win_lock_all(0, win);
    for (volatile int i = 0; i < 100; i++) {                 /* not unrolled */
        MPI_Put(&word, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win); /* issued */
        word++;
        MPI_Win_flush(0, win); /* noticed */
    }
    MPI_Win_unlock_all(win);
}

static void free_early(void)
{
    MPI_Win created;
    char *block = calloc(1, 8);
    MPI_Win_create(block, 8, 1, MPI_INFO_NULL, MPI_COMM_SELF, &created); /* created */
    free(block);                                                         /* freed */
    MPI_Win_free(&created);
}

static void leave_attached(void)
{
    static char byte;
    MPI_Win dynamic;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &dynamic);
    MPI_Win_attach(dynamic, &byte, 1); /* attached */
    MPI_Win_free(&dynamic);
}

static void deadlock(void)
{
    MPI_Win_lock_all(0, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win); /* last lock taken */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, win); /* waiting */
    MPI_Win_unlock(1 - rank, win);
}

/* The ranks lock rank 0 of two windows without a name, in opposite orders. */
static void cross_windows(void)
{
    MPI_Win two[2];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &two[0]); /* window 0 */
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &two[1]); /* window 1 */
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, two[rank]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, two[1 - rank]);
}

static void say_goodbye(void)
{
    printf("rank %d ran its exit handler\n", rank);
}

int main(int argc, char **argv)
{
    void *memory = NULL;
    if (argc < 2 || atexit(say_goodbye) != 0) {
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_set_name(win, "w");
    if (strcmp(argv[1], "deadlock") == 0) {
        deadlock();
    } else if (strcmp(argv[1], "cross") == 0) {
        cross_windows();
    } else if (rank == 1 && strcmp(argv[1], "change") == 0) {
        change_often();
    } else if (rank == 1 && strcmp(argv[1], "free") == 0) {
        free_early();
    } else if (rank == 1 && strcmp(argv[1], "leave") == 0) {
        leave_attached();
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return argc > 2 && rank == 1 ? (int) strtol(argv[2], NULL, 10) : 0;
}
