/* Reading a peer's region table with gets, a step at a time.
 *
 * The bytes of one get arrive in no order, so a leaf takes three in a row: its version, then its
 * rows and the handle, then its version again. Branches only point the way and are not validated.
 * No handle is used before that last get.
 */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

#include <sched.h>

#include "opal/mca/common/oriel/region_table/region_node.h"

enum { FAILURES_BEFORE_ASKING = 2, PAUSE_IN_ATTEMPTS = 4, MOST_LEAVES = 4 };

typedef void step_t(oriel_remote_table_t *table);

/* One search. A range error names the nearest region, which may take a few more leaves. */
typedef struct {
    oriel_node_t node, second_copy;
    step_t *next; /* NULL while no leaf is being sought */
    uint64_t mark;
    uint64_t address, since_ns;
    uint64_t words[ORIEL_DIRECTORIES]; /* what the last step fetched */
    oriel_ref_t ref;
    unsigned depth, failures, leaf_count;
    struct {
        uint64_t address;
        oriel_table_status_t status;
        oriel_leaf_result_t result;
    } leaves[MOST_LEAVES];
    oriel_handle_t handle;
} search_t;

struct oriel_remote_table {
    oriel_rdma_peer_t *rdma;
    search_t *search;
    oriel_ref_t root; /* as last seen */
    oriel_ref_t leaf; /* likewise, with its bounds: a search starts there if it can */
    uint64_t leaf_first, leaf_last;
    unsigned char *chunks; /* their extents, sorted by ref */
    unsigned char *blocks[ORIEL_DIRECTORIES];
    uint64_t counts[ORIEL_DIRECTORIES]; /* of the chunks, and of the blocks of handles */
};

static step_t begin, visit;

oriel_remote_table_t *oriel_remote_table_create(oriel_rdma_peer_t *rdma)
{
    oriel_remote_table_t *table = calloc(1, sizeof *table);
    if (table != NULL) {
        table->rdma = rdma;
    }
    return table;
}

void oriel_remote_table_destroy(oriel_remote_table_t *table)
{
    if (table != NULL) {
        free(table->search);
        free(table->chunks);
        free(table->blocks[ORIEL_CHUNKS]);
        free(table->blocks[ORIEL_HANDLES]);
        free(table);
    }
}

static void fetch(oriel_remote_table_t *table, oriel_remote_address_t from, void *to, size_t bytes)
{
    oriel_queue_read(&table->rdma->queue, from, to, bytes, ORIEL_UNORDERED);
}

static void then(oriel_remote_table_t *table, step_t *next)
{
    table->search->next = next;
    table->search->mark = oriel_rdma_end_step(table->rdma);
}

static void ask_for_pause(oriel_remote_table_t *table, uint64_t nanoseconds)
{
    oriel_queue_write(
        &table->rdma->queue,
        oriel_rdma_part(table->rdma, ORIEL_PART_STATE, offsetof(oriel_rdma_state_t, pause_ns)),
        &nanoseconds, sizeof nanoseconds, ORIEL_IN_ORDER);
}

static void conclude(oriel_remote_table_t *table, oriel_table_status_t status)
{
    search_t *search = table->search;
    if (search->failures >= FAILURES_BEFORE_ASKING) {
        ask_for_pause(table, 0);
    }
    search->leaves[search->leaf_count].address = search->address;
    search->leaves[search->leaf_count++].status = status;
    search->next = NULL;
}

static void start_again(oriel_remote_table_t *table)
{
    search_t *search = table->search;
    table->root = table->leaf = 0;
    if (++search->failures >= FAILURES_BEFORE_ASKING) {
        ask_for_pause(table, PAUSE_IN_ATTEMPTS * (oriel_clock_ns() - search->since_ns));
        /* The owner may be waiting for this core, part-way through a change. */
        sched_yield();
    }
    then(table, begin);
}

static const oriel_rdma_extent_t *extent_at(const unsigned char *extents, uint64_t index)
{
    return (const oriel_rdma_extent_t *) (extents + index * oriel_extent_bytes());
}

static oriel_remote_address_t inside(const oriel_remote_table_t *table,
                                     const oriel_rdma_extent_t *extent, uint64_t offset)
{
    return (oriel_remote_address_t){table->rdma->endpoint, extent->address + offset, extent + 1};
}

static oriel_remote_address_t directory_entry(const oriel_remote_table_t *table,
                                              oriel_directory_t directory, uint64_t index)
{
    unsigned block = oriel_block_of(index);
    return inside(table, extent_at(table->blocks[directory], block),
                  (index - oriel_block_first(block)) * oriel_directory_entry_bytes(directory));
}

static int compare_refs(const void *a, const void *b)
{
    oriel_ref_t first = ((const oriel_rdma_extent_t *) a)->ref;
    oriel_ref_t second = ((const oriel_rdma_extent_t *) b)->ref;
    return (first > second) - (first < second);
}

static void got_chunks(oriel_remote_table_t *table)
{
    memcpy(table->counts, table->search->words, sizeof table->counts);
    qsort(table->chunks, table->counts[ORIEL_CHUNKS], oriel_extent_bytes(), compare_refs);
    visit(table);
}

static void got_blocks(oriel_remote_table_t *table)
{
    uint64_t count = table->search->words[ORIEL_CHUNKS];
    for (uint64_t known = table->counts[ORIEL_CHUNKS], end = 0; known < count; known = end) {
        end = oriel_min(count, oriel_block_first(oriel_block_of(known) + 1));
        fetch(table, directory_entry(table, ORIEL_CHUNKS, known),
              table->chunks + known * oriel_extent_bytes(), (end - known) * oriel_extent_bytes());
    }
    then(table, got_chunks);
}

static bool resize(unsigned char **extents, uint64_t count)
{
    unsigned char *grown = realloc(*extents, count * oriel_extent_bytes() + 1);
    *extents = grown != NULL ? grown : *extents;
    return grown != NULL;
}

static void got_counts(oriel_remote_table_t *table)
{
    const uint64_t *counts = table->search->words;
    if (memcmp(counts, table->counts, sizeof table->counts) == 0) {
        start_again(table); /* so the ref or the number that led here was torn */
        return;
    }
    uint64_t blocks[ORIEL_DIRECTORIES] = {
        counts[ORIEL_CHUNKS] != 0 ? oriel_block_of(counts[ORIEL_CHUNKS] - 1) + 1 : 0,
        counts[ORIEL_HANDLES]};
    if (!resize(&table->chunks, counts[ORIEL_CHUNKS])
        || !resize(&table->blocks[ORIEL_CHUNKS], blocks[ORIEL_CHUNKS])
        || !resize(&table->blocks[ORIEL_HANDLES], blocks[ORIEL_HANDLES])) {
        conclude(table, ORIEL_TABLE_NO_MEMORY);
        return;
    }
    for (oriel_directory_t directory = 0; directory < ORIEL_DIRECTORIES; directory++) {
        fetch(table,
              oriel_rdma_part(table->rdma, ORIEL_PART_STATE, oriel_block_offset(directory, 0)),
              table->blocks[directory], blocks[directory] * oriel_extent_bytes());
    }
    then(table, got_blocks);
}

/* After that, the same node is visited again. */
static void refresh_directories(oriel_remote_table_t *table)
{
    fetch(table,
          oriel_rdma_part(table->rdma, ORIEL_PART_STATE,
                          offsetof(oriel_rdma_state_t, directory_counts)),
          table->search->words, sizeof table->search->words);
    then(table, got_counts);
}

static int compare_ref_with_chunk(const void *ref, const void *chunk)
{
    oriel_ref_t wanted = *(const oriel_ref_t *) ref;
    const oriel_rdma_extent_t *extent = chunk;
    return wanted < extent->ref ? -1 : wanted - extent->ref >= extent->length;
}

/* The search's ref may be torn, and so anything. The endpoint is NULL if no known node is there. */
static oriel_remote_address_t node_address(const oriel_remote_table_t *table)
{
    oriel_ref_t ref = table->search->ref;
    const oriel_rdma_extent_t *chunk =
        table->counts[ORIEL_CHUNKS] == 0 ? NULL
                                         : bsearch(&ref, table->chunks, table->counts[ORIEL_CHUNKS],
                                                   oriel_extent_bytes(), compare_ref_with_chunk);
    return chunk != NULL && (ref - chunk->ref) % sizeof(oriel_node_t) == 0
               ? inside(table, chunk, ref - chunk->ref)
               : (oriel_remote_address_t){0};
}

static bool holds(const oriel_leaf_result_t *result, uint64_t address)
{
    return address - result->below.base < result->below.length;
}

static void got_leaf_again(oriel_remote_table_t *table)
{
    search_t *search = table->search;
    oriel_leaf_result_t *result = &search->leaves[search->leaf_count].result;
    oriel_leaf_result_t guess = *result;
    if (search->second_copy.is_leaf && search->second_copy.version == search->node.version
        && search->words[0] == search->node.version
        && oriel_leaf_lookup(&search->second_copy, search->address, result)
        && holds(result, search->address) == holds(&guess, search->address)
        && result->below.descriptor == guess.below.descriptor) {
        conclude(table, ORIEL_TABLE_OK);
    } else {
        start_again(table);
    }
}

/* The first copy gives the version. It also tells which handle to ask for, early. */
static void got_leaf(oriel_remote_table_t *table)
{
    search_t *search = table->search;
    oriel_leaf_result_t *guess = &search->leaves[search->leaf_count].result;
    table->leaf = search->ref;
    table->leaf_first = search->node.first;
    table->leaf_last = search->node.last;
    if (search->node.version % 2 != 0
        || !oriel_leaf_lookup(&search->node, search->address, guess)) {
        start_again(table);
        return;
    }
    uint32_t number = oriel_descriptor_handle(guess->below.descriptor);
    if (search->leaf_count == 0 && oriel_device.handle_bytes != 0 && holds(guess, search->address)
        && number != ORIEL_NO_HANDLE) {
        if (oriel_block_of(number) >= table->counts[ORIEL_HANDLES]) {
            refresh_directories(table);
            return;
        }
        fetch(table, directory_entry(table, ORIEL_HANDLES, number), &search->handle,
              oriel_device.handle_bytes);
    }
    fetch(table, node_address(table), &search->second_copy, sizeof search->second_copy);
    oriel_queue_read(&table->rdma->queue,
                     oriel_remote_at(node_address(table), offsetof(oriel_node_t, version)),
                     search->words, sizeof(uint64_t), ORIEL_IN_ORDER);
    then(table, got_leaf_again);
}

static void got_node(oriel_remote_table_t *table)
{
    search_t *search = table->search;
    if (search->node.is_leaf) {
        got_leaf(table);
    } else if (++search->depth == ORIEL_TABLE_MAX_DEPTH) {
        start_again(table);
    } else {
        search->ref = oriel_branch_lookup(&search->node, search->address);
        visit(table);
    }
}

static void visit(oriel_remote_table_t *table)
{
    oriel_remote_address_t node = node_address(table);
    if (node.endpoint == NULL) {
        refresh_directories(table);
        return;
    }
    fetch(table, node, &table->search->node, sizeof table->search->node);
    then(table, got_node);
}

static void got_root(oriel_remote_table_t *table)
{
    if (table->root != 0) {
        begin(table);
    } else {
        conclude(table, ORIEL_TABLE_ABSENT);
    }
}

static void begin(oriel_remote_table_t *table)
{
    search_t *search = table->search;
    if (table->root == 0) {
        fetch(
            table,
            oriel_rdma_part(table->rdma, ORIEL_PART_CONTROL, offsetof(oriel_control_t, table.root)),
            &table->root, sizeof table->root);
        then(table, got_root);
        return;
    }
    bool is_near = table->leaf != 0 && table->leaf_first <= search->address
                   && search->address <= table->leaf_last;
    search->ref = is_near ? table->leaf : table->root;
    search->depth = 0;
    visit(table);
}

/* An oriel_leaf_finder_t that answers from the leaves already read, and otherwise starts on the
 * next; its caller then starts again. */
static oriel_table_status_t find_leaf(void *context, uint64_t address, oriel_leaf_result_t *result)
{
    oriel_remote_table_t *table = context;
    search_t *search = table->search;
    for (unsigned i = 0; i < search->leaf_count; i++) {
        if (search->leaves[i].address == address) {
            *result = search->leaves[i].result;
            return search->leaves[i].status;
        }
    }
    if (search->leaf_count < MOST_LEAVES) {
        search->address = address;
        search->failures = 0;
        search->since_ns = oriel_clock_ns();
        begin(table);
    }
    return ORIEL_TABLE_ABSENT;
}

bool oriel_remote_table_find(oriel_remote_table_t *table, uint64_t address,
                             oriel_table_status_t *status, oriel_region_t *region,
                             oriel_handle_t *handle)
{
    search_t *search = table->search;
    if (search == NULL) {
        if ((search = table->search = aligned_alloc(_Alignof(search_t), sizeof *search)) == NULL) {
            *status = ORIEL_TABLE_NO_MEMORY;
            return true;
        }
        memset(search, 0, sizeof *search);
    }
    while (search->next != NULL && oriel_rdma_has_retired(table->rdma, search->mark)) {
        search->next(table);
    }
    oriel_leaf_result_t result = {0};
    *status = search->next == NULL ? find_leaf(table, address, &result) : ORIEL_TABLE_ABSENT;
    *region = *status == ORIEL_TABLE_OK ? result.below : (oriel_region_t){0};
    if (*status == ORIEL_TABLE_OK && !holds(&result, address)) {
        *status = ORIEL_TABLE_ABSENT;
        (void) oriel_table_nearest_by(find_leaf, table, address, region);
    }
    if (search->next != NULL) {
        return false;
    }
    *handle = search->handle;
    free(search);
    table->search = NULL;
    return true;
}
