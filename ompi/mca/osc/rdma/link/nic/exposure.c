#include "ompi/mca/osc/rdma/link/nic/exposure.h"

#include <stdlib.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/core/unattached.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/nic/queue.h"
#include "opal/mca/common/oriel/alloc/heap.h"

enum {
    NO_SLOT = ORIEL_HANDLES_MAX,
    LONGEST_PAUSE_NS = 200 * 1000 * 1000,
    /* A push that has landed makes any later access a range error, so a detach waits for it. Only a
     * device in software, whose process is not polling it, takes longer than this. */
    PUSH_PATIENCE_NS = 100 * 1000 * 1000,
};

typedef struct oriel_handle_slot {
    oriel_registration_t registration;
    uint64_t attaches;
    uint32_t next_free;
} slot_t;

static bool lacked_registration; /* during the attach under way */
static bool is_read_only;        /* the last registration for peers */

static oriel_nic_card_t *card_of(const oriel_exposure_t *exposure, int rank)
{
    size_t card_bytes = oriel_nic_card_bytes(exposure->window, oriel_device.handle_bytes);
    return (oriel_nic_card_t *) (exposure->window->nic_cards + (size_t) rank * card_bytes);
}

static unsigned char *handle_on(oriel_nic_card_t *card, oriel_part_t part)
{
    return (unsigned char *) (card + 1) + part * oriel_device.handle_bytes;
}

const oriel_nic_card_t *oriel_exposure_card(const oriel_exposure_t *exposure, int rank)
{
    return card_of(exposure, rank);
}

oriel_place_t oriel_exposure_place(const oriel_exposure_t *exposure, int rank, oriel_part_t part)
{
    oriel_nic_card_t *card = card_of(exposure, rank);
    return (oriel_place_t){oriel_device_endpoint(exposure->window->win->w_group, rank),
                           card->addresses[part], handle_on(card, part)};
}

static bool register_for_peers(const oriel_region_t *region, oriel_registration_t *registration)
{
    uint64_t address = region->base;
    uint64_t length = region->length;
    uint32_t access = MCA_BTL_REG_FLAG_ACCESS_ANY;
    is_read_only = false;
    if (oriel_region_is_on_gpu(region)) {
        return oriel_device_exposes_gpu(address, length, &access)
               && oriel_queue_register(address, length, access, registration);
    }
    if (oriel_queue_register(address, length, access, registration)) {
        return true;
    }
    /* Constant data can be exposed for gets. */
    oriel_run_t run = oriel_run_of(address, length);
    bool registered =
        !oriel_run_is_usable(run, ORIEL_PUT)
        && oriel_device_register(address, length, MCA_BTL_REG_FLAG_REMOTE_READ, registration);
    lacked_registration |= !registered;
    is_read_only = true;
    return registered;
}

static bool keep_registered(oriel_exposure_t *exposure, const oriel_region_t *region, void *handle)
{
    oriel_registration_t *grown =
        realloc(exposure->kept, (exposure->kept_count + 1) * sizeof(oriel_registration_t));
    if (grown == NULL) {
        return false;
    }
    exposure->kept = grown;
    if (!register_for_peers(region, &grown[exposure->kept_count])) {
        return false;
    }
    oriel_device_export(grown[exposure->kept_count++], is_read_only, handle);
    return true;
}

static bool locate(oriel_exposure_t *exposure, void *memory, size_t bytes, unsigned char *locator)
{
    *(oriel_locator_t *) locator =
        (oriel_locator_t){oriel_address(memory), bytes, oriel_segment_ref(memory, bytes)};
    return keep_registered(exposure,
                           &(oriel_region_t){.base = oriel_address(memory), .length = bytes},
                           locator + sizeof(oriel_locator_t));
}

/* That entry of a shelf, adding its block if it is the first there. NULL on failure. */
static unsigned char *shelf_entry(oriel_exposure_t *exposure, oriel_shelf_t shelf, uint64_t index)
{
    unsigned block = oriel_block_of(index);
    size_t entry_bytes = oriel_shelf_entry_bytes(shelf);
    if (block >= ORIEL_SHELF_BLOCKS) {
        return NULL;
    }
    if (exposure->blocks[shelf][block] == NULL) {
        size_t bytes = ((size_t) ORIEL_SHELF_FIRST_BLOCK << block) * entry_bytes;
        unsigned char *memory = oriel_heap_alloc(&oriel_control_arena, bytes, ORIEL_CACHE_LINE);
        size_t offset = oriel_block_locator_offset(exposure->window->size, shelf, block);
        if (memory == NULL
            || !locate(exposure, memory, bytes, (unsigned char *) exposure->section + offset)) {
            oriel_heap_free(&oriel_control_arena, memory);
            return NULL;
        }
        exposure->blocks[shelf][block] = memory;
        if (shelf == ORIEL_SHELF_HANDLES) {
            atomic_store_explicit(&exposure->section->handle_blocks, block + 1,
                                  memory_order_release);
        }
    }
    return exposure->blocks[shelf][block] + (index - oriel_block_first(block)) * entry_bytes;
}

static bool shelve_chunk(void *context, void *chunk, size_t bytes)
{
    oriel_exposure_t *exposure = context;
    uint64_t count = atomic_load_explicit(&exposure->section->chunk_count, memory_order_relaxed);
    unsigned char *locator = shelf_entry(exposure, ORIEL_SHELF_CHUNKS, count);
    if (locator == NULL || !locate(exposure, chunk, bytes, locator)) {
        return false;
    }
    atomic_store_explicit(&exposure->section->chunk_count, count + 1, memory_order_release);
    return true;
}

static bool expose_parts(oriel_exposure_t *exposure, size_t section_bytes)
{
    const oriel_window_t *window = exposure->window;
    oriel_nic_card_t *card = card_of(exposure, window->rank);
    const oriel_region_t parts[ORIEL_PARTS] = {
        [ORIEL_PART_CONTROL] = {oriel_address(window->self->control), sizeof(oriel_control_t), 0},
        [ORIEL_PART_SECTION] = {oriel_address(exposure->section), section_bytes, 0},
        [ORIEL_PART_MEMORY] = window->self->memory,
    };
    for (oriel_part_t part = 0; part < ORIEL_PARTS; part++) {
        if (parts[part].length != 0
            && !keep_registered(exposure, &parts[part], handle_on(card, part))) {
            return false;
        }
    }
    for (oriel_part_t part = 0; part < ORIEL_PARTS; part++) {
        card->addresses[part] = parts[part].base;
    }
    card->memory_length = window->self->memory.length;
    return true;
}

oriel_exposure_t *oriel_exposure_create(oriel_window_t *window)
{
    oriel_exposure_t *exposure = malloc(sizeof *exposure);
    if (exposure == NULL) {
        return NULL;
    }
    size_t section_bytes =
        oriel_block_locator_offset(window->size, window->dynamic ? ORIEL_SHELVES : 0, 0);
    *exposure = (oriel_exposure_t){
        .window = window,
        .first_free_slot = NO_SLOT,
        .section = oriel_heap_alloc(&oriel_control_arena, section_bytes, ORIEL_CACHE_LINE),
        .peers = calloc((size_t) window->size, sizeof(struct oriel_nic_peer *))};
    OBJ_CONSTRUCT(&exposure->slot_of_registration, opal_hash_table_t);
    if (exposure->section == NULL || exposure->peers == NULL
        || opal_hash_table_init(&exposure->slot_of_registration, ORIEL_SHELF_FIRST_BLOCK)
               != OPAL_SUCCESS
        || !expose_parts(exposure, section_bytes)) {
        oriel_exposure_destroy(exposure);
        return NULL;
    }
    memset(exposure->section, 0, section_bytes);
    exposure->section->slot_count = oriel_min(oriel_settings.subscribers, ORIEL_SUBSCRIBERS_MAX);
    if (window->dynamic) {
        oriel_table_on_new_chunk(window->table, shelve_chunk, exposure);
    }
    return exposure;
}

void oriel_exposure_destroy(oriel_exposure_t *exposure)
{
    for (uint32_t i = 0; i < exposure->slot_count; i++) {
        oriel_device_deregister(exposure->slots[i].registration);
    }
    for (size_t i = 0; i < exposure->kept_count; i++) {
        oriel_device_deregister(exposure->kept[i]);
    }
    for (unsigned i = 0; i < ORIEL_SHELVES * ORIEL_SHELF_BLOCKS; i++) {
        oriel_heap_free(&oriel_control_arena,
                        exposure->blocks[i / ORIEL_SHELF_BLOCKS][i % ORIEL_SHELF_BLOCKS]);
    }
    OBJ_DESTRUCT(&exposure->slot_of_registration);
    oriel_heap_free(&oriel_control_arena, exposure->section);
    free(exposure->slots);
    free(exposure->kept);
    free(exposure->peers);
    free(exposure);
}

static bool add_free_slot(oriel_exposure_t *exposure)
{
    uint32_t index = exposure->slot_count;
    if (index == ORIEL_NO_HANDLE || shelf_entry(exposure, ORIEL_SHELF_HANDLES, index) == NULL) {
        return false;
    }
    unsigned block = oriel_block_of(index);
    if (index == oriel_block_first(block)) {
        slot_t *grown = realloc(exposure->slots, oriel_block_first(block + 1) * sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        exposure->slots = grown;
    }
    exposure->slots[index] = (slot_t){.next_free = NO_SLOT};
    exposure->first_free_slot = exposure->slot_count++;
    return true;
}

/* The slot for a region's registration, with one more attach counted. Or else 0 on a device that
 * needs no registration, ORIEL_NO_HANDLE, or on failure NO_SLOT. */
static uint32_t take_slot(oriel_exposure_t *exposure, const oriel_region_t *region)
{
    oriel_registration_t registration = NULL;
    void *known = NULL;
    if (!register_for_peers(region, &registration)) {
        bool on_gpu = oriel_region_is_on_gpu(region);
        lacked_registration |= on_gpu && !exposure->window->listens;
        return on_gpu && exposure->window->listens ? ORIEL_NO_HANDLE : NO_SLOT;
    }
    if (registration == NULL) {
        return 0;
    }
    bool is_for_gets = is_read_only; /* before a new shelf block is registered */
    uint64_t key = oriel_address(registration);
    if (opal_hash_table_get_value_uint64(&exposure->slot_of_registration, key, &known)
        == OPAL_SUCCESS) {
        oriel_device_deregister(registration);
        exposure->slots[oriel_address(known)].attaches++;
        return (uint32_t) oriel_address(known);
    }
    if ((exposure->first_free_slot == NO_SLOT && !add_free_slot(exposure))
        || opal_hash_table_set_value_uint64(&exposure->slot_of_registration, key,
                                            oriel_pointer(exposure->first_free_slot))
               != OPAL_SUCCESS) {
        oriel_device_deregister(registration);
        return NO_SLOT;
    }
    uint32_t index = exposure->first_free_slot;
    exposure->first_free_slot = exposure->slots[index].next_free;
    exposure->slots[index] = (slot_t){.registration = registration, .attaches = 1};
    oriel_device_export(registration, is_for_gets,
                        shelf_entry(exposure, ORIEL_SHELF_HANDLES, index));
    return index;
}

/* NULL for a number that stands for no registration. */
static slot_t *slot_at(const oriel_exposure_t *exposure, uint32_t index)
{
    return index < exposure->slot_count ? &exposure->slots[index] : NULL;
}

static void release_slot(oriel_exposure_t *exposure, uint32_t index)
{
    slot_t *slot = slot_at(exposure, index);
    if (slot != NULL && --slot->attaches == 0) {
        opal_hash_table_remove_value_uint64(&exposure->slot_of_registration,
                                            oriel_address(slot->registration));
        oriel_device_deregister(slot->registration);
        *slot = (slot_t){.next_free = exposure->first_free_slot};
        exposure->first_free_slot = index;
    }
}

static void see_off(oriel_exposure_t *exposure, uint64_t nanoseconds)
{
    if (exposure->parting_count != 0 && oriel_queue_nudges_land(nanoseconds)) {
        exposure->parting_count = 0;
    }
}

static bool overlaps_parting(const oriel_exposure_t *exposure, const oriel_region_t *region)
{
    for (unsigned i = 0; i < exposure->parting_count; i++) {
        const oriel_region_t *old = &exposure->parting[i];
        if (region->base < old->base + old->length && old->base < region->base + region->length) {
            return true;
        }
    }
    return false;
}

static void let_reader_through(oriel_section_t *section)
{
    uint64_t pause = atomic_load_explicit(&section->pause_ns, memory_order_relaxed);
    if (pause == 0) {
        return;
    }
    uint64_t until = oriel_clock_ns() + oriel_min(pause, LONGEST_PAUSE_NS);
    for (unsigned attempts = 0; atomic_load_explicit(&section->pause_ns, memory_order_relaxed) != 0
                                && oriel_clock_ns() < until;
         attempts++) {
        oriel_device_poll();
        oriel_spin_back_off(attempts);
    }
    atomic_store_explicit(&section->pause_ns, 0, memory_order_relaxed);
}

static bool find_own(const oriel_window_t *window, uint64_t address, oriel_region_t *found)
{
    return oriel_table_find(&window->self->control->table, window->self->peer, address, found)
           == ORIEL_TABLE_OK;
}

oriel_table_status_t oriel_exposure_attach(oriel_exposure_t *exposure, oriel_region_t region,
                                           oriel_region_t *clash, bool *unregistered)
{
    uint32_t slot = 0;
    lacked_registration = false;
    see_off(exposure, overlaps_parting(exposure, &region) ? UINT64_MAX : 0);
    if (find_own(exposure->window, region.base, clash)) {
        /* The same range again keeps its handle; anything else is about to be refused. */
        slot = oriel_descriptor_handle(clash->descriptor);
        if (slot_at(exposure, slot) != NULL) {
            exposure->slots[slot].attaches++;
        }
    } else {
        slot = take_slot(exposure, &region);
    }
    oriel_table_status_t status = ORIEL_TABLE_NO_MEMORY;
    if (slot != NO_SLOT) {
        region.descriptor =
            oriel_descriptor_make(oriel_descriptor_segment(region.descriptor), slot);
        let_reader_through(exposure->section);
        status = oriel_table_insert(exposure->window->table, &region, clash);
        if (status != ORIEL_TABLE_OK) {
            release_slot(exposure, slot);
        }
    }
    *unregistered = status == ORIEL_TABLE_NO_MEMORY && lacked_registration;
    return status;
}

/* Returns whether anyone was armed. */
static bool push_epoch(oriel_exposure_t *exposure)
{
    oriel_section_t *section = exposure->section;
    size_t word = offsetof(oriel_section_t, stale)
                  + (size_t) exposure->window->rank % ORIEL_STALE_WORDS * sizeof(uint64_t);
    bool pushed = false;
    oriel_full_fence();
    for (uint64_t slot = 0; slot < section->slot_count; slot++) {
        if (atomic_load_explicit(&section->armed[slot], memory_order_acquire)) {
            atomic_store(&section->armed[slot], 0);
            oriel_place_t origin =
                oriel_exposure_place(exposure, section->subscribers[slot], ORIEL_PART_SECTION);
            if (origin.endpoint == NULL) {
                oriel_abort("a rank that reaches this one by RDMA cannot be reached in turn");
            }
            oriel_queue_nudge(oriel_place_at(origin, word));
            pushed = true;
        }
    }
    return pushed;
}

oriel_table_status_t oriel_exposure_detach(oriel_exposure_t *exposure, uint64_t base)
{
    const _Atomic uint64_t *detaches = &exposure->window->self->control->table.detaches;
    uint64_t epoch = atomic_load_explicit(detaches, memory_order_relaxed);
    oriel_region_t region;
    if (!find_own(exposure->window, base, &region) || region.base != base) {
        return ORIEL_TABLE_ABSENT;
    }
    let_reader_through(exposure->section);
    oriel_table_remove(exposure->window->table, base);
    bool pushed =
        atomic_load_explicit(detaches, memory_order_relaxed) != epoch && push_epoch(exposure);
    exposure->parting[exposure->parting_count++] = region;
    if (exposure->parting_count == ORIEL_PARTING_REGIONS) {
        see_off(exposure, UINT64_MAX);
    } else {
        see_off(exposure, pushed ? PUSH_PATIENCE_NS : 0);
    }
    release_slot(exposure, oriel_descriptor_handle(region.descriptor));
    return ORIEL_TABLE_OK;
}
