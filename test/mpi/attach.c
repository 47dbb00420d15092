// Which attaches are accepted, and exactly which bytes each makes reachable, for how long.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ucp mca=btl_ucp_max_keys=1
// run: ranks=2 routes=strict mca=osc_rdma_rings=0 args=backwards
// run: ranks=2 routes=ofi-message full
#include "support/errors.h"

#include <sys/mman.h>

enum { WORDS = 512, BYTES = 8 * WORDS };

static struct window window;
static int64_t stamp;

/* Collective: a put and a get reach these words of the next rank. */
static void expect_reachable(int64_t *words, int count)
{
    int64_t sent[WORDS];
    int64_t fetched[WORDS] = {0};
    stamp += (int64_t) ranks * WORDS;
    for (int i = 0; i < count; i++) {
        sent[i] = stamp + rank * WORDS + i;
    }
    MPI_Aint base = address_on(next, words);
    epoch_open(&window, LOCK_ALL);
    MPI_Put(sent, count, WORD, next, base, count, WORD, window.win);
    MPI_Win_flush(next, window.win);
    MPI_Get(fetched, count, WORD, next, base, count, WORD, window.win);
    epoch_close(&window, LOCK_ALL);
    for (int i = 0; i < count; i++) {
        EXPECT(words[i], stamp + prev * WORDS + i);
        EXPECT(fetched[i], sent[i]);
    }
}

static void expect_unreachable(int64_t *word)
{
    int64_t before = *word;
    int64_t value = ~before;
    struct access put = word_access(PUT, &value, NULL, 1, next, address_on(next, word));
    expect_range_error(&window, LOCK_ALL, &put, false);
    EXPECT(*word, before);
}

static void one_page(int64_t *words)
{
    for (int i = 0; i < WORDS; i += 2) {
        MPI_Win_attach(window.win, words + i, 8);
    }
    for (int i = 0; i < WORDS; i += WORDS / 2 - 2) {
        expect_reachable(words + i, 1);
        expect_unreachable(words + i + 1);
    }
    for (int i = 0; i < WORDS; i += 2) {
        MPI_Win_detach(window.win, words + i);
    }
}

static void empty(int64_t *words)
{
    MPI_Win_attach(window.win, words, 0);
    expect_unreachable(words);
    MPI_Win_detach(window.win, words);
    EXPECT_ERROR(MPI_Win_detach(window.win, words), MPI_ERR_BASE);
}

static void counted(int64_t *words)
{
    for (int i = 0; i < 3; i++) {
        MPI_Win_attach(window.win, words, BYTES);
    }
    for (int i = 0; i < 3; i++) {
        expect_reachable(words, WORDS);
        MPI_Win_detach(window.win, words);
    }
    expect_unreachable(words);
    EXPECT_ERROR(MPI_Win_detach(window.win, words), MPI_ERR_BASE);
}

static void overlaps(int64_t *words)
{
    static const struct {
        int first, bytes;
    } refused[] = {{64, 63}, {64, 65}, {56, 9}, {127, 9}, {72, 8}, {0, 256}};
    char *bytes = (char *) words;
    MPI_Win_attach(window.win, bytes + 64, 64);
    for (int i = 0; i < LENGTH(refused); i++) {
        EXPECT_ERROR(MPI_Win_attach(window.win, bytes + refused[i].first, refused[i].bytes),
                     MPI_ERR_RMA_ATTACH);
    }
    EXPECT_ERROR(MPI_Win_detach(window.win, bytes + 72), MPI_ERR_BASE);
    expect_reachable(words + 8, 8);
    expect_unreachable(words + 7);
    expect_unreachable(words + 16);
    MPI_Win_detach(window.win, bytes + 64);
    expect_unreachable(words + 8);
}

/* The cuts fall inside words. */
static void adjacent(int64_t *words)
{
    static const int cuts[] = {0, 1, 13, 64, 1001, BYTES};
    for (int i = LENGTH(cuts) - 2; i >= 0; i--) {
        MPI_Win_attach(window.win, (char *) words + cuts[i], cuts[i + 1] - cuts[i]);
    }
    expect_reachable(words, WORDS);

    int64_t addend = 0x0101010101010101;
    int64_t old = 0;
    words[1] = 0x00ffffffffffffff;
    struct access add =
        word_access(FETCH_AND_OP, &addend, &old, 1, next, address_on(next, words + 1));
    epoch_open(&window, FENCE);
    issue(&add, window.win, NULL);
    epoch_close(&window, FENCE);
    EXPECT(old, 0x00ffffffffffffff);
    EXPECT(words[1], 0x00ffffffffffffff + addend);
    for (int i = 0; i < LENGTH(cuts) - 1; i++) {
        MPI_Win_detach(window.win, (char *) words + cuts[i]);
    }
}

/* Blocks at a negative stride, of which only the first crosses into the upper region. */
static void backwards(int64_t *words)
{
    enum { BLOCKS = 3, BLOCK = 2, STRIDE = 4, FIRST = (BLOCKS - 1) * STRIDE, CUT = FIRST + 1 };
    int64_t addends[BLOCKS * BLOCK];
    int64_t old[BLOCKS * BLOCK];
    struct access add = word_access(GET_ACCUMULATE, addends, old, LENGTH(old), next,
                                    address_on(next, words + FIRST));
    MPI_Type_vector(BLOCKS, BLOCK, -STRIDE, WORD, &add.type);
    MPI_Type_commit(&add.type);
    add.count = 1;
    for (int i = 0; i < LENGTH(old); i++) {
        words[FIRST - i / BLOCK * STRIDE + i % BLOCK] = 100 + i;
        addends[i] = 1000;
    }
    MPI_Win_attach(window.win, words, 8 * CUT);
    MPI_Win_attach(window.win, words + CUT, 8);
    epoch_open(&window, FENCE);
    issue(&add, window.win, NULL);
    epoch_close(&window, FENCE);
    for (int i = 0; i < LENGTH(old); i++) {
        EXPECT(old[i], 100 + i);
        EXPECT(words[FIRST - i / BLOCK * STRIDE + i % BLOCK], 1100 + i);
    }
    MPI_Win_detach(window.win, words);
    MPI_Win_detach(window.win, words + CUT);
    MPI_Type_free(&add.type);
}

/* The origin has used each region before it goes, so a stale cache would show. */
static void reattach(int64_t *words)
{
    MPI_Win_attach(window.win, words, BYTES);
    expect_reachable(words, WORDS);
    MPI_Win_detach(window.win, words);
    expect_unreachable(words);
    MPI_Win_attach(window.win, words, 16);
    expect_reachable(words, 2);
    expect_unreachable(words + 2);
    MPI_Win_detach(window.win, words);
    MPI_Win_attach(window.win, words + 1, BYTES - 8);
    expect_reachable(words + 1, WORDS - 1);
    expect_unreachable(words);
    MPI_Win_detach(window.win, words + 1);
}

static void other_window(int64_t *words)
{
    MPI_Win other = open_dynamic();
    MPI_Win_attach(other, words, BYTES);
    expect_unreachable(words);
    MPI_Win_attach(window.win, words, BYTES);
    close_window(&other);
    expect_reachable(words, WORDS);
    MPI_Win_detach(window.win, words);
}

/* One datatype takes words in turn from every kind of memory. Only those words are attached. */
static void across_kinds(int64_t *const *kinds, int kind_count, enum kind kind)
{
    enum { PER_KIND = 40, STRIDE = 3, MOST = 8 * PER_KIND };
    int count = PER_KIND * kind_count;
    MPI_Aint places[MOST];
    int64_t origin[MOST];
    int64_t result[MOST];
    for (int k = 0; k < kind_count; k++) {
        MPI_Aint base = address_on(next, kinds[k]);
        memset(kinds[k], GUARD, BYTES);
        for (int i = 0; i < PER_KIND; i++) {
            int element = i * kind_count + k;
            places[element] = base + 8 * STRIDE * i;
            kinds[k][STRIDE * i] = 1000 * rank + element;
            origin[element] = 1000000 + element;
            result[element] = -1;
            MPI_Win_attach(window.win, &kinds[k][STRIDE * i], 8);
        }
    }
    struct access access = word_access(kind, origin, result, count, next, 0);
    MPI_Type_create_hindexed_block(count, 1, places, WORD, &access.type);
    MPI_Type_commit(&access.type);
    access.count = 1;
    epoch_open(&window, LOCK_ALL);
    issue(&access, window.win, NULL);
    epoch_close(&window, LOCK_ALL);
    MPI_Type_free(&access.type);

    for (int element = 0; element < count; element++) {
        int64_t *word = &kinds[element % kind_count][STRIDE * (element / kind_count)];
        EXPECT(*word,
               (kind == PUT ? 0 : 1000 * rank + element) + (kind == GET ? 0 : origin[element]));
        EXPECT(result[element], kind == GET || kind == GET_ACCUMULATE ? 1000 * next + element : -1);
        EXPECT_FILLED(word + 1, GUARD, 8 * (STRIDE - 1));
        MPI_Win_detach(window.win, word);
    }
}

/* The pages behind an address change while the origin's epoch stays open. */
static void remapped(void)
{
    int64_t *words = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Aint base = address_on(next, words);
    epoch_open(&window, LOCK_ALL);
    for (int64_t round = 1; round <= 4; round++) {
        EXPECT(mmap(words, BYTES, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
                    -1, 0)
                   == words,
               true);
        MPI_Win_attach(window.win, words, BYTES);
        settle(window.win);
        MPI_Accumulate(&round, 1, WORD, next, base, 1, WORD, MPI_SUM, window.win);
        settle(window.win);
        EXPECT(words[0], round);
        MPI_Win_detach(window.win, words);
    }
    epoch_close(&window, LOCK_ALL);
    munmap(words, BYTES);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int64_t *words);
    } parts[] = {
        {"one_page", one_page},         {"empty", empty},         {"counted", counted},
        {"overlaps", overlaps},         {"adjacent", adjacent},   {"reattach", reattach},
        {"other_window", other_window}, {"backwards", backwards},
    };
    static int64_t in_static[WORDS];
    int64_t on_stack[WORDS];
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window allocated = window_open(ALLOCATED, BYTES);
    window = window_open(DYNAMIC, 8);
    errors_catch(window.win);
    int64_t *const kinds[] = {allocate_mpi(BYTES), allocate(BYTES), allocated.words, on_stack,
                              in_static};

    for (int i = 0; i < LENGTH(parts); i++) {
        for (int k = 0; k < 2 && part(parts[i].name); k++) {
            describe("memory %d", k);
            memset(kinds[k], 0, BYTES);
            parts[i].run(kinds[k]);
        }
    }
    if (part("across_kinds")) {
        for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
            across_kinds(kinds, LENGTH(kinds), kind);
        }
    }
    if (part("remapped")) {
        remapped();
    }

    /* Freeing the window releases what is still attached. */
    for (int k = 0; k < LENGTH(kinds); k++) {
        MPI_Win_attach(window.win, kinds[k], BYTES);
        expect_reachable(kinds[k], WORDS);
    }
    window_close(&window);
    window_close(&allocated);
    MPI_Free_mem(kinds[0]);
    free(kinds[1]);
    return finish();
}
