#include "ompi/mca/osc/rdma/link/message/sent_layouts.h"

/* Large layouts share a few slots, which bounds what they cost the target. */
enum { SMALL_NODES = 1024, LARGE_SLOTS = 4 };

bool oriel_sent_layouts_place(oriel_sent_layouts_t *sent, const oriel_layout_t *layout, int *slot)
{
    bool large = layout->node_count > SMALL_NODES;
    int end = large ? LARGE_SLOTS : ORIEL_LAYOUT_SLOTS;
    int chosen = large ? 0 : LARGE_SLOTS;
    bool found = false;
    for (int i = chosen; i < end && !found; i++) {
        found = sent->slots[i].serial == layout->serial;
        if (found || sent->slots[i].last_use < sent->slots[chosen].last_use) {
            chosen = i;
        }
    }
    sent->slots[chosen].serial = layout->serial;
    sent->slots[chosen].last_use = ++sent->clock;
    *slot = chosen;
    return found;
}

void oriel_sent_layouts_forget(oriel_sent_layouts_t *sent)
{
    if (sent != NULL) {
        *sent = (oriel_sent_layouts_t){0};
    }
}
