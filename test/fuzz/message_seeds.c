/* Writes the fuzzer's first inputs into the current directory: recordings of the real encoder
 * talking to the real server. */
#include <stdio.h>

#include "test/fuzz/support/script.h"
#include "test/rig/mock_wire.h"

enum { SEEDS = 192, SETUPS = 16 };

static uint64_t seed = 1;
static FILE *file;
static bool owes_post[RIG_PEERS];

static void record(const void *bytes, size_t length)
{
    CHECK(fwrite(bytes, 1, length, file) == length);
}

static void perform(step_kind_t kind, int peer, uint64_t argument, operation_t operation)
{
    step_t step = {kind, peer, argument};
    record(&step, sizeof step);
    record(&operation, kind == STEP_ISSUE ? sizeof operation : 0);
    script_perform(step, operation);
}

static void act(step_kind_t kind, int peer, uint64_t argument)
{
    perform(kind, peer, argument, (operation_t){0});
}

/* Posts come only when nothing else moves, so that fragments wait for them. */
static void idle(void)
{
    for (int peer = 0; peer < RIG_PEERS; peer++) {
        if (owes_post[peer]) {
            owes_post[peer] = false;
            act(STEP_SIGNAL, peer, ORIEL_SIGNAL_POST);
        }
    }
    act(STEP_POLL, 0, 0);
}

static void pass_one(void)
{
    static packet_t packet;
    if (wire_queued() == 0) {
        idle();
        return;
    }
    wire_take(random_below(&seed, wire_queued()), &packet);
    oriel_header_t relative = packet.header;
    relative.sequence -= rig_awaited_sequence(relative.source);
    CHECK(packet.length <= UINT16_MAX);
    record(&(step_t){.kind = STEP_MESSAGE, .argument = packet.length}, sizeof(step_t));
    record(&relative, sizeof relative);
    record(packet.bytes + sizeof relative, packet.length - sizeof relative);
    rig_receive(packet.bytes, packet.length);
}

static void run_epoch(int peer, const operation_t *given)
{
    enum { SHARED, EXCLUSIVE, ACTIVE, STYLES };
    uint64_t style = random_below(&seed, STYLES);
    if (style == ACTIVE) {
        act(STEP_FOLLOW_POST, peer, rig_peer(1 + peer)->signals_sent[ORIEL_SIGNAL_POST] + 1);
        owes_post[peer] = true;
    } else {
        act(STEP_LOCK, peer, style);
    }
    for (uint64_t left = given != NULL ? 1 : random_below(&seed, 3); left > 0; left--) {
        perform(STEP_ISSUE, peer, 0, given != NULL ? *given : operation_random(&seed, 40));
    }
    if (random_below(&seed, 8) == 0) {
        act(STEP_PAIRS, peer, 2);
    }
    if (style == ACTIVE) {
        act(STEP_SIGNAL, peer, ORIEL_SIGNAL_COMPLETE);
    } else {
        act(STEP_UNLOCK, peer, style);
    }
}

static void write_seed(int number)
{
    uint8_t setup = number % SETUPS;
    /* Large inputs are slow, so just a few have data that travels uncopied, in several messages. */
    bool large = (setup & 14) == 4 && number < SWAP * SETUPS;
    operation_t long_operation = {number / SETUPS, 0, RIG_FIRST, MAX_WORDS - 100};
    record(&setup, sizeof setup);
    script_open(setup);
    for (int round = 0; round < 2; round++) {
        for (int peer = 0; peer < RIG_PEERS; peer++) {
            run_epoch(peer, large && round + peer == 0 ? &long_operation : NULL);
        }
        act(STEP_REFUSE, 0, random_below(&seed, 4));
        pass_one();
        act(STEP_TOGGLE, 0, 1 + random_below(&seed, RIG_REGIONS - 1));
        oriel_window_flush(&rig_window, ORIEL_AT_TARGET, NULL);
    }
    rig_close();
}

int main(void)
{
    rig_on_wait = pass_one;
    for (int number = 0; number < SEEDS; number++) {
        char name[32];
        snprintf(name, sizeof name, "seed-%d", number);
        CHECK((file = fopen(name, "wb")) != NULL);
        write_seed(number);
        CHECK(fclose(file) == 0);
    }
    return 0;
}
