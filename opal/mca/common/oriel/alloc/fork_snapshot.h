/* Gives a forked child its own snapshot of MPI_Alloc_mem memory, as it has of malloc's.
 *
 * Segments are shared mappings, which fork does not copy on write. So the parent copies the
 * resident pages of its live blocks to private memory just before the fork, and the child moves
 * that over the segments. What another thread or rank writes during the copy may or may not be in
 * it. `system`, `posix_spawn` and `vfork` run no fork handlers, and so copy nothing.
 *
 * Without a copy the child maps the segments' files privately: its writes stay its own, but the
 * pages that it has not written follow the parent's.
 */
#ifndef ORIEL_FORK_SNAPSHOT_H
#define ORIEL_FORK_SNAPSHOT_H

#include <stdbool.h>

/** From now until the process exits. If `copies`, the first copy that does not fit in memory gives
 *  a warning. Call it before there are blocks, from one thread. Returns 0 or an errno value. */
int oriel_fork_snapshot_enable(bool copies);

#endif /* ORIEL_FORK_SNAPSHOT_H */
