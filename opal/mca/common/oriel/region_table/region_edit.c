#include "opal/mca/common/oriel/region_table/region_edit.h"
#include "opal/mca/common/oriel/spin.h"

#include <time.h>

/* Several cache-line transfers between sockets. */
enum { READER_NANOSECONDS = 1000 };

static uint64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}

void oriel_node_wait_for_reader(oriel_node_t *node)
{
    uint64_t start = nanoseconds();
    while (nanoseconds() - start < READER_NANOSECONDS) {
        oriel_spin_pause();
    }
    atomic_store_explicit(&node->wanted, false, memory_order_relaxed);
}

static void set_bounds(oriel_node_t *node, uint64_t first, uint64_t last)
{
    ORIEL_NODE_STORE(node->first, first);
    ORIEL_NODE_STORE(node->last, last);
}

static void cover_nothing(oriel_node_t *node)
{
    set_bounds(node, UINT64_MAX, 0);
}

void oriel_node_update(oriel_node_t *node, _Atomic uint64_t *field, uint64_t value)
{
    oriel_node_begin(node);
    ORIEL_NODE_STORE(*field, value);
    oriel_node_end(node);
}

void oriel_node_clear(oriel_node_t *node)
{
    oriel_node_begin(node);
    ORIEL_NODE_STORE(node->is_leaf, true);
    ORIEL_NODE_STORE(node->rows, 0);
    /* It may become a branch, which has the more keys. */
    for (size_t row = 0; row < ORIEL_BRANCH_ROWS; row++) {
        ORIEL_NODE_STORE(node->cells[row], ORIEL_NO_KEY);
    }
    cover_nothing(node);
    oriel_node_end(node);
}

void oriel_node_make_root_leaf(oriel_node_t *node)
{
    oriel_node_begin(node);
    set_bounds(node, 0, UINT64_MAX);
    oriel_node_end(node);
}

void oriel_node_make_root_branch(oriel_node_t *node, oriel_ref_t only_child)
{
    oriel_node_begin(node);
    ORIEL_NODE_STORE(node->is_leaf, false);
    ORIEL_NODE_STORE(node->cells[ORIEL_BRANCH_CHILDREN], only_child);
    ORIEL_NODE_STORE(node->rows, 1);
    oriel_node_end(node);
}

void oriel_branch_insert(oriel_node_t *branch, uint32_t row, uint64_t key, oriel_ref_t child)
{
    oriel_node_begin(branch);
    oriel_node_open_rows(branch, row, 1, ORIEL_BRANCH_ROWS);
    ORIEL_NODE_STORE(branch->cells[row], key);
    ORIEL_NODE_STORE(branch->cells[ORIEL_BRANCH_CHILDREN + row], child);
    oriel_node_end(branch);
}

void oriel_branch_remove(oriel_node_t *branch, uint32_t row)
{
    oriel_node_begin(branch);
    oriel_node_drop_rows(branch, row, 1, ORIEL_BRANCH_ROWS);
    oriel_node_end(branch);
}

/* Move rows between siblings until `left` has `target`. */
static void move_rows(oriel_node_t *left, oriel_node_t *right, uint32_t target)
{
    uint32_t capacity = oriel_node_capacity(left);
    uint32_t rows = ORIEL_NODE_LOAD(left->rows);
    if (target < rows) {
        oriel_node_open_rows(right, 0, rows - target, capacity);
        for (uint32_t row = target; row < rows; row++) {
            oriel_node_copy_row(right, row - target, left, row, capacity);
        }
        oriel_node_truncate(left, target);
    } else {
        for (uint32_t row = rows; row < target; row++) {
            oriel_node_copy_row(left, row, right, row - rows, capacity);
        }
        oriel_node_drop_rows(right, 0, target - rows, capacity);
        ORIEL_NODE_STORE(left->rows, target);
    }
}

/* Let siblings that reach up to `last` meet at the first key of `right`, and return that key. */
static uint64_t divide_bounds(oriel_node_t *left, oriel_node_t *right, uint64_t last)
{
    uint64_t key = ORIEL_NODE_LOAD(right->cells[0]);
    if (ORIEL_NODE_LOAD(left->is_leaf)) {
        ORIEL_NODE_STORE(left->last, key - 1);
        set_bounds(right, key, last);
    }
    return key;
}

/* A branch's row 0 may be about to move to where its key is read. */
static void begin_pair(oriel_node_t *left, uint64_t key, oriel_node_t *right)
{
    oriel_node_begin(left);
    oriel_node_begin(right);
    if (!ORIEL_NODE_LOAD(right->is_leaf)) {
        ORIEL_NODE_STORE(right->cells[0], key);
    }
}

static void end_pair(oriel_node_t *left, oriel_node_t *right)
{
    oriel_node_end(right);
    oriel_node_end(left);
}

uint64_t oriel_node_split(oriel_node_t *left, oriel_node_t *right)
{
    oriel_node_begin(left);
    oriel_node_begin(right);
    ORIEL_NODE_STORE(right->is_leaf, ORIEL_NODE_LOAD(left->is_leaf));
    move_rows(left, right, ORIEL_NODE_LOAD(left->rows) / 2);
    uint64_t key = divide_bounds(left, right, ORIEL_NODE_LOAD(left->last));
    end_pair(left, right);
    return key;
}

uint64_t oriel_node_share(oriel_node_t *left, uint64_t key, oriel_node_t *right)
{
    begin_pair(left, key, right);
    move_rows(left, right, (ORIEL_NODE_LOAD(left->rows) + ORIEL_NODE_LOAD(right->rows)) / 2);
    uint64_t new_key = divide_bounds(left, right, ORIEL_NODE_LOAD(right->last));
    end_pair(left, right);
    return new_key;
}

void oriel_node_merge(oriel_node_t *left, uint64_t key, oriel_node_t *right)
{
    begin_pair(left, key, right);
    move_rows(left, right, ORIEL_NODE_LOAD(left->rows) + ORIEL_NODE_LOAD(right->rows));
    ORIEL_NODE_STORE(left->last, ORIEL_NODE_LOAD(right->last));
    cover_nothing(right);
    end_pair(left, right);
}
