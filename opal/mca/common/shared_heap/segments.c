#include "opal/mca/common/shared_heap/segments.h"

#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Most descriptors are the program's, and so are the low ones, which it may name. */
    DESCRIPTORS_PER_SEGMENT = 4,
    LOWEST_DESCRIPTOR = 512,
    MOST_STATIC_SEGMENTS = 4,
};

heap_segment_t heap_segments[ORIEL_SHARED_HEAP_SEGMENTS];
_Atomic uint16_t *_Atomic heap_map[HEAP_LEAVES];
_Atomic oriel_shared_heap_state_t heap_state;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t segment_count;
static oriel_root_t *root;
static void (*announce_removal)(void);
static bool is_forked_child;

/* Static data is not aligned to granules, and so not in the map. It has the first segments. */
static size_t static_count;

void heap_lock(void)
{
    pthread_mutex_lock(&lock);
}

void heap_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static char *map(char *address, size_t size, int flags, int fd, size_t offset)
{
    long mapped = syscall(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                          flags | (address != NULL ? MAP_FIXED : 0), fd, offset);
    return mapped != -1 ? (char *) mapped : NULL;
}

char *heap_map_private(char *address, size_t size)
{
    return map(address, size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static char *map_granules(size_t size)
{
    char *wide = heap_map_private(NULL, size + HEAP_GRANULE);
    if (wide == NULL) {
        return NULL;
    }
    size_t before = -(uintptr_t) wide % HEAP_GRANULE;
    if (before != 0) {
        syscall(SYS_munmap, wide, before);
    }
    syscall(SYS_munmap, wide + before + size, HEAP_GRANULE - before);
    return wide + before;
}

static bool add_leaves(const char *start, size_t size)
{
    enum { BITS = HEAP_GRANULE_BITS + HEAP_LEAF_BITS };
    for (uintptr_t i = (uintptr_t) start >> BITS; i <= ((uintptr_t) start + size - 1) >> BITS;
         i++) {
        if (i < HEAP_LEAVES && heap_map[i] == NULL) {
            heap_map[i] = (void *) heap_map_private(NULL, sizeof(uint16_t) << HEAP_LEAF_BITS);
        }
        if (i >= HEAP_LEAVES || heap_map[i] == NULL) {
            return false;
        }
    }
    return true;
}

static void set_codes(const char *start, size_t size, unsigned code)
{
    uintptr_t first = (uintptr_t) start >> HEAP_GRANULE_BITS;
    for (uintptr_t granule = first; granule < first + size / HEAP_GRANULE; granule++) {
        atomic_store_explicit(&heap_map[granule >> HEAP_LEAF_BITS][granule % (1 << HEAP_LEAF_BITS)],
                              (uint16_t) code, memory_order_relaxed);
    }
}

static bool holds(const heap_segment_t *segment, const void *address, size_t length)
{
    size_t offset = (uintptr_t) address - (uintptr_t) segment->start;
    return offset < segment->size && length <= segment->size - offset;
}

heap_segment_t *heap_segment_of(const void *address)
{
    unsigned code = heap_code_of(address), index = code % HEAP_LARGE;
    if (code != 0) {
        return index != HEAP_NO_SEGMENT ? &heap_segments[index] : NULL;
    }
    for (size_t i = 0; i < static_count; i++) {
        if (holds(&heap_segments[i], address, 1)) {
            return &heap_segments[i];
        }
    }
    return NULL;
}

bool heap_is_shared(const void *address, size_t length)
{
    const heap_segment_t *segment = heap_segment_of(address);
    return segment != NULL && segment->fd >= 0 && holds(segment, address, length);
}

static uint32_t number_of(const heap_segment_t *segment)
{
    return ORIEL_SHARED_HEAP_FIRST + (uint32_t) (segment - heap_segments);
}

static void list_in_root(const heap_segment_t *segment)
{
    if (root != NULL) {
        root->entries[number_of(segment)].fd = segment->fd;
        root->entries[number_of(segment)].cookie = segment->header.cookie;
    }
}

/* Large blocks leave a quarter of the segments to the arenas, which then take such blocks too. */
static heap_segment_t *unused_segment(unsigned kind)
{
    uint64_t most = oriel_open_files_limit() / DESCRIPTORS_PER_SEGMENT;
    most = most < ORIEL_SHARED_HEAP_SEGMENTS ? most : ORIEL_SHARED_HEAP_SEGMENTS;
    if (is_forked_child || segment_count >= (kind == HEAP_LARGE ? most - most / 4 : most)) {
        return NULL;
    }
    heap_segment_t *segment = heap_segments;
    while (segment->start != NULL) {
        segment++;
    }
    return segment;
}

static int open_file(size_t length)
{
    int fd = length <= oriel_file_size_limit() ? oriel_file_create(length, 0) : -1;
    int higher = fd >= 0 ? fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR) : -1;
    if (higher < 0) {
        return fd;
    }
    close(fd);
    return higher;
}

/* Replaces the private pages at `start`. */
static heap_segment_t *share(unsigned kind, char *start, size_t size,
                             bool (*fill)(int fd, char *start, size_t size))
{
    oriel_segment_header_t header = {.magic = ORIEL_SEGMENT_MAGIC,
                                     .layout_version = ORIEL_LAYOUT_VERSION,
                                     .length = HEAP_GRANULE + size + oriel_page_size(),
                                     .owner_start = (uintptr_t) start - HEAP_GRANULE,
                                     .kind = ORIEL_SEGMENT_DATA};
    heap_segment_t *segment = unused_segment(kind);
    int fd = segment != NULL ? open_file(header.length) : -1;
    if (fd < 0) {
        return NULL;
    }
    struct stat status;
    bool has_cookie = getentropy(&header.cookie, sizeof header.cookie) == 0;
    header.cookie |= 1;
    if (!has_cookie || fstat(fd, &status) != 0
        || pwrite(fd, &header, sizeof header, 0) != sizeof header
        || (fill != NULL && !fill(fd, start, size))
        || map(start, size, MAP_SHARED, fd, HEAP_GRANULE) == NULL) {
        close(fd);
        return NULL;
    }
    *segment = (heap_segment_t){.start = start,
                                .size = size,
                                .fd = fd,
                                .inode = status.st_ino,
                                .is_large = kind == HEAP_LARGE,
                                .holds = 1,
                                .header = header};
    segment_count++;
    list_in_root(segment);
    return segment;
}

char *heap_grow(unsigned kind, size_t size)
{
    int saved_errno = errno;
    char *start = map_granules(size);
    bool is_usable = start != NULL && add_leaves(start, size);
    heap_segment_t *segment = is_usable ? share(kind, start, size, NULL) : NULL;
    if (segment != NULL) {
        set_codes(start, size, kind + (unsigned) (segment - heap_segments));
        oriel_huge_pages_as_usual(start, size);
    } else if (is_usable && kind == HEAP_ARENA) {
        set_codes(start, size, kind + HEAP_NO_SEGMENT);
        heap_state = is_forked_child ? ORIEL_HEAP_FORKED : ORIEL_HEAP_OUT_OF_SEGMENTS;
    } else if (start != NULL) {
        syscall(SYS_munmap, start, size);
        start = NULL;
    }
    errno = saved_errno;
    return start;
}

void heap_share_in_place(char *start, size_t size, bool (*fill)(int fd, char *start, size_t size))
{
    if (static_count < MOST_STATIC_SEGMENTS && share(HEAP_ARENA, start, size, fill) != NULL) {
        static_count++;
    } else {
        heap_state = ORIEL_HEAP_OUT_OF_SEGMENTS;
    }
}

bool heap_segment_has_file(const heap_segment_t *segment)
{
    struct stat status;
    return segment->fd >= 0 && fstat(segment->fd, &status) == 0 && status.st_ino == segment->inode
           && (uint64_t) status.st_size == segment->header.length;
}

size_t heap_segment_next_data(const heap_segment_t *segment, size_t *offset)
{
    off_t data = lseek(segment->fd, (off_t) (HEAP_GRANULE + *offset), SEEK_DATA);
    if (data < 0 || (size_t) data >= HEAP_GRANULE + segment->size) {
        return 0;
    }
    *offset = (size_t) data - HEAP_GRANULE;
    size_t length = (size_t) (lseek(segment->fd, data, SEEK_HOLE) - data);
    return length < segment->size - *offset ? length : segment->size - *offset;
}

/* Only a segment that was in a window can be mapped elsewhere. Its file then outlasts it, and so is
 * emptied. libc's munmap is what the registration caches watch. */
static void remove_segment(heap_segment_t *segment)
{
    char *start = segment->start;
    size_t size = segment->size;
    heap_lock();
    bool tells_others = segment->was_in_window && root != NULL;
    set_codes(start, size, 0);
    if (root != NULL) {
        root->entries[number_of(segment)].cookie = 0;
        root->removals += tells_others;
    }
    if (heap_segment_has_file(segment)) {
        close(segment->fd);
    }
    segment->start = NULL;
    segment_count--;
    heap_unlock();
    if (tells_others) {
        madvise(start, size, MADV_REMOVE);
        announce_removal();
    }
    munmap(start, size);
}

void heap_segment_drop(heap_segment_t *segment)
{
    if (--segment->holds == 0) {
        remove_segment(segment);
    }
}

void heap_segments_disown(void)
{
    for (size_t i = 0; i < ORIEL_SHARED_HEAP_SEGMENTS; i++) {
        if (heap_segments[i].start != NULL && heap_segment_has_file(&heap_segments[i])) {
            close(heap_segments[i].fd);
        }
        heap_segments[i].fd = -1;
    }
    root = NULL;
    is_forked_child = true;
    heap_state = ORIEL_HEAP_FORKED;
}

static void publish(oriel_root_t *new_root, void (*announce)(void))
{
    heap_lock();
    root = is_forked_child ? NULL : new_root;
    announce_removal = announce;
    for (size_t i = 0; i < ORIEL_SHARED_HEAP_SEGMENTS; i++) {
        if (heap_segments[i].start != NULL) {
            list_in_root(&heap_segments[i]);
        }
    }
    heap_unlock();
}

static oriel_ref_t ref(const void *address, size_t length)
{
    const heap_segment_t *segment = heap_segment_of(address);
    return segment != NULL && segment->fd >= 0 && holds(segment, address, length) ? oriel_ref_make(
               number_of(segment), (uintptr_t) address - segment->header.owner_start)
                                                                                  : 0;
}

static oriel_segment_header_t *header(uint32_t number)
{
    return &heap_segments[number - ORIEL_SHARED_HEAP_FIRST].header;
}

static bool hold(uint32_t number)
{
    heap_segment_t *segment = &heap_segments[number - ORIEL_SHARED_HEAP_FIRST];
    unsigned count = segment->holds;
    while (count != 0 && !atomic_compare_exchange_weak(&segment->holds, &count, count + 1)) {
    }
    segment->was_in_window = true;
    return count != 0;
}

static void drop(uint32_t number)
{
    heap_segment_drop(&heap_segments[number - ORIEL_SHARED_HEAP_FIRST]);
}

HEAP_EXPORT const oriel_shared_heap_t oriel_shared_heap = {
    ORIEL_LAYOUT_VERSION, publish, ref, header, hold, drop, &heap_state};
