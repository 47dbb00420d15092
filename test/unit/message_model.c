/* The real encoder and the real server agree with a model, on a wire that reorders and repeats
 * messages and often has no room, while the sequence numbers and the counts of signals wrap. */
// sanitizers: asan
#include <stdlib.h>

#include "test/rig/mock_wire.h"
#include "test/rig/operation.h"

enum { EPOCHS = 60, MOST_OPERATIONS = 12, UNFETCHED = 0x5a };

typedef struct {
    uint64_t words;
    uint64_t operand[MAX_WORDS], result[MAX_WORDS], expected[MAX_WORDS];
} trial_t;

static uint64_t seed = 1;
static unsigned char model[RIG_ARENA_BYTES];
static unsigned overtakers, refused_epochs;

static void misbehave(void)
{
    static packet_t packet;
    wire_refusals = random_below(&seed, UINT64_MAX);
    rig_poll();
    if (packet.length != 0 && random_below(&seed, 4) == 0) {
        rig_receive(packet.bytes, packet.length);
    }
    if (wire_queued() != 0) {
        wire_take(random_below(&seed, wire_queued()), &packet);
        overtakers += packet.header.sequence != rig_awaited_sequence(packet.header.source);
        rig_receive(packet.bytes, packet.length);
    }
    if (wire_queued() == 0) {
        packet.length = 0; /* it must not stray into the next window */
    }
}

static bool is_in_range(operation_t operation)
{
    for (uint64_t i = 0; i < 8 * operation_words(operation); i++) {
        if (!rig_is_attached(operation_place(operation, i / 8) + i % 8)) {
            return false;
        }
    }
    return true;
}

static void apply_to_model(operation_t operation, trial_t *trial)
{
    for (uint64_t i = 0; i < trial->words; i++) {
        unsigned char *place = model + operation_place(operation, i);
        uint64_t word;
        memcpy(&word, place, sizeof word);
        if (operation.kind != PUT && operation.kind != SUM) {
            trial->expected[i] = word;
        }
        if (operation.kind == SWAP) {
            trial->operand[1] = word ^ random_below(&seed, 2);
            word = trial->operand[1] == word ? trial->operand[0] : word;
        } else if (operation.kind != GET) {
            word = trial->operand[i] + (operation.kind == PUT ? 0 : word);
        }
        memcpy(place, &word, sizeof word);
    }
}

/* False if the target must refuse it. */
static bool try_operation(trial_t *trial, int peer)
{
    operation_t operation = operation_random(&seed, random_below(&seed, 3) ? 20 : MAX_WORDS);
    bool in_range = is_in_range(operation);
    trial->words = operation_words(operation);
    for (uint64_t i = 0; i < trial->words; i++) {
        trial->operand[i] = random_below(&seed, UINT64_MAX);
        trial->result[i] = trial->expected[i] = UNFETCHED;
    }
    if (in_range) {
        apply_to_model(operation, trial);
    }
    operation_issue(operation, peer, trial->operand, trial->result);
    if (operation.kind == GET && trial->words > 20) {
        /* A get is not ordered before later writes, and a large one reads the window late. */
        oriel_peer_flush(rig_peer(peer), ORIEL_LOCALLY);
    }
    return in_range;
}

static void run_epoch(int peer)
{
    static trial_t trials[MOST_OPERATIONS];
    oriel_peer_t *target = rig_peer(peer);
    uint64_t count = random_below(&seed, MOST_OPERATIONS);
    bool locks = random_below(&seed, 2);
    bool exclusive = random_below(&seed, 2);
    bool in_range = true;
    if (locks) {
        rig_lock(peer, exclusive);
    }
    for (uint64_t i = 0; i < count; i++) {
        in_range &= try_operation(&trials[i], peer);
    }
    if (locks) {
        rig_unlock(peer, exclusive);
    } else {
        rig_signal(peer, ORIEL_SIGNAL_COMPLETE);
    }
    oriel_peer_flush(target, ORIEL_AT_TARGET);
    do {
        misbehave();
    } while (wire_queued() != 0);

    CHECK(rig_take_error() == (in_range ? MPI_SUCCESS : MPI_ERR_RMA_RANGE));
    refused_epochs += !in_range;
    CHECK(rig_peer(0)->control->lock.cpu == 0);
    uint32_t signals = target->signals_sent[ORIEL_SIGNAL_COMPLETE];
    CHECK(oriel_peer_has_signaled(target, ORIEL_SIGNAL_COMPLETE, signals - 1));
    CHECK(oriel_peer_has_signaled(target, ORIEL_SIGNAL_COMPLETE, signals));
    CHECK(!oriel_peer_has_signaled(target, ORIEL_SIGNAL_COMPLETE, signals + 1));
    for (uint64_t i = 0; i < count; i++) {
        CHECK(memcmp(trials[i].result, trials[i].expected, 8 * trials[i].words) == 0);
    }
    for (uint64_t offset = 0; offset < RIG_ARENA_BYTES; offset++) {
        CHECK(!rig_is_attached(offset) || rig_arena[offset] == model[offset]);
    }
}

int main(void)
{
    const size_t message_bytes[] = {512, 4096, 20000, ORIEL_MESSAGE_MAX_BYTES};
    const uint32_t first_sequence = UINT32_MAX - 20;
    rig_on_wait = misbehave;
    for (int round = 0; round < 8; round++) {
        rig_open(round % 2, message_bytes[round / 2], first_sequence);
        oriel_message_peer_t *remote = (oriel_message_peer_t *) rig_peer(1);
        remote->heard.count[ORIEL_SIGNAL_COMPLETE] =
            remote->super.signals_sent[ORIEL_SIGNAL_COMPLETE] = UINT32_MAX - 2;
        memset(model, 0, sizeof model);
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            run_epoch(1 + epoch % RIG_PEERS);
        }
        CHECK(rig_awaited_sequence(1) < first_sequence);
        CHECK(remote->super.signals_sent[ORIEL_SIGNAL_COMPLETE] < EPOCHS);
        rig_close();
    }
    CHECK(overtakers > 0 && refused_epochs > 0 && refused_epochs < 8 * EPOCHS);
    return 0;
}
