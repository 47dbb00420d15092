#include "ompi/mca/osc/rdma/tools/attachments.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/tools/finding.h"
#include "opal/mca/common/oriel/alloc/release_watch.h"

enum { MOST_LISTED = 8 };

typedef struct {
    uint64_t start, end; /* one byte for an attachment of size 0 */
    uint64_t size;
    uint64_t attaches;
    bool is_freed; /* and reported: its addresses will be freed again when they are reused */
} attachment_t;

/* It checks for errors so that the trees' own calls of free, made under it, are recognized. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static oriel_list_t watched;

/* Regions are disjoint, so a range is equal to any that it overlaps. */
static int compare(const void *a, const void *b)
{
    const attachment_t *first = a;
    const attachment_t *second = b;
    return (first->start >= second->end) - (first->end <= second->start);
}

static attachment_t *find(void *const *tree, uint64_t start, uint64_t end)
{
    attachment_t *const *node =
        start < end ? tfind(&(attachment_t){.start = start, .end = end}, tree, compare) : NULL;
    return node != NULL ? *node : NULL;
}

static attachment_t *find_lowest(void *const *tree, uint64_t start, uint64_t end)
{
    attachment_t *lowest = NULL;
    for (attachment_t *found; (found = find(tree, start, end)) != NULL; end = found->start) {
        lowest = found;
    }
    return lowest;
}

static oriel_attachments_t *attachments_at(oriel_list_item_t *item)
{
    return ORIEL_LIST_OWNER(item, oriel_attachments_t, in_watched);
}

static bool cares(uintptr_t start, size_t length)
{
    bool found = false;
    if (pthread_mutex_lock(&lock) == 0) {
        for (oriel_list_item_t *item = watched.first; item != NULL && !found; item = item->next) {
            found = find(&attachments_at(item)->regions, start, start + length) != NULL;
        }
        pthread_mutex_unlock(&lock);
    }
    return found;
}

static void report_freed(oriel_attachments_t *attachments, uint64_t start, uint64_t end,
                         const char *call)
{
    for (attachment_t *region; (region = find_lowest(&attachments->regions, start, end)) != NULL;
         start = region->end) {
        if (!region->is_freed) {
            region->is_freed = true;
            oriel_finding(ORIEL_FREED_WHILE_ATTACHED, attachments->win,
                          "%" PRIu64 " bytes at 0x%" PRIx64 ", by %s", region->size, region->start,
                          call);
        }
    }
}

static void released(uintptr_t start, size_t length, const char *call)
{
    if (pthread_mutex_lock(&lock) == 0) {
        for (oriel_list_item_t *item = watched.first; item != NULL; item = item->next) {
            report_freed(attachments_at(item), start, start + length, call);
        }
        pthread_mutex_unlock(&lock);
    }
}

/* Some thread may be inside the listener at any time, so the host must never unload it. */
static void stay_loaded(void)
{
    Dl_info library;
    if (dladdr(&watched, &library) != 0) {
        (void) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
}

void oriel_attachments_watch(void)
{
    static const oriel_release_listener_t listener = {cares, released};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    pthread_once(&once, stay_loaded);
    if (!oriel_release_watch(&listener) && !atomic_flag_test_and_set(&warned)) {
        (void) fputs("Oriel audit: free and munmap cannot be watched in this process.\n", stderr);
    }
}

void oriel_attachments_add(oriel_attachments_t *attachments, uint64_t base, uint64_t size)
{
    void **tree = size != 0 ? &attachments->regions : &attachments->empty_regions;
    oriel_attachments_watch();
    attachment_t *fresh = oriel_audit_allocate(sizeof *fresh);
    *fresh = (attachment_t){.start = base, .end = base + (size != 0 ? size : 1), .size = size};
    pthread_mutex_lock(&lock);
    if (size != 0 && *tree == NULL) {
        oriel_list_prepend(&watched, &attachments->in_watched);
    }
    attachment_t **node = tsearch(fresh, tree, compare);
    if (node == NULL) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
    (*node)->attaches++;
    (*node)->is_freed = false;
    if (*node != fresh) {
        free(fresh);
    }
    pthread_mutex_unlock(&lock);
}

static void forget(oriel_attachments_t *attachments, void **tree, attachment_t *region)
{
    tdelete(region, tree, compare);
    free(region);
    if (tree == &attachments->regions && *tree == NULL) {
        oriel_list_remove(&watched, &attachments->in_watched);
    }
}

/* Of an empty and a real region at one base, MPI_Win_detach takes the empty one. */
void oriel_attachments_remove(oriel_attachments_t *attachments, uint64_t base)
{
    pthread_mutex_lock(&lock);
    void **tree = find(&attachments->empty_regions, base, base + 1) != NULL
                      ? &attachments->empty_regions
                      : &attachments->regions;
    attachment_t *region = find(tree, base, base + 1);
    if (region != NULL && --region->attaches == 0) {
        forget(attachments, tree, region);
    }
    pthread_mutex_unlock(&lock);
}

static void close_tree(oriel_attachments_t *attachments, void **tree, uint64_t *count)
{
    for (attachment_t *region; (region = find_lowest(tree, 0, UINT64_MAX)) != NULL;) {
        if (++*count <= MOST_LISTED) {
            oriel_finding(ORIEL_NEVER_DETACHED, attachments->win, "%" PRIu64 " bytes at 0x%" PRIx64,
                          region->size, region->start);
        }
        forget(attachments, tree, region);
    }
}

void oriel_attachments_close(oriel_attachments_t *attachments)
{
    uint64_t count = 0;
    pthread_mutex_lock(&lock);
    close_tree(attachments, &attachments->regions, &count);
    close_tree(attachments, &attachments->empty_regions, &count);
    pthread_mutex_unlock(&lock);
    if (count > MOST_LISTED) {
        oriel_finding(ORIEL_NEVER_DETACHED, attachments->win, "and %" PRIu64 " more",
                      count - MOST_LISTED);
    }
}
