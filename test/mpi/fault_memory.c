// Window memory that was unmapped or made read-only gives MPI_ERR_RMA_RANGE where the route can
// tell: by CMA, or in a target with osc_rdma_check_memory. Operations beside it are carried out.
// run: ranks=2 routes=mailbox args=absent
// run: ranks=2 routes=mailbox,nocma,message args=serving mca=osc_rdma_check_memory=1 stderr=unmapped or protected
// run: ranks=2 routes=hosts args=serving mca=osc_rdma_check_memory=1 full
#include "support/errors.h"
#include "support/process.h"

#include <sys/mman.h>

enum { ORIGIN, TARGET };

/* Three parts of 512 KiB, which is enough for every way of moving data. */
enum { GOOD, READ_ONLY, UNMAPPED, PARTS };
enum { PART_WORDS = 1 << 16, PART_BYTES = PART_WORDS * sizeof(int64_t), PRESET = 7 };

static int64_t ones[PART_WORDS], result[PART_WORDS];

static void expect_outcome(MPI_Win win, MPI_Aint base, const struct access *access, int class)
{
    static int64_t additions;
    int64_t old = -1;
    errors_allow(class);
    MPI_Accumulate(ones, 1, WORD, TARGET, base, 1, WORD, MPI_SUM, win);
    int error = issue(access, win, NULL);
    int late_error = MPI_Win_flush(TARGET, win);
    MPI_Error_class(error != MPI_SUCCESS ? error : late_error, &error);
    EXPECT(error, class);
    errors_allow(MPI_SUCCESS);
    MPI_Fetch_and_op(NULL, &old, WORD, TARGET, base, MPI_NO_OP, win);
    MPI_Win_flush(TARGET, win);
    EXPECT(old, ++additions);
}

static void try_all(MPI_Win win, MPI_Aint base)
{
    for (int damage = READ_ONLY; damage < PARTS; damage++) {
        for (enum kind kind = 0; kind < KINDS; kind++) {
            for (int count = 1; count <= (kind < FETCH_AND_OP ? PART_WORDS : 1); count *= 256) {
                describe("damage %d, kind %d, count %d", damage, kind, count);
                struct access access =
                    word_access(kind, ones, result, count, TARGET, base + damage * PART_BYTES);
                access.compare = &(int64_t){PRESET};
                bool is_allowed = damage == READ_ONLY && kind == GET;
                result[count - 1] = 0;
                expect_outcome(win, base, &access, is_allowed ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
                if (is_allowed) {
                    EXPECT(result[count - 1], PRESET);
                }
            }
        }
    }
}

static void damage_and_access(const struct beacon *beacon)
{
    int64_t(*parts)[PART_WORDS] =
        mmap(NULL, PARTS * PART_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < PART_WORDS; i++) {
        ones[i] = 1;
        parts[READ_ONLY][i] = PRESET;
    }
    MPI_Win win = open_dynamic();
    errors_catch(win);
    MPI_Win_attach(win, parts, PARTS * PART_BYTES);
    MPI_Aint base = address_on(TARGET, parts);
    EXPECT(mprotect(parts[READ_ONLY], PART_BYTES, PROT_READ), 0);
    /* As good as unmapped, and no library can put anything there. */
    EXPECT(mprotect(parts[UNMAPPED], PART_BYTES, PROT_NONE), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        if (beacon) {
            beacon_await(beacon, 1);
        }
        try_all(win, base);
        if (beacon) {
            *beacon->word = 2;
        }
    } else if (beacon) {
        EXPECT(munmap(parts[UNMAPPED], PART_BYTES), 0);
        *beacon->word = 1;
        beacon_await(beacon, 2);
    }
    close_window(&win);
    for (int i = 0; i < PART_WORDS; i++) {
        EXPECT(parts[READ_ONLY][i], PRESET);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("absent")) {
        struct beacon beacon = beacon_open();
        damage_and_access(&beacon);
        beacon_close(&beacon);
    } else if (part("serving")) {
        damage_and_access(NULL);
    }
    return finish();
}
