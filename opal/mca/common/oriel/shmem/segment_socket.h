/* Opening another process's segments where /proc/PID/fd does not lead to them, as between
 * containers.
 *
 * A thread of the owner hands the descriptors out over a Unix socket, so the owner need not be in
 * MPI. It answers only the same user, and only for a segment's cookie, which travels by MPI alone.
 * The socket has an abstract name, which leaves nothing behind. Across network namespaces it needs
 * a name in a directory as well. Every function may be called from any thread.
 */
#ifndef ORIEL_SEGMENT_SOCKET_H
#define ORIEL_SEGMENT_SOCKET_H

#include "opal/mca/common/oriel/shmem/segment.h"

/** Fill in `proc_view` and `network` of this process's address. */
void oriel_socket_describe_process(oriel_proc_address_t *own);

/** Whether two processes of a node need sockets, because /proc may not show one the other's files.
 */
static inline bool oriel_socket_is_needed(const oriel_proc_address_t *a,
                                          const oriel_proc_address_t *b)
{
    return a->proc_view == 0 || a->proc_view != b->proc_view;
}

/** Serve this process's segments from now on. Returns 0 or an errno value. */
int oriel_socket_listen(const oriel_proc_address_t *own);

/** After oriel_socket_listen: also listen under a name in `directory`, and look for other procs'
 *  names there. If that makes a new file, `made` is called with it. A normal exit removes it. */
void oriel_socket_listen_in(const oriel_proc_address_t *own, const char *directory,
                            void (*made)(const char *path));

/** Get a descriptor of `owner`'s segment with that cookie. Returns 0 or an errno value. */
int oriel_socket_open_segment(const oriel_proc_address_t *owner, uint64_t cookie, int *fd);

/** Whether `owner`, which has been listening, has certainly stopped. */
bool oriel_socket_has_gone(const oriel_proc_address_t *owner);

#endif /* ORIEL_SEGMENT_SOCKET_H */
