/* The readers' side of a region table. region_node.h has the protocol. */
#include "opal/mca/common/oriel/region_table/region_node.h"
#include "opal/mca/common/oriel/spin.h"

enum { FAILURES_BEFORE_ASKING = 2 };

typedef enum { READ_LEAF, READ_BRANCH, READ_TORN, READ_WRONG_LEAF, READ_UNMAPPED } outcome_t;

static inline uint32_t rows_up_to(const oriel_node_t *node, uint32_t capacity)
{
    uint32_t rows = ORIEL_NODE_LOAD(node->rows);
    return rows < capacity ? rows : capacity;
}

static inline outcome_t read_leaf(const oriel_node_t *leaf, uint64_t address,
                                  oriel_leaf_result_t *result)
{
    uint32_t rows = rows_up_to(leaf, ORIEL_LEAF_ROWS);
    uint32_t rank = oriel_leaf_rank(leaf, rows, address);
    result->below = rank > 0 ? oriel_leaf_region(leaf, rank - 1) : (oriel_region_t){0};
    result->above = rank < rows ? oriel_leaf_region(leaf, rank) : (oriel_region_t){0};
    result->first = ORIEL_NODE_LOAD(leaf->first);
    result->last = ORIEL_NODE_LOAD(leaf->last);
    return result->first <= address && address <= result->last ? READ_LEAF : READ_WRONG_LEAF;
}

bool oriel_leaf_lookup(const oriel_node_t *leaf, uint64_t address, oriel_leaf_result_t *result)
{
    return read_leaf(leaf, address, result) == READ_LEAF;
}

static inline oriel_ref_t read_branch(const oriel_node_t *branch, uint64_t address)
{
    uint32_t rows = rows_up_to(branch, ORIEL_BRANCH_ROWS);
    return oriel_branch_child(branch, oriel_node_search(branch, rows, ORIEL_BRANCH_ROWS, address));
}

oriel_ref_t oriel_branch_lookup(const oriel_node_t *branch, uint64_t address)
{
    return read_branch(branch, address);
}

/* A leaf fills `result`, a branch `child`. */
static inline outcome_t read_node(const oriel_node_t *node, uint64_t address,
                                  oriel_leaf_result_t *result, oriel_ref_t *child)
{
    uint64_t version = ORIEL_NODE_LOAD(node->version);
    outcome_t outcome = READ_BRANCH;
    if (ORIEL_NODE_LOAD(node->is_leaf)) {
        outcome = read_leaf(node, address, result);
    } else {
        *child = read_branch(node, address);
    }
    bool is_intact =
        version % 2 == 0 && atomic_load_explicit(&node->version, memory_order_relaxed) == version;
    return is_intact ? outcome : READ_TORN;
}

static void wait_for_owner(oriel_node_t *node, unsigned failures)
{
    if (failures >= FAILURES_BEFORE_ASKING
        && !atomic_load_explicit(&node->wanted, memory_order_relaxed)) {
        atomic_store_explicit(&node->wanted, true, memory_order_relaxed);
    }
    oriel_spin_back_off(failures);
}

/* One walk from `ref` down. A torn node is read again in place: the way to it is still good. */
static inline outcome_t descend(oriel_proc_t *owner, oriel_ref_t ref, uint64_t address,
                                oriel_leaf_result_t *result, oriel_table_hint_t *hint)
{
    for (int depth = 0; depth < ORIEL_TABLE_MAX_DEPTH; depth++) {
        oriel_node_t *node = oriel_proc_at(owner, ref, sizeof *node);
        if (node == NULL || ref % _Alignof(oriel_node_t) != 0) {
            return READ_UNMAPPED;
        }
        if (depth + 1 == hint->depth) {
            __builtin_prefetch(hint->also_prefetch);
        }
        oriel_node_prefetch(node);
        outcome_t outcome;
        unsigned failures = 0;
        while ((outcome = read_node(node, address, result, &ref)) == READ_TORN) {
            wait_for_owner(node, ++failures);
        }
        if (outcome != READ_BRANCH) {
            hint->leaf = node;
            hint->depth = depth;
            return outcome;
        }
    }
    return READ_WRONG_LEAF;
}

static oriel_table_status_t look_at(const oriel_table_head_t *head, oriel_proc_t *owner,
                                    uint64_t address, oriel_leaf_result_t *result,
                                    oriel_table_hint_t *hint)
{
    const oriel_node_t *recent = hint->leaf;
    oriel_ref_t child = 0;
    if (recent != NULL && oriel_node_covers(recent, address)
        && read_node(recent, address, result, &child) == READ_LEAF) {
        return ORIEL_TABLE_OK;
    }
    for (unsigned attempts = 0;; attempts++) {
        oriel_ref_t root = ORIEL_NODE_LOAD(head->root);
        if (root == 0) {
            return ORIEL_TABLE_ABSENT;
        }
        outcome_t outcome = descend(owner, root, address, result, hint);
        if (outcome != READ_WRONG_LEAF) {
            return outcome == READ_LEAF ? ORIEL_TABLE_OK : ORIEL_TABLE_NO_MEMORY;
        }
        oriel_spin_back_off(attempts);
    }
}

void oriel_table_hint_prefetch(const oriel_table_hint_t *hint)
{
    if (hint->leaf != NULL) {
        __builtin_prefetch(hint->leaf);
        oriel_node_prefetch(hint->leaf);
    }
}

/* Flattened, it keeps the result in registers. */
__attribute__((flatten)) oriel_table_status_t
oriel_table_find_from(oriel_table_hint_t *hint, const oriel_table_head_t *head, oriel_proc_t *owner,
                      uint64_t address, oriel_region_t *found)
{
    oriel_leaf_result_t result = {0};
    oriel_table_status_t status = look_at(head, owner, address, &result, hint);
    if (status != ORIEL_TABLE_OK) {
        return status;
    }
    if (address - result.below.base >= result.below.length) {
        return ORIEL_TABLE_ABSENT;
    }
    *found = result.below;
    return ORIEL_TABLE_OK;
}

oriel_table_status_t oriel_table_find(const oriel_table_head_t *head, oriel_proc_t *owner,
                                      uint64_t address, oriel_region_t *found)
{
    return oriel_table_find_from(&(oriel_table_hint_t){0}, head, owner, address, found);
}

static uint64_t distance(const oriel_region_t *region, uint64_t address)
{
    uint64_t last = region->base + region->length - 1;
    if (address < region->base) {
        return region->base - address;
    }
    return address > last ? address - last : 0;
}

oriel_table_status_t oriel_table_nearest_by(oriel_leaf_finder_t *find, void *context,
                                            uint64_t address, oriel_region_t *found)
{
    oriel_leaf_result_t lower = {0};
    oriel_table_status_t status = find(context, address, &lower);
    oriel_leaf_result_t upper = lower;
    while (status == ORIEL_TABLE_OK && lower.below.length == 0 && lower.first > 0) {
        status = find(context, lower.first - 1, &lower);
    }
    while (status == ORIEL_TABLE_OK && upper.above.length == 0 && upper.last < UINT64_MAX) {
        status = find(context, upper.last + 1, &upper);
        if (upper.below.length > 0 && upper.below.base > address) {
            upper.above = upper.below;
        }
    }
    if (status != ORIEL_TABLE_OK) {
        return status;
    }

    const oriel_region_t *below = &lower.below, *above = &upper.above;
    if (below->length == 0 && above->length == 0) {
        return ORIEL_TABLE_ABSENT;
    }
    bool above_is_nearer =
        below->length == 0
        || (above->length > 0 && distance(above, address) < distance(below, address));
    *found = above_is_nearer ? *above : *below;
    return ORIEL_TABLE_OK;
}

typedef struct {
    const oriel_table_head_t *head;
    oriel_proc_t *owner;
} mapped_table_t;

static oriel_table_status_t find_mapped_leaf(void *context, uint64_t address,
                                             oriel_leaf_result_t *result)
{
    const mapped_table_t *table = context;
    return look_at(table->head, table->owner, address, result, &(oriel_table_hint_t){0});
}

oriel_table_status_t oriel_table_nearest(const oriel_table_head_t *head, oriel_proc_t *owner,
                                         uint64_t address, oriel_region_t *found)
{
    return oriel_table_nearest_by(find_mapped_leaf, &(mapped_table_t){head, owner}, address, found);
}
