#include "gpu_window.h"

struct window gpu_window_open(enum flavor flavor, enum place place, size_t bytes, MPI_Info info)
{
    unsigned char *block = gpu_allocate(place, GUARD_BYTES + bytes + GUARD_BYTES);
    struct window window = {.comm = MPI_COMM_WORLD,
                            .flavor = flavor,
                            .rank = rank,
                            .ranks = ranks,
                            .next = next,
                            .prev = prev,
                            .bytes = bytes,
                            .memory = block + GUARD_BYTES,
                            .words = (void *) (block + GUARD_BYTES),
                            .base = allocate(ranks * sizeof(MPI_Aint))};
    gpu_fill(block, GUARD, GUARD_BYTES);
    gpu_fill(window.memory + bytes, GUARD, GUARD_BYTES);
    if (flavor == CREATED) {
        MPI_Win_create(window.memory, (MPI_Aint) bytes, 1, info, window.comm, &window.win);
    } else {
        MPI_Aint base = address_of(window.memory);
        MPI_Win_create_dynamic(info, window.comm, &window.win);
        MPI_Win_attach(window.win, window.memory, (MPI_Aint) bytes);
        MPI_Allgather(&base, 1, MPI_AINT, window.base, 1, MPI_AINT, window.comm);
    }
    return window;
}

void gpu_window_close(struct window *window)
{
    unsigned char guard[GUARD_BYTES];
    memset(guard, GUARD, sizeof guard);
    MPI_Win_free(&window->win);
    EXPECT_ON_GPU(window->memory - GUARD_BYTES, guard, GUARD_BYTES);
    EXPECT_ON_GPU(window->memory + window->bytes, guard, GUARD_BYTES);
    gpu_free(window->memory - GUARD_BYTES);
    free(window->base);
}

/* Returns the host memory that it has replaced. */
static unsigned char *move_to(enum place place, struct trial_buffer *buffer)
{
    unsigned char *host = buffer->memory;
    buffer->memory = gpu_allocate(place, buffer->bytes);
    gpu_write(buffer->memory, host, buffer->bytes);
    return host;
}

/* Freeing would complete Oriel's copies, so the buffer is only spoilt, and returned. */
static unsigned char *move_back(struct trial_buffer *buffer, unsigned char *host)
{
    unsigned char *moved = buffer->memory;
    gpu_read(host, moved, buffer->bytes);
    gpu_fill(moved, 0, buffer->bytes);
    buffer->memory = host;
    return moved;
}

/* For the running trial's origin and result buffers: where they go, and the copy not in use. */
static enum place places[2];
static unsigned char *others[2];

static void swap_out(struct trial *trial)
{
    others[0] = move_to(places[0], &trial->origin);
    others[1] = move_to(places[1], &trial->result);
}

static void swap_back(struct trial *trial)
{
    others[0] = move_back(&trial->origin, others[0]);
    others[1] = move_back(&trial->result, others[1]);
    trial_check(trial);
}

void gpu_trial_run(struct trial trial, const struct window *window, enum epoch epoch,
                   bool by_request, enum place origin, enum place result)
{
    static const struct trial_memory memory = {gpu_write, gpu_read, swap_out, swap_back};
    places[0] = origin;
    places[1] = result;
    trial_run_in(&memory, trial, window, epoch, by_request, 0);
    gpu_free(others[0]);
    gpu_free(others[1]);
}
