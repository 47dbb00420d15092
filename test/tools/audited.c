/* Makes each mistake that the audit looks for, beside correct uses that resemble it, and prints the
 * lines that the audit must then print, but for the call sites. Two ranks or more. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL = 24, LARGE = 1 << 20, WORDS = 8 };

static const char freed[] = "memory freed while still attached";
static const char changed[] = "origin buffer changed before its operation completed";
static const char left[] = "region never detached";

static int rank, next;
static char whose[128];
static MPI_Win win;

static void expect(const char *title, size_t bytes, uintptr_t address, const char *rest)
{
    printf("Oriel audit: %s: %s: %zu bytes at 0x%zx%s\n", title, whose, bytes, address, rest);
}

static void expect_change(const char *role, const char *call, size_t bytes, uintptr_t address,
                          const char *how)
{
    char rest[128];
    (void) snprintf(rest, sizeof rest, ", the %s buffer of %s with target %d, %s", role, call, next,
                    how);
    expect(changed, bytes, address, rest);
}

static void expect_repeats(const char *title, int count)
{
    printf("Oriel audit: %s: %s: and %d more\n", title, whose, count);
}

static uintptr_t attach(void *memory, size_t bytes)
{
    MPI_Aint address = 0;
    MPI_Win_attach(win, memory, (MPI_Aint) bytes);
    MPI_Get_address(memory, &address);
    return (uintptr_t) address;
}

static void detach(uintptr_t address)
{
    MPI_Win_detach(win, (void *) address);
}

static char *map(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void heap_blocks(void)
{
    /* Without PIE, taking its address makes the program's stub stand for free in all libraries. */
    void (*volatile release)(void *) = free;
    static void (*volatile initialized)(void *) = free;
    char *before = malloc(SMALL);
    char *block = malloc(SMALL);
    char *after = malloc(SMALL);
    uintptr_t first = attach(block, 8);
    uintptr_t second = (uintptr_t) block + 16;
    MPI_Win_attach(win, block + 16, 8);
    uintptr_t empty = attach(after, 0);
    free(before);
    free(after);
    if (fork() == 0) {
        free(block);
        _exit(0);
    }
    wait(NULL);
    release(block);
    expect(freed, 8, first, ", by free");
    expect(freed, 8, second, ", by free");
    release(malloc(SMALL)); /* the same addresses again */
    detach(first);
    detach(second);
    detach(empty);

    first = attach(block = malloc(SMALL), SMALL);
    initialized(block);
    expect(freed, SMALL, first, ", by free");
    detach(first);

    block = malloc(LARGE);
    first = attach(block, SMALL);
    block = realloc(block, LARGE / 2);
    second = attach(block + LARGE / 4, SMALL);
    block = realloc(block, SMALL);
    expect(freed, SMALL, second, ", by realloc");
    detach(second);
    detach(first);
    free(block);
}

static void mpi_blocks(bool has_pool)
{
    char *block = NULL;
    char *other = NULL;
    MPI_Alloc_mem(SMALL, MPI_INFO_NULL, &block);
    MPI_Alloc_mem(SMALL, MPI_INFO_NULL, &other);
    uintptr_t twice = attach(block + 8, 8);
    attach(block + 8, 8);
    detach(twice);
    MPI_Free_mem(other);
    MPI_Free_mem(block);
    expect(freed, 8, twice, has_pool ? ", by MPI_Free_mem or MPI_Win_free" : ", by free");
    detach(twice);
}

static void mappings(void)
{
    size_t page = (size_t) sysconf(_SC_PAGESIZE);
    char *pages = map(4 * page);
    uintptr_t second = attach(pages + page, page);
    uintptr_t last = attach(pages + 4 * page - 8, 8);
    munmap(pages, page);
    mremap(pages + page, 3 * page, 2 * page, 0);
    expect(freed, 8, last, ", by mremap");
    munmap(pages + 2 * page, page);
    munmap(pages + page, 1);
    expect(freed, page, second, ", by munmap");
    detach(second);
    detach(last);
}

/* The attach makes the audit look at the library before that has called free. */
static void foreign_allocator(const char *path)
{
    static char byte;
    void *library = dlopen(path, RTLD_LAZY | RTLD_DEEPBIND);
    bool (*frees_its_own)(void) = (bool (*)(void)) dlsym(library, "frees_its_own");
    detach(attach(&byte, 1));
    if (frees_its_own == NULL || !frees_its_own()) {
        abort();
    }
}

static void changes_before_flush(void)
{
    long words[WORDS] = {0};
    MPI_Datatype evens;
    MPI_Type_vector(WORDS / 2, 1, 2, MPI_LONG, &evens);
    MPI_Type_commit(&evens);
    MPI_Put(words, 1, evens, next, 0, WORDS / 2, MPI_LONG, win);
    words[1]++;
    MPI_Win_flush_local(next, win);
    words[0]++;
    MPI_Win_flush(next, win);
    MPI_Accumulate(words, 1, evens, next, 0, WORDS / 2, MPI_LONG, MPI_SUM, win);
    MPI_Type_free(&evens);
    MPI_Win_flush(rank, win);
    words[WORDS - 2]++;
    MPI_Win_flush(next, win);
    expect_change("origin", "MPI_Accumulate", sizeof words / 2, (uintptr_t) words,
                  "written before MPI_Win_flush");

    MPI_Get(words, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, win);
    MPI_Win_flush_all(win);
    MPI_Get(words, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, win);
    words[3] = -1;
    MPI_Win_flush_all(win);
    expect_change("origin", "MPI_Get", sizeof words, (uintptr_t) words,
                  "written before MPI_Win_flush_all");

    MPI_Fetch_and_op(&words[0], &words[1], MPI_LONG, next, 0, MPI_NO_OP, win);
    MPI_Compare_and_swap(&words[2], &words[3], &words[3], MPI_LONG, next, 1, win);
    MPI_Compare_and_swap(&words[4], &words[5], &words[6], MPI_LONG, next, 2, win);
    words[0]++;
    words[5]++;
    MPI_Win_flush_local_all(win);
    expect_change("compare", "MPI_Compare_and_swap", sizeof *words, (uintptr_t) &words[5],
                  "written before MPI_Win_flush_local_all");

    char *page = map(SMALL);
    MPI_Put(page, SMALL, MPI_BYTE, rank, 4, SMALL, MPI_BYTE, win);
    munmap(page, SMALL);
    MPI_Win_flush(rank, win);
    char rest[128];
    (void) snprintf(rest, sizeof rest,
                    ", the origin buffer of MPI_Put with target %d, unmapped before MPI_Win_flush",
                    rank);
    expect(changed, SMALL, (uintptr_t) page, rest);
}

static void changes_before_wait(void)
{
    static long words[LARGE / sizeof(long)];
    MPI_Request request;
    MPI_Rput(words, LARGE, MPI_BYTE, next, WORDS, LARGE, MPI_BYTE, win, &request);
    for (int done = 0; !done;) {
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    }
    words[0]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(next, win);
    MPI_Rget(words, 1, MPI_LONG, next, 0, 1, MPI_LONG, win, &request);
    MPI_Win_flush(next, win);
    words[0]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Raccumulate(words, 1, MPI_LONG, next, 0, 1, MPI_LONG, MPI_SUM, win, &request);
    words[0]++;
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    expect_change("origin", "MPI_Raccumulate", sizeof *words, (uintptr_t) words,
                  "written before the wait or test of its request");
    words[0]++;
}

static void changes(void)
{
    long word = 0;
    void *memory = NULL;
    MPI_Win_allocate((MPI_Aint) 2 * LARGE, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                     &win);
    (void) snprintf(whose, sizeof whose, "window (unnamed), rank %d", rank);
    MPI_Win_fence(0, win);
    MPI_Put(&word, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
    word++;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    expect_change("origin", "MPI_Put", sizeof word, (uintptr_t) &word,
                  "written before MPI_Win_fence");
    MPI_Win_lock_all(0, win);
    changes_before_flush();
    changes_before_wait();
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Two windows over one block, of which one is freed in time. */
static void created_windows(void)
{
    MPI_Win wins[3];
    char *block = calloc(1, SMALL);
    char *other = calloc(1, SMALL);
    MPI_Win_create(block, SMALL, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[0]);
    MPI_Win_create(block + 8, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[1]);
    MPI_Win_create(other, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[2]);
    MPI_Win_free(&wins[0]);
    expect("memory freed before its window", 8, (uintptr_t) block + 8, ", by free");
    free(block);
    free(other);
    MPI_Win_free(&wins[1]);
    MPI_Win_free(&wins[2]);
}

static void regions_left(void)
{
    static char bytes[10];
    for (volatile size_t i = 0; i < sizeof bytes; i++) { /* not unrolled */
        attach(&bytes[i], 1);
    }
    expect(left, 1, (uintptr_t) bytes, "");
    expect_repeats(left, sizeof bytes - 1);
    MPI_Win_free(&win);

    /* This window is never freed. */
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    (void) snprintf(whose, sizeof whose,
                    rank == 0 ? "window (unnamed), rank 0"
                              : "window (unnamed), rank 0 (%d in MPI_COMM_WORLD)",
                    rank);
    expect(left, 0, attach(bytes, 0), "");
}

int main(int argc, char **argv)
{
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    (void) setvbuf(stdout, NULL, _IOLBF, 0);
    changes();
    created_windows();
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_name(win, "%s\n\"list\"");
    (void) snprintf(whose, sizeof whose, "window \"%%s\\u000a\\\"list\\\"\", rank %d", rank);
    heap_blocks();
    mpi_blocks(argc < 2 || strcmp(argv[1], "no-pool") != 0);
    mappings();
    if (argc > 2 && strcmp(argv[1], "library") == 0) {
        foreign_allocator(argv[2]);
    }
    regions_left();
    MPI_Finalize();
    return 0;
}
