/* libFuzzer's target for the message decoder. No script may crash or leak, touch a byte outside the
 * regions, leave a stripe locked or keep a flush from ending; the sanitizers and the rig see to
 * that. */
#include "test/fuzz/support/script.h"
#include "test/rig/mock_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const uint8_t *input;
static size_t input_left;
static packet_t packet;

/* Returns how many bytes there were. */
static size_t read_input(void *to, size_t bytes)
{
    bytes = oriel_min(bytes, input_left);
    memcpy(to, input, bytes);
    input += bytes;
    input_left -= bytes;
    return bytes;
}

/* This reads what a message refers to, in the window or at its origin. */
static void empty_wire(void)
{
    while (wire_queued() != 0) {
        wire_take(0, &packet);
    }
}

/* The script's next message cannot come during a wait, or after its end. So each peer turns down
 * the oldest fragment that it has not answered, and withdraws one that waits for a lock or a post.
 */
static void give_up(void)
{
    wire_refusals = 0;
    for (int peer = 1; peer <= RIG_PEERS; peer++) {
        oriel_message_peer_t *remote = (oriel_message_peer_t *) rig_peer(peer);
        oriel_saved_message_t *waiting = remote->first_waiting;
        if (waiting != NULL) {
            remote->first_waiting = waiting->next;
            free(waiting);
        }
        empty_wire();
        if (remote->unanswered != NULL) {
            oriel_header_t reply = {.window = rig_window.key,
                                    .source = peer,
                                    .sequence = remote->next_in,
                                    .answers = (uint32_t) remote->unanswered->number,
                                    .flags = ORIEL_MESSAGE_REPLY,
                                    .detail = ORIEL_STATUS_NO_MEMORY};
            rig_receive((const unsigned char *) &reply, sizeof reply);
        }
    }
    rig_poll();
    empty_wire();
}

static void receive(size_t bytes)
{
    packet.length = read_input(packet.bytes, bytes);
    if (packet.header.source >= 1 && packet.header.source <= RIG_PEERS) {
        packet.header.sequence += rig_awaited_sequence(packet.header.source);
    }
    rig_receive(packet.bytes, packet.length);
}

static void run_steps(void)
{
    for (step_t step; read_input(&step, sizeof step) == sizeof step;) {
        operation_t operation = {0};
        if (step.kind % STEPS == STEP_MESSAGE) {
            receive(step.argument);
        } else {
            read_input(&operation, step.kind % STEPS == STEP_ISSUE ? sizeof operation : 0);
            script_perform(step, operation);
        }
        empty_wire();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    input = data + 1;
    input_left = size - 1;
    rig_on_wait = give_up;
    script_open(data[0]);
    run_steps();
    oriel_window_flush(&rig_window, ORIEL_AT_TARGET, NULL);
    rig_close();
    return 0;
}
