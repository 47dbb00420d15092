#include "ompi/mca/osc/rdma/link/node/guests.h"

#include <stdlib.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/link/node/inbox.h"
#include "ompi/mca/osc/rdma/link/node/outbox.h"

typedef struct oriel_guest {
    oriel_proc_t *peer;
    size_t windows;
    struct oriel_guest *next;
} guest_t;

static guest_t *guests;

static guest_t *find_or_add(oriel_proc_t *peer)
{
    guest_t *guest = guests;
    while (guest != NULL && guest->peer != peer) {
        guest = guest->next;
    }
    if (guest == NULL && (guest = malloc(sizeof *guest)) != NULL) {
        *guest = (guest_t){.peer = peer, .next = guests};
        guests = guest;
    }
    return guest;
}

bool oriel_guests_admit(const oriel_window_t *window, oriel_neighbor_t *neighbor)
{
    const ompi_proc_t *process = ompi_group_peer_lookup(window->win->w_group, neighbor->rank);
    if (process->super.proc_name.jobid == OPAL_PROC_MY_NAME.jobid) {
        return true;
    }
    if ((neighbor->guest = find_or_add(neighbor->peer)) != NULL) {
        neighbor->guest->windows++;
    }
    return neighbor->guest != NULL;
}

static void give_up_departed(void)
{
    for (guest_t **link = &guests; *link != NULL;) {
        guest_t *guest = *link;
        if (guest->windows == 0 && oriel_proc_has_gone(guest->peer)
            && oriel_inbox_forget(guest->peer)) {
            oriel_outbox_forget(guest->peer);
            oriel_proc_close(guest->peer);
            *link = guest->next;
            free(guest);
        } else {
            link = &guest->next;
        }
    }
}

void oriel_guests_dismiss(const oriel_window_t *window)
{
    for (int i = 0; guests != NULL && i < window->neighbor_count; i++) {
        guest_t *guest = window->neighbors[i].guest;
        if (guest != NULL && --guest->windows == 0) {
            oriel_proc_unmap_data(guest->peer);
        }
    }
    give_up_departed();
}
