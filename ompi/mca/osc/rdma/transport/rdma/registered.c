/* Registered memory: all that this rank has registered for one window, and the owner's side of the
 * invalidation in state.h. */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

#include <inttypes.h>
#include <stdio.h>

#include "ompi/win/win.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/system.h"

enum {
    NO_SLOT = ORIEL_HANDLES_MAX,
    MOST_DETACHED = 4096,
    LONGEST_PAUSE_NS = 200 * 1000 * 1000,
    /* An invalidation that has landed makes any later access a range error, so a detach waits for
     * it. Only a device in software, whose process is not polling it, takes longer than this. The
     * region then stays registered until it has landed, and an erroneous access may reach it. */
    PATIENCE_NS = 100 * 1000 * 1000,
    EMULATED_PATIENCE_NS = 10 * 1000 * 1000,
};

typedef struct oriel_handle_slot {
    oriel_registration_t registration;
    uint64_t attaches;
    uint32_t next_free;
} slot_t;

static void explain_failure(const oriel_window_t *window, uint64_t address, uint64_t length)
{
    uint64_t limit = oriel_pin_limit();
    char text[32];
    oriel_trace(ORIEL_TRACE_FALLBACKS, window->win,
                "cannot register %" PRIu64 " bytes at 0x%" PRIx64, length, address);
    if (limit != UINT64_MAX && !window->rdma_only) {
        (void) snprintf(text, sizeof text, "%" PRIu64 " KiB", limit >> 10);
        oriel_warn("locked-memory", text);
    }
}

/* Constant data can be exposed for gets. Some devices would empty their cache and fail all the
 * same. */
static bool register_for_peers(oriel_rdma_window_t *rdma, const oriel_region_t *region,
                               oriel_registration_t *registration, bool *is_read_only)
{
    uint32_t access = MCA_BTL_REG_FLAG_ACCESS_ANY;
    bool on_gpu = oriel_region_is_on_gpu(region);
    *is_read_only = !on_gpu && !oriel_device.registers_read_only
                    && !oriel_run_is_usable(oriel_run_of(region->base, 1), ORIEL_PUT);
    bool is_registered =
        !*is_read_only
        && (!on_gpu || oriel_device_takes_gpu(region->base, region->length, true, &access))
        && oriel_device_register(region->base, region->length, access, registration);
    if (!is_registered && !on_gpu) {
        *is_read_only = !oriel_run_is_usable(oriel_run_of(region->base, region->length), ORIEL_PUT);
        is_registered = *is_read_only && oriel_device.registers_read_only
                        && oriel_device_register(region->base, region->length,
                                                 MCA_BTL_REG_FLAG_REMOTE_READ, registration);
    }
    if (is_registered || on_gpu || *is_read_only) {
        oriel_trace(is_registered ? ORIEL_TRACE_REGIONS : ORIEL_TRACE_FALLBACKS, rdma->window->win,
                    "%s %" PRIu64 " bytes of %s memory at 0x%" PRIx64,
                    is_registered ? "registers" : "cannot register", region->length,
                    on_gpu          ? "GPU"
                    : *is_read_only ? "read-only"
                                    : "writable",
                    region->base);
    } else {
        explain_failure(rdma->window, region->base, region->length);
    }
    rdma->lacked_registration |= !is_registered;
    return is_registered;
}

static bool keep_registered(oriel_rdma_window_t *rdma, const oriel_region_t *region, void *handle)
{
    bool is_read_only = false;
    oriel_registration_t *grown =
        reallocarray(rdma->kept, rdma->kept_count + 1, sizeof(oriel_registration_t));
    if (grown == NULL) {
        return false;
    }
    rdma->kept = grown;
    if (!register_for_peers(rdma, region, &grown[rdma->kept_count], &is_read_only)) {
        return false;
    }
    oriel_device_export(grown[rdma->kept_count++], is_read_only, handle);
    return true;
}

static bool describe(oriel_rdma_window_t *rdma, void *memory, size_t bytes, unsigned char *extent)
{
    *(oriel_rdma_extent_t *) extent =
        (oriel_rdma_extent_t){oriel_address(memory), bytes, oriel_segment_ref(memory, bytes)};
    return keep_registered(rdma, &(oriel_region_t){.base = oriel_address(memory), .length = bytes},
                           extent + sizeof(oriel_rdma_extent_t));
}

/* That entry of a directory, adding its block if it is the first there. NULL on failure. */
static unsigned char *directory_entry(oriel_rdma_window_t *rdma, oriel_directory_t directory,
                                      uint64_t index)
{
    unsigned block = oriel_block_of(index);
    size_t entry_bytes = oriel_directory_entry_bytes(directory);
    if (block >= ORIEL_DIRECTORY_BLOCKS) {
        return NULL;
    }
    if (rdma->blocks[directory][block] == NULL) {
        size_t bytes = ((size_t) ORIEL_DIRECTORY_FIRST_BLOCK << block) * entry_bytes;
        unsigned char *memory = oriel_heap_alloc(&oriel_control_arena, bytes, ORIEL_CACHE_LINE);
        if (memory == NULL
            || !describe(rdma, memory, bytes,
                         (unsigned char *) rdma->state + oriel_block_offset(directory, block))) {
            oriel_heap_free(&oriel_control_arena, memory);
            return NULL;
        }
        rdma->blocks[directory][block] = memory;
        if (directory == ORIEL_HANDLES) {
            ORIEL_STORE(rdma->state->directory_counts[ORIEL_HANDLES], block + 1);
        }
    }
    return rdma->blocks[directory][block] + (index - oriel_block_first(block)) * entry_bytes;
}

static bool list_chunk(void *context, void *chunk, size_t bytes)
{
    oriel_rdma_window_t *rdma = context;
    uint64_t count = rdma->state->directory_counts[ORIEL_CHUNKS];
    unsigned char *extent = directory_entry(rdma, ORIEL_CHUNKS, count);
    if (extent == NULL || !describe(rdma, chunk, bytes, extent)) {
        return false;
    }
    ORIEL_STORE(rdma->state->directory_counts[ORIEL_CHUNKS], count + 1);
    return true;
}

static bool register_parts(oriel_rdma_window_t *rdma, size_t state_bytes)
{
    const oriel_window_t *window = rdma->window;
    oriel_rkey_record_t *record = oriel_rdma_record(rdma, 0, 0);
    const oriel_region_t parts[ORIEL_PARTS] = {
        [ORIEL_PART_CONTROL] = {oriel_address(window->self->control), sizeof(oriel_control_t), 0},
        [ORIEL_PART_STATE] = {oriel_address(rdma->state), state_bytes, 0},
        [ORIEL_PART_AREA] = {oriel_address(oriel_device.area), 0, 0},
        [ORIEL_PART_MEMORY] = window->self->memory,
    };
    memset(rdma->state, 0, state_bytes);
    *record = (oriel_rkey_record_t){.memory_length = window->self->memory.length,
                                    .ring_count = oriel_device.ring_count,
                                    .subscriber_count = oriel_settings.subscribers,
                                    .is_on_gpu = window->is_on_gpu};
    oriel_device_export(oriel_device.area_registration, false,
                        oriel_rkey_handle(record, ORIEL_PART_AREA));
    for (oriel_part_t part = 0; part < ORIEL_PARTS; part++) {
        record->addresses[part] = parts[part].base;
        if (parts[part].length != 0
            && !keep_registered(rdma, &parts[part], oriel_rkey_handle(record, part))) {
            return false;
        }
    }
    return true;
}

oriel_rdma_window_t *oriel_rdma_window_create(oriel_window_t *window, size_t record_count)
{
    if (!oriel_device_start()) {
        explain_failure(window, 0, oriel_device.bounce_bytes);
        return NULL;
    }
    oriel_rdma_window_t *rdma = malloc(sizeof *rdma);
    if (rdma == NULL) {
        return NULL;
    }
    size_t state_bytes = oriel_records_offset(window->dynamic)
                         + record_count * oriel_rkey_record_bytes(oriel_device.handle_bytes);
    *rdma = (oriel_rdma_window_t){
        .window = window,
        .state = oriel_heap_alloc(&oriel_control_arena, state_bytes, ORIEL_CACHE_LINE),
        .first_free_slot = NO_SLOT,
        .invalidations = {.stats = &window->stats}};
    OBJ_CONSTRUCT(&rdma->slot_of_registration, opal_hash_table_t);
    if (rdma->state == NULL
        || opal_hash_table_init(&rdma->slot_of_registration, ORIEL_DIRECTORY_FIRST_BLOCK)
               != OPAL_SUCCESS
        || !register_parts(rdma, state_bytes)) {
        oriel_rdma_window_destroy(rdma);
        return NULL;
    }
    if (window->dynamic) {
        oriel_table_on_new_chunk(window->table, list_chunk, rdma);
    }
    return rdma;
}

void oriel_rdma_window_destroy(oriel_rdma_window_t *rdma)
{
    if (rdma->window->table != NULL) {
        oriel_table_on_new_chunk(rdma->window->table, NULL, NULL);
    }
    for (uint32_t i = 0; i < rdma->slot_count; i++) {
        oriel_device_deregister(rdma->slots[i].registration);
    }
    for (size_t i = 0; i < rdma->kept_count; i++) {
        oriel_device_deregister(rdma->kept[i]);
    }
    for (unsigned i = 0; i < ORIEL_DIRECTORIES * ORIEL_DIRECTORY_BLOCKS; i++) {
        oriel_heap_free(&oriel_control_arena,
                        rdma->blocks[i / ORIEL_DIRECTORY_BLOCKS][i % ORIEL_DIRECTORY_BLOCKS]);
    }
    OBJ_DESTRUCT(&rdma->slot_of_registration);
    oriel_heap_free(&oriel_control_arena, rdma->state);
    free(rdma->detached);
    free(rdma->slots);
    free(rdma->kept);
    free(rdma);
}

static bool add_free_slot(oriel_rdma_window_t *rdma)
{
    uint32_t index = rdma->slot_count;
    if (index == ORIEL_NO_HANDLE || directory_entry(rdma, ORIEL_HANDLES, index) == NULL) {
        return false;
    }
    unsigned block = oriel_block_of(index);
    if (index == oriel_block_first(block)) {
        slot_t *grown = realloc(rdma->slots, oriel_block_first(block + 1) * sizeof *grown);
        if (grown == NULL) {
            return false;
        }
        rdma->slots = grown;
    }
    rdma->slots[index] = (slot_t){.next_free = NO_SLOT};
    rdma->first_free_slot = rdma->slot_count++;
    return true;
}

/* Memory that exists, but that the network does not take, is left to messages. */
static uint32_t slot_without_handle(const oriel_rdma_window_t *rdma, const oriel_region_t *region)
{
    return rdma->window->takes_messages
                   && (oriel_region_is_on_gpu(region)
                       || oriel_run_is_usable(oriel_run_of(region->base, region->length),
                                              ORIEL_GET))
               ? ORIEL_NO_HANDLE
               : NO_SLOT;
}

/* The slot for a region's registration, with one more attach counted. Or else 0 on a device that
 * needs no registration, ORIEL_NO_HANDLE, or on failure NO_SLOT. */
static uint32_t take_slot(oriel_rdma_window_t *rdma, const oriel_region_t *region)
{
    oriel_registration_t registration = NULL;
    bool is_read_only = false;
    void *known = NULL;
    if (!register_for_peers(rdma, region, &registration, &is_read_only)) {
        return slot_without_handle(rdma, region);
    }
    if (registration == NULL) {
        return 0;
    }
    uint64_t key = oriel_address(registration);
    if (opal_hash_table_get_value_uint64(&rdma->slot_of_registration, key, &known)
        == OPAL_SUCCESS) {
        oriel_device_deregister(registration);
        rdma->slots[oriel_address(known)].attaches++;
        return (uint32_t) oriel_address(known);
    }
    if ((rdma->first_free_slot == NO_SLOT && !add_free_slot(rdma))
        || opal_hash_table_set_value_uint64(&rdma->slot_of_registration, key,
                                            oriel_pointer(rdma->first_free_slot))
               != OPAL_SUCCESS) {
        oriel_device_deregister(registration);
        return rdma->lacked_registration ? slot_without_handle(rdma, region) : NO_SLOT;
    }
    uint32_t index = rdma->first_free_slot;
    rdma->first_free_slot = rdma->slots[index].next_free;
    rdma->slots[index] = (slot_t){.registration = registration, .attaches = 1};
    oriel_device_export(registration, is_read_only, directory_entry(rdma, ORIEL_HANDLES, index));
    return index;
}

/* Any number that stands for no registration is ignored. */
static void release_slot(oriel_rdma_window_t *rdma, uint32_t index)
{
    slot_t *slot = index < rdma->slot_count ? &rdma->slots[index] : NULL;
    if (slot != NULL && --slot->attaches == 0) {
        opal_hash_table_remove_value_uint64(&rdma->slot_of_registration,
                                            oriel_address(slot->registration));
        oriel_device_deregister(slot->registration);
        *slot = (slot_t){.next_free = rdma->first_free_slot};
        rdma->first_free_slot = index;
    }
}

/* Let go of the detached regions whose invalidations have landed. */
static void reap(oriel_rdma_window_t *rdma)
{
    size_t count = 0;
    ORIEL_ASSERT_HELD(&rdma->window->regions_mutex);
    if (!oriel_queue_is_empty(&rdma->invalidations)) {
        oriel_device_poll();
        oriel_queue_progress(&rdma->invalidations);
    }
    for (;
         count < rdma->detached_count && rdma->detached[count].mark <= rdma->invalidations.retired;
         count++) {
        release_slot(rdma, oriel_descriptor_handle(rdma->detached[count].region.descriptor));
    }
    if (count != 0) {
        rdma->detached_count -= count;
        memmove(rdma->detached, rdma->detached + count,
                rdma->detached_count * sizeof *rdma->detached);
    }
}

/* Wait until that many invalidations have landed; or, after `patience_ns`, have at least left. */
static void await_invalidations(oriel_rdma_window_t *rdma, uint64_t mark, uint64_t patience_ns)
{
    oriel_mutex_t *mutex = &rdma->window->regions_mutex;
    oriel_wait_t wait = {0};
    reap(rdma);
    for (uint64_t start = rdma->invalidations.retired < mark ? oriel_clock_ns() : 0;
         rdma->invalidations.retired < mark
         && (rdma->invalidations.posted < mark || oriel_clock_ns() - start < patience_ns);
         reap(rdma)) {
        oriel_mutex_unlock(mutex);
        oriel_wait_step(&wait);
        oriel_mutex_lock(mutex);
    }
}

void oriel_rdma_window_quiesce(oriel_rdma_window_t *rdma)
{
    oriel_mutex_lock(&rdma->window->regions_mutex);
    await_invalidations(rdma, rdma->invalidations.added, UINT64_MAX);
    oriel_mutex_unlock(&rdma->window->regions_mutex);
}

static void let_reader_through(oriel_rdma_state_t *state)
{
    uint64_t pause = ORIEL_LOAD(state->pause_ns);
    if (pause == 0) {
        return;
    }
    uint64_t until = oriel_clock_ns() + oriel_min(pause, LONGEST_PAUSE_NS);
    for (unsigned attempts = 0; ORIEL_LOAD(state->pause_ns) != 0 && oriel_clock_ns() < until;
         attempts++) {
        oriel_device_poll();
        oriel_spin_back_off(attempts);
    }
    ORIEL_STORE(state->pause_ns, 0);
}

static bool find_own(const oriel_window_t *window, uint64_t address, oriel_region_t *found)
{
    return oriel_table_find(&window->self->control->table, window->self->proc, address, found)
           == ORIEL_TABLE_OK;
}

/* The invalidations that must land before the region gets that handle. An origin that still has the
 * same handle for these addresses does no harm. */
static uint64_t mark_before(const oriel_rdma_window_t *rdma, const oriel_region_t *region,
                            uint32_t slot)
{
    uint64_t mark = 0;
    for (size_t i = 0; i < rdma->detached_count; i++) {
        const oriel_region_t *old = &rdma->detached[i].region;
        if (region->base < old->base + old->length && old->base < region->base + region->length
            && oriel_descriptor_handle(old->descriptor) != slot) {
            mark = rdma->detached[i].mark;
        }
    }
    return mark;
}

oriel_table_status_t oriel_rdma_attach(oriel_window_t *window, oriel_region_t region,
                                       oriel_region_t *clash, bool *unregistered)
{
    oriel_rdma_window_t *rdma = window->rdma;
    oriel_table_status_t status = ORIEL_TABLE_NO_MEMORY;
    uint32_t slot = 0;
    let_reader_through(rdma->state);
    oriel_mutex_lock(&window->regions_mutex);
    reap(rdma);
    rdma->lacked_registration = false;
    if (find_own(window, region.base, clash)) {
        /* The same range again keeps its handle; anything else is about to be refused. */
        slot = oriel_descriptor_handle(clash->descriptor);
        if (slot < rdma->slot_count) {
            rdma->slots[slot].attaches++;
        }
    } else {
        slot = take_slot(rdma, &region);
    }
    if (slot != NO_SLOT) {
        await_invalidations(rdma, mark_before(rdma, &region, slot), UINT64_MAX);
        region.descriptor =
            oriel_descriptor_make(oriel_descriptor_segment(region.descriptor), slot);
        rdma->lacked_registration = false;
        if ((status = oriel_table_insert(window->table, &region, clash)) != ORIEL_TABLE_OK) {
            release_slot(rdma, slot);
        }
    }
    *unregistered = status == ORIEL_TABLE_NO_MEMORY && rdma->lacked_registration;
    oriel_mutex_unlock(&window->regions_mutex);
    return status;
}

/** A subscriber that has been told. Its slot may go to another at once. */
typedef struct {
    oriel_remote_address_t prefetches;
    oriel_handle_t handle;
    uint64_t fetched;
} told_t;

static uint64_t read_prefetches(oriel_rdma_window_t *rdma, told_t *told)
{
    oriel_queue_read(&rdma->invalidations, told->prefetches, &told->fetched, sizeof told->fetched,
                     ORIEL_IN_ORDER);
    return rdma->invalidations.added;
}

/* Returns how many of `told` may be prefetching, which takes an ordered device. */
static unsigned invalidate(oriel_rdma_window_t *rdma, told_t *told)
{
    const oriel_window_t *window = rdma->window;
    oriel_subscriptions_t *subscriptions = &rdma->state->subscriptions;
    size_t word =
        offsetof(oriel_rdma_state_t, invalidations[window->rank % ORIEL_INVALIDATION_WORDS]);
    size_t prefetches =
        offsetof(oriel_rdma_state_t, prefetches[window->rank % ORIEL_PREFETCH_WORDS]);
    unsigned count = 0;
    oriel_full_fence();
    for (unsigned slot = 0; slot < oriel_settings.subscribers; slot++) {
        uint64_t claim = ORIEL_LOAD(subscriptions->claims[slot]);
        if (!(claim & ORIEL_CLAIM_READY) || claim == ORIEL_LOAD(subscriptions->invalidated[slot])) {
            continue;
        }
        const oriel_rdma_extent_t *state =
            (const oriel_rdma_extent_t *) ((char *) rdma->state + oriel_subscriber_offset(slot));
        oriel_remote_address_t origin = {
            oriel_device_endpoint(window->win->w_group, (int) (uint32_t) claim - 1), state->address,
            memcpy(&told[count].handle, state + 1, oriel_device.handle_bytes)};
        if (origin.endpoint == NULL) {
            oriel_abort("a rank that reaches this one by RDMA cannot be reached in turn");
        }
        oriel_queue_add(&rdma->invalidations, oriel_remote_at(origin, word), 1, ORIEL_UNORDERED);
        subscriptions->invalidated[slot] = claim;
        if (oriel_device.is_ordered) {
            told[count].prefetches = oriel_remote_at(origin, prefetches);
            (void) read_prefetches(rdma, &told[count++]);
        }
    }
    oriel_queue_post(&rdma->invalidations);
    return count;
}

/* Another thread's detach may have told the origins that this one would have. */
static void await_prefetches(oriel_rdma_window_t *rdma, told_t *told, unsigned count)
{
    rdma->awaiting_prefetches++;
    await_invalidations(rdma, count != 0 ? rdma->invalidations.added : 0, UINT64_MAX);
    for (unsigned i = 0; i < count; i++) {
        for (uint64_t first = told[i].fetched; first % 2 != 0 && told[i].fetched == first;) {
            await_invalidations(rdma, read_prefetches(rdma, &told[i]), UINT64_MAX);
        }
    }
    rdma->awaiting_prefetches--;
    for (oriel_wait_t wait = {0}; rdma->awaiting_prefetches != 0;) {
        oriel_mutex_unlock(&rdma->window->regions_mutex);
        oriel_wait_step(&wait);
        oriel_mutex_lock(&rdma->window->regions_mutex);
    }
}

/* Keep the region's handle until the invalidations so far have landed. */
static void release_later(oriel_rdma_window_t *rdma, oriel_region_t region)
{
    uint64_t mark = rdma->invalidations.added;
    size_t count = rdma->detached_count;
    oriel_detached_t *grown = rdma->invalidations.retired < mark && count < MOST_DETACHED
                                  ? reallocarray(rdma->detached, count + 1, sizeof *grown)
                                  : NULL;
    if (grown != NULL) {
        rdma->detached = grown;
        grown[rdma->detached_count++] = (oriel_detached_t){region, mark};
        return;
    }
    await_invalidations(rdma, mark, UINT64_MAX);
    release_slot(rdma, oriel_descriptor_handle(region.descriptor));
}

oriel_table_status_t oriel_rdma_detach(oriel_window_t *window, uint64_t base)
{
    oriel_rdma_window_t *rdma = window->rdma;
    const _Atomic uint64_t *generation = &window->self->control->table.detaches;
    oriel_region_t region;
    let_reader_through(rdma->state);
    oriel_mutex_lock(&window->regions_mutex);
    bool is_attached = find_own(window, base, &region) && region.base == base;
    if (is_attached) {
        uint64_t generation_before = ORIEL_LOAD(*generation);
        uint64_t mark_before = rdma->invalidations.added;
        oriel_table_remove(window->table, base);
        if (ORIEL_LOAD(*generation) != generation_before) {
            told_t told[ORIEL_SUBSCRIBERS_MAX];
            await_prefetches(rdma, told, invalidate(rdma, told));
        }
        uint64_t mark = rdma->invalidations.added;
        release_later(rdma, region);
        await_invalidations(rdma, mark != mark_before ? mark : 0,
                            oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER ? EMULATED_PATIENCE_NS
                                                                            : PATIENCE_NS);
    }
    oriel_mutex_unlock(&window->regions_mutex);
    return is_attached ? ORIEL_TABLE_OK : ORIEL_TABLE_ABSENT;
}
