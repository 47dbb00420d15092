/* The owner's side of a region table. region_node.h has the protocol.
 *
 * Every node but the root is at least a third full, which bounds the memory per region. Splits,
 * merges and shares all leave nodes clear of both limits, so no region's coming and going repeats
 * them.
 */
#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/region_table/region_edit.h"

#include <stdlib.h>

enum { LARGEST_CHUNK_NODES = 512 };

typedef struct chunk {
    struct chunk *older;
    oriel_node_t *nodes;
    uint32_t used, capacity;
} chunk_t;

struct oriel_table {
    oriel_table_head_t *head;
    oriel_proc_t *self;
    oriel_node_t *recent;   /* tried before any descent; its bounds tell whether it still serves */
    oriel_ref_t free_nodes; /* linked through their first cell */
    chunk_t *chunks;        /* newest first */
    oriel_chunk_callback_t *on_new_chunk;
    void *chunk_context;
};

/* The way down to a leaf: nodes[0] is the root, and rows[d] leads from nodes[d] to nodes[d + 1]. */
typedef struct {
    oriel_node_t *nodes[ORIEL_TABLE_MAX_DEPTH];
    uint32_t rows[ORIEL_TABLE_MAX_DEPTH];
    int leaf_depth;
} path_t;

static oriel_node_t *node_at(const oriel_table_t *table, oriel_ref_t ref)
{
    return (oriel_node_t *) (oriel_proc_mapping(table->self, oriel_ref_segment(ref))->start
                             + oriel_ref_offset(ref));
}

static oriel_ref_t ref_of(const oriel_node_t *node)
{
    return oriel_segment_ref(node, sizeof *node);
}

static bool is_full(const oriel_node_t *node)
{
    return ORIEL_NODE_LOAD(node->rows) == oriel_node_capacity(node);
}

static bool is_underfull(const oriel_node_t *node)
{
    return 3 * ORIEL_NODE_LOAD(node->rows) < oriel_node_capacity(node);
}

static void count_one_more(_Atomic uint64_t *counter)
{
    uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + 1, memory_order_release);
}

static bool add_chunk(oriel_table_t *table)
{
    uint32_t capacity = table->chunks != NULL ? 2 * table->chunks->capacity : 1;
    capacity = capacity < LARGEST_CHUNK_NODES ? capacity : LARGEST_CHUNK_NODES;
    chunk_t *chunk = malloc(sizeof *chunk);
    oriel_node_t *nodes =
        oriel_heap_alloc(&oriel_control_arena, capacity * sizeof *nodes, sizeof *nodes);
    /* Mapping the segment here, where failure can be reported, lets node_at rely on it. */
    if (chunk == NULL || nodes == NULL || oriel_proc_at(table->self, ref_of(nodes), 0) == NULL
        || (table->on_new_chunk != NULL
            && !table->on_new_chunk(table->chunk_context, nodes, capacity * sizeof *nodes))) {
        oriel_heap_free(&oriel_control_arena, nodes);
        free(chunk);
        return false;
    }
    *chunk = (chunk_t){.older = table->chunks, .nodes = nodes, .capacity = capacity};
    table->chunks = chunk;
    return true;
}

/* A cleared node, or NULL. */
static oriel_node_t *take_node(oriel_table_t *table)
{
    if (table->free_nodes != 0) {
        oriel_node_t *node = node_at(table, table->free_nodes);
        table->free_nodes = ORIEL_NODE_LOAD(node->cells[0]);
        return node;
    }
    bool has_room = table->chunks != NULL && table->chunks->used < table->chunks->capacity;
    if (!has_room && !add_chunk(table)) {
        return NULL;
    }
    oriel_node_t *node = &table->chunks->nodes[table->chunks->used++];
    *node = (oriel_node_t){0};
    oriel_node_clear(node);
    return node;
}

static void release_node(oriel_table_t *table, oriel_node_t *node)
{
    oriel_node_clear(node);
    oriel_node_update(node, &node->cells[0], table->free_nodes);
    table->free_nodes = ref_of(node);
}

static bool create_root(oriel_table_t *table)
{
    oriel_proc_address_t address;
    if (oriel_segment_own_address(&address) != 0 || oriel_proc_open(&address, &table->self) != 0) {
        return false;
    }
    oriel_node_t *root = take_node(table);
    if (root == NULL) {
        return false;
    }
    oriel_node_make_root_leaf(root);
    ORIEL_NODE_STORE(table->head->root, ref_of(root));
    table->recent = root;
    return true;
}

static oriel_node_t *descend(const oriel_table_t *table, uint64_t address, path_t *path)
{
    oriel_node_t *node = node_at(table, ORIEL_NODE_LOAD(table->head->root));
    int depth = 0;
    for (; !ORIEL_NODE_LOAD(node->is_leaf); depth++) {
        ORIEL_ASSERT(depth + 1 < ORIEL_TABLE_MAX_DEPTH);
        path->nodes[depth] = node;
        path->rows[depth] =
            oriel_node_search(node, ORIEL_NODE_LOAD(node->rows), ORIEL_BRANCH_ROWS, address);
        node = node_at(table, oriel_branch_child(node, path->rows[depth]));
        oriel_node_prefetch(node);
    }
    path->nodes[depth] = node;
    path->leaf_depth = depth;
    return node;
}

static inline oriel_node_t *leaf_for(oriel_table_t *table, uint64_t address)
{
    if (!oriel_node_covers(table->recent, address)) {
        path_t path;
        table->recent = descend(table, address, &path);
    }
    return table->recent;
}

/* Split the full node at `depth`, which is the root or has a parent with room. */
static bool split(oriel_table_t *table, const path_t *path, int depth)
{
    oriel_node_t *left = path->nodes[depth];
    oriel_node_t *right = take_node(table);
    if (right == NULL) {
        return false;
    }
    oriel_node_t *parent = depth > 0 ? path->nodes[depth - 1] : take_node(table);
    if (parent == NULL) {
        release_node(table, right);
        return false;
    }
    if (depth == 0) {
        oriel_node_make_root_branch(parent, ref_of(left));
        ORIEL_NODE_STORE(table->head->root, ref_of(parent));
    }
    uint32_t left_row = depth > 0 ? path->rows[depth - 1] : 0;
    oriel_branch_insert(parent, left_row + 1, oriel_node_split(left, right), ref_of(right));
    return true;
}

/* Splits go from the top down, so that the tree is whole after each and any may fail. */
static bool make_room(oriel_table_t *table, uint64_t address)
{
    path_t path;
    while (is_full(descend(table, address, &path))) {
        int depth = path.leaf_depth;
        while (depth > 0 && is_full(path.nodes[depth - 1])) {
            depth--;
        }
        if (!split(table, &path, depth)) {
            return false;
        }
    }
    return true;
}

/* Move the upper bound of `leaf` up to `last`, unless a region of the next leaf is in the way. */
static bool extend_leaf(oriel_table_t *table, oriel_node_t *leaf, uint64_t last,
                        oriel_region_t *clash)
{
    path_t path;
    oriel_node_t *next = descend(table, ORIEL_NODE_LOAD(leaf->last) + 1, &path);
    if (ORIEL_NODE_LOAD(next->cells[0]) <= last) {
        *clash = oriel_leaf_region(next, 0);
        return false;
    }
    /* The key between the two leaves is in the lowest branch where the path to `next` left row 0.
     */
    int depth = path.leaf_depth - 1;
    while (path.rows[depth] == 0) {
        depth--;
    }
    oriel_node_t *fork = path.nodes[depth];
    oriel_node_update(leaf, &leaf->last, last);
    oriel_node_update(fork, &fork->cells[path.rows[depth]], last + 1);
    oriel_node_update(next, &next->first, last + 1);
    return true;
}

/* Refill the child of `parent` at `row` from a sibling, or merge the two. */
static void refill(oriel_table_t *table, oriel_node_t *parent, uint32_t row)
{
    uint32_t right_row = row > 0 ? row : 1;
    oriel_node_t *left = node_at(table, oriel_branch_child(parent, right_row - 1));
    oriel_node_t *right = node_at(table, oriel_branch_child(parent, right_row));
    uint64_t key = ORIEL_NODE_LOAD(parent->cells[right_row]);
    uint32_t rows = ORIEL_NODE_LOAD(left->rows) + ORIEL_NODE_LOAD(right->rows);
    if (4 * rows > 3 * oriel_node_capacity(left)) {
        oriel_node_update(parent, &parent->cells[right_row], oriel_node_share(left, key, right));
        return;
    }
    oriel_node_merge(left, key, right);
    oriel_branch_remove(parent, right_row);
    release_node(table, right);
}

static void rebalance(oriel_table_t *table, uint64_t address)
{
    path_t path;
    descend(table, address, &path);
    for (int depth = path.leaf_depth; depth > 0 && is_underfull(path.nodes[depth]); depth--) {
        refill(table, path.nodes[depth - 1], path.rows[depth - 1]);
    }
    oriel_node_t *root = path.nodes[0];
    if (path.leaf_depth > 0 && ORIEL_NODE_LOAD(root->rows) == 1) {
        ORIEL_NODE_STORE(table->head->root, oriel_branch_child(root, 0));
        release_node(table, root);
    }
}

static oriel_table_status_t count_again(oriel_node_t *leaf, uint32_t row)
{
    _Atomic uint64_t *tag = &leaf->cells[ORIEL_LEAF_TAGS + row];
    if (ORIEL_NODE_LOAD(*tag) / ORIEL_TAG_ONE_ATTACH == UINT32_MAX) {
        return ORIEL_TABLE_NO_MEMORY;
    }
    oriel_node_update(leaf, tag, ORIEL_NODE_LOAD(*tag) + ORIEL_TAG_ONE_ATTACH);
    return ORIEL_TABLE_OK;
}

/* The invariant of region_node.h: a leaf's regions are sorted, disjoint and inside its bounds. */
static bool is_valid_leaf(const oriel_node_t *leaf)
{
    for (uint32_t row = 0; row < ORIEL_NODE_LOAD(leaf->rows); row++) {
        oriel_region_t region = oriel_leaf_region(leaf, row);
        uint64_t last = region.base + region.length - 1;
        if (last < region.base || !oriel_node_covers(leaf, region.base)
            || !oriel_node_covers(leaf, last)
            || (row + 1 < ORIEL_NODE_LOAD(leaf->rows)
                && ORIEL_NODE_LOAD(leaf->cells[row + 1]) <= last)) {
            return false;
        }
    }
    return true;
}

static void add_row(oriel_node_t *leaf, uint32_t row, const oriel_region_t *region)
{
    oriel_node_begin(leaf);
    oriel_node_open_rows(leaf, row, 1, ORIEL_LEAF_ROWS);
    ORIEL_NODE_STORE(leaf->cells[row], region->base);
    ORIEL_NODE_STORE(leaf->cells[ORIEL_LEAF_LENGTHS + row], region->length);
    ORIEL_NODE_STORE(leaf->cells[ORIEL_LEAF_TAGS + row], ORIEL_TAG_ONE_ATTACH | region->descriptor);
    oriel_node_end(leaf);
}

oriel_table_t *oriel_table_create(oriel_table_head_t *head)
{
    oriel_table_t *table = calloc(1, sizeof *table);
    if (table != NULL) {
        table->head = head;
    }
    return table;
}

void oriel_table_on_new_chunk(oriel_table_t *table, oriel_chunk_callback_t *on_new_chunk,
                              void *context)
{
    table->on_new_chunk = on_new_chunk;
    table->chunk_context = context;
}

void oriel_table_destroy(oriel_table_t *table)
{
    while (table != NULL && table->chunks != NULL) {
        chunk_t *chunk = table->chunks;
        table->chunks = chunk->older;
        oriel_heap_free(&oriel_control_arena, chunk->nodes);
        free(chunk);
    }
    free(table);
}

oriel_table_status_t oriel_table_insert(oriel_table_t *table, const oriel_region_t *region,
                                        oriel_region_t *clash)
{
    if (table->recent == NULL && !create_root(table)) {
        return ORIEL_TABLE_NO_MEMORY;
    }
    uint64_t last = region->base + region->length - 1;
    oriel_node_t *leaf = leaf_for(table, region->base);
    uint32_t rows = ORIEL_NODE_LOAD(leaf->rows);

    /* If any region here overlaps, so does the last that starts at or below the new one's end. */
    uint32_t row = oriel_leaf_rank(leaf, rows, last);
    if (row > 0) {
        oriel_region_t before = oriel_leaf_region(leaf, row - 1);
        if (before.base == region->base && before.length == region->length) {
            return count_again(leaf, row - 1);
        }
        if (before.base + before.length - 1 >= region->base) {
            *clash = before;
            return ORIEL_TABLE_OVERLAP;
        }
    }
    if (last > ORIEL_NODE_LOAD(leaf->last) && !extend_leaf(table, leaf, last, clash)) {
        return ORIEL_TABLE_OVERLAP;
    }
    if (rows == ORIEL_LEAF_ROWS) {
        /* A split cuts at a region's base, hence never inside the free range of the new one. */
        if (!make_room(table, region->base)) {
            return ORIEL_TABLE_NO_MEMORY;
        }
        leaf = leaf_for(table, region->base);
        row = oriel_leaf_rank(leaf, ORIEL_NODE_LOAD(leaf->rows), last);
    }
    add_row(leaf, row, region);
    ORIEL_ASSERT(is_valid_leaf(leaf));
    __atomic_store_n(&table->head->bytes, table->head->bytes + region->length, __ATOMIC_RELAXED);
    count_one_more(&table->head->attaches);
    return ORIEL_TABLE_OK;
}

oriel_table_status_t oriel_table_remove(oriel_table_t *table, uint64_t base)
{
    if (table->recent == NULL) {
        return ORIEL_TABLE_ABSENT;
    }
    oriel_node_t *leaf = leaf_for(table, base);
    uint32_t rows = ORIEL_NODE_LOAD(leaf->rows);
    uint32_t row = oriel_node_search(leaf, rows, ORIEL_LEAF_ROWS, base);
    if (rows == 0 || ORIEL_NODE_LOAD(leaf->cells[row]) != base) {
        return ORIEL_TABLE_ABSENT;
    }
    _Atomic uint64_t *tag = &leaf->cells[ORIEL_LEAF_TAGS + row];
    if (ORIEL_NODE_LOAD(*tag) / ORIEL_TAG_ONE_ATTACH > 1) {
        oriel_node_update(leaf, tag, ORIEL_NODE_LOAD(*tag) - ORIEL_TAG_ONE_ATTACH);
        return ORIEL_TABLE_OK;
    }

    ORIEL_ASSERT(is_valid_leaf(leaf) && table->head->attaches > table->head->detaches);
    __atomic_store_n(&table->head->bytes, table->head->bytes - oriel_leaf_region(leaf, row).length,
                     __ATOMIC_RELAXED);
    oriel_node_begin(leaf);
    oriel_node_drop_rows(leaf, row, 1, ORIEL_LEAF_ROWS);
    oriel_node_end(leaf);
    count_one_more(&table->head->detaches);
    if (is_underfull(leaf)) {
        rebalance(table, base);
    }
    return ORIEL_TABLE_OK;
}
