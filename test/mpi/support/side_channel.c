#include "side_channel.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = SIDE_WORDS * sizeof(int64_t), PATIENCE_SECONDS = 20, NAP_US = 100 };

_Atomic int64_t *side;

void side_open(void)
{
    char path[PATH_MAX] = "";
    int file = -1;
    if (rank == 0) {
        const char *folder = getenv("TMPDIR");
        snprintf(path, sizeof path, "%s/side-channel-XXXXXX", folder ? folder : "/tmp");
        file = mkstemp(path);
        EXPECT(ftruncate(file, BYTES), 0);
    }
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    file = rank == 0 ? file : open(path, O_RDWR);
    side = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (side == MAP_FAILED) {
        fail("cannot map %s", path);
    }
    close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        unlink(path);
    }
}

void side_reset(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int word = 0; rank == 0 && word < SIDE_WORDS; word++) {
        side[word] = 0;
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

void side_close(void)
{
    munmap((void *) side, BYTES);
    side = NULL;
}

void drive_progress(void)
{
    int arrived;
    MPI_Iprobe(0, 0, MPI_COMM_SELF, &arrived, MPI_STATUS_IGNORE);
}

static void nap(void)
{
    usleep(NAP_US);
}

static void await(int word, int64_t at_least, const char *what, void (*step)(void))
{
    for (time_t deadline = time(NULL) + PATIENCE_SECONDS; side[word] < at_least; step()) {
        if (time(NULL) > deadline) {
            fail("waited in vain for %s", what);
        }
    }
}

void side_await(int word, int64_t at_least, const char *what)
{
    await(word, at_least, what, nap);
}

void side_await_in_mpi(int word, int64_t at_least, const char *what)
{
    await(word, at_least, what, drive_progress);
}
