/* Gives a forked child its own copy of the shared heap, which the kernel does not.
 *
 * These handlers are registered first. So the child's runs before any other code can write to the
 * heap, and copies it; and the parent's waits for that, still holding every lock that the other
 * handlers took. What another thread or rank writes meanwhile may or may not be in the copy.
 * `system`, `posix_spawn` and `vfork` run no handlers, and need none.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    ALWAYS_COPIED = 32 << 20, /* bytes, for which the free memory is not looked up */
    MOST_PROTECTIONS = 4096,
    FORK_STACK = 1 << 20,
    CHILD_FAILED = 127,
};

typedef struct {
    char *start;
    size_t length;
    int protection;
} protection_t;

/* Under the heap's lock, which is held across the fork. */
static int done[2]; /* a pipe, on which the child says that it has its copy */
static sigset_t signals_before;
static bool is_private; /* true in a child, whose own children the kernel serves */

static bool is_shared(const heap_segment_t *segment)
{
    return segment->start != NULL && segment->fd >= 0;
}

static void say(const char *text)
{
    (void) !write(STDERR_FILENO, text, strlen(text));
}

static void before_fork(void)
{
    sigset_t all;
    sigfillset(&all);
    heap_lock();
    pthread_sigmask(SIG_SETMASK, &all, &signals_before);
    if (is_private || pipe2(done, O_CLOEXEC) != 0) {
        done[0] = done[1] = -1;
    }
}

static void end_fork(void)
{
    sigset_t signals = signals_before;
    heap_unlock();
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

/* The read also ends if there is no child, or no longer. */
static void after_fork_in_parent(void)
{
    int saved_errno = errno;
    if (done[0] >= 0) {
        close(done[1]);
        (void) TEMP_FAILURE_RETRY(read(done[0], &(char){0}, 1));
        close(done[0]);
    }
    end_fork();
    errno = saved_errno;
}

/* What the program has changed with mprotect, which a new mapping would lose. */
static size_t list_protections(protection_t *list)
{
    FILE *mappings = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 128], *rest;
    size_t count = 0;
    while (mappings != NULL && count < MOST_PROTECTIONS
           && fgets(line, sizeof line, mappings) != NULL) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-", 4) != 0 && heap_is_shared((void *) start, end - start)) {
            list[count++] =
                (protection_t){(char *) start, end - start,
                               (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0)
                                   | (rest[3] == 'x' ? PROT_EXEC : 0)};
        }
    }
    if (mappings != NULL) {
        (void) fclose(mappings);
    }
    return count;
}

static uint64_t resident_bytes(const heap_segment_t *segment)
{
    struct stat status;
    return is_shared(segment) && heap_segment_has_file(segment) && fstat(segment->fd, &status) == 0
               ? (uint64_t) status.st_blocks * S_BLKSIZE
               : 0;
}

static bool copy_from_file(const heap_segment_t *segment)
{
    size_t offset = 0, length;
    if (heap_map_private(segment->start, segment->size) == NULL) {
        return false;
    }
    while ((length = heap_segment_next_data(segment, &offset)) != 0) {
        size_t first = heap_round_up((uintptr_t) segment->start + offset, HEAP_GRANULE);
        size_t last = ((uintptr_t) segment->start + offset + length) & -HEAP_GRANULE;
        if (first < last) {
            syscall(SYS_madvise, first, last - first, MADV_HUGEPAGE);
        }
        syscall(SYS_madvise, segment->start + offset, length, MADV_POPULATE_WRITE);
        for (size_t end = offset + length; offset < end;) {
            ssize_t got = pread(segment->fd, segment->start + offset, end - offset,
                                (off_t) (HEAP_GRANULE + offset));
            if (got <= 0) {
                return false;
            }
            offset += (size_t) got;
        }
    }
    return true;
}

/* For a program that has closed the descriptor. Reading fills the parent's holes. */
static bool copy_from_memory(const heap_segment_t *segment)
{
    char *copy = heap_map_private(NULL, segment->size);
    if (copy == NULL || syscall(SYS_mprotect, segment->start, segment->size, PROT_READ) != 0) {
        return false;
    }
    memcpy(copy, segment->start, segment->size);
    return syscall(SYS_mremap, copy, segment->size, segment->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   segment->start)
           != -1;
}

static bool map_file_privately(const heap_segment_t *segment)
{
    return syscall(SYS_mmap, segment->start, segment->size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, segment->fd, HEAP_GRANULE)
           != -1;
}

bool heap_shows_parent;

/* Mappings are changed by bare system calls: a hook on libc's may want a lock whose holder the
 * child does not have. A copy that does not fit would wake the OOM killer, perhaps for a rank. */
static bool make_private(const heap_segment_t *segment)
{
    uint64_t bytes = resident_bytes(segment);
    if (heap_large_is_kept(segment)) {
        return heap_map_private(segment->start, segment->size) != NULL;
    }
    if (!heap_segment_has_file(segment)) {
        return copy_from_memory(segment);
    }
    if (bytes <= ALWAYS_COPIED || oriel_memory_has_room(bytes + ALWAYS_COPIED)) {
        return copy_from_file(segment);
    }
    if (!heap_shows_parent) {
        heap_shows_parent = true;
        say("Oriel: a forked child's copy of the shared heap does not fit in memory. The child's "
            "writes stay its own, but in pages that it has not written it may see its parent's "
            "later writes. Run without --shared-heap if the child reads them.\n");
    }
    return map_file_privately(segment);
}

static void copy_heap(void)
{
    static protection_t protections[MOST_PROTECTIONS];
    if (done[0] < 0) {
        say("Oriel: a fork on the shared heap needs two free descriptors; raise ulimit -n.\n");
        _exit(CHILD_FAILED);
    }
    close(done[0]);
    size_t count = list_protections(protections);
    /* Large blocks last, since they are the least harm to leave uncopied. */
    for (int large = 0; large <= 1; large++) {
        for (size_t i = 0; i < ORIEL_SHARED_HEAP_SEGMENTS; i++) {
            const heap_segment_t *segment = &heap_segments[i];
            if (is_shared(segment) && segment->is_large == large && !make_private(segment)) {
                say("Oriel: the system refuses a forked child its copy of the shared heap.\n");
                _exit(CHILD_FAILED);
            }
        }
    }
    (void) !write(done[1], "", 1);
    close(done[1]);
    for (size_t i = 0; i < count; i++) {
        syscall(SYS_mprotect, protections[i].start, protections[i].length,
                protections[i].protection);
    }
    heap_segments_disown();
    is_private = true;
}

static void after_fork_in_child(void)
{
    int saved_errno = errno;
    if (!is_private) {
        copy_heap();
    }
    end_fork();
    errno = saved_errno;
}

bool heap_fork_start(void)
{
    return pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

static _Thread_local pid_t forked;

static void call_next_fork(void)
{
    static pid_t (*_Atomic next_fork)(void);
    if (next_fork == NULL) {
        next_fork = (pid_t(*)(void)) dlsym(RTLD_NEXT, "fork");
    }
    forked = next_fork();
}

/* On a stack in the heap, such as a coroutine's, parent and child would overwrite each other's
 * frames until the copy is made. */
HEAP_EXPORT pid_t fork(void)
{
    if (!heap_is_shared(__builtin_frame_address(0), 1)) {
        call_next_fork();
        return forked;
    }
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = heap_map_private(NULL, FORK_STACK), .ss_size = FORK_STACK};
    there.uc_link = &here;
    if (there.uc_stack.ss_sp == NULL) {
        return -1;
    }
    makecontext(&there, call_next_fork, 0);
    swapcontext(&here, &there);
    syscall(SYS_munmap, there.uc_stack.ss_sp, (size_t) FORK_STACK);
    return forked;
}

/* A thread's descriptor lies in its stack, and fork writes to the child's before any handler runs.
 * So a thread that is offered a stack in the heap gets one of that size from the system. */
HEAP_EXPORT int pthread_attr_setstack(pthread_attr_t *attributes, void *stack, size_t size)
{
    if (heap_is_shared(stack, size)) {
        return pthread_attr_setstacksize(attributes, size);
    }
    int (*next)(pthread_attr_t *, void *, size_t) =
        (int (*)(pthread_attr_t *, void *, size_t)) dlsym(RTLD_NEXT, "pthread_attr_setstack");
    return next(attributes, stack, size);
}
