#include "test/fuzz/support/script.h"

#include <stdlib.h>

#include "test/rig/mock_wire.h"

void script_open(uint8_t setup)
{
    static const size_t message_bytes[] = {512, 1024, 20000, ORIEL_MESSAGE_MAX_BYTES};
    rig_open(setup & 1, message_bytes[setup >> 1 & 3], setup & 8 ? UINT32_MAX - 2 : 0);
}

/* MPI_SHORT_INT takes a path of its own, which needs a layout that mutation hardly finds. */
static void issue_pairs(oriel_peer_t *target, uint64_t count, const void *operand, void *result)
{
    static oriel_layout_t *layout;
    if (layout == NULL) {
        CHECK((layout = malloc(sizeof *layout + 2 * sizeof *layout->nodes)) != NULL);
        *layout = (oriel_layout_t){.serial = SHAPES, .extent = 8, .node_count = 2};
        layout->nodes[0] = (oriel_layout_node_t){.length = ORIEL_GAP_HEAD, .count = 1};
        layout->nodes[1] = (oriel_layout_node_t){
            .offset = ORIEL_GAP_TAIL_OFFSET, .length = ORIEL_GAP_TAIL, .count = 1};
        CHECK(oriel_layout_measure(layout));
    }
    uint64_t bytes = count * layout->size;
    oriel_transfer_t transfer = {
        .action = {ORIEL_ATOMIC | ORIEL_FETCHES, ORIEL_SHORT_INT, ORIEL_MAXLOC},
        .bytes = bytes,
        .target = {rig_displacement(RIG_FIRST), bytes, layout, count},
        .operand = oriel_buffer_of(oriel_address(operand), bytes),
        .result = oriel_buffer_of(oriel_address(result), bytes)};
    CHECK(oriel_window_issue(target, &transfer) == MPI_SUCCESS);
}

void script_perform(step_t step, operation_t operation)
{
    static uint64_t operand[MAX_WORDS] = {1, 0, 3};
    static uint64_t result[MAX_WORDS];
    oriel_peer_t *target = rig_peer(1 + step.peer % RIG_PEERS);
    switch (step.kind % STEPS) {
    case STEP_ISSUE:
        operation = operation_normalized(operation);
        /* At the end of its array, where the sanitizer sees an overrun. */
        operation_issue(operation, target->rank, operand,
                        result + MAX_WORDS - operation_words(operation));
        break;
    case STEP_PAIRS:
        issue_pairs(target, 1 + step.argument % 16, operand, result);
        break;
    case STEP_LOCK:
        rig_lock(target->rank, step.argument & 1);
        break;
    case STEP_UNLOCK:
        rig_unlock(target->rank, step.argument & 1);
        break;
    case STEP_SIGNAL:
        rig_signal(target->rank, step.argument % ORIEL_SIGNALS);
        break;
    case STEP_FOLLOW_POST:
        rig_follow_post(target->rank, step.argument);
        break;
    case STEP_REFUSE:
        wire_refusals = step.argument;
        break;
    case STEP_TOGGLE:
        if (rig_window.dynamic) {
            rig_toggle(step.argument % RIG_REGIONS);
        }
        break;
    default:
        rig_poll();
    }
}
