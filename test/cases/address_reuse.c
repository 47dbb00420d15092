// Memory that is released and obtained again at the same address, as target region and as origin
// buffer, is never confused with what was there before.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=2 routes=ofi
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
#include "support/check.h"
#include <malloc.h>
#include <sys/mman.h>

enum { WORDS = 1 << 16, BYTES = 8 * WORDS, ROUNDS = 25 };
enum source { MMAP, MALLOC, ALLOC_MEM };

static int64_t *obtain(enum source source, void *before)
{
    void *memory = NULL;
    if (source == MMAP) {
        memory = mmap(before, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (source == MALLOC) {
        memory = malloc(BYTES);
    }
    if (source == ALLOC_MEM) {
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &memory);
    }
    EXPECT(memory != NULL && memory != MAP_FAILED, 1);
    return memory;
}

static void release(enum source source, void *memory)
{
    if (source == MMAP) {
        munmap(memory, BYTES);
    }
    if (source == MALLOC) {
        free(memory);
    }
    if (source == ALLOC_MEM) {
        MPI_Free_mem(memory);
    }
}

static int64_t pattern(int round, int owner, int i)
{
    return ((int64_t) round * ranks + owner) * WORDS + i;
}

static void cycle(MPI_Win win, enum source source)
{
    int64_t *target = NULL, *origin = NULL;
    for (int round = 1; round <= affordable(ROUNDS); round++) {
        target = obtain(source, target);
        origin = obtain(source, origin);
        for (int i = 0; i < WORDS; i++) {
            target[i] = pattern(round, rank, i);
        }
        MPI_Win_attach(win, target, BYTES);
        MPI_Aint base = address_on(next, target);
        settle(win);
        MPI_Get(origin, WORDS, WORD, next, base, WORDS, WORD, win);
        MPI_Win_flush(next, win);
        for (int i = 0; i < WORDS; i++) {
            EXPECT(origin[i], pattern(round, next, i));
            origin[i] = -origin[i];
        }
        MPI_Put(origin, WORDS, WORD, next, base, WORDS, WORD, win);
        settle(win);
        for (int i = 0; i < WORDS; i++) {
            EXPECT(target[i], -pattern(round, rank, i));
        }
        MPI_Win_detach(win, target);
        release(source, origin);
        release(source, target);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    mallopt(M_MMAP_THRESHOLD, BYTES / 2); /* free() then hands the pages back to the kernel */
    MPI_Win win = open_dynamic();
    if (part("mmap")) {
        cycle(win, MMAP);
    }
    if (part("malloc")) {
        cycle(win, MALLOC);
    }
    if (part("alloc_mem")) {
        cycle(win, ALLOC_MEM);
    }
    close_window(&win);
    return finish();
}
