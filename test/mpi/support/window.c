#include "window.h"

#include <unistd.h>

/* Returns the displacement of the memory. */
static MPI_Aint create(struct window *window, MPI_Info info)
{
    MPI_Aint bytes = (MPI_Aint) window->bytes;
    MPI_Aint guarded = bytes + GUARD_BYTES + GUARD_BYTES;
    unsigned char *block;
    MPI_Aint base = GUARD_BYTES;
    if (window->flavor == ALLOCATED) {
        MPI_Win_allocate(guarded, 1, info, window->comm, &block, &window->win);
    } else if (window->flavor == SHARED) {
        MPI_Win_allocate_shared(guarded, 1, info, window->comm, &block, &window->win);
    } else if (window->flavor == CREATED) {
        block = allocate_mpi(guarded);
        MPI_Win_create(block + GUARD_BYTES, bytes, 1, info, window->comm, &window->win);
        base = 0;
    } else {
        block = allocate_mpi(guarded);
        MPI_Win_create_dynamic(info, window->comm, &window->win);
        MPI_Win_attach(window->win, block + GUARD_BYTES, bytes);
        base = address_of(block + GUARD_BYTES);
    }
    window->memory = block + GUARD_BYTES;
    window->words = (void *) window->memory;
    memset(block, GUARD, GUARD_BYTES);
    memset(window->memory, 0, bytes);
    memset(window->memory + bytes, GUARD, GUARD_BYTES);
    return base;
}

struct window window_open_with(enum flavor flavor, size_t bytes, MPI_Info info)
{
    struct window window = {.flavor = flavor, .bytes = bytes};
    window.comm = flavor == SHARED ? split_by_host() : MPI_COMM_WORLD;
    MPI_Comm_rank(window.comm, &window.rank);
    MPI_Comm_size(window.comm, &window.ranks);
    window.next = (window.rank + 1) % window.ranks;
    window.prev = (window.rank + window.ranks - 1) % window.ranks;
    window.base = allocate(window.ranks * sizeof(MPI_Aint));
    MPI_Aint base = create(&window, info);
    MPI_Allgather(&base, 1, MPI_AINT, window.base, 1, MPI_AINT, window.comm);
    describe("flavor %d", flavor);
    return window;
}

struct window window_open(enum flavor flavor, size_t bytes)
{
    return window_open_with(flavor, bytes, MPI_INFO_NULL);
}

void window_close(struct window *window)
{
    MPI_Barrier(window->comm);
    EXPECT_FILLED(window->memory - GUARD_BYTES, GUARD, GUARD_BYTES);
    EXPECT_FILLED(window->memory + window->bytes, GUARD, GUARD_BYTES);
    if (window->flavor == DYNAMIC) {
        MPI_Win_detach(window->win, window->memory);
    }
    MPI_Win_free(&window->win);
    EXPECT(window->win == MPI_WIN_NULL, true);
    if (window->flavor == CREATED || window->flavor == DYNAMIC) {
        MPI_Free_mem(window->memory - GUARD_BYTES);
    }
    if (window->flavor == SHARED) {
        MPI_Comm_free(&window->comm);
    }
    free(window->base);
}

static void synchronize_own_memory(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, window->rank, 0, window->win);
    MPI_Win_unlock(window->rank, window->win);
}

void window_settle(const struct window *window)
{
    MPI_Barrier(window->comm);
    synchronize_own_memory(window);
    MPI_Barrier(window->comm);
}

bool epoch_is_passive(enum epoch epoch)
{
    return epoch != FENCE && epoch != PSCW;
}

void epoch_open(const struct window *window, enum epoch epoch)
{
    /* The active kinds get no barrier: keeping early operations out is their own job. */
    if (epoch_is_passive(epoch)) {
        window_settle(window);
    }
    if (epoch == FENCE) {
        MPI_Win_fence(0, window->win);
    } else if (epoch == PSCW) {
        MPI_Group everyone;
        MPI_Win_get_group(window->win, &everyone);
        MPI_Win_post(everyone, 0, window->win);
        MPI_Win_start(everyone, 0, window->win);
        MPI_Group_free(&everyone);
    } else if (epoch == LOCK_ALL) {
        MPI_Win_lock_all(0, window->win);
    } else if (epoch == LOCK_SHARED) {
        for (int target = 0; target < window->ranks; target++) {
            MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
        }
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->next, 0, window->win);
    }
}

void epoch_close(const struct window *window, enum epoch epoch)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (epoch == PSCW) {
        MPI_Win_complete(window->win);
        MPI_Win_wait(window->win);
    } else if (epoch == LOCK_ALL) {
        MPI_Win_unlock_all(window->win);
    } else if (epoch == LOCK_SHARED) {
        for (int target = 0; target < window->ranks; target++) {
            MPI_Win_unlock(target, window->win);
        }
    } else {
        MPI_Win_unlock(window->next, window->win);
    }
    if (epoch_is_passive(epoch)) {
        window_settle(window);
    }
}

void lag(const struct window *window, int turn)
{
    if (turn % window->ranks == window->rank) {
        usleep(500);
    }
}

MPI_Group window_group(const struct window *window, int count, const int *members)
{
    MPI_Group everyone;
    MPI_Group group;
    MPI_Win_get_group(window->win, &everyone);
    MPI_Group_incl(everyone, count, members, &group);
    MPI_Group_free(&everyone);
    return group;
}

MPI_Aint word_at(const struct window *window, int target, int index)
{
    return window->base[target] + index * (MPI_Aint) sizeof(int64_t);
}

void put_word(const struct window *window, const int64_t *value, int target, int index)
{
    MPI_Put(value, 1, WORD, target, word_at(window, target, index), 1, WORD, window->win);
}

int64_t get_word(const struct window *window, int target, int index)
{
    int64_t value = INT64_MIN;
    MPI_Get(&value, 1, WORD, target, word_at(window, target, index), 1, WORD, window->win);
    MPI_Win_flush(target, window->win);
    return value;
}

int64_t fetch_word(const struct window *window, MPI_Op op, int64_t operand, int target, int index)
{
    int64_t old = INT64_MIN;
    MPI_Fetch_and_op(&operand, &old, WORD, target, word_at(window, target, index), op, window->win);
    MPI_Win_flush(target, window->win);
    return old;
}
