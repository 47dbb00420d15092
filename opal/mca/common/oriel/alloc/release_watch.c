#include "opal/mca/common/oriel/alloc/release_watch.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "opal/mca/common/oriel/compat/linker.h"
#include "opal/mca/common/oriel/system.h"

const oriel_release_listener_t *_Atomic oriel_release_listener;

static struct {
    void (*free)(void *block);
    void *(*realloc)(void *block, size_t size);
    size_t (*usable_size)(void *block); /* NULL if the allocator has none of its own */
    int (*munmap)(void *start, size_t length);
    void *(*mremap)(void *start, size_t length, size_t new_length, int flags, ...);
} real;

static size_t size_of(void *block)
{
    return real.usable_size != NULL ? real.usable_size(block) : 1;
}

static size_t whole_pages(size_t length)
{
    return (length + oriel_page_size() - 1) & -oriel_page_size();
}

static bool is_of_interest(uintptr_t start, size_t length)
{
    const oriel_release_listener_t *listener = oriel_release_listener;
    return listener != NULL && listener->cares(start, length);
}

static void announce_rest(uintptr_t start, size_t length, size_t kept, const char *call)
{
    if (kept < length) {
        oriel_release_announce((const void *) (start + kept), length - kept, call);
    }
}

static void watched_free(void *block)
{
    if (block != NULL && oriel_release_listener != NULL) {
        oriel_release_announce(block, size_of(block), "free");
    }
    real.free(block);
}

static void *watched_realloc(void *block, size_t size)
{
    uintptr_t start = (uintptr_t) block;
    size_t length = block != NULL ? size_of(block) : 0;
    bool of_interest = length != 0 && is_of_interest(start, length);
    void *resized = real.realloc(block, size);
    if (of_interest && (resized != NULL || size == 0)) {
        announce_rest(start, length, (uintptr_t) resized == start ? size : 0, "realloc");
    }
    return resized;
}

static void *watched_reallocarray(void *block, size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    return watched_realloc(block, size);
}

static int watched_munmap(void *start, size_t length)
{
    if ((uintptr_t) start % oriel_page_size() == 0) {
        oriel_release_announce(start, whole_pages(length), "munmap");
    }
    return real.munmap(start, length);
}

static void *watched_mremap(void *start, size_t length, size_t new_length, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *destination = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    bool of_interest = is_of_interest((uintptr_t) start, whole_pages(length));
    void *resized = real.mremap(start, length, new_length, flags, destination);
    if (of_interest && resized != MAP_FAILED) {
        announce_rest((uintptr_t) start, whole_pages(length),
                      resized == start ? whole_pages(new_length) : 0, "mremap");
    }
    return resized;
}

static void stop_in_child(void)
{
    oriel_release_listener = NULL;
}

static bool find_real_functions(void)
{
    oriel_function_t *release = oriel_imports_definition("free");
    oriel_function_t *measure = oriel_imports_definition("malloc_usable_size");
    real.free = (void (*)(void *)) release;
    real.realloc = (void *(*) (void *, size_t)) oriel_imports_definition("realloc");
    real.usable_size =
        oriel_imports_same_object(release, measure) ? (size_t(*)(void *)) measure : NULL;
    real.munmap = (int (*)(void *, size_t)) oriel_imports_definition("munmap");
    real.mremap = (void *(*) (void *, size_t, size_t, int, ...)) oriel_imports_definition("mremap");
    return real.free != NULL && real.realloc != NULL && real.munmap != NULL && real.mremap != NULL
           && pthread_atfork(NULL, NULL, stop_in_child) == 0;
}

static bool redirect(void)
{
    const oriel_redirection_t redirections[] = {
        {"free", (oriel_function_t *) real.free, (oriel_function_t *) watched_free},
        {"realloc", (oriel_function_t *) real.realloc, (oriel_function_t *) watched_realloc},
        {"reallocarray", oriel_imports_definition("reallocarray"),
         (oriel_function_t *) watched_reallocarray},
        {"munmap", (oriel_function_t *) real.munmap, (oriel_function_t *) watched_munmap},
        {"mremap", (oriel_function_t *) real.mremap, (oriel_function_t *) watched_mremap},
    };
    return oriel_imports_redirect(redirections, sizeof redirections / sizeof *redirections,
                                  (oriel_function_t *) real.free);
}

bool oriel_release_watch(const oriel_release_listener_t *listener)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long long covered;
    static bool complete;

    pthread_mutex_lock(&lock);
    oriel_release_listener = listener;
    if (covered == 0) {
        complete = find_real_functions();
    }
    unsigned long long generation = oriel_linker_load_count();
    if (complete && generation != covered) {
        complete = redirect();
    }
    covered = generation;
    bool watching = complete;
    pthread_mutex_unlock(&lock);
    return watching;
}
