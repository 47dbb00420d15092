/* The release watch: tells a listener, the audit, of each range that the program frees or unmaps.
 *
 * Open MPI's memory hooks miss a free that keeps its pages, so this redirects every loaded object's
 * imports of free, realloc, reallocarray, munmap and mremap (see compat/linker.h). That works
 * beside any allocator. Calls inside the object that holds the allocator are not seen, nor those
 * through a pointer that was copied earlier. The redirection cannot be undone, and so it lives in
 * this library, which is never unloaded.
 */
#ifndef ORIEL_RELEASE_WATCH_H
#define ORIEL_RELEASE_WATCH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** The listener's functions run on any thread, under any lock but the allocator's, and also inside
 *  its own calls of free. They never run in a forked child. */
typedef struct {
    /** Whether it wants to hear of a release in that range. Asked before realloc and mremap. */
    bool (*cares)(uintptr_t start, size_t length);
    /** `call` releases that range. It comes before free and munmap, and after realloc and mremap.
     */
    void (*released)(uintptr_t start, size_t length, const char *call);
} oriel_release_listener_t;

extern const oriel_release_listener_t *_Atomic oriel_release_listener;

/** Listen from now on; call it again to cover the objects loaded since, which is cheap if there are
 *  none. False if some import could not be redirected. Hold no lock that the listener takes. */
bool oriel_release_watch(const oriel_release_listener_t *listener);

/** Tell the listener, if there is one, of a release. */
static inline void oriel_release_announce(const void *start, size_t length, const char *call)
{
    const oriel_release_listener_t *listener = oriel_release_listener;
    if (listener != NULL) {
        listener->released((uintptr_t) start, length, call);
    }
}

#endif /* ORIEL_RELEASE_WATCH_H */
