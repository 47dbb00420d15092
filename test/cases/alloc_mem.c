// MPI_Alloc_mem serves many short-lived blocks quickly, without overlap or growth. A large request
// gives an error or memory that can be touched, never SIGBUS (also run it with a 64 MiB /dev/shm).
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { LIVE = 512, PAIRS = 200000, LARGE = 96 << 20 };

static void churn(void)
{
    static unsigned char *block[LIVE];
    static size_t size[LIVE];
    uint32_t state = 1;
    int pairs = affordable(PAIRS);
    for (int i = 0; i < pairs + LIVE; i++) {
        state = state * 1664525 + 1013904223;
        int slot = i < pairs ? (int) (state >> 8) % LIVE : i - pairs;
        if (block[slot]) {
            for (size_t at = 0; at < size[slot]; at += 61) {
                EXPECT(block[slot][at], slot % 251);
            }
            MPI_Free_mem(block[slot]);
            block[slot] = NULL;
        }
        if (i >= pairs) {
            continue;
        }
        size[slot] = 1 + (state >> 18) % (i % 16 ? 300 : 16000);
        MPI_Alloc_mem(size[slot], MPI_INFO_NULL, &block[slot]);
        if (size[slot] >= 8) {
            EXPECT((uintptr_t) block[slot] % 8, 0);
        }
        memset(block[slot], slot % 251, size[slot]);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Win win = open_dynamic();
    if (part("churn")) {
        churn();
        long before = resident_kib();
        churn();
        churn();
        AT_MOST(resident_kib() - before, 4096);
    }
    if (part("large")) {
        char *memory, mark = 'm';
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        int error = MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &memory), granted = error == MPI_SUCCESS,
            all_granted;
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        MPI_Error_class(error, &error);
        if (granted) {
            memset(memory, 1, LARGE);
        } else {
            EXPECT(error, MPI_ERR_NO_MEM);
        }
        MPI_Allreduce(&granted, &all_granted, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        if (all_granted) {
            MPI_Win_attach(win, memory, LARGE);
            MPI_Aint base = address_on(next, memory);
            settle(win);
            MPI_Put(&mark, 1, MPI_CHAR, next, base + LARGE - 1, 1, MPI_CHAR, win);
            settle(win);
            EXPECT(memory[LARGE - 1], mark);
            MPI_Win_detach(win, memory);
        }
        if (granted) {
            MPI_Free_mem(memory);
        }
    }
    close_window(&win);
    return finish();
}
