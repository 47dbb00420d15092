#include "opal/mca/common/oriel/shmem/private_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* Linux's struct procmap_query, which older headers lack. */
typedef struct {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags;
    uint64_t rest[7];
} query_t;

#define QUERY_MAPPING _IOWR('f', 17, query_t)
enum { READABLE = 1, WRITABLE = 2, SHARED = 8 };

typedef struct {
    uint64_t start, end;
} range_t;

/* In pages, from /proc/self/statm. */
typedef struct {
    uint64_t mapped, private_and_writable;
} totals_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static int maps_fd = -1, statm_fd = -1;
static bool lacks_query;
static range_t *ranges; /* private and writable; in order, with neighbours merged */
static size_t range_count, range_room;
static totals_t listed_totals;

static bool ask_kernel(uint64_t start, uint64_t end)
{
    if (maps_fd < 0) {
        maps_fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    }
    while (start < end) {
        query_t query = {.size = sizeof query, .address = start};
        if (ioctl(maps_fd, QUERY_MAPPING, &query) != 0) {
            lacks_query = maps_fd >= 0 && errno != ENOENT;
            return false;
        }
        if ((query.flags & (READABLE | WRITABLE | SHARED)) != (READABLE | WRITABLE)) {
            return false;
        }
        start = query.end;
    }
    return true;
}

/* Zeros if they cannot be read. */
static totals_t read_totals(void)
{
    enum { MAPPED = 0, DATA_AND_STACK = 5, FIELDS };
    char text[160] = "", *at = text;
    uint64_t fields[FIELDS];
    if (statm_fd < 0) {
        statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    }
    (void) !pread(statm_fd, text, sizeof text - 1, 0);
    for (int i = 0; i < FIELDS; i++) {
        fields[i] = strtoull(at, &at, 10);
    }
    return (totals_t){fields[MAPPED], fields[DATA_AND_STACK]};
}

/* Without memory the range is left out, which errs on the safe side. */
static void add_range(range_t range)
{
    if (range_count > 0 && ranges[range_count - 1].end == range.start) {
        ranges[range_count - 1].end = range.end;
        return;
    }
    if (range_count == range_room) {
        range_t *grown = reallocarray(ranges, 2 * range_room + 1, sizeof *grown);
        if (grown == NULL) {
            return;
        }
        ranges = grown;
        range_room = 2 * range_room + 1;
    }
    ranges[range_count++] = range;
}

static void list_ranges(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest;
    size_t room = 0;
    range_count = 0;
    while (maps != NULL && getline(&line, &room, maps) > 0) {
        range_t range = {.start = strtoull(line, &rest, 16)};
        range.end = strtoull(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-p", 5) == 0 || strncmp(rest, " rwxp", 5) == 0) {
            add_range(range);
        }
    }
    free(line);
    if (maps != NULL) {
        (void) fclose(maps);
    }
}

static bool is_listed(uint64_t start, uint64_t end)
{
    size_t i = 0;
    while (i < range_count && ranges[i].end <= start) {
        i++;
    }
    return i < range_count && ranges[i].start <= start && end <= ranges[i].end;
}

/* Reading the list for each of a million attaches would take minutes. So a recent one stands,
 * unless the mappings' sizes have changed. */
static bool ask_list(uint64_t start, uint64_t end)
{
    static struct timespec listed_tick;
    struct timespec tick;
    totals_t totals = read_totals();
    clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
    if (totals.mapped == 0 || memcmp(&totals, &listed_totals, sizeof totals) != 0
        || memcmp(&tick, &listed_tick, sizeof tick) != 0 || !is_listed(start, end)) {
        listed_totals = totals;
        list_ranges();
        clock_gettime(CLOCK_MONOTONIC_COARSE, &listed_tick);
    }
    return is_listed(start, end);
}

bool oriel_memory_is_private_and_writable(uint64_t start, uint64_t length)
{
    uint64_t end = start + length;
    if (end <= start) {
        return false;
    }
    pthread_mutex_lock(&lock);
    bool is_so = !lacks_query && ask_kernel(start, end);
    if (lacks_query) {
        is_so = ask_list(start, end);
    }
    pthread_mutex_unlock(&lock);
    return is_so;
}
