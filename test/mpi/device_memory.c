/* Pinned memory, memory from cuMemMap, and what is waited for on the program's default stream. */
// run: ranks=2 routes=direct,message,strict-fallback stderr=reserved an address, but mapped nothing
// run: ranks=2 routes=strict mca=btl_strict_gpu=1
// run: ranks=2 routes=strict mca=btl_strict_gpu=1 mca=btl_strict_gpu_buffers=0 args=kernel
#include "support/errors.h"
#include "support/gpu_window.h"
#include "support/route.h"

enum { PAGE = 4096, BYTES = 3 * PAGE, CHUNK = TEST_CHUNK_BYTES };

static MPI_Win win;
static char *exposed;
static MPI_Aint exposed_there;

/* Collective: put the buffer, which holds `expected`, and get GUARD bytes back into it. */
static void there_and_back(void *buffer, MPI_Datatype type, int count, int bytes,
                           const void *expected)
{
    MPI_Put(buffer, count, type, next, exposed_there, bytes, MPI_BYTE, win);
    settle(win);
    EXPECT_ON_GPU(exposed, expected, bytes);
    gpu_fill(exposed, GUARD, bytes);
    settle(win);
    MPI_Get(buffer, count, type, next, exposed_there, bytes, MPI_BYTE, win);
    settle(win);
}

static void pin(void *memory, size_t bytes)
{
    CUDA(cuMemHostRegister_v2(memory, bytes, ORIEL_CU_MEMHOSTREGISTER_PORTABLE));
}

/* One block that is pinned in its middle only, and rows in two pinned ranges. */
static void partly_pinned(void)
{
    static _Alignas(PAGE) unsigned char host[BYTES];
    unsigned char expected[BYTES];
    fill_random(host, BYTES, 1);
    memcpy(expected, host, BYTES);
    pin(host + PAGE + 3, 1000);
    there_and_back(host, MPI_BYTE, BYTES, BYTES, expected);
    memset(expected, GUARD, BYTES);
    EXPECT_BYTES(host, expected, BYTES);

    MPI_Datatype rows;
    MPI_Type_vector(2, 8, PAGE + 3, MPI_BYTE, &rows);
    MPI_Type_commit(&rows);
    pin(host, PAGE);
    fill_random(expected, 16, 2);
    memcpy(host, expected, 8);
    memcpy(host + PAGE + 3, expected + 8, 8);
    there_and_back(host, rows, 1, 16, expected);
    memset(expected, GUARD, BYTES);
    EXPECT_BYTES(host, expected, BYTES);
    MPI_Type_free(&rows);
    CUDA(cuMemHostUnregister(host));
    CUDA(cuMemHostUnregister(host + PAGE + 3));
}

/* The buffer straddles two chunks, of which the second is replaced. */
static void remapped_buffer(bool is_on_host)
{
    char *chunks = gpu_reserve(2);
    char *buffer = chunks + CHUNK - PAGE;
    unsigned char expected[BYTES];
    gpu_map_chunk(chunks, is_on_host);
    for (int round = 0; round < 2; round++) {
        gpu_map_chunk(chunks + CHUNK, is_on_host);
        fill_random(expected, BYTES, round);
        gpu_write(buffer, expected, PAGE);
        gpu_write(buffer + PAGE, expected + PAGE, BYTES - PAGE);
        there_and_back(buffer, MPI_BYTE, BYTES, BYTES, expected);
        memset(expected, GUARD, BYTES);
        EXPECT_ON_GPU(buffer, expected, PAGE);
        EXPECT_ON_GPU(buffer + PAGE, expected, BYTES - PAGE);
        gpu_unmap_chunk(chunks + CHUNK);
    }
    gpu_unmap_chunk(chunks);
}

static void attach_unmapped(void)
{
    MPI_Win other = open_dynamic();
    char *chunks = gpu_reserve(3);
    gpu_map_chunk(chunks, false);
    gpu_map_chunk(chunks + 2L * CHUNK, false);
    errors_catch(other);
    EXPECT_ERROR(MPI_Win_attach(other, chunks, CHUNK + 1), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_attach(other, chunks + CHUNK, PAGE), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_attach(other, chunks, 3L * CHUNK), MPI_ERR_RMA_ATTACH);
    if (route() == ROUTE_STRICT) {
        EXPECT_ERROR(MPI_Win_attach(other, chunks, PAGE), MPI_ERR_RMA_ATTACH);
    }
    close_window(&other);
    gpu_unmap_chunk(chunks);
    gpu_unmap_chunk(chunks + 2L * CHUNK);
}

/* The owner's copy has returned, but nothing has waited for it. */
static void after_blocking_copy(bool is_on_host)
{
    char *chunk = gpu_reserve(1);
    gpu_map_chunk(chunk, is_on_host);
    MPI_Win_attach(win, chunk, PAGE);
    MPI_Aint places[] = {address_on(next, chunk), address_of(chunk)};
    for (int64_t value = 1; value <= 4; value++) {
        int64_t fetched = 0;
        int target = value % 2 ? rank : next;
        CUDA(cuMemcpyHtoD_v2((uintptr_t) chunk, &value, sizeof value));
        MPI_Barrier(MPI_COMM_WORLD);
        if (value <= 2) {
            MPI_Get(&fetched, 1, WORD, target, places[value % 2], 1, WORD, win);
        } else {
            MPI_Fetch_and_op(&value, &fetched, WORD, target, places[value % 2], MPI_SUM, win);
        }
        settle(win);
        EXPECT(fetched, value);
    }
    MPI_Win_detach(win, chunk);
    gpu_unmap_chunk(chunk);
}

/* Memory is seen for the first time, and copied from GPU to GPU in rows and as a block. */
static void while_a_kernel_polls(void)
{
    const int64_t values[] = {1, 0, 0, 2};
    MPI_Datatype column;
    MPI_Type_vector(2, 1, 3, WORD, &column);
    MPI_Type_commit(&column);
    void *mine = gpu_allocate(GPU_PLAIN, sizeof values);
    void *flags = gpu_allocate(GPU_PLAIN, sizeof values);
    gpu_write(mine, values, sizeof values);
    setenv(STANDIN_KERNEL_POLLS, "1", 1);
    MPI_Win_attach(win, flags, sizeof values);
    MPI_Aint there = address_on(next, flags);
    MPI_Put(mine, 1, column, next, there, 1, column, win);
    MPI_Win_flush(next, win);
    MPI_Put(mine, 1, WORD, next, there, 1, WORD, win);
    settle(win);
    unsetenv(STANDIN_KERNEL_POLLS);
    EXPECT_ON_GPU(flags, values, sizeof values);
    MPI_Win_detach(win, flags);
    MPI_Type_free(&column);
    gpu_free(flags);
    gpu_free(mine);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    win = open_dynamic();
    exposed = gpu_allocate(GPU_PLAIN, BYTES);
    MPI_Win_attach(win, exposed, BYTES);
    exposed_there = address_on(next, exposed);
    if (part("pinned")) {
        partly_pinned();
    }
    if (part("remapped")) {
        remapped_buffer(false);
        remapped_buffer(true);
    }
    if (part("unmapped")) {
        attach_unmapped();
    }
    if (route() != ROUTE_STRICT && part("ordered")) {
        after_blocking_copy(false);
        after_blocking_copy(true);
    }
    if (gpu_is_standin() && part("kernel")) {
        while_a_kernel_polls();
    }
    close_window(&win);
    gpu_free(exposed);
    return finish();
}
