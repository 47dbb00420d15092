/* Makes Oriel's calls to libc fail, by defining those functions in the test program. Include it in
 * one file, after defining _GNU_SOURCE. Other libraries' calls, and other threads', pass through.
 *
 * A call is known by its stack and by how often that has come up since inject_begin. The first one
 * that has not failed since inject_forget fails, so repeating a scenario reaches every call, also
 * those that are not made again once they have worked.
 */
#ifndef ORIEL_TEST_INJECT_H
#define ORIEL_TEST_INJECT_H

#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* After a lasting failure the next calls fail too, so that retries and fall-backs meet it. */
enum failure { NO_FAILURE, SINGLE_FAILURE, LASTING_FAILURE };

struct injection {
    bool has_struck;
    int blocks_kept; /* that Oriel has allocated and not freed */
};

enum { STACK_DEPTH = 12, REPEATS_THAT_FAIL = 2, LASTING_CALLS = 100, SET_SIZE = 4096 };

struct set {
    int count;
    uint64_t members[SET_SIZE];
};

static _Thread_local bool is_watching;
static enum failure pending_failure;
static int failures_left;
static bool has_struck;
static struct set failed_calls, made_calls, kept_blocks;

static int place_in(const struct set *set, uint64_t member)
{
    int place = 0;
    while (place < set->count && set->members[place] != member) {
        place++;
    }
    return place;
}

/* Returns whether it is new. */
static bool add_to(struct set *set, uint64_t member)
{
    bool is_new = place_in(set, member) == set->count;
    if (is_new) {
        AT_MOST(set->count, SET_SIZE - 1);
        set->members[set->count++] = member;
    }
    return is_new;
}

/* dladdr is slow, so the last answers are kept. */
static bool is_in_library(const void *caller, const char *name)
{
    enum { ANSWERS = 1021 };
    static const void *callers[ANSWERS];
    static const char *files[ANSWERS];
    if (!is_watching) {
        return false;
    }
    size_t place = (uintptr_t) caller % ANSWERS;
    if (callers[place] != caller) {
        Dl_info library;
        callers[place] = caller;
        files[place] = dladdr(caller, &library) ? strrchr(library.dli_fname, '/') : NULL;
    }
    return files[place] && strstr(files[place], name);
}

static bool is_in_oriel(const void *caller)
{
    return is_in_library(caller, "oriel") || is_in_library(caller, "mca_osc_rdma");
}

static bool is_untried(void)
{
    void *frames[STACK_DEPTH];
    uint64_t call = 0;
    for (int i = backtrace(frames, STACK_DEPTH) - 1; i >= 0; i--) {
        call += (uintptr_t) frames[i];
        call = random_next(&call);
    }
    for (int repeat = 0; repeat < REPEATS_THAT_FAIL; repeat++) {
        if (add_to(&made_calls, call + repeat)) {
            return add_to(&failed_calls, call + repeat);
        }
    }
    return false;
}

static bool strikes(int error)
{
    if (pending_failure != NO_FAILURE && is_untried()) {
        failures_left = pending_failure == LASTING_FAILURE ? LASTING_CALLS : 1;
        pending_failure = NO_FAILURE;
        has_struck = true;
    }
    if (failures_left == 0) {
        return false;
    }
    failures_left--;
    errno = error;
    return true;
}

static void inject_forget(void)
{
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library */
    failed_calls.count = 0;
}

static void inject_begin(enum failure failure)
{
    pending_failure = failure;
    has_struck = false;
    made_calls.count = kept_blocks.count = 0;
    is_watching = true;
}

/* The call that failed last is due again. */
static void inject_repeat(void)
{
    failed_calls.count -= has_struck;
}

/* No new failure begins before the next inject_begin. */
static void inject_no_more(void)
{
    pending_failure = NO_FAILURE;
}

/* Ends a lasting failure early. */
static void inject_relent(void)
{
    failures_left = 0;
}

static struct injection inject_end(void)
{
    is_watching = false;
    inject_relent();
    return (struct injection){has_struck, kept_blocks.count};
}

#define FROM_ORIEL is_in_oriel(__builtin_return_address(0))
#define FAILS(error) (FROM_ORIEL && strikes(error))
#define REAL(name) ((__typeof__(name) *) dlsym(RTLD_NEXT, #name))

/* dlsym allocates, so these are reached by glibc's other names for them. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static void *keep_block(void *block, bool is_oriels)
{
    if (is_oriels && block) {
        add_to(&kept_blocks, (uintptr_t) block);
    }
    return block;
}

static void drop_block(const void *block)
{
    int place = is_watching ? place_in(&kept_blocks, (uintptr_t) block) : SET_SIZE;
    if (is_watching && place < kept_blocks.count) {
        kept_blocks.members[place] = kept_blocks.members[--kept_blocks.count];
    }
}

/* NOLINTBEGIN(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name) */

void *malloc(size_t size)
{
    return FAILS(ENOMEM) ? NULL : keep_block(__libc_malloc(size), FROM_ORIEL);
}

void *calloc(size_t count, size_t size)
{
    return FAILS(ENOMEM) ? NULL : keep_block(__libc_calloc(count, size), FROM_ORIEL);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return FAILS(ENOMEM) ? NULL : keep_block(__libc_memalign(alignment, size), FROM_ORIEL);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    void *made = FAILS(ENOMEM) ? NULL : keep_block(__libc_memalign(alignment, size), FROM_ORIEL);
    if (made) {
        *block = made;
    }
    return made ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size)
{
    if (FAILS(ENOMEM)) {
        return NULL;
    }
    drop_block(block);
    return keep_block(__libc_realloc(block, size), FROM_ORIEL);
}

void free(void *block)
{
    drop_block(block);
    __libc_free(block);
}

void *mmap(void *start, size_t length, int protection, int flags, int fd, off_t offset)
{
    return FAILS(ENOMEM) ? MAP_FAILED : mmap64(start, length, protection, flags, fd, offset);
}

int memfd_create(const char *name, unsigned flags)
{
    return FAILS(EMFILE) ? -1 : REAL(memfd_create)(name, flags);
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return FAILS(EMFILE) ? -1 : open64(path, flags, mode);
}

int ftruncate(int fd, off_t length)
{
    return FAILS(EFBIG) ? -1 : ftruncate64(fd, length);
}

int fallocate(int fd, int mode, off_t offset, off_t length)
{
    return FAILS(ENOSPC) ? -1 : fallocate64(fd, mode, offset, length);
}

ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset)
{
    return FAILS(ENOMEM) ? -1 : pread64(fd, buffer, bytes, offset);
}

ssize_t readlink(const char *path, char *target, size_t size)
{
    return FAILS(ENOMEM) ? -1 : readlinkat(AT_FDCWD, path, target, size);
}

int fchmod(int fd, mode_t mode)
{
    return FAILS(ENOMEM) ? -1 : REAL(fchmod)(fd, mode);
}

int getentropy(void *buffer, size_t bytes)
{
    return FAILS(ENOSYS) ? -1 : REAL(getentropy)(buffer, bytes);
}

/* btl strict makes this call for each registration, which fails with it. */
int msync(void *start, size_t length, int flags)
{
    bool fails = is_in_library(__builtin_return_address(0), "mca_btl_strict") && strikes(ENOMEM);
    return fails ? -1 : REAL(msync)(start, length, flags);
}

/* NOLINTEND(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name) */

#endif
