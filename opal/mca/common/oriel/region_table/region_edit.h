/* The owner's changes to single nodes and pairs of siblings. region_node.h has the protocol. */
#ifndef ORIEL_REGION_EDIT_H
#define ORIEL_REGION_EDIT_H

#include "opal/mca/common/oriel/region_table/region_node.h"
#include "opal/mca/common/oriel/debug.h"

/** Pause for long enough that the reader that has set `wanted` gets through the node. */
void oriel_node_wait_for_reader(oriel_node_t *node);

static inline uint32_t oriel_node_capacity(const oriel_node_t *node)
{
    return ORIEL_NODE_LOAD(node->is_leaf) ? ORIEL_LEAF_ROWS : ORIEL_BRANCH_ROWS;
}

/** Every change to a node lies between these two. */
static inline void oriel_node_begin(oriel_node_t *node)
{
    if (atomic_load_explicit(&node->wanted, memory_order_relaxed)) {
        oriel_node_wait_for_reader(node);
    }
    uint64_t version = atomic_load_explicit(&node->version, memory_order_relaxed);
    ORIEL_ASSERT(version % 2 == 0);
    atomic_store_explicit(&node->version, version + 1, memory_order_relaxed);
}

static inline void oriel_node_end(oriel_node_t *node)
{
    uint64_t version = atomic_load_explicit(&node->version, memory_order_relaxed);
    ORIEL_ASSERT(version % 2 == 1 && ORIEL_NODE_LOAD(node->rows) <= oriel_node_capacity(node));
    ORIEL_NODE_STORE(node->version, version + 1);
}

/* `capacity` is the node's; where callers pass a constant, the loop over columns unrolls. */
static inline void oriel_node_copy_row(oriel_node_t *to, size_t to_row, const oriel_node_t *from,
                                       size_t from_row, uint32_t capacity)
{
#pragma GCC unroll 3
    for (size_t column = 0; column < ORIEL_NODE_CELLS; column += capacity) {
        ORIEL_NODE_STORE(to->cells[column + to_row],
                         ORIEL_NODE_LOAD(from->cells[column + from_row]));
    }
}

/** Keep only the first `rows`, inside a change. */
static inline void oriel_node_truncate(oriel_node_t *node, uint32_t rows)
{
    for (size_t row = ORIEL_NODE_LOAD(node->rows); row-- > rows;) {
        ORIEL_NODE_STORE(node->cells[row], ORIEL_NO_KEY);
    }
    ORIEL_NODE_STORE(node->rows, rows);
}

/** Make room for `count` rows at `row`, inside a change. */
static inline void oriel_node_open_rows(oriel_node_t *node, uint32_t row, uint32_t count,
                                        uint32_t capacity)
{
    uint32_t rows = ORIEL_NODE_LOAD(node->rows);
    for (size_t from = rows; from-- > row;) {
        oriel_node_copy_row(node, from + count, node, from, capacity);
    }
    ORIEL_NODE_STORE(node->rows, rows + count);
}

/** Drop `count` rows from `row` on, inside a change. */
static inline void oriel_node_drop_rows(oriel_node_t *node, uint32_t row, uint32_t count,
                                        uint32_t capacity)
{
    uint32_t rows = ORIEL_NODE_LOAD(node->rows) - count;
    for (size_t to = row; to < rows; to++) {
        oriel_node_copy_row(node, to, node, to + count, capacity);
    }
    oriel_node_truncate(node, rows);
}

/* Each of the rest is a whole change: it calls oriel_node_begin and oriel_node_end itself. */

/** Store one field. */
void oriel_node_update(oriel_node_t *node, _Atomic uint64_t *field, uint64_t value);

/** Turn any node into a leaf that has no rows and covers nothing. */
void oriel_node_clear(oriel_node_t *node);

/** Turn a cleared node into the root of an empty table, or of a table one level deeper. */
void oriel_node_make_root_leaf(oriel_node_t *node);
void oriel_node_make_root_branch(oriel_node_t *node, oriel_ref_t only_child);

void oriel_branch_insert(oriel_node_t *branch, uint32_t row, uint64_t key, oriel_ref_t child);
void oriel_branch_remove(oriel_node_t *branch, uint32_t row);

/** Move the upper half of `left` into the cleared `right`. Returns the key between them. */
uint64_t oriel_node_split(oriel_node_t *left, oriel_node_t *right);

/** Even out siblings that have `key` between them. Returns the new key. */
uint64_t oriel_node_share(oriel_node_t *left, uint64_t key, oriel_node_t *right);

/** Move everything from `right` into its sibling. */
void oriel_node_merge(oriel_node_t *left, uint64_t key, oriel_node_t *right);

#endif /* ORIEL_REGION_EDIT_H */
