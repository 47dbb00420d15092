// Disjoint regions that share pages, small ones on the first and last page of a long one, can be
// attached and detached in any order; each remaining region stays reachable in full.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { PAGE = 512, WORDS = 12 * PAGE, REGIONS = 5 }; /* in words */
static const struct {
    int first, count;
} region[REGIONS] = {
    {0, 3}, {8, 1}, {40, 8 * PAGE}, {8 * PAGE + 48, 2}, {8 * PAGE + 100, 2 * PAGE}};

int main(int argc, char **argv)
{
    static int64_t seen[WORDS];
    start(argc, argv, MPI_THREAD_SINGLE);
    int64_t *arena = aligned_alloc(8 * PAGE, 8 * WORDS), stamp = 0;
    MPI_Win win = open_dynamic();
    MPI_Aint base = address_on(next, arena);
    for (int order = 0; order < REGIONS * (REGIONS - 1); order++) {
        int attached[REGIONS] = {0}, step = 1 + order / REGIONS;
        for (int move = 0; move < 2 * REGIONS; move++) {
            int r = (order + move * (move < REGIONS ? step : 1 + step % 4)) % REGIONS;
            attached[r] = move < REGIONS;
            if (attached[r]) {
                MPI_Win_attach(win, arena + region[r].first, 8 * region[r].count);
            } else {
                MPI_Win_detach(win, arena + region[r].first);
            }
            stamp += ranks * WORDS;
            for (int i = 0; i < WORDS; i++) {
                arena[i] = stamp + rank * WORDS + i;
            }
            settle(win);
            for (r = 0; r < REGIONS; r++) {
                if (attached[r]) {
                    MPI_Get(seen + region[r].first, region[r].count, WORD, next,
                            base + 8 * region[r].first, region[r].count, WORD, win);
                }
            }
            settle(win);
            for (r = 0; r < REGIONS; r++) {
                for (int i = region[r].first; attached[r] && i < region[r].first + region[r].count;
                     i++) {
                    EXPECT(seen[i], stamp + next * WORDS + i);
                }
            }
        }
    }
    close_window(&win);
    free(arena);
    return finish();
}
