/* Gives a forked child its own snapshot of MPI_Alloc_mem memory.
 *
 * Segments are shared mappings, which fork does not copy on write. So the parent copies the
 * resident pages of its live blocks to private memory just before the fork, and the child moves
 * that over the segments. What another thread or rank writes during the copy may or may not be in
 * it. `system`, `posix_spawn` and `vfork` run no fork handlers, and so copy nothing.
 *
 * Without a copy the child maps the segments' files privately: its writes stay its own, but the
 * pages that it has not written follow the parent's. The first copy that does not fit gives a
 * warning.
 *
 * Mappings are changed by bare system calls. Open MPI and other libraries hook libc's functions,
 * and a hook may want a lock whose holder the child does not have.
 */
#include "opal/mca/common/oriel/alloc/heap.h"

#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* A node's ranks tend to fork together, and each would find room for its own copy. So they ask
     * again after this many bytes. */
    BYTES_PER_CHECK = 4 << 20,
    /* Left for the fork itself and what follows it, unless the copy is smaller still. */
    SPARE_BYTES = 32 << 20,
};

typedef struct {
    int fd;
    char *start;
    size_t length;
    size_t resident; /* bytes of live blocks */
    char *copy;      /* of the whole length; NULL if nothing is copied */
} segment_t;

typedef struct {
    bool is_forking;
    bool is_complete;
    size_t resident, copied, next_check;
    size_t count;
    segment_t segments[ORIEL_SEGMENTS_MAX];
} snapshot_t;

/* Fork handlers take no argument. The locks that they hold guard these. */
static snapshot_t snapshot;
static bool makes_copies, has_warned;

static char *map(char *address, size_t length, int protection, int flags, int fd)
{
    flags |= MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    long mapped = syscall(SYS_mmap, address, length, protection, flags, fd, (off_t) 0);
    return mapped != -1 ? (char *) mapped : NULL;
}

typedef bool extent_visitor_t(segment_t *segment, size_t offset, size_t end);

/* The end of the pages from `offset` on that are all in use, or all free. */
static size_t skip_pages(const segment_t *segment, size_t offset, bool in_use)
{
    while (offset < segment->length) {
        size_t used = oriel_pools_used_at(segment->start + offset);
        if ((used != 0) != in_use) {
            break;
        }
        offset += in_use ? used : oriel_page_size();
    }
    return offset;
}

/* Visits the pages that are in use and have been touched, until `visit` returns false. */
static bool visit_resident(segment_t *segment, extent_visitor_t *visit)
{
    /* The search for a hole goes page by page, so its result is kept for the next blocks. */
    size_t offset = 0, end = 0, hole = 0;
    while (offset < segment->length) {
        if (offset >= end) {
            offset = skip_pages(segment, end, false);
            end = skip_pages(segment, offset, true);
        } else if (offset >= hole) {
            off_t data = lseek(segment->fd, (off_t) offset, SEEK_DATA);
            if (data < 0) {
                return errno == ENXIO;
            }
            hole = (size_t) data < end ? (size_t) lseek(segment->fd, data, SEEK_HOLE) : 0;
            offset = (size_t) data < end ? (size_t) data : end;
        } else {
            size_t stop = hole < end ? hole : end;
            if (!visit(segment, offset, stop)) {
                return false;
            }
            offset = stop;
        }
    }
    return true;
}

static bool count_extent(segment_t *segment, size_t offset, size_t end)
{
    segment->resident += end - offset;
    snapshot.resident += end - offset;
    return true;
}

static bool rest_fits(void)
{
    if (snapshot.copied < snapshot.next_check) {
        return true;
    }
    snapshot.next_check = snapshot.copied + BYTES_PER_CHECK;
    size_t total = snapshot.resident > snapshot.copied ? snapshot.resident : snapshot.copied;
    size_t spare = total < SPARE_BYTES ? total : SPARE_BYTES;
    return oriel_memory_has_room(total - snapshot.copied + spare);
}

/* From the file, since the program may have protected its mapping. */
static bool copy_extent(segment_t *segment, size_t offset, size_t end)
{
    while (offset < end) {
        size_t size = end - offset < BYTES_PER_CHECK ? end - offset : BYTES_PER_CHECK;
        ssize_t got =
            rest_fits() ? pread(segment->fd, segment->copy + offset, size, (off_t) offset) : -1;
        if (got <= 0) {
            return false;
        }
        offset += (size_t) got;
        snapshot.copied += (size_t) got;
    }
    return true;
}

static bool copy_segment(segment_t *segment)
{
    if (segment->resident == 0) {
        return true;
    }
    segment->copy = map(NULL, segment->length, PROT_READ | PROT_WRITE, 0, -1);
    if (segment->copy == NULL) {
        return false;
    }
    /* Each lone page would become a huge one. */
    syscall(SYS_madvise, segment->copy, segment->length, MADV_NOHUGEPAGE);
    return visit_resident(segment, copy_extent);
}

static bool copy_segments(void)
{
    bool is_going_well = true;
    for (size_t i = 0; i < snapshot.count; i++) {
        is_going_well &= visit_resident(&snapshot.segments[i], count_extent);
    }
    for (size_t i = 0; i < snapshot.count && is_going_well; i++) {
        is_going_well = copy_segment(&snapshot.segments[i]);
    }
    return is_going_well;
}

static void drop_copies(void)
{
    for (size_t i = 0; i < snapshot.count; i++) {
        segment_t *segment = &snapshot.segments[i];
        if (segment->copy != NULL) {
            syscall(SYS_munmap, segment->copy, segment->length);
            segment->copy = NULL;
        }
    }
}

static void warn_of_missing_copy(void)
{
    if (!has_warned) {
        has_warned = true;
        dprintf(
            STDERR_FILENO,
            "Oriel: process %d forks, and a copy of its %zu KiB of MPI_Alloc_mem memory does "
            "not fit in memory or in `ulimit -v`. The child's writes stay its own, but in pages "
            "that it has not written it may see the parent's later writes, and zeros once the "
            "parent frees them. `--mca mpool_oriel_fork_copy 0` accepts that.\n",
            (int) getpid(), snapshot.resident >> 10);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a visitor. */
static void list_segment(void *context, int fd, char *start, size_t length)
{
    (void) context;
    snapshot.segments[snapshot.count++] = (segment_t){.fd = fd, .start = start, .length = length};
}

/* A child's memory is private already, so the kernel serves a grandchild. */
static void before_fork(void)
{
    if (oriel_segments_inherited) {
        return;
    }
    oriel_pools_lock();
    oriel_segments_lock();
    snapshot.is_forking = true;
    snapshot.count = snapshot.resident = snapshot.copied = snapshot.next_check = 0;
    oriel_segments_visit(ORIEL_SEGMENT_DATA, list_segment, NULL);
    snapshot.is_complete = makes_copies && copy_segments();
    if (makes_copies && !snapshot.is_complete) {
        drop_copies();
        warn_of_missing_copy();
    }
}

static void end_fork(void)
{
    snapshot.is_forking = false;
    oriel_segments_unlock();
    oriel_pools_unlock();
}

static void after_fork_in_parent(void)
{
    if (snapshot.is_forking) {
        drop_copies();
        end_fork();
    }
}

static bool make_private(const segment_t *segment)
{
    if (segment->copy != NULL) {
        return syscall(SYS_mremap, segment->copy, segment->length, segment->length,
                       MREMAP_MAYMOVE | MREMAP_FIXED, segment->start)
               != -1;
    }
    return map(segment->start, segment->length, PROT_READ | PROT_WRITE, MAP_FIXED,
               snapshot.is_complete ? -1 : segment->fd)
           != NULL;
}

/* Strict overcommit and `ulimit -d` count even private pages that are never written. The failed
 * call may have left the shared mapping, or none. */
static void make_read_only(const segment_t *segment)
{
    if (map(segment->start, segment->length, PROT_READ, MAP_FIXED, segment->fd) == NULL) {
        syscall(SYS_mprotect, segment->start, segment->length, PROT_READ);
    }
}

static void after_fork_in_child(void)
{
    static const char warning[] =
        "Oriel: the system refuses a forked child private memory in place of its parent's "
        "MPI_Alloc_mem memory. The child can only read it, and may see the parent's later "
        "writes.\n";
    if (!snapshot.is_forking) {
        return;
    }
    bool is_writable = true;
    for (size_t i = 0; i < snapshot.count; i++) {
        const segment_t *segment = &snapshot.segments[i];
        if (!make_private(segment)) {
            make_read_only(segment);
            is_writable = false;
        }
        /* It would keep the parent's pages after the parent's end. */
        close(segment->fd);
    }
    if (!is_writable) {
        (void) !write(STDERR_FILENO, warning, sizeof warning - 1);
    }
    end_fork();
}

int oriel_fork_snapshot_enable(bool copies)
{
    static bool is_enabled;
    makes_copies = copies;
    int error =
        is_enabled ? 0 : pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    is_enabled = error == 0;
    return error;
}
