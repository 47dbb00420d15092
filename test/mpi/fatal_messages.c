// Under the default handler, the user reads what was wrong before the job ends. The memory is at a
// fixed address, so the messages are known. Each line below asks for one thing that they must say;
// a second argument only names the launch.
// run: ranks=2 routes=direct,message args=range args=target aborts stderr=rank 1
// run: ranks=2 routes=direct,message args=range aborts stderr=\[0x200000080, 0x200000088\)
// run: ranks=2 routes=direct,hosts args=range args=nearest aborts stderr=nearest attached region
// run: ranks=2 routes=direct,message args=range args=near aborts stderr=0x200000000, 0x200000040
// run: ranks=2 routes=direct,message args=range args=hint aborts stderr=osc_rdma_allow_unattached
// run: ranks=2 routes=hosts args=range args=all aborts stderr=0x200000088\) is not .* rank 1
// run: ranks=1 routes=direct args=overlap aborts stderr=overlaps
// run: ranks=1 routes=direct args=overlap args=new aborts stderr=\[0x200000020, 0x200000060\)
// run: ranks=1 routes=direct args=overlap args=old aborts stderr=\[0x200000000, 0x200000040\)
// run: ranks=1 routes=direct args=too_early aborts stderr=epoch
// run: ranks=1 routes=direct args=no_locks aborts stderr=MPI_Win_lock is not allowed: .* no_locks
// run: ranks=2 routes=message args=unflushed aborts stderr=0x200000088\) is not .* rank 1
// run: ranks=2 routes=message args=last_epoch aborts stderr=0x200000088\) is not .* rank 1
// run: ranks=2 routes=strict args=range args=near aborts stderr=0x200000000, 0x200000040
// run: ranks=2 routes=ucp args=range args=near full aborts stderr=0x200000000, 0x200000040
#include "support/check.h"

#include <sys/mman.h>

/* The target posts only once the origin's epoch is over, so only MPI_Win_free can find the error.
 */
static void put_before_post(MPI_Aint address, MPI_Win win)
{
    const int64_t value = 1;
    MPI_Group world;
    MPI_Group other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &next, &other);
    if (rank == 0) {
        MPI_Win_start(other, 0, win);
        MPI_Put(&value, 1, WORD, next, address, 1, WORD, win);
        MPI_Win_complete(win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) {
        MPI_Win_post(other, 0, win);
        MPI_Win_wait(win);
    }
    MPI_Group_free(&other);
    MPI_Group_free(&world);
}

int main(int argc, char **argv)
{
    const MPI_Aint address = 0x200000000;
    char *page = mmap((void *) address, 4096, PROT_READ | PROT_WRITE,
                      MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(address_of(page), address);
    MPI_Win win;
    int64_t value = 1;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", part("no_locks") ? "true" : "false");
    MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    MPI_Win_attach(win, page, 0x40);
    MPI_Win_attach(win, page + 0x800, 0x40);
    MPI_Barrier(MPI_COMM_WORLD);

    if (part("range") && rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
        MPI_Put(&value, 1, WORD, next, address + 0x80, 1, WORD, win);
        MPI_Win_unlock(next, win);
    }
    if (part("no_locks")) {
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    }
    if (part("unflushed") && rank == 0) { /* the free is tolerated, and finds this error */
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
        MPI_Put(&value, 1, WORD, next, address + 0x80, 1, WORD, win);
    }
    if (part("last_epoch")) {
        put_before_post(address + 0x80, win);
    }
    if (part("overlap")) {
        MPI_Win_attach(win, page + 0x20, 0x40);
    }
    if (part("too_early")) {
        MPI_Put(&value, 1, WORD, next, address, 1, WORD, win);
    }
    MPI_Win_free(&win);
    return finish();
}
