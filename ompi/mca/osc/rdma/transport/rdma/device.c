#include "ompi/mca/osc/rdma/transport/rdma/device.h"

#include <pthread.h>
#include <sys/mman.h>

#include "opal/mca/btl/base/base.h"

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/transport/wireup.h"
#include "opal/mca/common/oriel/btl_extensions.h"
#include "opal/mca/common/oriel/compat/btl_gpu.h"
#include "opal/mca/common/oriel/system.h"

enum {
    BOUNCE_BYTES = 1 << 20,
    BOUNCE_UNIT = 512,
    BOUNCE_WORDS = BOUNCE_BYTES / BOUNCE_UNIT / 64,
    RESERVED_UNITS = 128,
    /* Of a binding `ulimit -l`, the area takes about this share. */
    PIN_SHARE = 8,
};

oriel_device_t oriel_device;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t kind;
static const mca_btl_base_module_t *passed_over; /* for a hazard */

static struct {
    oriel_mutex_t mutex;
    unsigned char *start;
    size_t free_units;
    uint64_t taken[BOUNCE_WORDS]; /* a bit for each unit */
} bounce;

/* An unaligned get can be widened. A put cannot: the bytes beside it may be the target's to write.
 * The atomics of shared-memory BTLs are messages, and reach no other node. */
static bool is_usable(const mca_btl_base_module_t *btl)
{
    uint32_t flags = MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_GET | MCA_BTL_FLAGS_ATOMIC_FOPS;
    uint32_t atomics = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
    return (btl->btl_flags & flags) == flags && (btl->btl_atomic_flags & atomics) == atomics
           && btl->btl_put_alignment <= 1 && btl->btl_get_alignment <= ORIEL_CACHE_LINE
           && btl->btl_put_limit >= sizeof(uint64_t) && btl->btl_get_limit >= ORIEL_CACHE_LINE
           && btl->btl_registration_handle_size < sizeof(oriel_handle_t)
           && !oriel_btl_is(btl, "self") && !oriel_btl_is(btl, "sm") && !oriel_btl_is(btl, "smcuda")
           && !oriel_btl_is(btl, "vader")
           && !(oriel_has_threads() && oriel_btl_flush_may_return_early(btl));
}

/* Oriel's own BTLs claim no bandwidth, so that the PML leaves them alone. */
static uint64_t merit_of(mca_btl_base_module_t *btl)
{
    return (uint64_t) (oriel_btl_extended(btl) != NULL) << 32 | btl->btl_bandwidth;
}

static void choose(void)
{
    mca_btl_base_selected_module_t *item = NULL;
    mca_btl_base_module_t *best = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        mca_btl_base_module_t *btl = item->btl_module;
        if (is_usable(btl) && !oriel_bml_is_safe(btl, false)) {
            passed_over = btl;
        } else if (is_usable(btl) && (best == NULL || merit_of(btl) > merit_of(best))) {
            best = btl;
        }
    }
    if (best != NULL) {
        oriel_device.btl = best;
        oriel_device.passive = oriel_btl_passive_progress(best);
        oriel_device.handle_bytes =
            best->btl_register_mem != NULL ? (best->btl_registration_handle_size + 8) / 8 * 8 : 0;
        /* Ranks must also agree on whether they may lean on third parties. */
        uint64_t name = oriel_hash_text(0, best->btl_component->btl_version.mca_component_name);
        kind = (int64_t) (((name >> 20) | 1) << 18
                          | (uint64_t) (oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER) << 16
                          | oriel_device.handle_bytes);
    }
}

int64_t oriel_wireup_device(bool has_remote_peers)
{
    pthread_mutex_lock(&start_lock);
    if (oriel_device.btl == NULL) {
        choose();
    }
    int64_t found = kind;
    if (found == 0 && passed_over != NULL) {
        (void) oriel_bml_is_safe(passed_over, has_remote_peers);
    }
    pthread_mutex_unlock(&start_lock);
    return found;
}

static size_t area_bytes(void)
{
    return sizeof(oriel_rdma_area_t) + oriel_device.ring_count * sizeof oriel_device.area->slots[0]
           + oriel_device.bounce_bytes;
}

static bool start(void)
{
    oriel_device_t *device = &oriel_device;
    mca_btl_base_module_t *btl = device->btl;
    uint64_t share = oriel_pin_limit() / PIN_SHARE;
    device->bounce_bytes = share >= 2 * BOUNCE_BYTES ? BOUNCE_BYTES : BOUNCE_BYTES / 2;
    device->ring_count =
        oriel_min(oriel_settings.rings, share / 2 / ORIEL_RDMA_RING_SLOTS / ORIEL_RDMA_FRAG_BYTES);
    /* Not from the pool, which would pin a whole chunk for it. */
    void *area =
        mmap(NULL, area_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED) {
        return false;
    }
    if (!oriel_device_register(oriel_address(area), area_bytes(), MCA_BTL_REG_FLAG_ACCESS_ANY,
                               &device->area_registration)) {
        munmap(area, area_bytes());
        return false;
    }
    const oriel_btl_module_t *extended = oriel_btl_extended(btl);
    device->get_alignment = oriel_max(btl->btl_get_alignment, 1);
    device->get_limit = btl->btl_get_limit & -device->get_alignment;
    device->is_ordered = extended != NULL && (extended->capabilities & ORIEL_BTL_ORDERED);
    device->fences_writes = btl->btl_flags & ORIEL_BTL_FENCES_WRITES;
    device->puts_need_flush = !oriel_btl_put_completes_remotely(btl);
    device->flushes_by_empty_put = oriel_btl_flushes_by_empty_put(btl);
    device->flush_needs_get = oriel_btl_flush_may_return_early(btl);
    device->has_status = oriel_btl_status_is_valid(btl);
    device->registers_read_only = oriel_btl_registers_read_only(btl);
    device->area = area;
    bounce.start = (unsigned char *) device->area->slots[device->ring_count];
    bounce.free_units = device->bounce_bytes / BOUNCE_UNIT;
    oriel_stripe_poll = oriel_device_poll;
    return true;
}

bool oriel_device_start(void)
{
    pthread_mutex_lock(&start_lock);
    bool is_started = oriel_device.area != NULL || (oriel_bml_start() && start());
    pthread_mutex_unlock(&start_lock);
    return is_started;
}

void oriel_device_stop(void)
{
    oriel_stripe_poll = NULL;
    if (oriel_device.area != NULL) {
        oriel_device_deregister(oriel_device.area_registration);
        munmap(oriel_device.area, area_bytes());
    }
    oriel_device = (oriel_device_t){0};
    memset(&bounce, 0, sizeof bounce);
    kind = 0;
    passed_over = NULL;
}

struct mca_btl_base_endpoint_t *oriel_device_endpoint(ompi_group_t *group, int rank)
{
    oriel_btl_call_begin();
    mca_bml_base_endpoint_t *all = oriel_bml_endpoint(group, rank);
    oriel_btl_call_end();
    mca_bml_base_btl_t *ours =
        all != NULL ? mca_bml_base_btl_array_find(&all->btl_rdma, oriel_device.btl) : NULL;
    return ours != NULL ? ours->btl_endpoint : NULL;
}

bool oriel_device_register(uint64_t address, uint64_t length, uint32_t access,
                           oriel_registration_t *registration)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    *registration = NULL;
    if (btl->btl_register_mem == NULL) {
        return true;
    }
    oriel_btl_call_begin();
    *registration =
        btl->btl_register_mem(btl, MCA_BTL_ENDPOINT_ANY, oriel_pointer(address), length, access);
    oriel_btl_call_end();
    return *registration != NULL;
}

void oriel_device_deregister(oriel_registration_t registration)
{
    if (registration != NULL) {
        oriel_btl_call_begin();
        oriel_device.btl->btl_deregister_mem(oriel_device.btl, registration);
        oriel_btl_call_end();
    }
}

bool oriel_device_takes_gpu(uint64_t address, uint64_t length, bool is_window, uint32_t *access)
{
    *access |= ORIEL_BTL_REGISTER_GPU;
    return oriel_btl_handles_gpu(oriel_device.btl,
                                 is_window ? ORIEL_BTL_EXPOSES_GPU : ORIEL_BTL_TAKES_GPU)
           && oriel_accelerator_lets_nic_in(address, length, is_window);
}

void oriel_device_export(oriel_registration_t registration, bool is_read_only, void *handle)
{
    if (registration != NULL) {
        memset(handle, 0, oriel_device.handle_bytes);
        memcpy(handle, registration, oriel_device.btl->btl_registration_handle_size);
        ((unsigned char *) handle)[oriel_device.handle_bytes - 1] = is_read_only;
    }
}

void oriel_device_poll(void)
{
    mca_btl_base_component_progress_fn_t progress = oriel_device.btl->btl_component->btl_progress;
    if (progress != NULL) {
        oriel_btl_call_begin();
        progress();
        oriel_btl_call_end();
    }
}

/* The first unit from `unit` on that is taken, or free; or `end`. */
static size_t next_unit(size_t unit, bool is_taken, size_t end)
{
    for (; unit < end; unit = (unit / 64 + 1) * 64) {
        uint64_t bits =
            (is_taken ? bounce.taken[unit / 64] : ~bounce.taken[unit / 64]) >> unit % 64;
        if (bits != 0) {
            return oriel_min(unit + (size_t) __builtin_ctzll(bits), end);
        }
    }
    return end;
}

static void toggle_units(size_t first, size_t count)
{
    for (size_t bits = 0; count > 0; first += bits, count -= bits) {
        bits = oriel_min(count, 64 - first % 64);
        bounce.taken[first / 64] ^= UINT64_MAX >> (64 - bits) << first % 64;
    }
}

unsigned char *oriel_bounce_alloc(size_t bytes, bool leave_reserve)
{
    size_t units = (bytes + BOUNCE_UNIT - 1) / BOUNCE_UNIT;
    size_t end = oriel_device.bounce_bytes / BOUNCE_UNIT;
    unsigned char *buffer = NULL;
    oriel_mutex_lock(&bounce.mutex);
    bool has_room = bounce.free_units >= units + (leave_reserve ? RESERVED_UNITS : 0);
    for (size_t first = 0;
         has_room && buffer == NULL && (first = next_unit(first, false, end)) + units <= end;) {
        size_t taken = next_unit(first, true, first + units);
        if (taken == first + units) {
            toggle_units(first, units);
            bounce.free_units -= units;
            buffer = bounce.start + first * BOUNCE_UNIT;
        }
        first = taken;
    }
    oriel_mutex_unlock(&bounce.mutex);
    return buffer;
}

void oriel_bounce_free(const unsigned char *buffer, size_t bytes)
{
    size_t units = (bytes + BOUNCE_UNIT - 1) / BOUNCE_UNIT;
    oriel_mutex_lock(&bounce.mutex);
    toggle_units((size_t) (buffer - bounce.start) / BOUNCE_UNIT, units);
    bounce.free_units += units;
    oriel_mutex_unlock(&bounce.mutex);
}
