/* A program to run under a memory checker. Its arguments name mistakes to make with MPI_Alloc_mem
 * memory; without any it is correct, and uses what another rank wrote. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL = 24, LARGE = 1 << 20, HALF = LARGE / 2 };

static char *allocate(MPI_Aint size, const char *key, const char *value)
{
    MPI_Info info = MPI_INFO_NULL;
    char *block;
    if (key != NULL) {
        MPI_Info_create(&info);
        MPI_Info_set(info, key, value);
    }
    MPI_Alloc_mem(size, info, &block);
    if (key != NULL) {
        MPI_Info_free(&info);
    }
    return block;
}

static __attribute__((noinline)) void make_mistake(const char *name)
{
    MPI_Aint size = strstr(name, "large") ? LARGE : SMALL;
    const char *key = strstr(name, "hinted") ? "mpool_hints" : NULL;
    volatile char *block = allocate(size, key, "page_size=2M");
    if (strstr(name, "overrun")) {
        block[size] = 1;
    }
    MPI_Free_mem((void *) block);
    /* It might take the first one's place. */
    char *other = allocate(size, key, "page_size=2M");
    if (strstr(name, "freed")) {
        block[0] = 1;
    }
    MPI_Free_mem(other);
}

static __attribute__((noinline)) void expect_ones(const char *bytes, int count)
{
    for (int i = 0; i < count; i++) {
        if (bytes[i] != 1) {
            printf("byte %d is wrong\n", i);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

/* Into memory that is not initialised, from a target that has nothing else to do, and so would
 * copy half of each by CMA. */
static void get_from_idle_peer(MPI_Win window, int peer)
{
    for (int turn = 0; turn < 8 && peer != 0; turn++) {
        char *result = malloc(HALF);
        MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window);
        MPI_Get(result, HALF, MPI_CHAR, peer, 0, HALF, MPI_CHAR, window);
        MPI_Win_unlock(peer, window);
        expect_ones(result, HALF);
        free(result);
    }
}

static void use_what_the_peer_wrote(int peer, char *memory)
{
    static char ones[HALF];
    MPI_Win window;
    char *result = allocate(HALF, NULL, NULL);
    memset(ones, 1, HALF);
    MPI_Win_create(memory, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(ones, HALF, MPI_CHAR, peer, 0, HALF, MPI_CHAR, window);
    MPI_Accumulate(ones, SMALL, MPI_CHAR, peer, HALF, SMALL, MPI_CHAR, MPI_REPLACE, window);
    MPI_Win_fence(0, window);
    expect_ones(memory, HALF + SMALL);
    MPI_Get(result, HALF, MPI_CHAR, peer, 0, HALF, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    expect_ones(result, HALF);
    get_from_idle_peer(window, peer);
    MPI_Win_free(&window);
    MPI_Free_mem(result);
    MPI_Free_mem(memory);
}

static void say_who_serves(void)
{
    MPI_Win window;
    MPI_Info info;
    int length, is_oriel;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_info(window, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &is_oriel);
    printf("served by %s\n", is_oriel ? "Oriel" : "the host");
    (void) fflush(stdout);
    MPI_Info_free(&info);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    say_who_serves();
    for (int i = 1; i < argc; i++) {
        make_mistake(argv[i]);
    }
    if (argc == 1) {
        int peer = (rank + 1) % ranks;
        use_what_the_peer_wrote(peer, allocate(LARGE, NULL, NULL));
        use_what_the_peer_wrote(peer, allocate(LARGE, "mpi_minimum_memory_alignment", "4096"));
    }
    MPI_Finalize();
    return 0;
}
