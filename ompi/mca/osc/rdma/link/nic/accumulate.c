#include "ompi/mca/osc/rdma/link/nic/accumulate.h"

#include "ompi/mca/osc/rdma/core/group.h"
#include "ompi/mca/osc/rdma/link/nic/locks.h"
#include "ompi/mca/osc/rdma/link/nic/payload.h"

static struct {
    oriel_nic_peer_t *peer;
    bool vanished;
    oriel_group_t group;
    unsigned char operand[ORIEL_STRIPE_BYTES], result[ORIEL_STRIPE_BYTES];
} job;

static bool move_range(const oriel_run_t *range, unsigned char *here, bool write)
{
    for (uint64_t done = 0, bytes = 0; done < range->length; done += bytes) {
        oriel_place_t place;
        if ((bytes = oriel_nic_peer_place(job.peer, range->address + done, range->length - done,
                                          &place))
            == 0) {
            job.vanished = true;
            return false;
        }
        if (write) {
            oriel_payload_write(place, here + done, bytes);
        } else {
            oriel_payload_read(place, here + done, bytes);
        }
    }
    return true;
}

static void move(oriel_piece_t *pieces, unsigned count, bool write)
{
    for (oriel_piece_t *piece = pieces; piece < pieces + count; piece++) {
        oriel_run_t ranges[2];
        unsigned char *here = piece->here;
        for (unsigned i = 0, parts = oriel_piece_ranges(piece, ranges);
             i < parts && !piece->skipped; i++) {
            piece->skipped = !move_range(&ranges[i], here, write);
            here += ranges[i].length;
        }
    }
    oriel_queue_settle();
}

static void take_stripe(uint64_t address)
{
    oriel_nic_take_stripe(job.peer->cache.remote.control, address);
}

static void release_stripe(uint64_t address)
{
    oriel_nic_release_stripe(job.peer->cache.remote.control, address);
}

/* As many runs as the staging holds go in groups, so that small blocks share their round trips. */
static void accumulate_some(oriel_walk_t *walk)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t total = oriel_min(walk->left, oriel_whole_elements(action, sizeof job.operand));
    oriel_cursor_pack(&walk->operand, job.operand, oriel_operand_bytes(action, total));
    for (uint64_t done = 0; done < total;) {
        oriel_run_t run = oriel_walk_next(walk, total - done);
        oriel_group_add(&job.group, action, &run, job.operand + done, job.result + done);
        done += oriel_run_bytes(&run);
    }
    oriel_group_finish(&job.group);
    if (!job.vanished) {
        oriel_cursor_unpack(&walk->result, job.result, oriel_result_bytes(action, total));
    }
}

int oriel_nic_accumulate(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer)
{
    static const oriel_mover_t mover = {move, take_stripe, release_stripe};
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    job.peer = peer;
    job.vanished = false;
    job.group.mover = &mover;
    while (walk.left > 0 && !job.vanished) {
        accumulate_some(&walk);
    }
    return job.vanished ? oriel_nic_peer_fail_vanished(peer) : MPI_SUCCESS;
}
