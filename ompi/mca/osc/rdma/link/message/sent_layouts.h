/* Which layouts a remote has in its slots. The origin alone decides what replaces what. */
#ifndef ORIEL_SENT_LAYOUTS_H
#define ORIEL_SENT_LAYOUTS_H

#include "ompi/mca/osc/rdma/core/serve.h"

/** All zeros is empty. */
typedef struct oriel_sent_layouts {
    uint64_t clock;
    struct {
        uint64_t serial, last_use;
    } slots[ORIEL_LAYOUT_SLOTS];
} oriel_sent_layouts_t;

/** Give the layout a slot. True if it is there already; otherwise the caller sends it. */
bool oriel_sent_layouts_place(oriel_sent_layouts_t *sent, const oriel_layout_t *layout, int *slot);

/** For when some may not have arrived. NULL is ignored. */
void oriel_sent_layouts_forget(oriel_sent_layouts_t *sent);

#endif /* ORIEL_SENT_LAYOUTS_H */
