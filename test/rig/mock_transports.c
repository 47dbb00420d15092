/* The other two transports. shm reaches only the window's own rank, and rdma nobody. */
#include "test/rig/rig.h"

static int create(oriel_window_t *window, struct oriel_wireup *wireup, int error)
{
    (void) window, (void) wireup;
    return error;
}

static void finalize(void)
{
}

static int add_nobody(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    (void) window, (void) rank, (void) peer;
    return MPI_ERR_OTHER;
}

static int add_self(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    oriel_local_peer_t *self = window->self;
    if (rank != window->rank) {
        return MPI_ERR_OTHER;
    }
    *peer = oriel_must_malloc(sizeof **peer);
    **peer = (oriel_peer_t){.base = self->memory.base, .control = self->control};
    oriel_lookup_init(&(*peer)->lookup, &self->segments, true, &self->control->table,
                      window->dynamic ? NULL : &self->memory, &window->stats);
    return MPI_SUCCESS;
}

static void remove_self(oriel_peer_t *peer)
{
    free(peer);
}

const oriel_transport_t oriel_shm_transport = {
    .create = create, .finalize = finalize, .add_peer = add_self, .remove_peer = remove_self};

const oriel_transport_t oriel_rdma_transport = {
    .create = create, .finalize = finalize, .add_peer = add_nobody};
