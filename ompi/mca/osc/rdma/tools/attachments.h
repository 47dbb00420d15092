/* The audit's record of one window's attachments, which every release of memory is held against.
 * The memory of MPI_Win_create counts as one, until the window is freed.
 *
 * Any thread may free memory, whatever the thread level, so the records have a lock that is never
 * skipped.
 */
#ifndef ORIEL_OSC_TOOLS_ATTACHMENTS_H
#define ORIEL_OSC_TOOLS_ATTACHMENTS_H

#include <stdint.h>

#include "opal/mca/common/oriel/list.h"

/** All zeros but `win` is empty. */
typedef struct {
    const struct ompi_win_t *win;
    void *regions, *empty_regions; /* trees of tsearch */
    oriel_list_item_t in_watched;  /* while it has regions */
} oriel_attachments_t;

/** Start early: the program may keep pointers to free. Each attach covers new libraries. */
void oriel_attachments_watch(void);

/** After an attach, or a detach, that succeeded. */
void oriel_attachments_add(oriel_attachments_t *attachments, uint64_t base, uint64_t size);
void oriel_attachments_remove(oriel_attachments_t *attachments, uint64_t base);

/** Report those that a dynamic window has left, and forget them. */
void oriel_attachments_close(oriel_attachments_t *attachments);

#endif /* ORIEL_OSC_TOOLS_ATTACHMENTS_H */
