/* A forked child's snapshot of the pool. The figures in /proc and /sys/fs/cgroup are pretended. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/system.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *path, *text;
} file_t;

static const file_t *files = (const file_t[]){{0}};
static const file_t *files_later;
static int opens;

FILE *fopen(const char *filename, const char *modes)
{
    (void) modes;
    if (files_later != NULL && strcmp(filename, "/proc/meminfo") == 0 && ++opens > 2) {
        files = files_later;
    }
    for (const file_t *file = files; file->path != NULL; file++) {
        if (strcmp(file->path, filename) == 0) {
            return fmemopen((void *) file->text, strlen(file->text), "r");
        }
    }
    return NULL;
}

static void room_is(size_t bytes, const file_t *pretended)
{
    files = pretended;
    CHECK(oriel_memory_has_room(bytes) && !oriel_memory_has_room(bytes + KIB));
}

static void room_is_the_least_of_all_limits(void)
{
    CHECK(oriel_memory_has_room(GIB));
    room_is(8 * KIB, (file_t[]){{"/proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8 kB\n"}, {0}});
    room_is(3300, (file_t[]){
                      {"/proc/meminfo", "MemAvailable: 800 kB\n"},
                      {"/proc/self/cgroup", "0::/job/step\n"},
                      {"/sys/fs/cgroup/job/step/memory.max", "max\n"},
                      {"/sys/fs/cgroup/job/step/memory.current", "50\n"},
                      {"/sys/fs/cgroup/job/memory.max", "9000\n"},
                      {"/sys/fs/cgroup/job/memory.current", "8000\n"},
                      {"/sys/fs/cgroup/job/memory.stat",
                       "file 7000\ninactive_file 1200\nactive_file 1100\n"},
                      {0},
                  });
    room_is(3000, (file_t[]){
                      {"/proc/self/cgroup", "12:memory:/docker/1\n1:cpu:/\n0::/\n"},
                      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"},
                      {"/sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n"},
                      {"/sys/fs/cgroup/memory/memory.stat",
                       "inactive_file 0\ntotal_inactive_file 2000\n"},
                      {0},
                  });
}

static char *filled(oriel_heap_t *heap, size_t size, int byte)
{
    char *block = oriel_heap_alloc(heap, size, 0);
    CHECK(block != NULL);
    return memset(block, byte, size);
}

static size_t resident_bytes(char *block, size_t size)
{
    size_t bytes = 0;
    for (size_t offset = 0; offset < size; offset += oriel_page_size()) {
        unsigned char state;
        CHECK(mincore(block + offset, 1, &state) == 0);
        bytes += (state & 1) * oriel_page_size();
    }
    return bytes;
}

static char *sparse, *freed, *dense;

static void find_only_live_pages(void)
{
    CHECK(resident_bytes(sparse, 64 * MIB) == 3 * oriel_page_size());
    CHECK(resident_bytes(freed, MIB) == 0);
    CHECK(sparse[0] == 1 && sparse[9 * MIB] == 2 && sparse[64 * MIB - 1] == 3);
    CHECK(sparse[MIB] == 0 && dense[0] == 5 && dense[MIB - 1] == 5);
}

static void only_live_pages_are_copied(void)
{
    sparse = oriel_heap_alloc(&oriel_pool, 64 * MIB, 0);
    sparse[0] = 1;
    sparse[9 * MIB] = 2;
    sparse[64 * MIB - 1] = 3;
    freed = filled(&oriel_pool, MIB, 4);
    dense = filled(&oriel_pool, MIB, 5);
    oriel_heap_free(&oriel_pool, freed);
    CHECK(resident_bytes(freed, MIB) == MIB);
    finish_child(start_child(find_only_live_pages));
    CHECK(resident_bytes(sparse, 64 * MIB) == 3 * oriel_page_size());
}

static int go[2];
static char parents_byte;

static void write_and_await_the_parent(void)
{
    char byte;
    dense[0] = 9;
    CHECK(read(go[0], &byte, 1) == 1);
    CHECK(dense[0] == 9 && dense[MIB] == parents_byte);
}

static void fork_and_write(char seen)
{
    parents_byte = seen;
    dense[MIB] = 1;
    pid_t child = start_child(write_and_await_the_parent);
    dense[MIB] = 2;
    CHECK(write(go[1], "", 1) == 1);
    finish_child(child);
    CHECK(dense[0] == 1);
}

/* As when the node's other ranks fork too. */
static void memory_runs_out_during_the_copy(void)
{
    int output[2];
    char text[1000] = "";
    dense = filled(&oriel_pool, 16 * MIB, 1);
    CHECK(pipe(go) == 0 && pipe(output) == 0);
    files = (file_t[]){{"/proc/meminfo", "MemAvailable: 32768 kB\n"}, {0}};
    fork_and_write(1);

    int errors = dup(STDERR_FILENO);
    dup2(output[1], STDERR_FILENO);
    files_later = (file_t[]){{"/proc/meminfo", "MemAvailable: 4096 kB\n"}, {0}};
    fork_and_write(2);
    fork_and_write(2);
    dup2(errors, STDERR_FILENO);
    CHECK(write(output[1], "", 1) == 1 && read(output[0], text, sizeof text - 1) > 0);
    const char *warning = strstr(text, "16384 KiB of MPI_Alloc_mem memory does not fit");
    CHECK(warning != NULL && strstr(warning, "Oriel:") == NULL);
}

enum { KEPT_BYTES = 100 * KIB };

static atomic_bool is_done;

static void *churn(void *second)
{
    uint64_t seed = 1;
    while (!is_done) {
        oriel_heap_t *heap = random_below(&seed, 2) ? &oriel_pool : *(oriel_heap_t **) second;
        char *block = oriel_heap_alloc(heap, KEPT_BYTES << random_below(&seed, 10), 0);
        CHECK(block != NULL);
        oriel_heap_free(heap, block);
    }
    return NULL;
}

static void read_and_write(void)
{
    CHECK(dense[KEPT_BYTES - 1] == 1);
    dense[KEPT_BYTES - 1] = 2;
}

/* Even at a thread level at which the heaps take no lock of their own accord. */
static void another_thread_allocates(void)
{
    pthread_t thread;
    oriel_heap_t *second = oriel_heap_create();
    oriel_heap_uses_threads = &(bool){false};
    dense = filled(second, KEPT_BYTES, 1);
    CHECK(pthread_create(&thread, NULL, churn, (void *) &second) == 0);
    for (int i = 0; i < 50; i++) {
        finish_child(start_child(read_and_write));
    }
    is_done = true;
    CHECK(pthread_join(thread, NULL) == 0 && dense[KEPT_BYTES - 1] == 1);
}

static void (*current)(void);

static void run_current(void)
{
    CHECK(oriel_fork_snapshot_enable(true) == 0);
    current();
}

int main(void)
{
    void (*const cases[])(void) = {room_is_the_least_of_all_limits, only_live_pages_are_copied,
                                   memory_runs_out_during_the_copy, another_thread_allocates};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        current = cases[i];
        finish_child(start_child(run_current));
    }
    return 0;
}
