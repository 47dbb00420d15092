// Heap memory stays reachable where process_vm_readv and process_vm_writev fail with EPERM, as in
// many containers. The program denies itself the two calls before MPI starts.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=3 routes=ucp full
#include "support/check.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { WORDS = 1 << 17 };

static int deny_cross_memory_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
           || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int argc, char **argv)
{
    int filter_error = deny_cross_memory_calls();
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
