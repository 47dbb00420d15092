// Heap memory stays reachable where process_vm_readv and process_vm_writev fail with EPERM, as in
// many containers. The program denies itself the two calls before MPI starts.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=3 routes=ucp full
#include "support/check.h"
#include "support/process.h"
#include <sys/syscall.h>

enum { WORDS = 1 << 17 };

int main(int argc, char **argv)
{
    int filter_error = refuse_call(SYS_process_vm_readv) || refuse_call(SYS_process_vm_writev);
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(filter_error, 0);
    int64_t *exposed = calloc(WORDS, 8), *local = calloc(WORDS, 8);
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, exposed, 8 * WORDS);
    MPI_Aint base = address_on(next, exposed);
    settle(win);
    for (int count = 1; count <= WORDS; count *= 16) {
        for (int i = 0; i < count; i++) {
            local[i] = count + rank + i;
        }
        MPI_Put(local, count, WORD, next, base, count, WORD, win);
        MPI_Win_flush(next, win);
        MPI_Accumulate(local, count, WORD, next, base, count, WORD, MPI_SUM, win);
        MPI_Win_flush(next, win);
        MPI_Get(local, count, WORD, next, base, count, WORD, win);
        settle(win);
        for (int i = 0; i < count; i++) {
            EXPECT(local[i], 2 * (count + rank + i));
            EXPECT(exposed[i], 2 * (count + prev + i));
        }
        settle(win);
    }
    MPI_Win_detach(win, exposed);
    close_window(&win);
    free(exposed);
    free(local);
    return finish();
}
