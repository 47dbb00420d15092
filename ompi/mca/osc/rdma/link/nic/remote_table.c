#include "ompi/mca/osc/rdma/link/nic/remote_table.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/link/nic/payload.h"
#include "opal/mca/common/oriel/region_table/region_node.h"

enum { FAILURES_BEFORE_ASKING = 2, PAUSE_IN_ATTEMPTS = 4 };

typedef enum { FOUND, EMPTY, AGAIN, NO_MEMORY } outcome_t;

void oriel_remote_table_destroy(oriel_remote_table_t *table)
{
    free(table->chunks);
    free(table->handle_blocks);
}

static uint64_t read_word(oriel_place_t place, size_t offset)
{
    uint64_t word = 0;
    oriel_payload_read(oriel_place_at(place, offset), &word, sizeof word);
    oriel_queue_settle();
    return word;
}

static const oriel_locator_t *locator_at(const unsigned char *locators, uint64_t index)
{
    return (const oriel_locator_t *) (locators + index * oriel_locator_bytes());
}

static oriel_place_t place_of(const oriel_remote_table_t *table, const oriel_locator_t *locator,
                              uint64_t offset)
{
    return (oriel_place_t){table->section.endpoint, locator->address + offset, locator + 1};
}

static void read_block_locators(const oriel_remote_table_t *table, oriel_shelf_t shelf,
                                unsigned first, uint64_t count, void *locators)
{
    oriel_payload_read(
        oriel_place_at(table->section, oriel_block_locator_offset(table->ranks, shelf, first)),
        locators, count * oriel_locator_bytes());
    oriel_queue_settle();
}

static bool resize(unsigned char **locators, uint64_t count)
{
    unsigned char *grown = realloc(*locators, count * oriel_locator_bytes());
    *locators = grown != NULL ? grown : *locators;
    return grown != NULL;
}

static int compare_refs(const void *a, const void *b)
{
    oriel_ref_t first = ((const oriel_locator_t *) a)->ref;
    oriel_ref_t second = ((const oriel_locator_t *) b)->ref;
    return (first > second) - (first < second);
}

static bool learn_chunks(oriel_remote_table_t *table)
{
    uint64_t count = read_word(table->section, offsetof(oriel_section_t, chunk_count));
    if (count <= table->chunk_count || !resize(&table->chunks, count)) {
        return count <= table->chunk_count;
    }
    for (uint64_t known = table->chunk_count, end = 0; known < count; known = end) {
        struct {
            oriel_locator_t locator;
            oriel_handle_t handle;
        } where;
        unsigned block = oriel_block_of(known);
        end = oriel_min(count, oriel_block_first(block + 1));
        read_block_locators(table, ORIEL_SHELF_CHUNKS, block, 1, &where);
        oriel_payload_read(place_of(table, &where.locator,
                                    (known - oriel_block_first(block)) * oriel_locator_bytes()),
                           table->chunks + known * oriel_locator_bytes(),
                           (end - known) * oriel_locator_bytes());
    }
    oriel_queue_settle();
    table->chunk_count = count;
    qsort(table->chunks, count, oriel_locator_bytes(), compare_refs);
    return true;
}

static int compare_ref_with_chunk(const void *ref, const void *chunk)
{
    oriel_ref_t wanted = *(const oriel_ref_t *) ref;
    const oriel_locator_t *locator = chunk;
    return wanted < locator->ref ? -1 : wanted - locator->ref >= locator->length;
}

static const oriel_locator_t *known_chunk(const oriel_remote_table_t *table, oriel_ref_t ref)
{
    return table->chunk_count == 0 ? NULL
                                   : bsearch(&ref, table->chunks, table->chunk_count,
                                             oriel_locator_bytes(), compare_ref_with_chunk);
}

/* `ref` may be torn, and so anything. */
static outcome_t locate_node(oriel_remote_table_t *table, oriel_ref_t ref, oriel_place_t *place)
{
    const oriel_locator_t *chunk = known_chunk(table, ref);
    if (chunk == NULL && !learn_chunks(table)) {
        return NO_MEMORY;
    }
    chunk = chunk != NULL ? chunk : known_chunk(table, ref);
    if (chunk == NULL || (ref - chunk->ref) % sizeof(oriel_node_t) != 0) {
        return AGAIN;
    }
    *place = place_of(table, chunk, ref - chunk->ref);
    return FOUND;
}

/* Likewise `number`. The handle is there after the next settle. */
static outcome_t request_handle(oriel_remote_table_t *table, uint32_t number,
                                oriel_handle_t *handle)
{
    unsigned block = oriel_block_of(number);
    if (block >= table->handle_block_count) {
        uint64_t count = read_word(table->section, offsetof(oriel_section_t, handle_blocks));
        if (block >= count) {
            return AGAIN;
        }
        if (!resize(&table->handle_blocks, count)) {
            return NO_MEMORY;
        }
        read_block_locators(table, ORIEL_SHELF_HANDLES, 0, count, table->handle_blocks);
        table->handle_block_count = count;
    }
    uint64_t offset = (number - oriel_block_first(block)) * oriel_device.handle_bytes;
    oriel_payload_read(place_of(table, locator_at(table->handle_blocks, block), offset), handle,
                       oriel_device.handle_bytes);
    return FOUND;
}

static bool holds(const oriel_leaf_result_t *view, uint64_t address)
{
    return address - view->below.base < view->below.length;
}

/* `first` is the copy that gave the version. It also tells which handle to ask for, early. */
static outcome_t validate_leaf(oriel_remote_table_t *table, oriel_place_t place,
                               const oriel_node_t *first, uint64_t address,
                               oriel_leaf_result_t *view, oriel_handle_t *handle)
{
    oriel_leaf_result_t guess;
    oriel_node_t leaf = {0};
    if (first->version % 2 != 0 || !oriel_leaf_lookup(first, address, &guess)) {
        return AGAIN;
    }
    if (handle != NULL && oriel_device.handle_bytes != 0 && holds(&guess, address)
        && oriel_descriptor_handle(guess.below.descriptor) != ORIEL_NO_HANDLE) {
        outcome_t outcome =
            request_handle(table, oriel_descriptor_handle(guess.below.descriptor), handle);
        if (outcome != FOUND) {
            return outcome;
        }
    }
    oriel_payload_read(place, &leaf, sizeof leaf);
    oriel_queue_settle();
    bool valid = leaf.is_leaf && leaf.version == first->version
                 && oriel_leaf_lookup(&leaf, address, view)
                 && holds(view, address) == holds(&guess, address)
                 && view->below.descriptor == guess.below.descriptor
                 && read_word(place, offsetof(oriel_node_t, version)) == first->version;
    return valid ? FOUND : AGAIN;
}

static outcome_t descend(oriel_remote_table_t *table, uint64_t address, oriel_leaf_result_t *view,
                         oriel_handle_t *handle)
{
    if (table->root == 0
        && (table->root = read_word(table->control, offsetof(oriel_control_t, table.root))) == 0) {
        return EMPTY;
    }
    bool is_near = table->leaf != 0 && table->leaf_first <= address && address <= table->leaf_last;
    oriel_ref_t ref = is_near ? table->leaf : table->root;
    for (int depth = 0; depth < ORIEL_TABLE_MAX_DEPTH; depth++) {
        oriel_node_t node = {0};
        oriel_place_t place;
        outcome_t outcome = locate_node(table, ref, &place);
        if (outcome != FOUND) {
            return outcome;
        }
        oriel_payload_read(place, &node, sizeof node);
        oriel_queue_settle();
        if (node.is_leaf) {
            table->leaf = ref;
            table->leaf_first = node.first;
            table->leaf_last = node.last;
            return validate_leaf(table, place, &node, address, view, handle);
        }
        ref = oriel_branch_lookup(&node, address);
    }
    return AGAIN;
}

static void ask_for_pause(const oriel_remote_table_t *table, uint64_t nanoseconds)
{
    oriel_payload_write(oriel_place_at(table->section, offsetof(oriel_section_t, pause_ns)),
                        &nanoseconds, sizeof nanoseconds);
    oriel_queue_settle();
}

static oriel_table_status_t look_at(oriel_remote_table_t *table, uint64_t address,
                                    oriel_leaf_result_t *view, oriel_handle_t *handle)
{
    outcome_t outcome = AGAIN;
    unsigned failures = 0;
    for (uint64_t start = oriel_clock_ns();
         (outcome = descend(table, address, view, handle)) == AGAIN;) {
        table->root = table->leaf = 0;
        if (++failures >= FAILURES_BEFORE_ASKING) {
            ask_for_pause(table, PAUSE_IN_ATTEMPTS * (oriel_clock_ns() - start));
            /* The owner may be waiting for this core, part-way through a change. */
            sched_yield();
        }
    }
    if (failures >= FAILURES_BEFORE_ASKING) {
        ask_for_pause(table, 0);
    }
    return outcome == FOUND   ? ORIEL_TABLE_OK
           : outcome == EMPTY ? ORIEL_TABLE_ABSENT
                              : ORIEL_TABLE_NO_MEMORY;
}

oriel_table_status_t oriel_remote_table_find(oriel_remote_table_t *table, uint64_t address,
                                             oriel_region_t *found, oriel_handle_t *handle)
{
    oriel_leaf_result_t view = {0};
    oriel_table_status_t status = look_at(table, address, &view, handle);
    *found = view.below;
    return status == ORIEL_TABLE_OK && !holds(&view, address) ? ORIEL_TABLE_ABSENT : status;
}

static oriel_table_status_t find_leaf(void *table, uint64_t address, oriel_leaf_result_t *view)
{
    return look_at(table, address, view, NULL);
}

oriel_table_status_t oriel_remote_table_nearest(oriel_remote_table_t *table, uint64_t address,
                                                oriel_region_t *found)
{
    return oriel_table_nearest_by(find_leaf, table, address, found);
}
