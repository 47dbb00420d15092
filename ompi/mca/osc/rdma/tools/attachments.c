#include "ompi/mca/osc/rdma/tools/attachments.h"

#include "ompi_config.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"
#include "ompi/mca/osc/rdma/tools/finding.h"
#include "opal/mca/common/oriel/alloc/release_watch.h"

typedef struct {
    uint64_t start, end; /* one byte for an attachment of size 0 */
    uint64_t size;
    uint64_t attaches;
    const void *site; /* of the last of them */
    bool is_freed;    /* and reported: its addresses will be freed again when they are reused */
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

static bool is_dynamic(const oriel_attachments_t *attachments)
{
    return attachments->win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC;
}

/* Mark the range's lowest region that is not yet freed, in any window, and describe it. */
static bool take_freed(uint64_t start, uint64_t end, attachment_t *copy, oriel_finding_t *finding)
{
    if (pthread_mutex_lock(&lock) != 0) {
        return false;
    }
    attachment_t *lowest = NULL;
    const oriel_attachments_t *owner = NULL;
    for (oriel_list_item_t *item = watched.first; item != NULL; item = item->next) {
        void *const *tree = &attachments_at(item)->regions;
        attachment_t *region = find_lowest(tree, start, end);
        while (region != NULL && region->is_freed) {
            region = find_lowest(tree, region->end, end);
        }
        if (region != NULL && (lowest == NULL || region->start < lowest->start)) {
            lowest = region;
            owner = attachments_at(item);
        }
    }
    if (lowest != NULL) {
        lowest->is_freed = true;
        *copy = *lowest;
        *finding =
            oriel_finding(is_dynamic(owner) ? ORIEL_FREED_WHILE_ATTACHED : ORIEL_FREED_UNDER_WINDOW,
                          owner->win, lowest->site, NULL);
    }
    pthread_mutex_unlock(&lock);
    return lowest != NULL;
}

/* Sites are found and named outside the lock: a thread that loads a library holds the dynamic
 * linker's lock while the library's constructors call free. */
static void released(uintptr_t start, size_t length, const char *call)
{
    attachment_t region;
    oriel_finding_t finding;
    for (uint64_t from = start; take_freed(from, start + length, &region, &finding);
         from = oriel_max(from, region.start)) {
        finding.sites[1] = oriel_call_site();
        oriel_finding_report(&finding, "%" PRIu64 " bytes at 0x%" PRIx64 ", by %s", region.size,
                             region.start, call);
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
    const void *site = oriel_call_site();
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
    (*node)->site = site;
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

static void close_tree(const oriel_attachments_t *attachments, void **tree)
{
    for (attachment_t *region; (region = find_lowest(tree, 0, UINT64_MAX)) != NULL;) {
        if (is_dynamic(attachments)) {
            oriel_finding_t finding =
                oriel_finding(ORIEL_NEVER_DETACHED, attachments->win, region->site, NULL);
            oriel_finding_report(&finding, "%" PRIu64 " bytes at 0x%" PRIx64, region->size,
                                 region->start);
        }
        tdelete(region, tree, compare);
        free(region);
    }
}

void oriel_attachments_close(oriel_attachments_t *attachments)
{
    pthread_mutex_lock(&lock);
    if (attachments->regions != NULL) {
        oriel_list_remove(&watched, &attachments->in_watched);
    }
    pthread_mutex_unlock(&lock);
    close_tree(attachments, &attachments->regions);
    close_tree(attachments, &attachments->empty_regions);
}
