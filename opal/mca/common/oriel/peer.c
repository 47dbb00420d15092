#include "opal/mca/common/oriel/peer.h"
#include "opal/mca/common/oriel/segment_file.h"
#include "opal/mca/common/oriel/segment_owner.h"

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

/* Peers by pid. Lists grow at the head, by a release store; readers acquire the head. */
static _Atomic(oriel_peer_t *) buckets[BUCKETS];

/* Guards `openings` and every change to the buckets and the mappings. No lock is taken after it. */
static pthread_mutex_t peers_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t openings;

static _Atomic(oriel_peer_t *) *bucket_of(int32_t pid)
{
    return &buckets[(uint32_t) pid % BUCKETS];
}

static oriel_root_t *root_of(const oriel_peer_t *peer)
{
    return (oriel_root_t *) peer->root.start;
}

static bool same_card(const oriel_card_t *a, const oriel_card_t *b)
{
    return a->pid == b->pid && a->fd == b->fd && a->cookie == b->cookie;
}

/* A pid from another namespace may name any process here, and merely opening one of its devices or
 * pipes can have effects. So look before opening. */
static int open_segment(int32_t pid, int32_t owner_fd, int *fd)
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

static int verify_segment(int fd, uint64_t cookie, uint64_t least_length, uint64_t *length)
{
    oriel_segment_header_t header;
    ssize_t bytes = pread(fd, &header, sizeof header, 0);
    if (bytes < 0) {
        return EIO;
    }
    if (bytes != (ssize_t) sizeof header || header.magic != ORIEL_SEGMENT_MAGIC
        || header.cookie != cookie) {
        return ESRCH;
    }
    /* A file that is shorter than its mapping, now or later, raises SIGBUS. */
    struct stat status;
    if (header.layout_version != ORIEL_LAYOUT_VERSION || !oriel_file_keeps_its_length(fd)
        || fstat(fd, &status) != 0 || (uint64_t) status.st_size != header.length
        || header.length < least_length) {
        return EPROTO;
    }
    *length = header.length;
    return 0;
}

/* `entry->length` is the least that the segment may have. */
static int map_segment(int32_t pid, const oriel_segment_entry_t *entry, oriel_mapping_t *mapping)
{
    int fd = -1;
    int error = open_segment(pid, entry->fd, &fd);
    if (error != 0) {
        return error;
    }
    uint64_t length;
    error = verify_segment(fd, entry->cookie, entry->length, &length);
    if (error == 0) {
        void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (start == MAP_FAILED) {
            error = errno;
        } else {
            if (entry->kind != ORIEL_SEGMENT_WINDOW) {
                madvise(start, length, MADV_DONTFORK);
            }
            /* A core dump would fill the owner's holes. */
            madvise(start, length, MADV_DONTDUMP);
            *mapping = (oriel_mapping_t){start, entry->owner_start, length};
        }
    }
    close(fd);
    return error;
}

static oriel_mapping_t own_mapping(const oriel_segment_entry_t *entry)
{
    return (oriel_mapping_t){(char *) (uintptr_t) entry->owner_start, entry->owner_start,
                             entry->length};
}

static int map_root(oriel_peer_t *peer)
{
    if (peer->is_self) {
        peer->root = own_mapping(&oriel_segment_root()->entries[0]);
        return 0;
    }
    oriel_segment_entry_t entry = {
        .fd = peer->card.fd, .length = sizeof(oriel_root_t), .cookie = peer->card.cookie};
    int error = map_segment(peer->card.pid, &entry, &peer->root);
    if (error == 0) {
        peer->root.owner_start = root_of(peer)->entries[0].owner_start;
    }
    return error;
}

static int find_or_add_peer(const oriel_card_t *card, bool is_self, oriel_peer_t **found)
{
    oriel_peer_t *first = atomic_load_explicit(bucket_of(card->pid), memory_order_relaxed);
    for (oriel_peer_t *peer = first; peer != NULL; peer = peer->next_in_bucket) {
        if (same_card(&peer->card, card)) {
            *found = peer;
            return 0;
        }
    }

    oriel_peer_t *peer = calloc(1, sizeof *peer);
    if (peer == NULL) {
        return ENOMEM;
    }
    peer->card = *card;
    peer->is_self = is_self;
    peer->next_in_bucket = first;
    int error = map_root(peer);
    if (error != 0) {
        free(peer);
        return error;
    }
    atomic_store_explicit(bucket_of(card->pid), peer, memory_order_release);
    *found = peer;
    return 0;
}

static const oriel_mapping_t *find_or_add_mapping(oriel_peer_t *peer, uint32_t segment)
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
    oriel_segment_entry_t entry = root_of(peer)->entries[segment];
    if (segment == 0) {
        *mapping = peer->root;
    } else if (peer->is_self) {
        *mapping = own_mapping(&entry);
    } else if (map_segment(peer->card.pid, &entry, mapping) != 0) {
        return NULL;
    }
    atomic_fetch_or_explicit(&group->mapped, bit, memory_order_release);
    return mapping;
}

int oriel_peer_open(const oriel_card_t *card, oriel_peer_t **peer)
{
    oriel_card_t own_card;
    int error = oriel_segment_card(&own_card);
    if (error != 0) {
        return error;
    }
    pthread_mutex_lock(&peers_lock);
    error = find_or_add_peer(card, same_card(card, &own_card), peer);
    if (error == 0) {
        atomic_store_explicit(&(*peer)->last_opened, ++openings, memory_order_relaxed);
    }
    pthread_mutex_unlock(&peers_lock);
    return error;
}

static void unmap_segments(oriel_peer_t *peer, bool only_data)
{
    for (uint32_t segment = 1; segment < ORIEL_SEGMENTS_MAX; segment++) {
        oriel_mapping_group_t *group = peer->groups[segment / ORIEL_MAPPING_GROUP];
        uint32_t slot = segment % ORIEL_MAPPING_GROUP;
        if (group != NULL && (group->mapped >> slot & 1)
            && (!only_data || root_of(peer)->entries[segment].kind != ORIEL_SEGMENT_CONTROL)) {
            group->mapped &= ~(UINT32_C(1) << slot);
            munmap(group->mappings[slot].start, group->mappings[slot].length);
        }
    }
}

void oriel_peer_unmap_data(oriel_peer_t *peer)
{
    pthread_mutex_lock(&peers_lock);
    unmap_segments(peer, true);
    pthread_mutex_unlock(&peers_lock);
}

/* Not by /proc, which may hide a process that is alive. */
bool oriel_peer_has_gone(const oriel_peer_t *peer)
{
    return kill(peer->card.pid, 0) != 0 && errno == ESRCH;
}

static void unlist(const oriel_peer_t *peer)
{
    oriel_peer_t *before = *bucket_of(peer->card.pid);
    if (before == peer) {
        *bucket_of(peer->card.pid) = peer->next_in_bucket;
        return;
    }
    while (before->next_in_bucket != peer) {
        before = before->next_in_bucket;
    }
    before->next_in_bucket = peer->next_in_bucket;
}

void oriel_peer_close(oriel_peer_t *peer)
{
    pthread_mutex_lock(&peers_lock);
    unlist(peer);
    pthread_mutex_unlock(&peers_lock);
    unmap_segments(peer, false);
    munmap(peer->root.start, peer->root.length);
    for (size_t i = 0; i < ORIEL_SEGMENTS_MAX / ORIEL_MAPPING_GROUP; i++) {
        free(peer->groups[i]);
    }
    free(peer);
}

oriel_peer_t *oriel_peer_with_pid(int32_t pid)
{
    oriel_peer_t *latest = NULL;
    uint64_t latest_opening = 0;
    for (oriel_peer_t *peer = atomic_load_explicit(bucket_of(pid), memory_order_acquire);
         peer != NULL; peer = peer->next_in_bucket) {
        uint64_t opening = atomic_load_explicit(&peer->last_opened, memory_order_relaxed);
        if (peer->card.pid == pid && opening > latest_opening) {
            latest = peer;
            latest_opening = opening;
        }
    }
    return latest;
}

const oriel_card_t *oriel_peer_card(const oriel_peer_t *peer)
{
    return &peer->card;
}

uint64_t oriel_peer_cookie_address(const oriel_peer_t *peer)
{
    return peer->root.owner_start + offsetof(oriel_root_t, header.cookie);
}

_Atomic uint64_t *oriel_peer_doorbell(const oriel_peer_t *peer)
{
    return &root_of(peer)->doorbell;
}

const oriel_mapping_t *oriel_peer_map(oriel_peer_t *peer, uint32_t segment)
{
    if (segment >= ORIEL_SEGMENTS_MAX
        || segment >= atomic_load_explicit(&root_of(peer)->count, memory_order_acquire)) {
        return NULL;
    }
    pthread_mutex_lock(&peers_lock);
    const oriel_mapping_t *mapping = find_or_add_mapping(peer, segment);
    pthread_mutex_unlock(&peers_lock);
    return mapping;
}
