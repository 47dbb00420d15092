#include "test/rig/operation.h"

#include <stdlib.h>

/* `passes` over `nodes` vectors of `words`, with a gap after each word. */
typedef struct {
    uint64_t words, nodes, passes;
} shape_t;

static shape_t shape_of(unsigned number)
{
    return (shape_t){1 + number % 3, number % 8 == 7 ? number : 1 + number % 2, 1 + number % 5 / 2};
}

static uint64_t node_bytes(shape_t shape)
{
    return 16 * shape.words + 8;
}

static uint64_t words_in(unsigned number)
{
    shape_t shape = shape_of(number);
    return shape.words * shape.nodes * shape.passes;
}

static const oriel_layout_t *layout_of(unsigned number)
{
    static oriel_layout_t *layouts[SHAPES];
    if (number == 0 || layouts[number] != NULL) {
        return layouts[number];
    }
    shape_t shape = shape_of(number);
    int64_t pass = (int64_t) (shape.nodes * node_bytes(shape));
    oriel_layout_t *layout = malloc(sizeof *layout + (shape.nodes + 1) * sizeof *layout->nodes);
    CHECK(layout != NULL);
    *layout = (oriel_layout_t){.serial = number, .extent = pass * (int64_t) shape.passes};
    if (shape.passes > 1) {
        layout->nodes[layout->node_count++] =
            (oriel_layout_node_t){.stride = pass, .count = shape.passes, .items = shape.nodes};
    }
    for (uint64_t i = 0; i < shape.nodes; i++) {
        layout->nodes[layout->node_count++] = (oriel_layout_node_t){
            .offset = i * node_bytes(shape), .stride = 16, .length = 8, .count = shape.words};
    }
    CHECK(oriel_layout_measure(layout));
    return layouts[number] = layout;
}

operation_t operation_normalized(operation_t operation)
{
    operation.kind %= KINDS;
    operation.shape = operation.kind == SWAP ? 0 : operation.shape % SHAPES;
    uint64_t most = operation.kind == SWAP ? 1 : MAX_WORDS / words_in(operation.shape);
    operation.count = operation.count == 0 ? 1 : oriel_min(operation.count, most);
    return operation;
}

operation_t operation_random(uint64_t *random, uint64_t most_words)
{
    operation_t operation = {.kind = random_below(random, KINDS)};
    operation.shape = random_below(random, 2) ? 0 : random_below(random, SHAPES);
    operation.count = random_below(random, most_words) / words_in(operation.shape);
    /* Near the start all sizes fit; near the end lie the boundaries between regions. */
    operation.offset = random_below(random, 4) ? RIG_FIRST - 8 : RIG_END - 2000;
    operation.offset += random_below(random, 3000);
    return operation_normalized(operation);
}

uint64_t operation_words(operation_t operation)
{
    return operation.count * words_in(operation.shape);
}

uint64_t operation_place(operation_t operation, uint64_t word)
{
    shape_t shape = shape_of(operation.shape);
    return operation.offset
           + (operation.shape == 0
                  ? 8 * word
                  : word / shape.words * node_bytes(shape) + word % shape.words * 16);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the reply writes the result. */
void operation_issue(operation_t operation, int peer, const uint64_t *operand, uint64_t *result)
{
    const oriel_action_t actions[KINDS] = {
        [PUT] = ORIEL_PUT,
        [GET] = ORIEL_GET,
        [SUM] = {ORIEL_ATOMIC, ORIEL_UINT64, ORIEL_SUM},
        [FETCH_SUM] = {ORIEL_ATOMIC | ORIEL_FETCHES, ORIEL_UINT64, ORIEL_SUM},
        [SWAP] = {ORIEL_ATOMIC | ORIEL_FETCHES, ORIEL_UINT64, ORIEL_COMPARE_SWAP},
    };
    oriel_action_t action = actions[operation.kind];
    uint64_t bytes = 8 * operation_words(operation);
    oriel_transfer_t transfer = {
        .action = action,
        .bytes = bytes,
        .target = {rig_displacement(operation.offset), bytes, layout_of(operation.shape),
                   operation.count},
        .operand = oriel_buffer_of(oriel_address(operand), oriel_operand_bytes(action, bytes)),
        .result = oriel_buffer_of(oriel_address(result), oriel_result_bytes(action, bytes))};
    oriel_peer_t *target = rig_peer(peer);
    CHECK(oriel_window_issue(target, &transfer) == MPI_SUCCESS);
}
