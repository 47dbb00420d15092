#include "opal/mca/common/oriel/shmem/proc.h"
#include "opal/mca/common/oriel/shmem/segment_file.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/segment_socket.h"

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

/* Peers by cookie. Lists grow at the head, by a release store; readers acquire the head. */
static _Atomic(oriel_proc_t *) buckets[BUCKETS];

/* Guards every change to the buckets and the mappings. No lock is taken after it. */
static pthread_mutex_t peers_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic(oriel_proc_t *) *bucket_of(uint64_t cookie)
{
    return &buckets[cookie / 2 % BUCKETS];
}

static oriel_root_t *root_of(const oriel_proc_t *peer)
{
    return (oriel_root_t *) peer->root.start;
}

static bool same_card(const oriel_proc_address_t *a, const oriel_proc_address_t *b)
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
    void *start = mmap(NULL, header.length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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

static int map_segment(const oriel_proc_t *peer, uint32_t segment, int32_t owner_fd,
                       uint64_t cookie, oriel_mapping_t *mapping)
{
    if (peer->is_self) {
        *mapping = mapping_at(oriel_segment_header(segment), oriel_segment_header(segment));
        return 0;
    }
    int fd = -1;
    int error = peer->by_socket ? oriel_socket_open_segment(&peer->card, cookie, &fd)
                                : open_through_proc(peer->card.pid, owner_fd, &fd);
    if (error == 0) {
        error = map_file(fd, cookie, mapping);
        close(fd);
    }
    return error;
}

static int claim_number(oriel_proc_t *peer, uint64_t own_cookie)
{
    for (peer->own_number = 0; peer->own_number < ORIEL_PROCS_MAX; peer->own_number++) {
        uint64_t holder = 0;
        if (atomic_compare_exchange_strong(&root_of(peer)->peers[peer->own_number], &holder,
                                           own_cookie)) {
            return 0;
        }
    }
    return EUSERS;
}

static int map_root(oriel_proc_t *peer, uint64_t own_cookie)
{
    int error = map_segment(peer, 0, peer->card.fd, peer->card.cookie, &peer->root);
    if (error != 0 || peer->is_self) {
        return error;
    }
    error = peer->root.length < sizeof(oriel_root_t) ? EPROTO : claim_number(peer, own_cookie);
    if (error != 0) {
        munmap(peer->root.start, peer->root.length);
    }
    return error;
}

static int find_or_add_peer(const oriel_proc_address_t *card, const oriel_proc_address_t *own_card,
                            oriel_proc_t **found)
{
    oriel_proc_t *first = atomic_load_explicit(bucket_of(card->cookie), memory_order_relaxed);
    for (oriel_proc_t *peer = first; peer != NULL; peer = peer->next_in_bucket) {
        if (same_card(&peer->card, card)) {
            *found = peer;
            return 0;
        }
    }

    oriel_proc_t *peer = calloc(1, sizeof *peer);
    if (peer == NULL) {
        return ENOMEM;
    }
    peer->card = *card;
    peer->is_self = same_card(card, own_card);
    peer->by_socket = oriel_socket_is_needed(card, own_card);
    peer->next_in_bucket = first;
    int error = map_root(peer, own_card->cookie);
    if (error != 0) {
        free(peer);
        return error;
    }
    atomic_store_explicit(bucket_of(card->cookie), peer, memory_order_release);
    *found = peer;
    return 0;
}

static const oriel_mapping_t *find_or_add_mapping(oriel_proc_t *peer, uint32_t segment)
{
    _Atomic(oriel_mapping_group_t *) *link = &peer->groups[segment / ORIEL_MAPPING_GROUP];
    oriel_mapping_group_t *group = atomic_load_explicit(link, memory_order_relaxed);
    if (group == NULL) {
        group = calloc(1, sizeof *group);
        if (group == NULL) {
            return NULL;
        }
        atomic_store_explicit(link, group, memory_order_release);
    }

    oriel_mapping_t *mapping = &group->mappings[segment % ORIEL_MAPPING_GROUP];
    uint32_t bit = UINT32_C(1) << segment % ORIEL_MAPPING_GROUP;
    if (atomic_load_explicit(&group->mapped, memory_order_relaxed) & bit) {
        return mapping;
    }
    const oriel_segment_entry_t *entry = &root_of(peer)->entries[segment];
    uint64_t cookie = entry->cookie;
    if (segment == 0) {
        *mapping = peer->root;
    } else if (cookie == 0 || map_segment(peer, segment, entry->fd, cookie, mapping) != 0) {
        return NULL;
    }
    atomic_fetch_or_explicit(&group->mapped, bit, memory_order_release);
    return mapping;
}

int oriel_proc_open(const oriel_proc_address_t *card, oriel_proc_t **peer)
{
    oriel_proc_address_t own_card;
    int error = oriel_segment_own_address(&own_card);
    if (error != 0) {
        return error;
    }
    pthread_mutex_lock(&peers_lock);
    error = find_or_add_peer(card, &own_card, peer);
    pthread_mutex_unlock(&peers_lock);
    return error;
}

typedef enum { REMOVED_SEGMENTS, UNUSED_SEGMENTS, DATA_SEGMENTS, ALL_SEGMENTS } selection_t;

/* Mapping a segment again costs a fault for each page. So the pool's stay, in case another window
 * is made on the same block, unless address space is short. */
static bool is_selected(const oriel_proc_t *peer, uint32_t segment, const oriel_mapping_t *mapping,
                        selection_t selection)
{
    if (selection == ALL_SEGMENTS || mapping->cookie != root_of(peer)->entries[segment].cookie) {
        return true;
    }
    if (selection == REMOVED_SEGMENTS || mapping->kind == ORIEL_SEGMENT_CONTROL) {
        return false;
    }
    return selection == DATA_SEGMENTS
           || (peer->users[segment % ORIEL_USAGE_BITS] == 0 && mapping->length >= ORIEL_LARGE_BLOCK
               && (mapping->kind == ORIEL_SEGMENT_WINDOW || oriel_address_space_is_limited()));
}

static void unmap_segments(oriel_proc_t *peer, selection_t selection)
{
    for (uint32_t first = 0; first < ORIEL_SEGMENTS_MAX; first += ORIEL_MAPPING_GROUP) {
        oriel_mapping_group_t *group = peer->groups[first / ORIEL_MAPPING_GROUP];
        for (uint32_t left = group != NULL ? group->mapped : 0; left != 0; left &= left - 1) {
            uint32_t slot = (uint32_t) __builtin_ctz(left);
            const oriel_mapping_t *mapping = &group->mappings[slot];
            if (first + slot != 0 && is_selected(peer, first + slot, mapping, selection)) {
                group->mapped &= ~(UINT32_C(1) << slot);
                if (!peer->is_self) {
                    munmap(mapping->start, mapping->length);
                }
            }
        }
    }
}

/* The count is stored last, so whoever finds it current finds no mapping of a removed segment. */
static void follow_removals(oriel_proc_t *peer)
{
    uint64_t removals = root_of(peer)->removals;
    if (removals != peer->removals) {
        unmap_segments(peer, REMOVED_SEGMENTS);
        peer->removals = removals;
    }
}

static void visit_peers(void (*visit)(oriel_proc_t *peer))
{
    pthread_mutex_lock(&peers_lock);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (oriel_proc_t *peer = buckets[i]; peer != NULL; peer = peer->next_in_bucket) {
            visit(peer);
        }
    }
    pthread_mutex_unlock(&peers_lock);
}

static void announce_removal(oriel_proc_t *peer)
{
    root_of(peer)->has_stale_mappings = true;
}

void oriel_procs_announce_removal(void)
{
    visit_peers(announce_removal);
}

void oriel_procs_unmap_removed(void)
{
    oriel_segment_root()->has_stale_mappings = false;
    visit_peers(follow_removals);
}

void oriel_proc_unmap_data(oriel_proc_t *peer)
{
    pthread_mutex_lock(&peers_lock);
    unmap_segments(peer, DATA_SEGMENTS);
    pthread_mutex_unlock(&peers_lock);
}

/* Not by /proc, which may hide a process that is alive. */
bool oriel_proc_has_gone(const oriel_proc_t *peer)
{
    return peer->by_socket ? oriel_socket_has_gone(&peer->card)
                           : kill(peer->card.pid, 0) != 0 && errno == ESRCH;
}

static void unlist(const oriel_proc_t *peer)
{
    oriel_proc_t *before = *bucket_of(peer->card.cookie);
    if (before == peer) {
        *bucket_of(peer->card.cookie) = peer->next_in_bucket;
        return;
    }
    while (before->next_in_bucket != peer) {
        before = before->next_in_bucket;
    }
    before->next_in_bucket = peer->next_in_bucket;
}

void oriel_proc_close(oriel_proc_t *peer)
{
    pthread_mutex_lock(&peers_lock);
    unlist(peer);
    pthread_mutex_unlock(&peers_lock);
    for (size_t i = 0; i < ORIEL_PROCS_MAX; i++) {
        if (oriel_segment_root()->peers[i] == peer->card.cookie) {
            oriel_segment_root()->peers[i] = 0;
        }
    }
    unmap_segments(peer, ALL_SEGMENTS);
    munmap(peer->root.start, peer->root.length);
    for (size_t i = 0; i < ORIEL_SEGMENTS_MAX / ORIEL_MAPPING_GROUP; i++) {
        free(peer->groups[i]);
    }
    free(peer);
}

oriel_proc_t *oriel_proc_with_number(uint32_t number)
{
    uint64_t cookie = number < ORIEL_PROCS_MAX ? oriel_segment_root()->peers[number] : 0;
    oriel_proc_t *peer = atomic_load_explicit(bucket_of(cookie), memory_order_acquire);
    while (peer != NULL && peer->card.cookie != cookie) {
        peer = peer->next_in_bucket;
    }
    return peer;
}

const oriel_proc_address_t *oriel_proc_address(const oriel_proc_t *peer)
{
    return &peer->card;
}

uint64_t oriel_proc_cookie_address(const oriel_proc_t *peer)
{
    return peer->root.owner_start + offsetof(oriel_root_t, header.cookie);
}

_Atomic uint64_t *oriel_proc_doorbell(const oriel_proc_t *peer)
{
    return &root_of(peer)->doorbell;
}

const oriel_mapping_t *oriel_proc_map(oriel_proc_t *peer, uint32_t segment)
{
    if (segment >= ORIEL_SEGMENTS_MAX) {
        return NULL;
    }
    /* They may take the address space that this one needs. */
    if (oriel_segment_root()->has_stale_mappings) {
        oriel_procs_unmap_removed();
    }
    pthread_mutex_lock(&peers_lock);
    follow_removals(peer);
    const oriel_mapping_t *mapping = find_or_add_mapping(peer, segment);
    pthread_mutex_unlock(&peers_lock);
    return mapping;
}

const oriel_mapping_t *oriel_proc_start_using(oriel_proc_t *peer, uint32_t segment,
                                              oriel_usage_t *usage)
{
    uint64_t bit = UINT64_C(1) << segment % ORIEL_USAGE_BITS;
    pthread_mutex_lock(&peers_lock);
    peer->users[segment % ORIEL_USAGE_BITS] += !(atomic_fetch_or(usage, bit) & bit);
    pthread_mutex_unlock(&peers_lock);
    return oriel_proc_map(peer, segment);
}

void oriel_proc_stop_using(oriel_proc_t *peer, oriel_usage_t *usage)
{
    if (*usage == 0) {
        return;
    }
    pthread_mutex_lock(&peers_lock);
    for (uint64_t left = atomic_exchange(usage, 0); left != 0; left &= left - 1) {
        peer->users[__builtin_ctzll(left)]--;
    }
    unmap_segments(peer, UNUSED_SEGMENTS);
    pthread_mutex_unlock(&peers_lock);
}
