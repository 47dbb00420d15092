/* Opening a peer's segments where /proc/PID/fd does not lead to them, as between containers.
 *
 * A thread of the owner's hands their descriptors out over a Unix socket, so the owner need not be
 * in MPI. It answers only the same user, and only for a cookie, which travels by MPI alone. The
 * socket has an abstract name, which leaves nothing behind. Across network namespaces it needs a
 * name in a directory as well. Every function may be called from any thread.
 */
#ifndef ORIEL_SEGMENT_SOCKET_H
#define ORIEL_SEGMENT_SOCKET_H

#include "opal/mca/common/oriel/shmem/segment.h"

/** Fill in the card's namespaces. */
void oriel_socket_describe_process(oriel_proc_address_t *card);

/** Whether these two processes of a node cannot count on /proc. */
static inline bool oriel_socket_is_needed(const oriel_proc_address_t *a,
                                          const oriel_proc_address_t *b)
{
    return a->proc_view == 0 || a->proc_view != b->proc_view;
}

/** Serve this process's segments from now on. Returns 0 or an errno value. */
int oriel_socket_listen(const oriel_proc_address_t *own);

/** Then also under a name in `directory`, where peers' names are sought from now on. `made` is
 *  shown a name that is new. It is removed at a normal exit. */
void oriel_socket_listen_in(const oriel_proc_address_t *own, const char *directory,
                            void (*made)(const char *path));

/** Get a descriptor of the peer's segment with that cookie. Returns 0 or an errno value. */
int oriel_socket_open_segment(const oriel_proc_address_t *card, uint64_t cookie, int *fd);

/** Whether the peer, which has listened, has certainly stopped. */
bool oriel_socket_has_gone(const oriel_proc_address_t *card);

#endif /* ORIEL_SEGMENT_SOCKET_H */
