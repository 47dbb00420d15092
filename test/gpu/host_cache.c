/* The cache of host memory knows what it should, and never an address that has become a GPU's.
 *
 * Arguments: the stand-in driver, a library to load and unload, and "hooks" or "no-hooks".
 */
#include "opal_config.h"

#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/runtime/opal.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "test/gpu/cuda_calls.h"

#define REQUIRE(condition) require(condition, #condition, __LINE__)

#define PAGE ((size_t) sysconf(_SC_PAGESIZE))
#define LARGE \
    ((size_t) 64 << 20) /* more than malloc takes from its heap, or libc keeps of stacks */

static struct {
    ALL_CUDA_CALLS(ORIEL_CUDA_POINTER)
} cu;

static standin_claim_t *claim;
static oriel_gpu_cache_t cache;
static bool has_hooks;

static void require(bool holds, const char *what, int line)
{
    if (!holds) {
        fprintf(stderr, "host_cache.c:%d: %s\n", line, what);
        exit(1);
    }
}

static bool is_known(const void *address)
{
    return oriel_gpu_is_known_host(&cache, address, 8);
}

static bool is_cached_once_learned(const void *address)
{
    REQUIRE(oriel_gpu_learn_host(&cache, address, 8));
    return is_known(address);
}

static char *map(size_t bytes)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static void comes_back_on_gpu(uintptr_t address)
{
    char *page = (char *) (address & -PAGE);
    REQUIRE(claim(page, PAGE));
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the address is not followed */
    REQUIRE(!is_known((void *) address) && !oriel_gpu_learn_host(&cache, (void *) address, 8));
    REQUIRE(!is_known((void *) address));
    REQUIRE(cu.cuMemFree_v2((uintptr_t) page) == ORIEL_CUDA_SUCCESS);
    REQUIRE(syscall(SYS_munmap, page, PAGE) == 0);
}

static void *keep_asking(void *stop)
{
    while (!*(atomic_bool *) stop) {
        REQUIRE(!oriel_gpu_is_present());
    }
    return NULL;
}

static void other_libraries_are_no_driver(const char *library)
{
    atomic_bool stop = false;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, keep_asking, &stop) == 0);
    for (int i = 0; i < 200; i++) {
        void *handle = dlopen(library, RTLD_NOW);
        REQUIRE(handle != NULL && !oriel_gpu_is_present() && dlclose(handle) == 0);
    }
    stop = true;
    pthread_join(thread, NULL);
    REQUIRE(!oriel_gpu_is_present() && !oriel_gpu_is_possible());
    REQUIRE(oriel_gpu_learn_host(&cache, map(PAGE), 8) && opal_mem_hooks_support_level() == 0);
}

static void load_driver(const char *path)
{
    oriel_cu_context_t context = NULL;
    void *driver = dlopen(path, RTLD_NOW);
    REQUIRE(driver != NULL && oriel_gpu_is_possible() && oriel_gpu_is_present());
#define RESOLVE(name, parameters) *(void **) &cu.name = dlsym(driver, #name);
    ALL_CUDA_CALLS(RESOLVE)
    *(void **) &claim = dlsym(driver, "standin_claim");
    REQUIRE(cu.cuInit(0) == 0 && cu.cuDevicePrimaryCtxRetain(&context, 0) == 0);
    REQUIRE(cu.cuCtxSetCurrent(context) == 0 && oriel_gpu_is_possible());
}

static void all_kinds_at_once(void)
{
    static char data[1 << 16];
    char stack[1 << 14] = {0};
    char *heap = malloc(1 << 14);
    char *mapped = map(PAGE);
    oriel_segment_t pool;
    REQUIRE(oriel_segment_create(ORIEL_SEGMENT_DATA, LARGE, LARGE, &pool) == 0);
    REQUIRE(!is_known(stack) && !is_known(NULL));
    REQUIRE(is_cached_once_learned(heap + 10000) == has_hooks);
    REQUIRE(is_cached_once_learned(mapped) == has_hooks);
    REQUIRE(is_cached_once_learned(stack) && is_cached_once_learned(data));
    REQUIRE(is_cached_once_learned(pool.contents));
    REQUIRE(is_known(stack + 10000) && is_known(data + 60000));
    REQUIRE(is_known(heap) == has_hooks && is_known(mapped + PAGE - 8) == has_hooks);
    REQUIRE(oriel_gpu_is_known_host(&cache, pool.contents, LARGE));
    REQUIRE(!oriel_gpu_is_known_host(&cache, pool.contents + 1, LARGE));
    REQUIRE(!oriel_gpu_is_known_host(&cache, pool.contents + 1, SIZE_MAX));
    oriel_segment_drop(pool.number);
    comes_back_on_gpu((uintptr_t) pool.contents);
    free(heap);
}

static void what_is_not_cached(void)
{
    oriel_cu_address_t managed = 0;
    REQUIRE(cu.cuMemAllocManaged(&managed, PAGE, ORIEL_CU_MEM_ATTACH_GLOBAL) == 0);
    REQUIRE(!oriel_gpu_learn_host(&cache, (void *) managed, 8));

    char *pages = map(3 * PAGE);
    REQUIRE(cu.cuMemHostRegister_v2(pages, PAGE, ORIEL_CU_MEMHOSTREGISTER_PORTABLE) == 0);
    REQUIRE(!is_cached_once_learned(pages) && cu.cuMemHostUnregister(pages) == 0);
    REQUIRE(munmap(pages + PAGE, 2 * PAGE) == 0 && !is_cached_once_learned(pages + PAGE));
    REQUIRE(claim(pages + PAGE, PAGE) && !oriel_gpu_learn_host(&cache, pages + PAGE - 4, 8));
    REQUIRE(cu.cuMemFree_v2((uintptr_t) pages + PAGE) == 0);
}

static void unmapped_memory(void)
{
    char *pages = map(2 * PAGE);
    REQUIRE(is_cached_once_learned(pages + PAGE) == has_hooks);
    REQUIRE(mremap(pages, 2 * PAGE, PAGE, 0) == pages);
    comes_back_on_gpu((uintptr_t) pages + PAGE);
    REQUIRE(is_cached_once_learned(pages) == has_hooks && munmap(pages, PAGE) == 0);
    comes_back_on_gpu((uintptr_t) pages);

    char *block = calloc(1, LARGE);
    volatile uintptr_t address = (uintptr_t) block;
    REQUIRE(is_cached_once_learned(block) == has_hooks);
    free(block);
    comes_back_on_gpu(address);
}

static void trimmed_heap(void)
{
    REQUIRE(mallopt(M_MMAP_MAX, 0) == 1);
    char *block = calloc(1, LARGE);
    volatile uintptr_t address = (uintptr_t) block + LARGE / 2;
    REQUIRE(is_cached_once_learned(block + LARGE / 2) == has_hooks);
    free(block);
    comes_back_on_gpu(address);
}

static void *learn_own_stack(void *address)
{
    char buffer[8] = {0};
    /* The first attempt gives the thread its malloc arena, which may unmap and so empty the cache.
     */
    REQUIRE(oriel_gpu_learn_host(&cache, buffer, sizeof buffer));
    REQUIRE(is_cached_once_learned(buffer));
    *(uintptr_t *) address = (uintptr_t) buffer;
    return NULL;
}

/* The cache outlives the thread. */
static void ended_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    uintptr_t address = 0;
    REQUIRE(pthread_attr_init(&attributes) == 0);
    REQUIRE(pthread_attr_setstacksize(&attributes, LARGE) == 0);
    REQUIRE(pthread_create(&thread, &attributes, learn_own_stack, &address) == 0);
    pthread_join(thread, NULL);
    comes_back_on_gpu(address);
}

static void unloaded_library(const char *library)
{
    Dl_info info;
    void *handle = dlopen(library, RTLD_NOW);
    REQUIRE(handle != NULL && dladdr(dlsym(handle, "__ctype_get_mb_cur_max"), &info) != 0);
    REQUIRE(!is_cached_once_learned(info.dli_fbase) && dlclose(handle) == 0);
    comes_back_on_gpu((uintptr_t) info.dli_fbase);
}

/* After many buffers that are used once, one that is used again and again is still cached. */
static void stream_of_buffers(void)
{
    enum { BUFFERS = 500, PATIENCE = 32 };
    char *pages = map(PAGE * 2 * BUFFERS);
    for (size_t i = 0; i < BUFFERS; i++) {
        REQUIRE(oriel_gpu_learn_host(&cache, pages + 2 * i * PAGE, 8));
    }
    for (int i = 0; i < PATIENCE && !is_known(pages); i++) {
        REQUIRE(oriel_gpu_learn_host(&cache, pages, 8));
    }
    REQUIRE(is_known(pages) == has_hooks);
}

/* As when the rcache starts after an osc that has been told to ignore GPUs. */
static void stays_ignored(const char *library)
{
    oriel_gpu_ignore();
    oriel_gpu_start(oriel_gpu);
    REQUIRE(dlopen(library, RTLD_NOW) != NULL && !oriel_gpu_is_possible());
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    has_hooks = strcmp(argv[3], "hooks") == 0;
    REQUIRE(opal_init(&argc, &argv) == OPAL_SUCCESS);
    oriel_gpu_start(NULL);
    other_libraries_are_no_driver(argv[2]);
    /* Oriel leaves the hooks off where one of these is loaded, as in Debian's Open MPI 5.0. */
    if (dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD) != NULL
        || dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL) {
        REQUIRE(mca_base_framework_open(&opal_memory_base_framework, 0) == OPAL_SUCCESS);
    }
    load_driver(argv[1]);
    all_kinds_at_once();
    what_is_not_cached();
    unmapped_memory();
    ended_thread();
    unloaded_library(argv[2]);
    stream_of_buffers();
    trimmed_heap();
    stays_ignored(argv[2]);
    return 0;
}
