/* libFuzzer's target for the message decoder. No script may crash or leak, touch a byte outside the
 * regions, or leave a stripe locked; the sanitizers and the rig see to that. */
#include <setjmp.h>

#include "test/fuzz/support/script.h"
#include "test/rig/mock_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const uint8_t *input;
static size_t input_left;
static packet_t packet;
static jmp_buf out_of_credits;

/* Returns how many bytes there were. */
static size_t read_input(void *to, size_t bytes)
{
    bytes = oriel_min(bytes, input_left);
    memcpy(to, input, bytes);
    input += bytes;
    input_left -= bytes;
    return bytes;
}

/* Nothing arrives during a step, so a wait would never end. */
static void give_up(void)
{
    longjmp(out_of_credits, 1);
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
        /* This reads what a reply refers to in the window. */
        while (wire_queued() != 0) {
            wire_take(0, &packet);
        }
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
    if (setjmp(out_of_credits) == 0) {
        run_steps();
    }
    rig_close();
    return 0;
}
