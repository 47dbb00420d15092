/* GPU memory for tests: the stand-in driver's, or with ORIEL_TEST_GPU set the real one's.
 *
 * The driver is loaded on first use, as the CUDA runtime does it.
 */
#ifndef ORIEL_TEST_GPU_H
#define ORIEL_TEST_GPU_H

#include "../../gpu/cuda_calls.h"
#include "check.h"

/* ON_HOST is memory from MPI_Alloc_mem, for tests that mix it with the others. */
enum place { ON_HOST, GPU_PLAIN, GPU_MANAGED, GPU_POOLED, PLACES };

struct cuda {
    ALL_CUDA_CALLS(ORIEL_CUDA_POINTER)
};

/* Once, and only for a test that wants no context. */
void gpu_load(void);
/* Loads the driver if need be, and makes this thread's context current on its first call. */
const struct cuda *cuda(void);
#define CUDA(call) EXPECT(cuda()->call, ORIEL_CUDA_SUCCESS)

/* Which file in test/gpu is loaded as the stand-in. */
extern const char *gpu_standin_file;
bool gpu_is_standin(void);
bool gpu_driver_is_loaded(void);
/* The IPC handles that are open in the stand-in. */
int gpu_standin_mappings(void);
/* Destroys the context with all of its memory, and makes a new one. */
void gpu_reset(void);

/* Zeroed. */
void *gpu_allocate(enum place place, size_t bytes);
void gpu_free(void *memory);

/* Addresses for chunks of TEST_CHUNK_BYTES, which last until exit. */
char *gpu_reserve(int chunks);
/* Zeroed. On the host, it is still only for the GPU to reach. */
void gpu_map_chunk(void *chunk, bool is_on_host);
void gpu_unmap_chunk(void *chunk);

/* These take host memory too, and are complete on return. They complete no copy of Oriel's. */
void gpu_write(void *memory, const void *data, size_t bytes);
void gpu_fill(void *memory, int byte, size_t bytes);
void gpu_read(void *data, const void *memory, size_t bytes);
int64_t gpu_word(const void *memory);

#define EXPECT_ON_GPU(got, want, bytes) check_on_gpu(got, want, bytes, #got, __FILE__, __LINE__)
void check_on_gpu(const void *got, const void *want, size_t bytes, const char *what,
                  const char *file, int line);

#endif
