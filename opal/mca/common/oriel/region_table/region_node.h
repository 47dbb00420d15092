/* The nodes of a region table, and the protocol between its owner and its readers.
 * A node is a leaf, which lists regions, or a branch, which lists children. Each leaf is
 * responsible for a range of addresses, its bounds.
 *
 * Invariant: a leaf whose version is even lists exactly the regions that touch its bounds, and each
 * lies wholly inside them. So one leaf answers for an address, however a reader got there, and
 * branches need only point the way. A node serves one table until that is destroyed, and has empty
 * bounds unless it is a leaf in use: a reader that followed a stale reference notices, and starts
 * again.
 *
 * Ordering: the owner makes `version` odd, stores fields with release, and makes it even with
 * release. A reader loads `version` and then fields with acquire, and `version` once more. If it
 * saw any newer field, the odd version happened before its last load, which therefore differs.
 * Versions are only compared for equality, and continue across reuse.
 *
 * A reader that keeps losing to the owner sets `wanted`, and the owner leaves the node alone for a
 * moment. That is a hint, on which no answer depends.
 */
#ifndef ORIEL_REGION_NODE_H
#define ORIEL_REGION_NODE_H

#include "opal/mca/common/oriel/region_table/region_table.h"

/* `cells` is a matrix with a row per entry, sorted by key, and stored column by column so that a
 * search reads few cache lines. A branch's key is the lowest address that its child covers; that
 * of row 0 is not kept up to date, and no search reads it. Unused rows have ORIEL_NO_KEY. */
enum {
    ORIEL_NODE_CELLS = 60,
    ORIEL_LEAF_ROWS = 20,
    ORIEL_LEAF_LENGTHS = ORIEL_LEAF_ROWS,
    ORIEL_LEAF_TAGS = 2 * ORIEL_LEAF_ROWS, /* attach count above descriptor, 32 bits each */
    ORIEL_BRANCH_ROWS = 30,
    ORIEL_BRANCH_CHILDREN = ORIEL_BRANCH_ROWS,
    ORIEL_SEARCH_GROUP = 5,     /* divides both numbers of rows */
    ORIEL_TABLE_MAX_DEPTH = 20, /* branches are a third full: this many outgrow any memory */
};

#define ORIEL_NO_KEY UINT64_MAX
#define ORIEL_TAG_ONE_ATTACH (UINT64_C(1) << 32)

typedef struct {
    _Alignas(ORIEL_CACHE_LINE) _Atomic uint64_t version;
    _Atomic uint64_t first, last; /* the bounds, inclusive */
    _Atomic uint32_t rows;
    atomic_bool is_leaf;
    atomic_bool wanted;
    _Atomic uint64_t cells[ORIEL_NODE_CELLS];
} oriel_node_t;

_Static_assert(sizeof(oriel_node_t) == 512, "a node fills its cache lines");

#define ORIEL_NODE_LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define ORIEL_NODE_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static inline bool oriel_node_covers(const oriel_node_t *node, uint64_t address)
{
    return ORIEL_NODE_LOAD(node->first) <= address && address <= ORIEL_NODE_LOAD(node->last);
}

/** The last of `rows` whose key is at most `address`, or else 0. Stays below `rows`, or at 0, even
 *  if the keys are torn. `capacity` is the node's, and a constant.
 *
 *  It finds the group and then the row. The loads of each step are independent, so this waits for
 *  memory twice where a binary search waits five times. */
static inline uint32_t oriel_node_search(const oriel_node_t *node, uint32_t rows, uint32_t capacity,
                                         uint64_t address)
{
    size_t group = 0;
#pragma GCC unroll 8
    for (size_t row = ORIEL_SEARCH_GROUP; row < capacity; row += ORIEL_SEARCH_GROUP) {
        group += ORIEL_NODE_LOAD(node->cells[row]) <= address;
    }
    size_t found = group * ORIEL_SEARCH_GROUP;
    const _Atomic uint64_t *keys = &node->cells[found];
#pragma GCC unroll 8
    for (size_t row = 1; row < ORIEL_SEARCH_GROUP; row++) {
        found += ORIEL_NODE_LOAD(keys[row]) <= address;
    }
    if (__builtin_expect(found >= rows, false)) {
        return rows > 0 ? rows - 1 : 0;
    }
    return (uint32_t) found;
}

/** How many of a leaf's `rows` start at or below `address`. */
static inline uint32_t oriel_leaf_rank(const oriel_node_t *leaf, uint32_t rows, uint64_t address)
{
    uint32_t row = oriel_node_search(leaf, rows, ORIEL_LEAF_ROWS, address);
    return row + (rows > 0 && ORIEL_NODE_LOAD(leaf->cells[row]) <= address);
}

static inline oriel_region_t oriel_leaf_region(const oriel_node_t *leaf, uint32_t row)
{
    return (oriel_region_t){
        .base = ORIEL_NODE_LOAD(leaf->cells[row]),
        .length = ORIEL_NODE_LOAD(leaf->cells[ORIEL_LEAF_LENGTHS + row]),
        .descriptor = (uint32_t) ORIEL_NODE_LOAD(leaf->cells[ORIEL_LEAF_TAGS + row]),
    };
}

static inline oriel_ref_t oriel_branch_child(const oriel_node_t *branch, uint32_t row)
{
    return ORIEL_NODE_LOAD(branch->cells[ORIEL_BRANCH_CHILDREN + row]);
}

/** Fetch all lines at once, where a search would miss them one after another. */
static inline void oriel_node_prefetch(const oriel_node_t *node)
{
#pragma GCC unroll 8
    for (size_t offset = ORIEL_CACHE_LINE; offset < sizeof *node; offset += ORIEL_CACHE_LINE) {
        __builtin_prefetch((const char *) node + offset);
    }
}

/* The rest is for readers that cannot map a table, and fetch copies of its nodes instead. */

/** The result of looking an address up in one leaf. A region of length 0 stands for none. */
typedef struct {
    oriel_region_t below; /* the last that starts at or below the address */
    oriel_region_t above; /* the one after that */
    uint64_t first, last; /* the leaf's bounds */
} oriel_leaf_result_t;

/** The child of a branch that covers `address`. If the copy was torn by a change, so is the answer.
 */
oriel_ref_t oriel_branch_lookup(const oriel_node_t *branch, uint64_t address);

/** Look `address` up in a copy of a leaf, which may be torn too. False if the leaf does not cover
 * it. */
bool oriel_leaf_lookup(const oriel_node_t *leaf, uint64_t address, oriel_leaf_result_t *result);

/** Finds the leaf that covers `address` and gets an untorn result; ORIEL_TABLE_ABSENT if empty. */
typedef oriel_table_status_t oriel_leaf_finder_t(void *context, uint64_t address,
                                                 oriel_leaf_result_t *result);

/** As oriel_table_nearest, with leaves that `find` fetches. */
oriel_table_status_t oriel_table_nearest_by(oriel_leaf_finder_t *find, void *context,
                                            uint64_t address, oriel_region_t *found);

#endif /* ORIEL_REGION_NODE_H */
