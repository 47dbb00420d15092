#include "ompi/mca/osc/rdma/link/nic/peer.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"

oriel_nic_peer_t *oriel_nic_peer(oriel_window_t *window, int rank)
{
    oriel_exposure_t *exposure = window->exposure;
    oriel_nic_peer_t *peer = exposure->peers[rank];
    if (peer != NULL || (peer = aligned_alloc(_Alignof(oriel_nic_peer_t), sizeof *peer)) == NULL) {
        return peer;
    }
    peer->memory = oriel_exposure_place(exposure, rank, ORIEL_PART_MEMORY);
    peer->super = (oriel_target_t){.base = peer->memory.address,
                                   .disp_unit = oriel_window_disp_unit(window, rank),
                                   .rank = rank,
                                   .window = window,
                                   .heard = &exposure->section->signals[rank]};
    oriel_region_t fixed = {.base = peer->memory.address,
                            .length = oriel_exposure_card(exposure, rank)->memory_length};
    oriel_region_cache_init(&peer->cache, exposure, rank);
    oriel_memory_init(&peer->super.memory, window->self->peer, false, &peer->cache.head,
                      window->dynamic ? NULL : &fixed, &window->tally);
    peer->super.memory.source = &peer->cache.source;
    exposure->peers[rank] = peer;
    return peer;
}

void oriel_nic_peer_destroy(oriel_nic_peer_t *peer)
{
    if (peer != NULL) {
        oriel_region_cache_destroy(&peer->cache);
        free(peer);
    }
}

static bool has_handles(oriel_memory_t *memory, uint64_t address, uint64_t length)
{
    for (uint64_t done = 0; done < length;) {
        const oriel_view_t *view = oriel_memory_view(memory, address + done);
        if (view == NULL || view->handle == ORIEL_NO_HANDLE) {
            return false;
        }
        done = view->base + view->length - address;
    }
    return true;
}

static ORIEL_NOINLINE oriel_fitness_t fitness_with_gpu(oriel_memory_t *memory,
                                                       const oriel_buffer_t *buffer)
{
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t left = buffer->bytes; left > 0;) {
        oriel_run_t block = oriel_cursor_next_block(&cursor, left);
        if (!has_handles(memory, block.address, block.length)) {
            return ORIEL_FOR_MESSAGES;
        }
        left -= block.length;
    }
    return ORIEL_FOR_PUT_AND_GET;
}

int oriel_nic_peer_check(oriel_nic_peer_t *peer, const oriel_buffer_t *buffer,
                         oriel_fitness_t *fitness)
{
    if (peer->super.memory.dynamic) {
        oriel_region_cache_revalidate(&peer->cache);
    }
    oriel_reach_t reach = oriel_memory_reach(&peer->super.memory, buffer);
    *fitness = reach.on_gpu ? fitness_with_gpu(&peer->super.memory, buffer) : ORIEL_FOR_ANY_RDMA;
    return reach.kind == ORIEL_REACH_PRIVATE ? MPI_SUCCESS
                                             : oriel_target_refuse(&peer->super, &reach);
}

uint64_t oriel_nic_peer_place(oriel_nic_peer_t *peer, uint64_t address, uint64_t bytes,
                              oriel_place_t *place)
{
    *place = (oriel_place_t){peer->memory.endpoint, address, peer->memory.handle};
    if (!peer->super.memory.dynamic) {
        return bytes;
    }
    const oriel_view_t *view = oriel_memory_view(&peer->super.memory, address);
    if (view == NULL || view->handle == ORIEL_NO_HANDLE) {
        return 0;
    }
    place->handle = oriel_region_cache_handle(&peer->cache, view->handle);
    return oriel_min(bytes, view->base + view->length - address);
}

int oriel_nic_peer_fail_vanished(const oriel_nic_peer_t *peer)
{
    return oriel_fail(peer->super.window->win, MPI_ERR_RMA_RANGE,
                      "Rank %d detached a region while an operation on it was being issued.",
                      peer->super.rank);
}
