/* For killed_rank.sh: rank 0 is killed at a moment when rank 1 cannot go on without it.
 *
 *   doomed_rank lock    while it holds a lock that rank 1 wants
 *   doomed_rank table   halfway through an update of the table that rank 1 reads
 *   doomed_rank apart   as for lock, with a network namespace each, so that sockets have names
 */
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* More regions than an origin remembers, and few enough to share one leaf of the table. */
enum { REGIONS = 10, SPACING = 16 };

static _Atomic long *steps_of_survivor;

static bool survivor_is_stuck(void)
{
    for (int pause = 0; pause < 200; pause++) {
        long steps = *steps_of_survivor;
        nanosleep(&(struct timespec){.tv_nsec = 1000 * 1000}, NULL);
        if (*steps_of_survivor != steps) {
            return false;
        }
    }
    return true;
}

static void set_alarm(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL);
}

static void die_if_awaited(int signal_number)
{
    static const char words[] = "dying while awaited\n";
    (void) signal_number;
    if (survivor_is_stuck() && write(STDOUT_FILENO, words, sizeof words - 1) > 0) {
        raise(SIGKILL);
    }
    set_alarm();
}

static void be_doomed(MPI_Win win, char *memory, bool holds_lock)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = die_if_awaited}, NULL);
    if (holds_lock) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    }
    set_alarm();
    for (;;) {
        MPI_Win_attach(win, memory + 1, 1);
        MPI_Win_detach(win, memory + 1);
    }
}

static void survive(MPI_Win win, MPI_Aint base)
{
    for (char byte;; ++*steps_of_survivor) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Get(&byte, 1, MPI_BYTE, 0, base + *steps_of_survivor % REGIONS * SPACING, 1, MPI_BYTE,
                win);
        MPI_Win_unlock(0, win);
    }
}

int main(int argc, char **argv)
{
    int rank, unit;
    char *memory;
    MPI_Aint base, bytes = sizeof *steps_of_survivor;
    MPI_Win shared, win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 2 && strcmp(argv[1], "apart") == 0
        && (unshare(CLONE_NEWNET) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)) {
        return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &steps_of_survivor, &shared);
    MPI_Win_shared_query(shared, 0, &bytes, &unit, &steps_of_survivor);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Alloc_mem(REGIONS * SPACING, MPI_INFO_NULL, &memory);
    for (int i = 0; i < REGIONS; i++) {
        MPI_Win_attach(win, memory + i * SPACING, 1);
    }
    MPI_Get_address(memory, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 0, MPI_COMM_WORLD);

    MPI_Info info;
    int length, is_oriel;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &is_oriel);
    if (is_oriel && argc == 2 && rank == 0) {
        be_doomed(win, memory, strcmp(argv[1], "table") != 0);
    } else if (is_oriel && argc == 2) {
        survive(win, base);
    }
    return MPI_Abort(MPI_COMM_WORLD, 2);
}
