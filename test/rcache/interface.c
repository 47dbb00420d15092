/* The host's rcache interface, and the counters through MPI_T. The arguments are none, `gpu
 * DRIVER`, `displaced`, or `eager` in a job that has turned lazy deregistration off. */
#include "test/rcache/driver.h"

#include "opal/mca/common/oriel/compat/series.h"
#include "test/gpu/cuda_calls.h"

#include "opal/memoryhooks/memory.h"

#include <dirent.h>
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { SIZE = 64 << 10 };

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_counter(const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS);
    return handle;
}

static unsigned long value_of(MPI_T_pvar_handle handle)
{
    unsigned long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return value;
}

static void counters_count(char *memory)
{
    CHECK(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    MPI_T_pvar_handle hits = open_counter("rcache_oriel_hits", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle misses = open_counter("rcache_oriel_misses", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle evictions = open_counter("rcache_oriel_evictions", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle invalidations =
        open_counter("rcache_oriel_invalidations", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle bytes = open_counter("rcache_oriel_bytes", MPI_T_PVAR_CLASS_LEVEL);

    device_t device = {.room = 2};
    open_device(&device, "counted");
    for (int i = 0; i < 15; i++) {
        use(&device, memory + i / 3 * SIZE, SIZE);
    }
    CHECK(value_of(bytes) == 2 * SIZE);
    CHECK(device.rcache->rcache_invalidate_range(device.rcache, memory + 4 * SIZE, 1) == 0);
    close_device(&device);
    CHECK(value_of(hits) == 10 && value_of(misses) == 5 && value_of(evictions) == 3);
    CHECK(value_of(invalidations) == 1 && value_of(bytes) == 0);
    MPI_T_pvar_session_free(&session);
}

static void flags_find_and_failure(char *memory)
{
    device_t device = {.room = 2};
    open_device(&device, "flags");
    mca_rcache_base_module_t *rcache = device.rcache;
    mca_rcache_base_registration_t *found;
    registration_t *first = hold(&device, memory, SIZE, MCA_RCACHE_FLAGS_CACHE_BYPASS);
    CHECK(rcache->rcache_find(rcache, memory, SIZE, &found) == OPAL_SUCCESS && found == NULL);
    registration_t *second = hold(&device, memory, SIZE, 0);
    CHECK(rcache->rcache_find(rcache, memory + 1, 1, &found) == 0 && found == &second->super);
    let_go(second);

    CHECK(rcache->rcache_register(rcache, memory + SIZE, 1, 0, 0, &found)
          == OPAL_ERR_OUT_OF_RESOURCE);
    CHECK(found == NULL);
    let_go(first);
    let_go(second);
    CHECK(device.pinned == 1);

    registration_t *ordered = hold(&device, memory, SIZE, MCA_RCACHE_FLAGS_SO_MEM);
    CHECK(ordered->super.flags == MCA_RCACHE_FLAGS_SO_MEM);
    let_go(ordered);
    close_device(&device);
}

/* The flag asks for caching by allocation. The stand-in driver reuses addresses. */
static void gpu_flag(char *memory, const char *driver)
{
    struct {
        ALL_CUDA_CALLS(ORIEL_CUDA_POINTER)
    } cu;
    void *library = dlopen(driver, RTLD_NOW);
    CHECK(library != NULL);
#define RESOLVE(name, parameters) *(void **) &cu.name = dlsym(library, #name);
    ALL_CUDA_CALLS(RESOLVE)
    oriel_cu_context_t context;
    CHECK(!cu.cuInit(0) && !cu.cuDevicePrimaryCtxRetain(&context, 0)
          && !cu.cuCtxSetCurrent(context));

    device_t device = {0};
    open_device(&device, "gpu");
    long before = latest_serial();
    for (int allocation = 1; allocation <= 2; allocation++) {
        oriel_cu_address_t address;
        CHECK(cu.cuMemAlloc_v2(&address, SIZE) == 0);
        let_go(hold(&device, (void *) address, SIZE, ORIEL_RCACHE_GPU_MEMORY));
        let_go(hold(&device, (void *) address, SIZE, ORIEL_RCACHE_GPU_MEMORY));
        CHECK(latest_serial() == before + allocation && device.pinned == 1);
        CHECK(cu.cuMemFree_v2(address) == 0);
    }
    /* Of memory that the driver does not know, nothing would tell the release. */
    let_go(hold(&device, memory, SIZE, ORIEL_RCACHE_GPU_MEMORY));
    CHECK(device.pinned == 1);
    close_device(&device);
}

static void a_name_is_a_cache(char *memory)
{
    device_t first = {0}, second = {0}, other = {0};
    open_device(&first, "shared");
    open_device(&second, "shared");
    open_device(&other, "other");
    use(&first, memory, SIZE);
    CHECK(!other.rcache->rcache_evict(other.rcache) && first.pinned == 1);
    CHECK(second.rcache->rcache_evict(second.rcache) && first.pinned == 0);
    close_device(&first);
    close_device(&second);
    close_device(&other);
}

static void pool_registers_once(bool is_lazy)
{
    enum { BLOCKS = 100 };
    device_t device = {0};
    open_device(&device, "pool");
    long before = latest_serial();
    registration_t *held[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        void *block;
        MPI_Alloc_mem(4096, MPI_INFO_NULL, &block);
        held[i] = hold(&device, block, 4096, 0);
    }
    CHECK(latest_serial() - before <= 2);
    for (int i = 0; i < BLOCKS; i++) {
        let_go(held[i]);
    }
    CHECK((device.pinned > 0) == is_lazy);
    close_device(&device);
}

static bool hooks_are_displaced;

/* As another library's patch would, it can go straight to the kernel. */
int munmap(void *addr, size_t len)
{
    if (hooks_are_displaced) {
        return (int) syscall(SYS_munmap, addr, len);
    }
    __typeof__(munmap) *real;
    *(void **) &real = dlsym(RTLD_NEXT, "munmap");
    return real(addr, len);
}

static void displaced_hooks(void)
{
    hooks_are_displaced = true;
    device_t device = {0};
    open_device(&device, "displaced");
    char *memory = map_pages(NULL, SIZE, 0);
    long serial = use(&device, memory, SIZE);
    CHECK(munmap(memory, SIZE) == 0);
    CHECK(use(&device, map_pages(memory, SIZE, MAP_FIXED_NOREPLACE), SIZE) != serial);
    close_device(&device);
}

static bool has_userfaultfd(void)
{
    bool found = false;
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors != NULL);
    for (struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        char target[64] = "";
        found |= readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0
                 && strstr(target, "[userfaultfd]") != NULL;
    }
    closedir(descriptors);
    return found;
}

int main(int argc, char **argv)
{
    int level;
    bool is_lazy = argc != 2;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    /* No BTL has asked for a cache so far. */
    CHECK(opal_mem_hooks_support_level() == 0 && !has_userfaultfd());

    if (argc == 2 && strcmp(argv[1], "displaced") == 0) {
        displaced_hooks();
        MPI_T_finalize();
        return MPI_Finalize();
    }
    if (is_lazy) {
        char *memory = map_pages(NULL, 5 * SIZE, 0);
        counters_count(memory);
        flags_find_and_failure(memory);
        a_name_is_a_cache(memory);
        if (argc == 3) {
            gpu_flag(memory, argv[2]);
        }
    }
    pool_registers_once(is_lazy);
    CHECK(!has_userfaultfd());
    MPI_T_finalize();
    return MPI_Finalize();
}
