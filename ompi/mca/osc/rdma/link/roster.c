#include "ompi/mca/osc/rdma/link/roster.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/hash.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/nic/device.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/node/guests.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/shmem/segment_socket.h"

/* Each rank names its own node, so that all agree on who shares one, across jobs too. */
static uint64_t node_identity(void)
{
    static _Atomic uint64_t identity;
    if (identity != 0) {
        return identity;
    }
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
    uint64_t found = oriel_hash_text(oriel_hash_text(ORIEL_HASH_START, name), boot);
    /* A passing lack of descriptors must not part this rank from its node for good. */
    identity = boot[0] != '\0' ? found : 0;
    return found;
}

static int gather(const oriel_roster_t *roster, const void *mine, void *all, size_t bytes)
{
    mca_coll_base_comm_coll_t *coll = roster->comm->c_coll;
    return coll->coll_allgather(mine, (int) bytes, MPI_BYTE, all, (int) bytes, MPI_BYTE,
                                roster->comm, coll->coll_allgather_module);
}

/* The lowest rank with an error, or INT_MAX. */
static int first_to_fail(const oriel_roster_t *roster, int error)
{
    mca_coll_base_comm_coll_t *coll = roster->comm->c_coll;
    int mine = error != MPI_SUCCESS ? ompi_comm_rank(roster->comm) : INT_MAX;
    int first = 0;
    int status = coll->coll_allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, roster->comm,
                                      coll->coll_allreduce_module);
    return status == OMPI_SUCCESS ? first : 0;
}

/* If a rank has an error, which it has reported, the others report its cause too. */
static int agree(const oriel_roster_t *roster, int error)
{
    int first = first_to_fail(roster, error);
    if (first == INT_MAX) {
        return MPI_SUCCESS;
    }
    mca_coll_base_comm_coll_t *coll = roster->comm->c_coll;
    struct {
        int error;
        char cause[ORIEL_CAUSE_BYTES];
    } failure = {.error = error};
    memcpy(failure.cause, oriel_last_cause(), sizeof failure.cause);
    coll->coll_bcast(&failure, sizeof failure, MPI_BYTE, first, roster->comm,
                     coll->coll_bcast_module);
    if (error == MPI_SUCCESS) {
        oriel_enter();
        oriel_fail(roster->win, failure.error, "Rank %d could not make the window. %s", first,
                   failure.cause);
        oriel_leave();
    }
    return failure.error != MPI_SUCCESS ? failure.error : MPI_ERR_WIN;
}

static int no_memory(const oriel_window_t *window)
{
    return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
}

static bool is_neighbor(const oriel_roster_t *roster, const oriel_window_t *window, int rank,
                        bool alone)
{
    return rank == window->rank
           || (!alone && roster->ranks[rank].node == roster->ranks[window->rank].node);
}

static int refuse_sharing(const oriel_roster_t *roster, const oriel_window_t *window, int rank,
                          int cause)
{
    if (!roster->needs_one_node && rank != window->rank) {
        return MPI_ERR_RMA_SHARED;
    }
    if (cause == 0) {
        return oriel_fail(window->win, MPI_ERR_RMA_SHARED,
                          "A shared window must lie on one node, and rank %d is on another.", rank);
    }
    bool by_socket =
        oriel_socket_is_needed(&roster->ranks[rank].card, &roster->ranks[window->rank].card);
    return oriel_fail(window->win, MPI_ERR_RMA_SHARED,
                      "The shared memory of rank %d (process %d) cannot be opened through %s: %s.",
                      rank, (int) roster->ranks[rank].card.pid, by_socket ? "its socket" : "/proc",
                      strerror(cause));
}

/* The ranks of this node, or if `alone` just this one. */
static int list_neighbors(const oriel_roster_t *roster, oriel_window_t *window, bool alone)
{
    size_t count = 1;
    for (int rank = 0; rank < window->size; rank++) {
        count += rank != window->rank && is_neighbor(roster, window, rank, alone);
    }
    oriel_guests_dismiss(window);
    free(window->neighbors);
    window->neighbor_count = 0;
    if ((window->neighbors = calloc(count, sizeof *window->neighbors)) == NULL) {
        return no_memory(window);
    }
    for (int rank = 0; rank < window->size; rank++) {
        const oriel_introduction_t *other = &roster->ranks[rank];
        if (is_neighbor(roster, window, rank, alone)) {
            oriel_neighbor_t *neighbor = &window->neighbors[window->neighbor_count++];
            *neighbor = (oriel_neighbor_t){.rank = rank, .disp_unit = other->disp_unit};
            int cause = oriel_proc_open(&other->card, &neighbor->peer);
            if (cause != 0) {
                return refuse_sharing(roster, window, rank, cause);
            }
            if (!oriel_guests_admit(window, neighbor)) {
                return no_memory(window);
            }
        } else if (roster->needs_one_node) {
            return refuse_sharing(roster, window, rank, 0);
        }
    }
    window->self = oriel_window_neighbor(window, window->rank);
    return MPI_SUCCESS;
}

static int keep_disp_units(const oriel_roster_t *roster, oriel_window_t *window)
{
    bool differ = false;
    for (int rank = 1; rank < window->size; rank++) {
        differ |= roster->ranks[rank].disp_unit != roster->ranks[0].disp_unit;
    }
    if (differ && (window->disp_units = malloc((size_t) window->size * sizeof(int))) == NULL) {
        return no_memory(window);
    }
    for (int rank = 0; differ && rank < window->size; rank++) {
        window->disp_units[rank] = roster->ranks[rank].disp_unit;
    }
    return MPI_SUCCESS;
}

static int find_neighbors(const oriel_roster_t *roster, oriel_window_t *window, bool alone)
{
    oriel_enter();
    int error = list_neighbors(roster, window, alone);
    if (error == MPI_SUCCESS && window->disp_units == NULL) {
        error = keep_disp_units(roster, window);
    }
    oriel_leave();
    return error;
}

/* Containers may give the ranks of one node different host names. */
static void trust_the_launcher(const oriel_roster_t *roster, const oriel_window_t *window)
{
    bool one_node = true;
    for (int rank = 0; rank < window->size; rank++) {
        one_node &= !roster->ranks[rank].has_remote_peers;
    }
    for (int rank = 1; rank < window->size && one_node; rank++) {
        roster->ranks[rank].node = roster->ranks[0].node;
    }
}

/* A failure here shows when a neighbor tries to open this process. */
static void listen_if_needed(const oriel_roster_t *roster, const oriel_window_t *window)
{
    const oriel_proc_address_t *own = &roster->ranks[window->rank].card;
    for (int rank = 0; rank < window->size; rank++) {
        const oriel_proc_address_t *other = &roster->ranks[rank].card;
        if (rank != window->rank && is_neighbor(roster, window, rank, false)
            && oriel_socket_is_needed(own, other) && oriel_socket_listen(own) == 0
            && other->network != own->network) {
            if (opal_process_info.job_session_dir != NULL) {
                oriel_socket_listen_in(own, opal_process_info.job_session_dir,
                                       oriel_compat_remove_after_job);
            }
            oriel_socket_listen_in(own, "/dev/shm", oriel_compat_remove_after_job);
        }
    }
}

/* Ranks that /proc keeps apart must all listen before any calls, which takes a barrier. All ranks
 * need one if two of them differ, on whatever nodes: that is quicker to tell. */
static void open_sockets(const oriel_roster_t *roster, const oriel_window_t *window)
{
    bool is_needed = false;
    for (int rank = 1; rank < window->size; rank++) {
        is_needed |= oriel_socket_is_needed(&roster->ranks[0].card, &roster->ranks[rank].card);
    }
    if (is_needed) {
        listen_if_needed(roster, window);
        (void) first_to_fail(roster, MPI_SUCCESS);
    }
}

static int choose_links(oriel_roster_t *roster, oriel_window_t *window)
{
    if (roster->needs_one_node) {
        return agree(roster, find_neighbors(roster, window, false));
    }
    bool by_message = false;
    for (int rank = window->size - 1; rank >= 0; rank--) {
        const oriel_introduction_t *other = &roster->ranks[rank];
        by_message |= other->link == ORIEL_LINK_MESSAGE;
        window->nic_only |= other->link == ORIEL_LINK_NIC;
        roster->first_with_device = other->device != 0 ? other : roster->first_with_device;
    }
    window->nic_only &= !by_message;
    if (by_message || window->size == 1) {
        roster->first_with_device = NULL;
    }
    roster->is_alone =
        by_message || window->nic_only || find_neighbors(roster, window, false) != MPI_SUCCESS;
    roster->unshared_error = roster->is_alone ? find_neighbors(roster, window, true) : MPI_SUCCESS;
    return MPI_SUCCESS;
}

/* The node link needs each side to map the other. If any pair cannot, all fall back on a BTL. */
static int settle_links(oriel_roster_t *roster, oriel_window_t *window)
{
    bool any_alone = false;
    bool one_node = true;
    for (int rank = 0; rank < window->size; rank++) {
        any_alone |= roster->placements[rank].is_alone;
        one_node &= roster->ranks[rank].node == roster->ranks[0].node;
    }
    if (one_node && !any_alone) {
        roster->first_with_device = NULL;
    }
    return any_alone && !roster->is_alone ? find_neighbors(roster, window, true) : MPI_SUCCESS;
}

static bool is_small(const oriel_roster_t *roster)
{
    return ompi_comm_size(roster->comm) <= ORIEL_SMALL_ROSTER;
}

static int exchange_introductions(oriel_roster_t *roster, oriel_introduction_t mine, int error)
{
    if (is_small(roster)) {
        roster->ranks = roster->small.ranks;
        roster->placements = roster->small.placements;
    } else if ((error = agree(roster, error)) != MPI_SUCCESS) {
        return error;
    }
    mine.has_failed = error != MPI_SUCCESS;
    if (gather(roster, &mine, roster->ranks, sizeof mine) != OMPI_SUCCESS) {
        return MPI_ERR_WIN;
    }
    for (int rank = 0; rank < ompi_comm_size(roster->comm); rank++) {
        if (roster->ranks[rank].has_failed) {
            return agree(roster, error);
        }
    }
    return MPI_SUCCESS;
}

int oriel_roster_decline(oriel_roster_t *roster, int error)
{
    return exchange_introductions(roster, (oriel_introduction_t){0}, error);
}

int oriel_roster_introduce(oriel_roster_t *roster, oriel_window_t *window,
                           oriel_introduction_t mine)
{
    static _Atomic uint64_t windows_made;
    int error = MPI_SUCCESS;
    mine.node = node_identity();
    mine.has_remote_peers = ompi_group_have_remote_peers(roster->comm->c_local_group);
    int cause = oriel_segment_own_address(&mine.card);
    mine.key = mine.card.cookie + ++windows_made;
    /* A NIC reaches only registered memory. */
    mine.link =
        window->dynamic && oriel_settings.allow_unattached && oriel_settings.link == ORIEL_LINK_NIC
            ? ORIEL_LINK_MESSAGE
            : (uint8_t) oriel_settings.link;
    if (!is_small(roster)) {
        roster->ranks = malloc((size_t) window->size * sizeof *roster->ranks);
        roster->placements = malloc((size_t) window->size * sizeof *roster->placements);
    }
    oriel_enter();
    if (!window->dynamic || !oriel_settings.allow_unattached) {
        mine.device = oriel_device_kind();
        mine.handle_bytes = (uint16_t) oriel_device.handle_bytes;
    }
    if (cause != 0) {
        error = oriel_fail(window->win, MPI_ERR_NO_MEM,
                           "Shared memory cannot be made, as a memfd or in /dev/shm: %s.",
                           strerror(cause));
    } else if (!is_small(roster) && (roster->ranks == NULL || roster->placements == NULL)) {
        error = no_memory(window);
    }
    oriel_leave();
    if ((error = exchange_introductions(roster, mine, error)) != MPI_SUCCESS) {
        return error;
    }
    window->key = roster->ranks[0].key;
    trust_the_launcher(roster, window);
    open_sockets(roster, window);
    return choose_links(roster, window);
}

static int place_neighbors(const oriel_roster_t *roster, oriel_window_t *window, bool in_one_piece)
{
    size_t control_bytes = oriel_control_bytes(window->neighbor_count);
    uint64_t offset = 0;
    for (int i = 0; i < window->neighbor_count; i++) {
        oriel_neighbor_t *neighbor = &window->neighbors[i];
        const oriel_placement_t *memory =
            &roster->placements[in_one_piece ? roster->holder : neighbor->rank];
        uint64_t size = roster->ranks[neighbor->rank].size;
        neighbor->memory = (oriel_region_t){memory->base + offset, size, memory->segment};
        neighbor->holder = window->neighbors[in_one_piece ? roster->holder : i].peer;
        offset += in_one_piece ? size : 0;
        neighbor->control_ref = roster->placements[neighbor->rank].control;
        neighbor->control = oriel_proc_at(neighbor->peer, neighbor->control_ref, control_bytes);
        if (neighbor->control == NULL) {
            return oriel_fail(
                window->win, MPI_ERR_NO_MEM,
                "The shared memory of rank %d cannot be mapped; see ulimit -v and -n.",
                neighbor->rank);
        }
    }
    return MPI_SUCCESS;
}

static bool all_want_native_atomics(const oriel_roster_t *roster, const oriel_window_t *window)
{
    bool all = true;
    for (int rank = 0; rank < window->size; rank++) {
        all &= roster->ranks[rank].wants_native_atomics;
    }
    return all;
}

/* A rank that cannot register its part leaves its card blank, and is reached by messages. */
static int exchange_nic_cards(const oriel_roster_t *roster, oriel_window_t *window, int error)
{
    size_t card_bytes = oriel_nic_card_bytes(window, roster->first_with_device->handle_bytes);
    unsigned char *cards = window->nic_cards = calloc((size_t) window->size, card_bytes);
    oriel_enter();
    if (error == MPI_SUCCESS && cards == NULL) {
        error = no_memory(window);
    }
    if (error == MPI_SUCCESS
        && roster->ranks[window->rank].device == roster->first_with_device->device) {
        error = oriel_nic_expose(window);
    }
    oriel_leave();
    error = agree(roster, error);
    if (error == MPI_SUCCESS && gather(roster, MPI_IN_PLACE, cards, card_bytes) != OMPI_SUCCESS) {
        error = MPI_ERR_WIN;
    }

    if (error == MPI_SUCCESS && all_want_native_atomics(roster, window)) {
        oriel_enter();
        bool reaches_all = oriel_nic_reaches_all(window);
        oriel_leave();
        window->native_atomics =
            first_to_fail(roster, reaches_all ? MPI_SUCCESS : MPI_ERR_OTHER) == INT_MAX;
    }
    return error;
}

/* Errs towards yes for a large window. */
static bool any_share_a_node(const oriel_roster_t *roster, const oriel_window_t *window)
{
    bool any = !is_small(roster);
    for (int rank = 1; rank < window->size && !any; rank++) {
        for (int other = 0; other < rank; other++) {
            any |= roster->ranks[rank].node == roster->ranks[other].node;
        }
    }
    return any;
}

/* Only neighbors read a placement. Without any, an error waits for the last collective. */
static bool exchange_placements(oriel_roster_t *roster, const oriel_window_t *window,
                                oriel_placement_t mine)
{
    if (any_share_a_node(roster, window)) {
        return gather(roster, &mine, roster->placements, sizeof mine) == OMPI_SUCCESS;
    }
    memset(roster->placements, 0, (size_t) window->size * sizeof mine);
    mine.has_failed = false;
    roster->placements[window->rank] = mine;
    return true;
}

int oriel_roster_publish(oriel_roster_t *roster, oriel_window_t *window, oriel_control_t *control,
                         void *memory, bool in_one_piece, int (*finish)(oriel_window_t *window),
                         int error)
{
    error = roster->unshared_error != MPI_SUCCESS ? roster->unshared_error : error;
    uint64_t size = in_one_piece ? 1 : roster->ranks[window->rank].size;
    oriel_placement_t mine = {.control = oriel_segment_ref(control, sizeof *control),
                              .base = oriel_address(memory),
                              .segment = window->is_on_gpu
                                             ? ORIEL_SEGMENT_GPU
                                             : oriel_ref_segment(oriel_segment_ref(memory, size)),
                              .has_failed = error != MPI_SUCCESS,
                              .is_alone = roster->is_alone};
    if (!exchange_placements(roster, window, mine)) {
        return MPI_ERR_WIN;
    }
    for (int rank = 0; rank < window->size; rank++) {
        if (roster->placements[rank].has_failed) {
            return agree(roster, error);
        }
    }
    int settled = settle_links(roster, window);
    error = error != MPI_SUCCESS ? error : settled;
    oriel_enter();
    if (error == MPI_SUCCESS) {
        error = place_neighbors(roster, window, in_one_piece);
    }
    oriel_leave();
    if (roster->first_with_device != NULL
        && (error = exchange_nic_cards(roster, window, error)) != MPI_SUCCESS) {
        return error;
    }
    oriel_enter();
    if (error == MPI_SUCCESS) {
        error = finish(window);
    }
    oriel_leave();
    return agree(roster, error);
}

void oriel_roster_destroy(oriel_roster_t *roster)
{
    if (!is_small(roster)) {
        free(roster->ranks);
        free(roster->placements);
    }
}
