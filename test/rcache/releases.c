/* Every way in which memory can vanish, under a real monitor.
 *
 *     releases MONITOR [forbid_userfaultfd | shared_heap]
 *
 * MONITOR is the one that should be running. `releases has_userfaultfd` only asks the kernel.
 * PLUGIN in the environment names a library with an array `data` of 1 MiB.
 */
#include "test/rcache/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 256 << 10, ROUNDS = 3000, FORKS = 100 };

static device_t device;
static bool is_monitored;
static size_t page;

static char *cached(char *memory)
{
    memory[0] = 1;
    long serial = use(&device, memory, SIZE);
    CHECK((use(&device, memory, SIZE) == serial) == is_monitored);
    return memory;
}

static bool is_registered_anew(char *memory)
{
    long before = latest_serial();
    return use(&device, memory, SIZE) > before;
}

static void unmap_and_map_again(void)
{
    char *memory = cached(map_pages(NULL, SIZE, 0));
    CHECK(munmap(memory, SIZE) == 0);
    CHECK(is_registered_anew(map_pages(memory, SIZE, MAP_FIXED_NOREPLACE)));

    char *last_page = cached(memory) + SIZE - page;
    CHECK(munmap(last_page, page) == 0);
    map_pages(last_page, page, MAP_FIXED_NOREPLACE);
    CHECK(is_registered_anew(memory));

    map_pages(cached(memory) + page, page, MAP_FIXED);
    CHECK(is_registered_anew(memory));
}

static void unmap_while_held(void)
{
    char *memory = map_pages(NULL, SIZE, 0);
    registration_t *held = hold(&device, memory, SIZE, 0);
    map_pages(memory, SIZE, MAP_FIXED);
    CHECK(is_registered_anew(memory));
    long pinned = device.pinned;
    let_go(held);
    CHECK(device.pinned == pinned - 1);
}

static void move_away(void)
{
    char *memory = cached(map_pages(NULL, 2 * SIZE, 0)), *target = map_pages(NULL, 2 * SIZE, 0);
    CHECK(mremap(memory, 2 * SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK(is_registered_anew(map_pages(memory, SIZE, MAP_FIXED_NOREPLACE)));

    CHECK(mremap(cached(target), 2 * SIZE, page, 0) == target);
    map_pages(target + page, SIZE - page, MAP_FIXED_NOREPLACE);
    CHECK(is_registered_anew(target));
}

static void move_over(void)
{
    char *memory = cached(map_pages(NULL, SIZE, 0));
    CHECK(mremap(map_pages(NULL, SIZE, 0), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, memory)
          == memory);
    CHECK(is_registered_anew(memory));
}

static void advise(void)
{
    char *memory = map_pages(NULL, SIZE, 0);
    CHECK(madvise(cached(memory) + page, page, MADV_DONTNEED) == 0 && is_registered_anew(memory));
    CHECK(madvise(cached(memory) + page, page, MADV_FREE) == 0 && is_registered_anew(memory));
    char *shared = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    use(&device, shared, SIZE);
    CHECK(madvise(shared, page, MADV_REMOVE) == 0 && is_registered_anew(shared));
}

/* A block from the top of malloc's heap, which trimming takes away. */
static void shrink_the_heap(void)
{
    enum { LARGE = 64 * SIZE };
    CHECK(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, SIZE));
    char *volatile room_below = malloc(LARGE); /* keeps the cache's own blocks off the top */
    char *block = malloc(LARGE);
    CHECK(block != NULL);
    free(room_below);
    uintptr_t inside = (uintptr_t) cached(block + LARGE / 2);
    free(block);
    CHECK((uintptr_t) sbrk(0) < inside);
    block = malloc(3 * LARGE);
    CHECK((uintptr_t) block < inside && is_registered_anew((char *) inside));
    free(block);
    CHECK(mallopt(M_MMAP_MAX, 65536));
}

/* The shared heap gives a block's pages back and keeps its addresses. */
static void purge_the_shared_heap(void)
{
    char *block = malloc(4 * SIZE);
    CHECK(block != NULL);
    uintptr_t inside = (uintptr_t) cached(block + SIZE);
    free(block);
    malloc_trim(0);
    CHECK(is_registered_anew((char *) inside));
}

static void detach_system_v(void)
{
    char *memory = NULL;
    for (int round = 0; round < 2; round++) {
        int id = shmget(IPC_PRIVATE, SIZE, 0600);
        memory = shmat(id, memory, 0);
        CHECK(shmctl(id, IPC_RMID, NULL) == 0 && (intptr_t) memory != -1);
        CHECK(is_registered_anew(memory) && shmdt(memory) == 0);
    }
}

static void unload_a_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    char *memory = (char *) (((uintptr_t) dlsym(library, "data") + SIZE) & -page);
    use(&device, memory, SIZE);
    CHECK(dlclose(library) == 0);
    CHECK(is_registered_anew(map_pages(memory, SIZE, MAP_FIXED_NOREPLACE)));
}

static void bypass_libc(void)
{
    char *memory = cached(map_pages(NULL, SIZE, 0));
    CHECK(syscall(SYS_munmap, memory, SIZE) == 0);
    CHECK(is_registered_anew(map_pages(memory, SIZE, MAP_FIXED_NOREPLACE)));
}

static _Atomic(char *) handed_over;
static atomic_bool is_over;

static void *free_what_comes(void *unused)
{
    while (!is_over) {
        free(atomic_exchange(&handed_over, NULL));
        CHECK(munmap(map_pages(NULL, page, 0), page) == 0);
    }
    return unused;
}

static void fork_once(char *memory)
{
    cached(memory);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        mca_rcache_base_registration_t *registration;
        CHECK(device.rcache->rcache_register(device.rcache, memory, SIZE, 0, 0, &registration)
              != 0);
        CHECK(device.rcache->rcache_invalidate_range(device.rcache, memory, SIZE) == 0);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(is_registered_anew(memory));
}

/* Each block has a mapping of its own, often at the address that the other thread is just freeing.
 */
static void free_on_another_thread_and_fork(void)
{
    enum { MAPPED = 320 << 20 }; /* more than the shared heap keeps for reuse */
    char *memory = map_pages(NULL, SIZE, 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, free_what_comes, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        char *block = malloc(MAPPED);
        CHECK(block != NULL && is_registered_anew(block));
        free(atomic_exchange(&handed_over, block));
        if (round % (ROUNDS / FORKS) == 0) {
            fork_once(memory);
        }
    }
    is_over = true;
    pthread_join(thread, NULL);
}

/* The monitor has stopped; a child that lives on must not keep the kernel waiting for it. */
static void unmap_after_the_end(void)
{
    char *memory = cached(map_pages(NULL, SIZE, 0)), byte;
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit((int) read(ends[0], &byte, 1));
    }
    close_device(&device);
    CHECK(munmap(memory, SIZE) == 0);
    close(ends[1]);
    CHECK(waitpid(child, NULL, 0) == child);
}

static bool has_userfaultfd(void)
{
    int fd = (int) syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API};
    return fd >= 0 && ioctl(fd, UFFDIO_API, &api) == 0
           && (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP);
}

/* As a container's profile does. */
static void forbid_userfaultfd(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

int main(int argc, char **argv)
{
    int level;
    CHECK(argc >= 2);
    if (strcmp(argv[1], "has_userfaultfd") == 0) {
        return has_userfaultfd() ? 0 : 1;
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    bool has_shared_heap = argc > 2 && strcmp(argv[2], "shared_heap") == 0;
    if (argc > 2 && !has_shared_heap) {
        forbid_userfaultfd();
    }
    page = (size_t) getpagesize();
    is_monitored = strcmp(argv[1], "none") != 0;
    open_device(&device, "test");

    unmap_and_map_again();
    move_away();
    advise();
    if (has_shared_heap) {
        purge_the_shared_heap();
    } else {
        shrink_the_heap();
    }
    detach_system_v();
    if (getenv("PLUGIN") != NULL) {
        unload_a_library(getenv("PLUGIN"));
    }
    if (is_monitored) {
        unmap_while_held();
    }
    if (strcmp(argv[1], "hooks") != 0) {
        move_over();
        bypass_libc();
    }
    free_on_another_thread_and_fork();
    unmap_after_the_end();
    return MPI_Finalize();
}
