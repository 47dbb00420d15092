// What real programs do with dynamic windows, some of it beyond the standard: stack, static and
// shared-window memory, empty and repeated attaches, spanning regions, char sums, no detach.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { N = 1024, BYTES = 8 * N };

/* Collective: one put fills the next rank's N attached words. */
static void fill_neighbor(MPI_Win win, int64_t *words)
{
    int64_t values[N];
    for (int i = 0; i < N; i++) {
        words[i] = -1, values[i] = rank * N + i;
    }
    MPI_Aint base = address_on(next, words);
    settle(win);
    MPI_Put(values, N, WORD, next, base, N, WORD, win);
    settle(win);
    for (int i = 0; i < N; i++) {
        EXPECT(words[i], prev * N + i);
    }
}

static void attach_and_fill(MPI_Win win, int64_t *words)
{
    MPI_Win_attach(win, words, BYTES);
    fill_neighbor(win, words);
    MPI_Win_detach(win, words);
}

int main(int argc, char **argv)
{
    static int64_t in_static[N];
    int64_t on_stack[N];
    start(argc, argv, MPI_THREAD_SINGLE);
    int64_t *heap = aligned_alloc(4096, BYTES);
    MPI_Win win = open_dynamic();
    if (part("stack")) {
        attach_and_fill(win, on_stack);
    }
    if (part("static")) {
        attach_and_fill(win, in_static);
    }
    if (part("shared")) {
        MPI_Comm host = split_by_host();
        MPI_Win shared;
        int64_t *words;
        MPI_Win_allocate_shared(BYTES, 8, MPI_INFO_NULL, host, &words, &shared);
        attach_and_fill(win, words);
        MPI_Win_free(&shared);
        MPI_Comm_free(&host);
    }
    if (part("empty")) {
        MPI_Win_attach(win, heap, 0);
        attach_and_fill(win, in_static);
        MPI_Win_detach(win, heap);
    }
    if (part("repeat")) {
        for (int i = 0; i < 3; i++) {
            MPI_Win_attach(win, heap, BYTES);
        }
        fill_neighbor(win, heap);
        for (int i = 0; i < 3; i++) {
            MPI_Win_detach(win, heap);
        }
    }
    if (part("span")) {
        MPI_Win_attach(win, heap, BYTES / 2);
        MPI_Win_attach(win, heap + N / 2, BYTES / 2);
        fill_neighbor(win, heap);
        MPI_Win_detach(win, heap);
        MPI_Win_detach(win, heap + N / 2);
    }
    if (part("char_sum")) {
        char text[100], step[100];
        for (int i = 0; i < 100; i++) {
            text[i] = i, step[i] = 1 + i % 20;
        }
        MPI_Win_attach(win, text, sizeof text);
        MPI_Aint base = address_on(next, text);
        settle(win);
        MPI_Accumulate(step, 100, MPI_CHAR, next, base, 100, MPI_CHAR, MPI_SUM, win);
        settle(win);
        for (int i = 0; i < 100; i++) {
            EXPECT(text[i], i + 1 + i % 20);
        }
        MPI_Win_detach(win, text);
    }
    if (part("no_detach")) {
        MPI_Win_attach(win, heap, BYTES);
        fill_neighbor(win, heap);
    }
    close_window(&win);
    free(heap);
    return finish();
}
