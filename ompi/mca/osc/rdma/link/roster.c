#include "ompi/mca/osc/rdma/link/roster.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#include "ompi/mca/osc/rdma/core/error.h"

typedef struct oriel_placement {
    oriel_ref_t control;
    uint64_t base;
    uint32_t segment;
    int32_t error;
} placement_t;

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char) *text) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* Each rank names its own node, so that all agree on who shares one, across jobs too. */
static uint64_t node_identity(void)
{
    static _Atomic uint64_t identity;
    if (identity == 0) {
        char name[256] = "";
        char boot[64] = "";
        FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
        if (file != NULL) {
            if (fgets(boot, sizeof boot, file) == NULL) {
                boot[0] = '\0';
            }
            (void) fclose(file);
        }
        (void) gethostname(name, sizeof name - 1);
        identity = hash_text(hash_text(UINT64_C(0xcbf29ce484222325), name), boot);
    }
    return identity;
}

static int gather(const oriel_roster_t *roster, const void *mine, void *all, size_t bytes)
{
    mca_coll_base_comm_coll_t *coll = roster->comm->c_coll;
    return coll->coll_allgather(mine, (int) bytes, MPI_BYTE, all, (int) bytes, MPI_BYTE,
                                roster->comm, coll->coll_allgather_module);
}

int oriel_roster_agree(const oriel_roster_t *roster, int error)
{
    mca_coll_base_comm_coll_t *coll = roster->comm->c_coll;
    int failed = error != MPI_SUCCESS;
    int any_failed = 0;
    int status = coll->coll_allreduce(&failed, &any_failed, 1, MPI_INT, MPI_MAX, roster->comm,
                                      coll->coll_allreduce_module);
    return status != OMPI_SUCCESS || any_failed ? MPI_ERR_WIN : MPI_SUCCESS;
}

static int list_neighbors(const oriel_roster_t *roster, oriel_window_t *window)
{
    window->neighbors = calloc((size_t) window->size, sizeof *window->neighbors);
    if (window->neighbors == NULL) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    for (int rank = 0; rank < window->size; rank++) {
        const oriel_introduction_t *other = &roster->ranks[rank];
        oriel_neighbor_t *neighbor = &window->neighbors[window->neighbor_count++];
        *neighbor = (oriel_neighbor_t){.rank = rank, .disp_unit = other->disp_unit};
        if (other->node != node_identity()) {
            return oriel_fail(window->win, MPI_ERR_WIN,
                              "Rank %d is on another node, and a window must lie on one node.",
                              rank);
        }
        int cause = oriel_peer_open(&other->card, &neighbor->peer);
        if (cause != 0) {
            return oriel_fail(
                window->win, MPI_ERR_WIN,
                "The shared memory of rank %d cannot be opened through /proc/%d/fd: %s.", rank,
                (int) other->card.pid, strerror(cause));
        }
    }
    window->self = oriel_window_neighbor(window, window->rank);
    return MPI_SUCCESS;
}

int oriel_roster_introduce(oriel_roster_t *roster, oriel_window_t *window,
                           oriel_introduction_t mine)
{
    int error = MPI_SUCCESS;
    mine.node = node_identity();
    int cause = oriel_segment_card(&mine.card);
    roster->ranks = malloc((size_t) window->size * sizeof *roster->ranks);
    roster->placements = malloc((size_t) window->size * sizeof *roster->placements);
    oriel_enter();
    if (cause != 0) {
        error = oriel_fail(window->win, MPI_ERR_NO_MEM, "Shared memory cannot be made (memfd): %s.",
                           strerror(cause));
    } else if (roster->ranks == NULL || roster->placements == NULL) {
        error = oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    oriel_leave();
    if (oriel_roster_agree(roster, error) != MPI_SUCCESS
        || gather(roster, &mine, roster->ranks, sizeof mine) != OMPI_SUCCESS) {
        return MPI_ERR_WIN;
    }
    oriel_enter();
    error = list_neighbors(roster, window);
    oriel_leave();
    return oriel_roster_agree(roster, error);
}

static int place_neighbors(const oriel_roster_t *roster, oriel_window_t *window, bool in_one_piece)
{
    size_t control_bytes = oriel_control_bytes(window->neighbor_count);
    uint64_t offset = 0;
    for (int i = 0; i < window->neighbor_count; i++) {
        oriel_neighbor_t *neighbor = &window->neighbors[i];
        const placement_t *memory = &roster->placements[in_one_piece ? 0 : neighbor->rank];
        uint64_t size = roster->ranks[neighbor->rank].size;
        neighbor->memory = (oriel_region_t){memory->base + offset, size, memory->segment};
        neighbor->holder = window->neighbors[in_one_piece ? 0 : i].peer;
        offset += in_one_piece ? size : 0;
        neighbor->control_ref = roster->placements[neighbor->rank].control;
        neighbor->control = oriel_peer_at(neighbor->peer, neighbor->control_ref, control_bytes);
        if (neighbor->control == NULL) {
            return oriel_fail(
                window->win, MPI_ERR_NO_MEM,
                "The shared memory of rank %d cannot be mapped; see ulimit -v and -n.",
                neighbor->rank);
        }
    }
    return MPI_SUCCESS;
}

int oriel_roster_publish(oriel_roster_t *roster, oriel_window_t *window, oriel_control_t *control,
                         void *memory, bool in_one_piece, int error)
{
    uint64_t size = in_one_piece ? 1 : roster->ranks[window->rank].size;
    placement_t mine = {.control = oriel_segment_ref(control, sizeof *control),
                        .base = oriel_address(memory),
                        .segment = oriel_ref_segment(oriel_segment_ref(memory, size)),
                        .error = error};
    if (gather(roster, &mine, roster->placements, sizeof mine) != OMPI_SUCCESS) {
        return MPI_ERR_WIN;
    }
    for (int rank = 0; rank < window->size; rank++) {
        if (roster->placements[rank].error != MPI_SUCCESS) {
            return MPI_ERR_WIN;
        }
    }
    oriel_enter();
    error = place_neighbors(roster, window, in_one_piece);
    oriel_leave();
    return error;
}

void oriel_roster_destroy(oriel_roster_t *roster)
{
    free(roster->ranks);
    free(roster->placements);
}
