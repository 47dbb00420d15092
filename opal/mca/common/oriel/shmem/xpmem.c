#include "opal/mca/common/oriel/shmem/xpmem.h"

#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/shmem/private_memory.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/xpmem_api.h"
#include "opal/mca/common/oriel/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

/* An attachment costs a mapping, of which a process has some 65,000, and only the pages touched. */
#define ATTACHMENT_ALIGNMENT (UINT64_C(32) << 20)

/* Addresses are the owner's, and ranges half-open. */
typedef struct {
    uint64_t start, end;
    uint64_t low, high; /* round all regions that it has been the answer for */
    char *here;         /* NULL for a refusal */
} attachment_t;

typedef struct oriel_xpmem_cache {
    oriel_proc_t *owner;
    int64_t permit; /* -1 if there is none */

    /* Under `watched_lock`. */
    const oriel_table_head_t *table; /* NULL unless it is watched */
    uint64_t generation;             /* of that table, when it was last looked at */
    oriel_list_item_t in_watched;

    pthread_mutex_t lock; /* guards the rest; taken after `watched_lock`, before the procs' */
    bool is_full;         /* memory ran out, so that a refusal went unrecorded */
    size_t count, room;
    attachment_t *attachments; /* oldest first */
} cache_t;

oriel_xpmem_stats_t oriel_xpmem_stats;

/* Set once. The library stays loaded: closing its device would end all use of XPMEM here. */
static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static const char *obstacle;
static int64_t own_segment;
static struct {
#define DECLARE(result, name, parameters) result(*name) parameters; /* NOLINT(*-parentheses) */
    ORIEL_XPMEM_CALLS(DECLARE)
} xpmem;

/* Guards the list of the caches that have a table. */
static pthread_mutex_t watched_lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_list_t watched;
static _Atomic long last_tick;

/* Stands in for a cache that there was no memory for. */
static cache_t refuses_all = {.permit = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .is_full = true};

static const char *load_library(void)
{
    if (oriel_memory_checker_is_active()) {
        return "a memory checker is on";
    }
    /* Attachments would take room that the program may need. */
    if (oriel_address_space_is_limited()) {
        return "ulimit -v is set";
    }
    void *library = dlopen(ORIEL_XPMEM_LIBRARY, RTLD_NOW);
    if (library == NULL) {
        return ORIEL_XPMEM_LIBRARY " cannot be loaded";
    }
    bool has_all = true;
#define RESOLVE(result, name, parameters) \
    has_all &= (*(void **) &xpmem.name = dlsym(library, "xpmem_" #name)) != NULL;
    ORIEL_XPMEM_CALLS(RESOLVE)
    if (!has_all) {
        return ORIEL_XPMEM_LIBRARY " lacks a function";
    }
    own_segment = xpmem.make(NULL, ORIEL_XPMEM_ALL, ORIEL_XPMEM_PERMIT_MODE,
                             (void *) (uintptr_t) (S_IRUSR | S_IWUSR));
    return own_segment == -1 ? "/dev/xpmem cannot be used" : NULL;
}

static void load(void)
{
    obstacle = load_library();
}

const char *oriel_xpmem_obstacle(void)
{
    pthread_once(&load_once, load);
    return obstacle;
}

/* The module maps even read-only pages for writing, and stores to a shared mapping of a file may
 * never reach the file. A device's pages give SIGBUS. */
bool oriel_xpmem_offer(uint64_t base, uint64_t length)
{
    if (oriel_xpmem_obstacle() != NULL || !oriel_memory_is_private_and_writable(base, length)) {
        return false;
    }
    oriel_root_t *root = oriel_segment_root();
    if (root->xpmem_segment == 0) {
        root->xpmem_segment = own_segment;
    }
    return true;
}

static void destroy(cache_t *cache)
{
    if (cache->permit != -1) {
        xpmem.release(cache->permit);
    }
    pthread_mutex_destroy(&cache->lock);
    free(cache->attachments);
    free(cache);
}

static cache_t *open_cache(oriel_xpmem_cache_t *slot, oriel_proc_t *owner,
                           const oriel_table_head_t *table)
{
    pthread_mutex_lock(&watched_lock);
    cache_t *cache = *slot;
    if (cache == NULL && (cache = malloc(sizeof *cache)) == NULL) {
        cache = &refuses_all;
    } else if (*slot == NULL) {
        int64_t segment = ((const oriel_root_t *) owner->root.start)->xpmem_segment;
        *cache = (cache_t){
            .owner = owner,
            .permit = xpmem.get(segment, ORIEL_XPMEM_READ_WRITE, ORIEL_XPMEM_PERMIT_MODE, NULL),
            .table = table,
            .lock = PTHREAD_MUTEX_INITIALIZER};
        if (table != NULL) {
            oriel_list_prepend(&watched, &cache->in_watched);
        }
    }
    *slot = cache;
    pthread_mutex_unlock(&watched_lock);
    return cache;
}

static bool attach_aligned(int64_t permit, attachment_t *attachment, uint64_t alignment)
{
    uint64_t start = attachment->low & -alignment;
    uint64_t end = (attachment->high + alignment - 1) & -alignment;
    void *here = xpmem.attach((oriel_xpmem_address_t){permit, (int64_t) start}, end - start, NULL);
    if ((intptr_t) here == -1) {
        return false;
    }
    *attachment = (attachment_t){start, end, attachment->low, attachment->high, here};
    oriel_xpmem_stats.attaches++;
    return true;
}

static attachment_t attach(int64_t permit, const oriel_region_t *region, unsigned long limit)
{
    uint64_t end = region->base + region->length;
    attachment_t attachment = {.start = region->base & -ATTACHMENT_ALIGNMENT,
                               .end = (end + ATTACHMENT_ALIGNMENT - 1) & -ATTACHMENT_ALIGNMENT,
                               .low = region->base,
                               .high = end};
    bool is_allowed = ++oriel_xpmem_stats.attachments <= limit;
    oriel_xpmem_stats.refusals += !is_allowed;
    /* Round a stack, the aligned range may pass the end of the address space. */
    if (!is_allowed
        || (!attach_aligned(permit, &attachment, ATTACHMENT_ALIGNMENT)
            && !attach_aligned(permit, &attachment, oriel_page_size()))) {
        oriel_xpmem_stats.attachments--;
    }
    return attachment;
}

static void detach(const attachment_t *attachment)
{
    if (attachment->here != NULL) {
        xpmem.detach(attachment->here);
        oriel_xpmem_stats.attachments--;
    }
}

static bool make_room(cache_t *cache)
{
    if (!cache->is_full && cache->count == cache->room) {
        attachment_t *grown = reallocarray(cache->attachments, 2 * cache->room + 1, sizeof *grown);
        cache->is_full = grown == NULL;
        if (grown != NULL) {
            cache->attachments = grown;
            cache->room = 2 * cache->room + 1;
        }
    }
    return !cache->is_full;
}

/* The oldest that holds the region, so that later ones do not change the answer. */
static const attachment_t *find_or_attach(cache_t *cache, const oriel_region_t *region,
                                          unsigned long limit)
{
    uint64_t end = region->base + region->length;
    for (size_t i = 0; i < cache->count; i++) {
        attachment_t *attachment = &cache->attachments[i];
        if (attachment->start <= region->base && end <= attachment->end) {
            attachment->low = region->base < attachment->low ? region->base : attachment->low;
            attachment->high = end > attachment->high ? end : attachment->high;
            return attachment;
        }
    }
    if (cache->permit == -1 || !make_room(cache)) {
        return NULL;
    }
    cache->attachments[cache->count] = attach(cache->permit, region, limit);
    return &cache->attachments[cache->count++];
}

bool oriel_xpmem_map(oriel_xpmem_cache_t *slot, oriel_proc_t *owner,
                     const oriel_table_head_t *table, const oriel_region_t *region,
                     unsigned long limit, uint64_t *shift)
{
    cache_t *cache = *slot;
    if (cache == NULL && oriel_xpmem_obstacle() != NULL) {
        return false;
    }
    cache = cache != NULL ? cache : open_cache(slot, owner, table);
    pthread_mutex_lock(&cache->lock);
    const attachment_t *attachment = find_or_attach(cache, region, limit);
    bool is_mapped = attachment != NULL && attachment->here != NULL;
    *shift = is_mapped ? (uintptr_t) attachment->here - attachment->start : 0;
    pthread_mutex_unlock(&cache->lock);
    return is_mapped;
}

/* A region in the range is nearer to its middle than any outside, but for a tie at either end. */
static bool has_regions(const cache_t *cache, const attachment_t *attachment)
{
    uint64_t low = attachment->low, high = attachment->high;
    const uint64_t addresses[] = {low, high - 1, low + (high - low) / 2};
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        oriel_region_t region;
        oriel_table_status_t status =
            oriel_table_nearest(cache->table, cache->owner, addresses[i], &region);
        if (status == ORIEL_TABLE_OK ? region.base < high && region.base + region.length > low
                                     : status != ORIEL_TABLE_ABSENT) {
            return true;
        }
    }
    return false;
}

/* A thread finds a region in the table before it takes the cache's lock. So either the region is
 * seen here, or that thread finds the attachment gone and makes another. */
static void drop_unused(cache_t *cache)
{
    size_t kept = 0;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < cache->count; i++) {
        if (has_regions(cache, &cache->attachments[i])) {
            cache->attachments[kept++] = cache->attachments[i];
        } else {
            detach(&cache->attachments[i]);
        }
    }
    cache->count = kept;
    pthread_mutex_unlock(&cache->lock);
}

void oriel_xpmem_follow_detaches(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (now.tv_nsec == atomic_load_explicit(&last_tick, memory_order_relaxed)
        || pthread_mutex_trylock(&watched_lock) != 0) {
        return;
    }
    last_tick = now.tv_nsec;
    for (oriel_list_item_t *item = watched.first; item != NULL; item = item->next) {
        cache_t *cache = ORIEL_LIST_OWNER(item, cache_t, in_watched);
        uint64_t generation = cache->table->detaches;
        if (generation != cache->generation) {
            cache->generation = generation;
            drop_unused(cache);
        }
    }
    pthread_mutex_unlock(&watched_lock);
}

void oriel_xpmem_forget_table(oriel_xpmem_cache_t *slot)
{
    cache_t *cache = *slot;
    if (cache == NULL) {
        return;
    }
    pthread_mutex_lock(&watched_lock);
    if (cache->table != NULL) {
        oriel_list_remove(&watched, &cache->in_watched);
        cache->table = NULL;
    }
    pthread_mutex_unlock(&watched_lock);
}

void oriel_xpmem_close(oriel_xpmem_cache_t *slot)
{
    oriel_xpmem_forget_table(slot);
    cache_t *cache = atomic_exchange(slot, NULL);
    if (cache == NULL || cache == &refuses_all) {
        return;
    }
    for (size_t i = 0; i < cache->count; i++) {
        detach(&cache->attachments[i]);
    }
    destroy(cache);
}
