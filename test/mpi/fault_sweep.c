// Every call by which Oriel gets memory, a file, a mapping or a registration fails in turn, on one
// rank, through the whole life of a window. Each MPI call then either works or gives the right
// error, and the window and the process stay usable.
// The first argument is the kind of failure that meets the calls which a process makes only once.
// run: ranks=2 routes=direct,nocma,message args=lasting
// run: ranks=2 routes=direct args=single full
// run: ranks=3 routes=mailbox,hosts args=lasting full
// run: ranks=3 routes=mailbox,nocma,message,hosts args=single full
// A cached registration would look like a leak.
// run: ranks=2 routes=strict args=lasting mca=rcache_oriel_max_count=0 mca=btl_strict_thread=0
// run: ranks=3 routes=strict-tight,strict-fallback args=lasting mca=rcache_oriel_max_count=0 full
// run: ranks=3 routes=strict,strict-fallback args=single mca=rcache_oriel_max_count=0 full
#define _GNU_SOURCE
#include "support/inject.h"
#include "support/process.h"
#include "support/route.h"
#include "support/window.h"

enum { VICTIM = 1, REGIONS = 24, REGION_WORDS = 1024, STRIDED_WORDS = 40, LONG_WORDS = 36 << 10 };

/* Each operation has words of its own, since one that fails may have been done in part. */
enum { PUT_AT, ADD_AT, READ_AT, STRIDED_AT, LONG_AT = STRIDED_AT + 2 * STRIDED_WORDS };
enum { WORDS = LONG_AT + LONG_WORDS, BYTES = WORDS * sizeof(int64_t), PRESET = 5 };

struct life {
    MPI_Win win;
    enum flavor flavor;
    int64_t *words;
    MPI_Aint theirs;
};

static int64_t pattern[LONG_WORDS], seen[LONG_WORDS], regions[REGIONS][REGION_WORDS];
static int errors;

static bool succeeds(int error, int allowed_class)
{
    int class;
    MPI_Error_class(error, &class);
    if (class != MPI_SUCCESS) {
        EXPECT(class, allowed_class);
        errors++;
    }
    return class == MPI_SUCCESS;
}

/* For calls that other ranks wait for: one that fails must leave room for a second try. */
#define INSIST(call, class)            \
    do {                               \
        if (!succeeds(call, class)) {  \
            inject_relent();           \
            EXPECT(call, MPI_SUCCESS); \
        }                              \
    } while (0)

static int create(struct life *life)
{
    MPI_Comm world = MPI_COMM_WORLD;
    if (life->flavor == ALLOCATED) {
        return MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, world, &life->words, &life->win);
    }
    if (life->flavor == SHARED) {
        return MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, world, &life->words, &life->win);
    }
    if (life->flavor == CREATED) {
        return MPI_Win_create(life->words, BYTES, 1 + rank / 2, MPI_INFO_NULL, world, &life->win);
    }
    return MPI_Win_create_dynamic(MPI_INFO_NULL, world, &life->win);
}

/* Enough regions to split the table's root, and an empty one. */
static void attach(struct life *life)
{
    for (int i = 0; i <= REGIONS; i++) {
        void *base = i < REGIONS ? (void *) regions[i] : pattern;
        bool is_attached =
            succeeds(MPI_Win_attach(life->win, base, i < REGIONS), MPI_ERR_RMA_ATTACH);
        if (!is_attached) {
            EXPECT(MPI_Win_detach(life->win, base), MPI_ERR_BASE);
        }
    }
    INSIST(MPI_Win_attach(life->win, life->words, BYTES), MPI_ERR_RMA_ATTACH);
}

static MPI_Aint place_of(const struct life *life, int index)
{
    int unit = life->flavor == CREATED ? 1 + next / 2 : 1;
    return life->theirs + index * (MPI_Aint) sizeof(int64_t) / unit;
}

static bool completes(const struct life *life, int error)
{
    bool is_issued = succeeds(error, MPI_ERR_NO_MEM);
    return succeeds(MPI_Win_flush(next, life->win), MPI_ERR_NO_MEM) && is_issued;
}

/* Returns whether it was added. */
static bool add_strided(const struct life *life)
{
    MPI_Datatype strided;
    MPI_Type_vector(STRIDED_WORDS, 1, 2, WORD, &strided);
    MPI_Type_commit(&strided);
    bool is_added = completes(life, MPI_Get_accumulate(pattern, STRIDED_WORDS, WORD, seen, 1,
                                                       strided, next, place_of(life, STRIDED_AT), 1,
                                                       strided, MPI_SUM, life->win));
    MPI_Type_free(&strided);
    for (int i = 0; is_added && i < STRIDED_WORDS; i++) {
        EXPECT(seen[2 * i], PRESET);
    }
    return is_added;
}

static void read_by_request(const struct life *life)
{
    MPI_Request request;
    int64_t word = 0;
    int error =
        MPI_Rget(&word, 1, WORD, next, place_of(life, READ_AT), 1, WORD, life->win, &request);
    if (completes(life, error == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : error)) {
        EXPECT(word, PRESET);
    }
}

/* Returns a bit for the first word of each operation that has changed the next rank's memory. */
static int64_t operate(const struct life *life)
{
    MPI_Win win = life->win;
    int64_t old = 0;
    int64_t done = 0;
    INSIST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win), MPI_ERR_NO_MEM);
    if (completes(life, MPI_Put(pattern, 1, WORD, next, place_of(life, PUT_AT), 1, WORD, win))) {
        done |= 1 << PUT_AT;
    }
    if (completes(life, MPI_Fetch_and_op(pattern, &old, WORD, next, place_of(life, ADD_AT), MPI_SUM,
                                         win))) {
        EXPECT(old, PRESET);
        done |= 1 << ADD_AT;
    }
    read_by_request(life);
    done |= add_strided(life) << STRIDED_AT;
    EXPECT(MPI_Win_unlock(next, win), MPI_SUCCESS);

    MPI_Barrier(MPI_COMM_WORLD);
    INSIST(MPI_Win_lock_all(0, win), MPI_ERR_NO_MEM);
    MPI_Aint place = place_of(life, LONG_AT);
    memset(seen, 0, sizeof seen);
    if (completes(life, MPI_Put(pattern, LONG_WORDS, WORD, next, place, LONG_WORDS, WORD, win))
        && completes(life, MPI_Get(seen, LONG_WORDS, WORD, next, place, LONG_WORDS, WORD, win))) {
        EXPECT_BYTES(seen, pattern, sizeof pattern);
    }
    EXPECT(MPI_Win_unlock_all(win), MPI_SUCCESS);
    return done;
}

static void synchronize_actively(const struct life *life)
{
    MPI_Group everyone;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Barrier(MPI_COMM_WORLD);
    INSIST(MPI_Win_post(everyone, 0, life->win), MPI_ERR_NO_MEM);
    INSIST(MPI_Win_start(everyone, 0, life->win), MPI_ERR_NO_MEM);
    EXPECT(MPI_Win_complete(life->win), MPI_SUCCESS);
    EXPECT(MPI_Win_wait(life->win), MPI_SUCCESS);
    EXPECT(MPI_Win_fence(MPI_MODE_NOSUCCEED, life->win), MPI_SUCCESS);
    MPI_Group_free(&everyone);
}

static void expect_word(const struct life *life, int index, bool is_done, int64_t changed)
{
    if (is_done || life->words[index] != PRESET) {
        EXPECT(life->words[index], changed);
    }
}

static void use(struct life *life)
{
    for (int i = 0; i < LONG_AT; i++) {
        life->words[i] = PRESET;
    }
    life->theirs = address_on(next, life->flavor == DYNAMIC ? life->words : NULL);
    int64_t done = operate(life);
    synchronize_actively(life);
    MPI_Sendrecv_replace(&done, 1, WORD, next, 0, prev, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect_word(life, PUT_AT, done >> PUT_AT & 1, pattern[0]);
    expect_word(life, ADD_AT, done >> ADD_AT & 1, PRESET + pattern[0]);
    for (int i = 0; i < STRIDED_WORDS; i++) {
        expect_word(life, STRIDED_AT + 2 * i, done >> STRIDED_AT & 1, PRESET + pattern[i]);
        EXPECT(life->words[STRIDED_AT + 2 * i + 1], PRESET);
    }
}

/* Returns whether the window was made. */
static bool live(enum flavor flavor, bool uses_it_again)
{
    struct life life = {.flavor = flavor};
    void *own = flavor == CREATED || flavor == DYNAMIC ? allocate_mpi(BYTES) : NULL;
    life.words = own;
    int error = create(&life);
    /* The host turns every class into its own, but for shared windows. */
    int class = error == MPI_ERR_RMA_SHARED ? MPI_ERR_RMA_SHARED : MPI_ERR_NO_MEM;
    bool is_made = succeeds(error, flavor == SHARED ? class : MPI_ERR_WIN);
    EXPECT(total(is_made), is_made * ranks);
    if (is_made) {
        MPI_Win_set_errhandler(life.win, MPI_ERRORS_RETURN);
        if (flavor == DYNAMIC) {
            attach(&life);
        } else {
            inject_no_more(); /* the rest is as on a dynamic window */
        }
        use(&life);
        if (uses_it_again && total(errors) != 0) {
            int errors_before = errors;
            inject_relent();
            use(&life);
            EXPECT(errors, errors_before);
        }
        EXPECT(MPI_Win_free(&life.win), MPI_SUCCESS);
    }
    if (own) {
        MPI_Free_mem(own);
    }
    return is_made;
}

/* In the first sweep, nothing may get past the calls that are made only once before they have
 * failed. In the later ones those are over, so what a failed creation keeps time after time is a
 * leak. */
static void sweep(enum flavor flavor, enum failure failure, bool is_first)
{
    int failed_creations = 0, repeats = 0;
    inject_forget();
    for (int attempt = 0;; attempt++) {
        describe("flavor %d, failure %d, attempt %d", flavor, failure, attempt);
        int descriptors = count_descriptors(), mappings = count_segment_mappings();
        errors = 0;
        inject_begin(rank == VICTIM ? failure : NO_FAILURE);
        bool is_made = live(flavor, !is_first);
        struct injection injection = inject_end();
        failed_creations += !is_made;
        if (!is_made && !is_first) {
            repeats = total(injection.blocks_kept) != 0 ? repeats + 1 : 0;
            AT_MOST(repeats, 3);
            if (repeats != 0) {
                inject_repeat();
            }
            EXPECT(count_descriptors(), descriptors);
            EXPECT(count_segment_mappings(), mappings);
        }
        if (total(injection.has_struck) == 0) {
            EXPECT(errors, 0);
            AT_LEAST(failed_creations, 5);
            AT_LEAST(attempt, failed_creations + (flavor == DYNAMIC ? 5 : 0));
            return;
        }
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    route_may_fall_back = true;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < LONG_WORDS; i++) {
        pattern[i] = 100 + i;
    }
    enum failure first = part("lasting") || !part("single") ? LASTING_FAILURE : SINGLE_FAILURE;
    MPI_Comm host = split_by_host();
    int neighbors;
    MPI_Comm_size(host, &neighbors);
    MPI_Comm_free(&host);
    enum flavor flavors = total(neighbors == ranks) == ranks ? FLAVORS : SHARED;

    sweep(DYNAMIC, first, true);
    for (enum flavor flavor = 0; flavor < flavors; flavor++) {
        live(flavor, false);
        sweep(flavor, (flavor + first) % 2 ? SINGLE_FAILURE : LASTING_FAILURE, false);
    }
    return finish();
}
