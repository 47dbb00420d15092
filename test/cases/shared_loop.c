// Freeing a shared window gives its memory and its addresses back. Only one window lives at a time,
// except in "many".
// run: ranks=4 routes=direct,hosts
#include "support/check.h"
#include <sys/resource.h>

#define MIB (1L << 20)
static MPI_Comm host;
static int here, count;

static long mapped_bytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fscanf(file, "%ld", &pages) == 1, 1);
    fclose(file);
    return pages * 4096;
}

static MPI_Win table(int owner, long bytes)
{
    MPI_Win win;
    MPI_Aint size;
    char *start;
    int unit;
    MPI_Win_allocate_shared(here == owner ? bytes : 0, 1, MPI_INFO_NULL, host, &start, &win);
    MPI_Win_shared_query(win, owner, &size, &unit, &start);
    MPI_Win_fence(0, win);
    if (here == owner) {
        start[0] = start[bytes - 1] = 7;
    }
    MPI_Win_fence(0, win);
    EXPECT(start[0] + start[bytes - 1], 14);
    return win;
}

static void cycle(int owner, long bytes)
{
    MPI_Win win = table(owner, bytes);
    MPI_Win_free(&win);
}

/* As a batch system's "ulimit -v" does; returns the limit before. */
static struct rlimit allow(long bytes)
{
    struct rlimit before, limit;
    getrlimit(RLIMIT_AS, &before);
    limit = (struct rlimit){mapped_bytes() + bytes, before.rlim_max};
    EXPECT(setrlimit(RLIMIT_AS, &limit), 0);
    return before;
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &here);
    MPI_Comm_size(host, &count);
    cycle(0, 4096);
    if (part("resident")) {
        for (int i = 0; i < 50; i++) {
            cycle(0, 800000);
        }
        long before = resident_kib();
        for (int i = 0; i < 500; i++) {
            cycle(0, 800000);
        }
        AT_MOST(resident_kib() - before, 1024);
    }
    if (part("many")) {
        static MPI_Win wins[1000];
        for (int i = 0; i < 1000; i++) {
            wins[i] = table(i % count, 100);
        }
        for (int i = 0; i < 1000; i++) {
            MPI_Win_free(&wins[i]);
        }
    }
    if (part("growing")) { /* never more than 600 MiB in use, of 1 GiB allowed */
        struct rlimit before = allow(1024 * MIB);
        for (long bytes = 100 * MIB; bytes <= 600 * MIB; bytes += 100 * MIB) {
            cycle(0, bytes);
        }
        setrlimit(RLIMIT_AS, &before);
    }
    if (part("then_malloc")) {
        struct rlimit before = allow(1024 * MIB);
        cycle(0, 500 * MIB);
        void *volatile block = malloc(600 * MIB);
        EXPECT(block != NULL, 1);
        free(block);
        setrlimit(RLIMIT_AS, &before);
    }
    MPI_Comm_free(&host);
    return finish();
}
