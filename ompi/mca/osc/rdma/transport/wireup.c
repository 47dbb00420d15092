#include "ompi/mca/osc/rdma/transport/wireup.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/runtime/mpiruntime.h"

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
    uint64_t found = oriel_hash_text(oriel_hash_text(0, name), boot);
    /* A passing lack of descriptors must not part this rank from its node for good. */
    identity = boot[0] != '\0' ? found : 0;
    return found;
}

static int size_of(const oriel_wireup_t *wireup)
{
    return ompi_comm_size(wireup->comm);
}

static bool find_maxima(const oriel_wireup_t *wireup, int64_t *values, int count)
{
    mca_coll_base_comm_coll_t *coll = wireup->comm->c_coll;
    return coll->coll_allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, wireup->comm,
                                coll->coll_allreduce_module)
           == OMPI_SUCCESS;
}

static bool allgather(const oriel_wireup_t *wireup, const void *mine, void *all, size_t bytes)
{
    mca_coll_base_comm_coll_t *coll = wireup->comm->c_coll;
    return coll->coll_allgather(mine, (int) bytes, MPI_BYTE, all, (int) bytes, MPI_BYTE,
                                wireup->comm, coll->coll_allgather_module)
           == OMPI_SUCCESS;
}

bool oriel_wireup_all(const oriel_wireup_t *wireup, bool condition)
{
    int64_t fails = !condition;
    return find_maxima(wireup, &fails, 1) && fails == 0;
}

int oriel_wireup_agree(const oriel_wireup_t *wireup, int error)
{
    int64_t negated = error != MPI_SUCCESS ? -ompi_comm_rank(wireup->comm) : -INT_MAX;
    int first = find_maxima(wireup, &negated, 1) ? (int) -negated : 0;
    if (first == INT_MAX) {
        return MPI_SUCCESS;
    }
    mca_coll_base_comm_coll_t *coll = wireup->comm->c_coll;
    struct {
        int error;
        char cause[ORIEL_CAUSE_BYTES];
    } failure = {.error = error};
    memcpy(failure.cause, oriel_last_cause(), sizeof failure.cause);
    coll->coll_bcast(&failure, sizeof failure, MPI_BYTE, first, wireup->comm,
                     coll->coll_bcast_module);
    if (error == MPI_SUCCESS) {
        oriel_fail(wireup->win, failure.error, "Rank %d could not make the window. %s", first,
                   failure.cause);
    }
    return failure.error != MPI_SUCCESS ? failure.error : MPI_ERR_WIN;
}

/* With a stride of 0, the steps are through the members. */
static int rank_ahead(const oriel_wireup_t *wireup, int64_t steps, int64_t stride)
{
    int64_t count = stride != 0 ? size_of(wireup) : wireup->member_count;
    int64_t place = stride != 0 ? ompi_comm_rank(wireup->comm) + steps * stride
                                : wireup->self - wireup->members + steps;
    place = (place % count + count) % count;
    return stride != 0 ? (int) place : wireup->members[place].rank;
}

/* Bruck's algorithm, under the tag of an allgather, since it takes the place of one. */
bool oriel_wireup_gather_ahead(const oriel_wireup_t *wireup, void *items, size_t item_bytes,
                               int count, int64_t stride)
{
    enum { TAG = MCA_COLL_BASE_TAG_ALLGATHER };
    bool is_sound = true;
    for (int64_t known = 1; known < count && is_sound; known *= 2) {
        size_t bytes = oriel_min(known, count - known) * item_bytes;
        ompi_request_t *request = NULL;
        is_sound =
            MCA_PML_CALL(irecv((char *) items + known * item_bytes, bytes, MPI_BYTE,
                               rank_ahead(wireup, known, stride), TAG, wireup->comm, &request))
                == OMPI_SUCCESS
            && MCA_PML_CALL(send(items, bytes, MPI_BYTE, rank_ahead(wireup, -known, stride), TAG,
                                 MCA_PML_BASE_SEND_STANDARD, wireup->comm))
                   == OMPI_SUCCESS
            && ompi_request_wait(&request, MPI_STATUS_IGNORE) == OMPI_SUCCESS;
    }
    return is_sound;
}

/* `all` gets each member's item, in rank order. Unless all ranks are members, it has room for twice
 * as many. */
static bool gather_members(const oriel_wireup_t *wireup, const void *mine, void *all, size_t bytes)
{
    size_t count = (size_t) wireup->member_count;
    if (wireup->member_count == size_of(wireup)) {
        return allgather(wireup, mine, all, bytes);
    }
    size_t own = (size_t) (wireup->self - wireup->members);
    char *ahead = memcpy((char *) all + count * bytes, mine, bytes);
    if (!oriel_wireup_gather_ahead(wireup, ahead, bytes, wireup->member_count, 0)) {
        return false;
    }
    memcpy((char *) all + own * bytes, ahead, (count - own) * bytes);
    memcpy(all, ahead + (count - own) * bytes, own * bytes);
    return true;
}

static int no_memory(const oriel_wireup_t *wireup)
{
    return oriel_fail(wireup->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
}

static bool all_have_one(const oriel_wireup_t *wireup, oriel_fact_t fact)
{
    return wireup->facts[fact] <= ~wireup->facts[fact + 1];
}

/* Containers may give the ranks of one node different host names, so the launcher is believed too.
 */
static bool is_on_one_node(const oriel_wireup_t *wireup)
{
    return all_have_one(wireup, ORIEL_FACT_NODE) || !wireup->facts[ORIEL_FACT_HAS_REMOTE_PEERS];
}

static bool share_node(const oriel_wireup_t *wireup, const oriel_member_t *one,
                       const oriel_member_t *other)
{
    return is_on_one_node(wireup) || one->facts[ORIEL_FACT_NODE] == other->facts[ORIEL_FACT_NODE];
}

/* Lists the members if `members` is not NULL, and returns their number. */
static int find_members(const oriel_wireup_t *wireup, oriel_member_t *members)
{
    bool takes_all = is_on_one_node(wireup) || !all_have_one(wireup, ORIEL_FACT_JOB);
    int count = 0;
    for (int rank = 0; rank < size_of(wireup); rank++) {
        const ompi_proc_t *proc =
            ompi_group_peer_lookup_existing(wireup->comm->c_local_group, rank);
        if (takes_all || rank == ompi_comm_rank(wireup->comm)
            || (proc != NULL && OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags))) {
            if (members != NULL) {
                members[count].rank = rank;
            }
            count++;
        }
    }
    return count;
}

static int prepare_large_window(oriel_wireup_t *wireup, int error)
{
    if (!find_maxima(wireup, wireup->facts, ORIEL_FACTS)) {
        return MPI_ERR_WIN;
    }
    wireup->member_count = find_members(wireup, NULL);
    size_t room = (size_t) wireup->member_count * (wireup->member_count < size_of(wireup) ? 2 : 1);
    wireup->members = reallocarray(NULL, room, sizeof *wireup->members);
    wireup->memories = reallocarray(NULL, room, sizeof *wireup->memories);
    if (wireup->members != NULL && wireup->memories != NULL) {
        (void) find_members(wireup, wireup->members);
        for (wireup->self = wireup->members; wireup->self->rank != ompi_comm_rank(wireup->comm);) {
            wireup->self++;
        }
    } else if (error == MPI_SUCCESS) {
        error = no_memory(wireup);
    }
    return oriel_wireup_agree(wireup, error);
}

static void add_facts(oriel_wireup_t *wireup, const int64_t *facts, int count)
{
    for (int fact = 0; fact < count; fact++) {
        wireup->facts[fact] = facts[fact] > wireup->facts[fact] ? facts[fact] : wireup->facts[fact];
    }
}

static int exchange_members(oriel_wireup_t *wireup, oriel_member_t *mine, int error)
{
    mine->facts[ORIEL_FACT_HAS_FAILED] = error != MPI_SUCCESS;
    memcpy(wireup->facts, mine->facts, sizeof wireup->facts);
    if (size_of(wireup) <= ORIEL_SMALL_WINDOW) {
        wireup->members = wireup->small.members;
        wireup->memories = wireup->small.memories;
        wireup->member_count = size_of(wireup);
        wireup->self = &wireup->members[mine->rank];
    } else if ((error = prepare_large_window(wireup, error)) != MPI_SUCCESS) {
        return error;
    }
    if (!gather_members(wireup, mine, wireup->members, sizeof *mine)) {
        return MPI_ERR_WIN;
    }
    for (int i = wireup->member_count - 1; i >= 0; i--) {
        add_facts(wireup, wireup->members[i].facts, ORIEL_FACTS);
    }
    return wireup->facts[ORIEL_FACT_HAS_FAILED] ? oriel_wireup_agree(wireup, error) : MPI_SUCCESS;
}

static int refuse_sharing(const oriel_wireup_t *wireup, const oriel_member_t *other, int cause)
{
    bool by_socket = oriel_socket_is_needed(&other->address, &wireup->self->address);
    const char *way = by_socket ? "its socket" : "/proc";
    if (!wireup->needs_one_node && other != wireup->self) {
        oriel_trace(ORIEL_TRACE_FALLBACKS, wireup->win,
                    "gives up shared memory: that of rank %d cannot be opened through %s: %s",
                    other->rank, way, strerror(cause));
        return MPI_ERR_RMA_SHARED;
    }
    return oriel_fail(wireup->win, MPI_ERR_RMA_SHARED,
                      "The shared memory of rank %d (process %d) cannot be opened through %s: %s.",
                      other->rank, (int) other->address.pid, way, strerror(cause));
}

static bool is_local(const oriel_wireup_t *wireup, const oriel_member_t *other)
{
    return other == wireup->self || (!wireup->is_alone && share_node(wireup, other, wireup->self));
}

static int open_local_peers(const oriel_wireup_t *wireup, oriel_window_t *window)
{
    const oriel_member_t *end = wireup->members + wireup->member_count;
    size_t count = 1;
    for (const oriel_member_t *other = wireup->members; other < end; other++) {
        count += other != wireup->self && is_local(wireup, other);
    }
    free(window->local_peers);
    window->local_count = 0;
    if ((window->local_peers = calloc(count, sizeof *window->local_peers)) == NULL) {
        return no_memory(wireup);
    }
    for (const oriel_member_t *other = wireup->members; other < end; other++) {
        if (is_local(wireup, other)) {
            oriel_local_peer_t *local = &window->local_peers[window->local_count++];
            local->rank = other->rank;
            local->disp_unit = other->disp_unit;
            int cause = oriel_proc_open(&other->address, &local->proc);
            if (cause != 0) {
                return refuse_sharing(wireup, other, cause);
            }
        }
    }
    window->self = oriel_window_local_peer(window, window->rank);
    return MPI_SUCCESS;
}

/* All must listen before any calls. A failure here shows when a peer tries to open this process. */
static void open_sockets(const oriel_wireup_t *wireup)
{
    const oriel_proc_address_t *own = &wireup->self->address;
    for (int i = 0; i < wireup->member_count; i++) {
        const oriel_member_t *other = &wireup->members[i];
        if (other != wireup->self && is_local(wireup, other)
            && oriel_socket_is_needed(own, &other->address) && oriel_socket_listen(own) == 0
            && other->address.network != own->network) {
            if (opal_process_info.job_session_dir != NULL) {
                oriel_socket_listen_in(own, opal_process_info.job_session_dir,
                                       oriel_compat_remove_after_job);
            }
            oriel_socket_listen_in(own, "/dev/shm", oriel_compat_remove_after_job);
        }
    }
    (void) oriel_wireup_all(wireup, true);
}

static bool opens_all_members(const oriel_wireup_t *wireup)
{
    oriel_proc_t *proc = NULL;
    bool opens = true;
    for (int i = 0; i < wireup->member_count && opens; i++) {
        opens = oriel_proc_open(&wireup->members[i].address, &proc) == 0;
    }
    return opens;
}

/* A shared window has no other transport, so where /proc is closed in a way that the addresses do
 * not show, as by a security module, the sockets are tried too. */
static int open_shared_window(oriel_wireup_t *wireup, oriel_window_t *window)
{
    if (!is_on_one_node(wireup)) {
        int other = 0;
        while (other < wireup->member_count && wireup->members[other].rank == other
               && is_local(wireup, &wireup->members[other])) {
            other++;
        }
        return oriel_fail(wireup->win, MPI_ERR_RMA_SHARED,
                          "A shared window must lie on one node, and rank %d is on another.",
                          other);
    }
    if (!oriel_wireup_all(wireup, opens_all_members(wireup))) {
        for (int i = 0; i < wireup->member_count; i++) {
            wireup->members[i].address.proc_view = 0;
        }
        open_sockets(wireup);
    }
    wireup->unshared_error = open_local_peers(wireup, window);
    return MPI_SUCCESS;
}

static int gather_disp_units(const oriel_wireup_t *wireup, oriel_window_t *window)
{
    int *units = window->disp_units = malloc((size_t) window->size * sizeof *units);
    int mine = wireup->self->disp_unit;
    int error = oriel_wireup_agree(wireup, units != NULL ? MPI_SUCCESS : no_memory(wireup));
    return error != MPI_SUCCESS || allgather(wireup, &mine, units, sizeof mine) ? error
                                                                                : MPI_ERR_WIN;
}

static void state_facts(const oriel_wireup_t *wireup, const oriel_window_t *window,
                        oriel_member_t *mine)
{
    static _Atomic uint64_t windows_made;
    int64_t *facts = mine->facts;
    /* A NIC reaches only registered memory. */
    bool rules_out_rdma = window->dynamic && oriel_settings.allow_unattached;
    bool asks_for_rdma = oriel_settings.transport == ORIEL_TRANSPORT_RDMA;
    facts[ORIEL_FACT_KEY] =
        mine->rank == 0 ? (int64_t) ((mine->address.cookie + ++windows_made) & INT64_MAX) : 0;
    facts[ORIEL_FACT_ASKS_FOR_MESSAGES] =
        oriel_settings.transport == ORIEL_TRANSPORT_MESSAGE || (asks_for_rdma && rules_out_rdma);
    facts[ORIEL_FACT_ASKS_FOR_RDMA] = asks_for_rdma;
    facts[ORIEL_FACT_HAS_REMOTE_PEERS] = ompi_group_have_remote_peers(wireup->comm->c_local_group);
    facts[ORIEL_FACT_THREAD_MULTIPLE] = ompi_mpi_thread_multiple;
    facts[ORIEL_FACT_DEVICE] =
        rules_out_rdma ? 0 : oriel_wireup_device(facts[ORIEL_FACT_HAS_REMOTE_PEERS]);
    facts[ORIEL_FACT_EAGER_RANKS] = oriel_settings.eager_ranks;
    facts[ORIEL_FACT_NODE] = (int64_t) node_identity();
    facts[ORIEL_FACT_JOB] = OPAL_PROC_MY_NAME.jobid;
    facts[ORIEL_FACT_DISP_UNIT] = mine->disp_unit;
    facts[ORIEL_FACT_PROC_VIEW] = (int64_t) mine->address.proc_view;
    for (int fact = ORIEL_FACT_NODE; fact < ORIEL_FACTS; fact += 2) {
        facts[fact + 1] = ~facts[fact];
    }
    if (mine->size == 0) {
        facts[ORIEL_FACT_DISP_UNIT] = facts[ORIEL_FACT_DISP_UNIT + 1] = INT64_MIN;
    }
}

int oriel_wireup_begin(oriel_wireup_t *wireup, oriel_window_t *window, oriel_member_t *mine,
                       int error)
{
    int cause = error == MPI_SUCCESS ? oriel_segment_own_address(&mine->address) : 0;
    mine->rank = ompi_comm_rank(wireup->comm);
    if (cause != 0) {
        error = oriel_fail(wireup->win, MPI_ERR_NO_MEM,
                           "Shared memory cannot be made, as a memfd or in /dev/shm: %s.",
                           strerror(cause));
    } else if (error == MPI_SUCCESS) {
        state_facts(wireup, window, mine);
    }
    if ((error = exchange_members(wireup, mine, error)) != MPI_SUCCESS
        || (!all_have_one(wireup, ORIEL_FACT_DISP_UNIT)
            && (error = gather_disp_units(wireup, window)) != MPI_SUCCESS)) {
        return error;
    }
    int64_t unit = wireup->facts[ORIEL_FACT_DISP_UNIT];
    window->disp_unit = unit != INT64_MIN ? (int) unit : mine->disp_unit;
    window->key = (uint64_t) wireup->facts[ORIEL_FACT_KEY];
    for (int i = wireup->member_count - 1; i >= 0; i--) {
        const oriel_member_t *other = &wireup->members[i];
        wireup->holder = other->size != 0 && is_local(wireup, other) ? other->rank : wireup->holder;
    }
    if (!all_have_one(wireup, ORIEL_FACT_PROC_VIEW) || wireup->facts[ORIEL_FACT_PROC_VIEW] == 0) {
        open_sockets(wireup);
    }
    if (wireup->needs_one_node) {
        wireup->in_one_piece = wireup->facts[ORIEL_FACT_DECLINES_OWN_PAGES];
        return open_shared_window(wireup, window);
    }
    bool by_message = wireup->facts[ORIEL_FACT_ASKS_FOR_MESSAGES];
    window->rdma_only = wireup->facts[ORIEL_FACT_ASKS_FOR_RDMA] && !by_message;
    wireup->is_alone = by_message || window->rdma_only;
    if (wireup->is_alone || open_local_peers(wireup, window) != MPI_SUCCESS) {
        wireup->is_alone = true;
        wireup->unshared_error = open_local_peers(wireup, window);
    }
    return MPI_SUCCESS;
}

uint64_t oriel_wireup_own_bytes(const oriel_wireup_t *wireup)
{
    uint64_t total = wireup->in_one_piece ? 0 : wireup->self->size;
    for (int i = 0;
         wireup->in_one_piece && wireup->self->rank == wireup->holder && i < wireup->member_count;
         i++) {
        if (__builtin_add_overflow(total, wireup->members[i].size, &total)) {
            return UINT64_MAX;
        }
    }
    return total;
}

/* Errs towards yes for a large window. */
static bool any_share_a_node(const oriel_wireup_t *wireup)
{
    bool any = size_of(wireup) > ORIEL_SMALL_WINDOW;
    for (int i = 1; i < wireup->member_count && !any; i++) {
        for (int other = 0; other < i; other++) {
            any |= share_node(wireup, &wireup->members[i], &wireup->members[other]);
        }
    }
    return any;
}

/* Only local peers read these. Without any, an error waits for the last step. */
static bool exchange_memories(oriel_wireup_t *wireup, const oriel_member_memory_t *mine)
{
    if (!any_share_a_node(wireup)) {
        wireup->memories[wireup->self - wireup->members] = *mine;
        return true;
    }
    if (!gather_members(wireup, mine, wireup->memories, sizeof *mine)) {
        return false;
    }
    for (int i = 0; i < wireup->member_count; i++) {
        add_facts(wireup, wireup->memories[i].facts, ORIEL_LATE_FACTS);
    }
    /* All ranks know whether all are members: the same facts decide it. */
    return wireup->member_count == size_of(wireup)
           || find_maxima(wireup, wireup->facts, ORIEL_LATE_FACTS);
}

static int place_local_peers(const oriel_wireup_t *wireup, oriel_window_t *window)
{
    size_t control_bytes = oriel_control_bytes(window->local_count);
    uint64_t offset = 0;
    for (int i = 0, member = 0; i < window->local_count; i++) {
        oriel_local_peer_t *local = &window->local_peers[i];
        while (wireup->members[member].rank != local->rank) {
            member++;
        }
        const oriel_member_memory_t *memory =
            &wireup->memories[wireup->in_one_piece ? wireup->holder : member];
        uint64_t size = wireup->members[member].size;
        local->memory = (oriel_region_t){memory->base + offset, size, memory->segment};
        local->segments.owner = window->local_peers[wireup->in_one_piece ? wireup->holder : i].proc;
        offset += wireup->in_one_piece ? size : 0;
        local->control_ref = wireup->memories[member].control;
        local->control = oriel_proc_at(local->proc, local->control_ref, control_bytes);
        if (local->control == NULL) {
            return oriel_fail(
                window->win, MPI_ERR_NO_MEM,
                "The shared memory of rank %d cannot be mapped; see ulimit -v and -n.",
                local->rank);
        }
    }
    return MPI_SUCCESS;
}

int oriel_wireup_publish(oriel_wireup_t *wireup, oriel_window_t *window, oriel_control_t *control,
                         void *memory, int *error)
{
    uint64_t size = wireup->in_one_piece ? 1 : wireup->self->size;
    oriel_member_memory_t mine = {
        .facts = {[ORIEL_FACT_HAS_FAILED] = *error != MPI_SUCCESS,
                  [ORIEL_FACT_IS_ALONE] = wireup->is_alone},
        .control = oriel_segment_ref(control, sizeof *control),
        .base = oriel_address(memory),
        .segment = window->is_on_gpu
                       ? ORIEL_SEGMENT_GPU
                       : oriel_region_segment(window->win, oriel_address(memory), size,
                                              window->local_count > 1 && *error == MPI_SUCCESS
                                                  && !wireup->needs_one_node)};
    if (!exchange_memories(wireup, &mine)) {
        return MPI_ERR_WIN;
    }
    if (wireup->facts[ORIEL_FACT_HAS_FAILED]) {
        return oriel_wireup_agree(wireup, *error);
    }
    /* Shared memory needs each side to map the other. If any pair cannot, all give it up. */
    if (wireup->facts[ORIEL_FACT_IS_ALONE] && !wireup->is_alone) {
        wireup->is_alone = true;
        *error = open_local_peers(wireup, window);
    }
    wireup->needs_network =
        window->size > 1 && (!is_on_one_node(wireup) || wireup->facts[ORIEL_FACT_IS_ALONE]);
    if (*error == MPI_SUCCESS) {
        *error = place_local_peers(wireup, window);
    }
    *error = oriel_window_create_transports(window, wireup, *error);
    return MPI_SUCCESS;
}

void oriel_wireup_destroy(oriel_wireup_t *wireup)
{
    if (size_of(wireup) > ORIEL_SMALL_WINDOW) {
        free(wireup->members);
        free(wireup->memories);
    }
}
