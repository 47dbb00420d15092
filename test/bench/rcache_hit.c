/* The time of a cache hit, register plus deregister, in rcache oriel and in the host's grdma.
 *
 *     orielrun -n 1 rcache_hit [PAIRS]
 *
 * Prints the median nanoseconds of alternating trials, for one hot entry and for random entries.
 * grdma searches linearly, so among many entries it gets fewer pairs, and is filled without a
 * search.
 */
#include "opal_config.h"

#include "opal/mca/rcache/base/base.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ORIEL, GRDMA, CACHES };
enum { TRIALS = 9, FEW_ENTRIES = 100 };

static const char *const names[CACHES] = {"oriel", "grdma"};
static long registrations;
static size_t stride;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "rcache_hit: %s\n", what);
        exit(1);
    }
}

static int register_memory(void *context, void *base, size_t size,
                           mca_rcache_base_registration_t *registration)
{
    (void) context, (void) base, (void) size, (void) registration;
    registrations++;
    return OPAL_SUCCESS;
}

static int deregister_memory(void *context, mca_rcache_base_registration_t *registration)
{
    (void) context, (void) registration;
    return OPAL_SUCCESS;
}

static void use(mca_rcache_base_module_t *rcache, char *address, uint32_t flags)
{
    mca_rcache_base_registration_t *registration;
    require(
        rcache->rcache_register(rcache, address, 64, flags, MCA_RCACHE_ACCESS_ANY, &registration)
            == OPAL_SUCCESS,
        "registration failed");
    if (flags != 0) {
        registration->flags &= ~flags; /* now it is like any other */
    }
    rcache->rcache_deregister(rcache, registration);
}

static mca_rcache_base_module_t *filled_cache(int which, char *memory, size_t entries)
{
    const char *name = names[which];
    mca_rcache_base_resources_t resources = {.cache_name = "benchmark",
                                             .sizeof_reg = sizeof(mca_rcache_base_registration_t),
                                             .register_mem = register_memory,
                                             .deregister_mem = deregister_memory};
    mca_rcache_base_module_t *rcache = mca_rcache_base_module_create(name, NULL, &resources);
    require(rcache != NULL
                && strcmp(rcache->rcache_component->rcache_version.mca_component_name, name) == 0,
            "a cache is missing; start this with orielrun");
    for (size_t i = 0; i < entries; i++) {
        use(rcache, memory + i * stride, which == GRDMA ? MCA_RCACHE_FLAGS_PERSIST : 0);
    }
    return rcache;
}

static double time_hits(mca_rcache_base_module_t *rcache, char *first, size_t choices, long pairs)
{
    uint64_t random = 1;
    long before = registrations;
    double start = MPI_Wtime();
    for (long i = 0; i < pairs; i++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        use(rcache, first + ((random >> 32) * choices >> 32) * stride, 0);
    }
    double seconds = MPI_Wtime() - start;
    require(registrations == before, "a request missed");
    return seconds * 1e9 / (double) pairs;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b)
           - (*(const double *) a < *(const double *) b);
}

static void compare(mca_rcache_base_module_t **caches, char *first, size_t choices,
                    const long *pairs)
{
    double times[CACHES][TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int i = 0; i < CACHES; i++) {
            times[i][trial] = time_hits(caches[i], first, choices, pairs[i]);
        }
    }
    for (int i = 0; i < CACHES; i++) {
        qsort(times[i], TRIALS, sizeof(double), by_value);
        printf("  %s %.1f ns", names[i], times[i][TRIALS / 2]);
    }
    putchar('\n');
}

static void measure(size_t entries, long most_pairs)
{
    const long pairs[CACHES] = {most_pairs, entries <= FEW_ENTRIES
                                                ? most_pairs
                                                : 1 + most_pairs * FEW_ENTRIES / (long) entries};
    char *memory = mmap(NULL, entries * stride, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED, "no memory");
    mca_rcache_base_module_t *caches[CACHES];
    for (int i = 0; i < CACHES; i++) {
        caches[i] = filled_cache(i, memory, entries);
    }
    printf("rcache_hit %zu hot", entries);
    compare(caches, memory + entries / 3 * stride, 1, pairs);
    printf("rcache_hit %zu random", entries);
    compare(caches, memory, entries, pairs);
    for (int i = 0; i < CACHES; i++) {
        mca_rcache_base_module_destroy(caches[i]);
    }
}

int main(int argc, char **argv)
{
    long pairs = argc > 1 ? strtol(argv[1], NULL, 10) : 200000;
    require(pairs > 0, "usage: rcache_hit [PAIRS]");
    setenv("OMPI_MCA_rcache_oriel_replace_grdma", "0", 1);
    MPI_Init(&argc, &argv);
    stride = 2 * (size_t) getpagesize();
    measure(10, pairs);
    measure(100000, pairs);
    return MPI_Finalize();
}
