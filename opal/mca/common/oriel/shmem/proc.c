#include "opal/mca/common/oriel/shmem/proc.h"
#include "opal/mca/common/oriel/shmem/huge_pages.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/segment_socket.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/common/oriel/debug.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUCKETS = 256 };

/* Procs by cookie. Lists grow at the head, by a release store; readers acquire the head. */
static _Atomic(oriel_proc_t *) buckets[BUCKETS];

/* Guards every change to the buckets and the mappings. No lock is taken after it. */
static pthread_mutex_t procs_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic(oriel_proc_t *) *bucket_of(uint64_t cookie)
{
    return &buckets[cookie / 2 % BUCKETS];
}

static bool same_address(const oriel_proc_address_t *a, const oriel_proc_address_t *b)
{
    return a->pid == b->pid && a->fd == b->fd && a->cookie == b->cookie;
}

/* A pid from another namespace may name any process here, and merely opening one of its devices or
 * pipes can have effects. So look before opening. */
static int open_through_proc(int32_t pid, int32_t owner_fd, int *fd)
{
    char path[64], target[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int) pid, (int) owner_fd);
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0) {
        return errno;
    }
    target[length] = '\0';
    if (!oriel_file_link_is_ours(target)) {
        return ESRCH;
    }
    *fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return *fd < 0 ? errno : 0;
}

static int read_header(int fd, uint64_t cookie, oriel_segment_header_t *header)
{
    ssize_t bytes = pread(fd, header, sizeof *header, 0);
    if (bytes < 0) {
        return EIO;
    }
    if (bytes != (ssize_t) sizeof *header || header->magic != ORIEL_SEGMENT_MAGIC
        || header->cookie != cookie) {
        return ESRCH;
    }
    /* A file that is shorter than its mapping, now or later, raises SIGBUS. */
    struct stat status;
    if (header->layout_version != ORIEL_LAYOUT_VERSION || !oriel_file_keeps_its_length(fd)
        || fstat(fd, &status) != 0 || (uint64_t) status.st_size != header->length) {
        return EPROTO;
    }
    return 0;
}

static oriel_mapping_t mapping_at(void *start, const oriel_segment_header_t *header)
{
    return (oriel_mapping_t){start, header->owner_start, header->length, header->cookie,
                             (oriel_segment_kind_t) header->kind};
}

static int map_file(int fd, uint64_t cookie, oriel_mapping_t *mapping)
{
    oriel_segment_header_t header;
    int error = read_header(fd, cookie, &header);
    if (error != 0) {
        return error;
    }
    void *hint = header.length >= ORIEL_LARGE_BLOCK ? oriel_huge_pages_hint(header.length) : NULL;
    void *start = mmap(hint, header.length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) {
        return errno;
    }
    if (header.kind != ORIEL_SEGMENT_WINDOW) {
        madvise(start, header.length, MADV_DONTFORK);
    }
    /* A core dump would fill the owner's holes. */
    madvise(start, header.length, MADV_DONTDUMP);
    *mapping = mapping_at(start, &header);
    return 0;
}

static int map_segment(const oriel_proc_t *proc, uint32_t segment, int32_t owner_fd,
                       uint64_t cookie, oriel_mapping_t *mapping)
{
    if (proc->is_self) {
        const oriel_segment_header_t *header = oriel_segment_header(segment);
        *mapping = mapping_at((void *) (uintptr_t) header->owner_start, header);
        return 0;
    }
    int fd = -1;
    int error = proc->by_socket ? oriel_socket_open_segment(&proc->address, cookie, &fd)
                                : open_through_proc(proc->address.pid, owner_fd, &fd);
    if (error == 0) {
        error = map_file(fd, cookie, mapping);
        close(fd);
    }
    return error;
}

static int claim_number(oriel_proc_t *proc, uint64_t own_cookie)
{
    for (proc->own_number = 0; proc->own_number < ORIEL_PROCS_MAX; proc->own_number++) {
        uint64_t holder = 0;
        if (atomic_compare_exchange_strong(&oriel_proc_root(proc)->procs[proc->own_number], &holder,
                                           own_cookie)) {
            return 0;
        }
    }
    return EUSERS;
}

static int map_root(oriel_proc_t *proc, uint64_t own_cookie)
{
    int error = map_segment(proc, 0, proc->address.fd, proc->address.cookie, &proc->root);
    if (error != 0 || proc->is_self) {
        return error;
    }
    error = proc->root.length < sizeof(oriel_root_t) ? EPROTO : claim_number(proc, own_cookie);
    if (error != 0) {
        munmap(proc->root.start, proc->root.length);
    }
    return error;
}

static int find_or_add_proc(const oriel_proc_address_t *address,
                            const oriel_proc_address_t *own_address, oriel_proc_t **found)
{
    oriel_proc_t *first = atomic_load_explicit(bucket_of(address->cookie), memory_order_relaxed);
    for (oriel_proc_t *proc = first; proc != NULL; proc = proc->next_in_bucket) {
        if (same_address(&proc->address, address)) {
            *found = proc;
            return 0;
        }
    }

    oriel_proc_t *proc = calloc(1, sizeof *proc);
    if (proc == NULL) {
        return ENOMEM;
    }
    proc->address = *address;
    proc->is_self = same_address(address, own_address);
    proc->by_socket = oriel_socket_is_needed(address, own_address);
    proc->next_in_bucket = first;
    int error = map_root(proc, own_address->cookie);
    if (error != 0) {
        free(proc);
        return error;
    }
    atomic_store_explicit(bucket_of(address->cookie), proc, memory_order_release);
    *found = proc;
    return 0;
}

static const oriel_mapping_t *find_or_add_mapping(oriel_proc_t *proc, uint32_t segment)
{
    _Atomic(oriel_mapping_block_t *) *link = &proc->blocks[segment / ORIEL_MAPPINGS_PER_BLOCK];
    oriel_mapping_block_t *block = atomic_load_explicit(link, memory_order_relaxed);
    if (block == NULL) {
        block = calloc(1, sizeof *block);
        if (block == NULL) {
            return NULL;
        }
        atomic_store_explicit(link, block, memory_order_release);
    }

    oriel_mapping_t *mapping = &block->mappings[segment % ORIEL_MAPPINGS_PER_BLOCK];
    uint32_t bit = UINT32_C(1) << segment % ORIEL_MAPPINGS_PER_BLOCK;
    if (atomic_load_explicit(&block->mapped, memory_order_relaxed) & bit) {
        return mapping;
    }
    const oriel_segment_entry_t *entry = &oriel_proc_root(proc)->entries[segment];
    uint64_t cookie = entry->cookie;
    if (segment == 0) {
        *mapping = proc->root;
    } else if (cookie == 0 || map_segment(proc, segment, entry->fd, cookie, mapping) != 0) {
        return NULL;
    }
    atomic_fetch_or_explicit(&block->mapped, bit, memory_order_release);
    return mapping;
}

int oriel_proc_open(const oriel_proc_address_t *address, oriel_proc_t **proc)
{
    oriel_proc_address_t own_address;
    int error = oriel_segment_own_address(&own_address);
    if (error != 0) {
        return error;
    }
    pthread_mutex_lock(&procs_lock);
    error = find_or_add_proc(address, &own_address, proc);
    pthread_mutex_unlock(&procs_lock);
    return error;
}

typedef enum { REMOVED_SEGMENTS, UNUSED_SEGMENTS, DATA_SEGMENTS, ALL_SEGMENTS } selection_t;

/* Mapping a segment again costs a fault for each page. So the pool's stay, in case another window
 * is made on the same block, unless address space is short. */
static bool is_selected(const oriel_proc_t *proc, uint32_t segment, const oriel_mapping_t *mapping,
                        selection_t selection)
{
    if (selection == ALL_SEGMENTS
        || mapping->cookie != oriel_proc_root(proc)->entries[segment].cookie) {
        return true;
    }
    if (selection == REMOVED_SEGMENTS || mapping->kind == ORIEL_SEGMENT_CONTROL) {
        return false;
    }
    return selection == DATA_SEGMENTS
           || (proc->users[segment % ORIEL_SEGMENT_SET_BITS] == 0
               && mapping->length >= ORIEL_LARGE_BLOCK
               && (mapping->kind == ORIEL_SEGMENT_WINDOW || oriel_address_space_is_limited()));
}

static void unmap_segments(oriel_proc_t *proc, selection_t selection)
{
    for (uint32_t first = 0; first < ORIEL_SEGMENTS_MAX; first += ORIEL_MAPPINGS_PER_BLOCK) {
        oriel_mapping_block_t *block = proc->blocks[first / ORIEL_MAPPINGS_PER_BLOCK];
        for (uint32_t left = block != NULL ? block->mapped : 0; left != 0; left &= left - 1) {
            uint32_t slot = (uint32_t) __builtin_ctz(left);
            const oriel_mapping_t *mapping = &block->mappings[slot];
            if (first + slot != 0 && is_selected(proc, first + slot, mapping, selection)) {
                block->mapped &= ~(UINT32_C(1) << slot);
                if (!proc->is_self) {
                    munmap(mapping->start, mapping->length);
                }
            }
        }
    }
}

/* The count is stored last, so whoever finds it current finds no mapping of a removed segment. */
static void follow_removals(oriel_proc_t *proc)
{
    uint64_t removals = oriel_proc_root(proc)->removals;
    if (removals != proc->removals) {
        unmap_segments(proc, REMOVED_SEGMENTS);
        proc->removals = removals;
    }
}

static void visit_procs(void (*visit)(oriel_proc_t *proc))
{
    pthread_mutex_lock(&procs_lock);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (oriel_proc_t *proc = buckets[i]; proc != NULL; proc = proc->next_in_bucket) {
            visit(proc);
        }
    }
    pthread_mutex_unlock(&procs_lock);
}

static void announce_removal(oriel_proc_t *proc)
{
    oriel_proc_root(proc)->has_stale_mappings = true;
}

void oriel_procs_announce_removal(void)
{
    visit_procs(announce_removal);
}

void oriel_procs_unmap_removed(void)
{
    oriel_segment_root()->has_stale_mappings = false;
    visit_procs(follow_removals);
}

void oriel_proc_unmap_data(oriel_proc_t *proc)
{
    pthread_mutex_lock(&procs_lock);
    unmap_segments(proc, DATA_SEGMENTS);
    pthread_mutex_unlock(&procs_lock);
}

/* Not by /proc, which may hide a process that is alive. */
bool oriel_proc_has_gone(const oriel_proc_t *proc)
{
    return proc->by_socket ? oriel_socket_has_gone(&proc->address)
                           : kill(proc->address.pid, 0) != 0 && errno == ESRCH;
}

static void unlist(const oriel_proc_t *proc)
{
    oriel_proc_t *before = *bucket_of(proc->address.cookie);
    if (before == proc) {
        *bucket_of(proc->address.cookie) = proc->next_in_bucket;
        return;
    }
    while (before->next_in_bucket != proc) {
        before = before->next_in_bucket;
    }
    before->next_in_bucket = proc->next_in_bucket;
}

void oriel_proc_close(oriel_proc_t *proc)
{
    ORIEL_ASSERT(!proc->is_self);
    pthread_mutex_lock(&procs_lock);
    unlist(proc);
    pthread_mutex_unlock(&procs_lock);
    for (size_t i = 0; i < ORIEL_PROCS_MAX; i++) {
        if (oriel_segment_root()->procs[i] == proc->address.cookie) {
            oriel_segment_root()->procs[i] = 0;
        }
    }
    unmap_segments(proc, ALL_SEGMENTS);
    munmap(proc->root.start, proc->root.length);
    for (size_t i = 0; i < ORIEL_SEGMENTS_MAX / ORIEL_MAPPINGS_PER_BLOCK; i++) {
        free(proc->blocks[i]);
    }
    free(proc);
}

oriel_proc_t *oriel_proc_with_number(uint32_t number)
{
    uint64_t cookie = number < ORIEL_PROCS_MAX ? oriel_segment_root()->procs[number] : 0;
    oriel_proc_t *proc = atomic_load_explicit(bucket_of(cookie), memory_order_acquire);
    while (proc != NULL && proc->address.cookie != cookie) {
        proc = proc->next_in_bucket;
    }
    return proc;
}

const oriel_proc_address_t *oriel_proc_address(const oriel_proc_t *proc)
{
    return &proc->address;
}

uint64_t oriel_proc_cookie_address(const oriel_proc_t *proc)
{
    return proc->root.owner_start + offsetof(oriel_root_t, header.cookie);
}

const oriel_mapping_t *oriel_proc_map(oriel_proc_t *proc, uint32_t segment)
{
    if (segment >= ORIEL_SEGMENTS_MAX) {
        return NULL;
    }
    /* Stale mappings may take the address space that this one needs. */
    if (oriel_segment_root()->has_stale_mappings) {
        oriel_procs_unmap_removed();
    }
    pthread_mutex_lock(&procs_lock);
    follow_removals(proc);
    const oriel_mapping_t *mapping = find_or_add_mapping(proc, segment);
    pthread_mutex_unlock(&procs_lock);
    return mapping;
}

const oriel_mapping_t *oriel_proc_start_using(oriel_proc_t *proc, uint32_t segment,
                                              oriel_segment_set_t *used)
{
    uint64_t bit = UINT64_C(1) << segment % ORIEL_SEGMENT_SET_BITS;
    pthread_mutex_lock(&procs_lock);
    proc->users[segment % ORIEL_SEGMENT_SET_BITS] += !(atomic_fetch_or(used, bit) & bit);
    pthread_mutex_unlock(&procs_lock);
    return oriel_proc_map(proc, segment);
}

void oriel_proc_stop_using(oriel_proc_t *proc, oriel_segment_set_t *used)
{
    if (*used == 0) {
        return;
    }
    pthread_mutex_lock(&procs_lock);
    for (uint64_t left = atomic_exchange(used, 0); left != 0; left &= left - 1) {
        ORIEL_ASSERT(proc->users[__builtin_ctzll(left)] > 0);
        proc->users[__builtin_ctzll(left)]--;
    }
    unmap_segments(proc, UNUSED_SEGMENTS);
    pthread_mutex_unlock(&procs_lock);
}
