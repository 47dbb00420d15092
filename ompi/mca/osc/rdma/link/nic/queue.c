#include "ompi/mca/osc/rdma/link/nic/queue.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"

enum {
    ENTRIES = 256,
    NUDGES = 64,
    AREA_BYTES = ORIEL_BOUNCE_BYTES + ORIEL_CACHE_LINE, /* the rest takes what nudges fetch */
};

static struct {
    oriel_entry_t *entries;
    uint64_t issued, retired, flushed; /* counts of entries */
    uint64_t puts_end;                 /* one past the last put */
    uint64_t awaited;                  /* one past the last that a request waits for */
    unsigned nudges;                   /* entries after the ring's, in use */
    unsigned char *bounce;
    oriel_registration_t bounce_handle;
    uint64_t bounce_taken, bounce_freed; /* counts of bytes */
} queue;

bool oriel_queue_start(void)
{
    if (queue.entries != NULL) {
        return true;
    }
    /* Not from the pool, which would pin a whole chunk for it. */
    void *bounce =
        mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bounce == MAP_FAILED) {
        return false;
    }
    queue.bounce = bounce;
    queue.entries = calloc(ENTRIES + NUDGES, sizeof *queue.entries);
    if (queue.entries == NULL
        || !oriel_device_register(oriel_address(bounce), AREA_BYTES, MCA_BTL_REG_FLAG_LOCAL_WRITE,
                                  &queue.bounce_handle)) {
        oriel_queue_stop();
        return false;
    }
    return true;
}

void oriel_queue_stop(void)
{
    if (queue.bounce != NULL) {
        oriel_device_deregister(queue.bounce_handle);
        munmap(queue.bounce, AREA_BYTES);
        free(queue.entries);
        memset(&queue, 0, sizeof queue);
    }
}

static void flush_puts(void)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    if (queue.flushed < queue.puts_end && btl->btl_flush != NULL) {
        oriel_btl_call_begin();
        int status = btl->btl_flush(btl, NULL);
        oriel_btl_call_end();
        if (status != OPAL_SUCCESS) {
            oriel_abort("a BTL could not complete its RDMA operations");
        }
    }
    queue.flushed = queue.issued;
}

static int retire(bool may_flush)
{
    int count = 0;
    for (; queue.retired < queue.issued; count++) {
        oriel_entry_t *entry = &queue.entries[queue.retired % ENTRIES];
        if (!atomic_load_explicit(&entry->done, memory_order_acquire)) {
            break;
        }
        if (entry->kind == ORIEL_ENTRY_PUT && queue.flushed <= queue.retired) {
            if (!may_flush) {
                break;
            }
            flush_puts();
        }
        if (entry->delivery.count != 0) {
            oriel_run_scatter(&entry->delivery, 0, entry->staged);
        }
        oriel_device_deregister(entry->registered);
        queue.bounce_freed = entry->bounce_end;
        queue.retired++;
        if (entry->ends_batch_of != NULL) {
            oriel_target_end_batch(entry->ends_batch_of);
        }
    }
    return count;
}

/* A BTL's flush blocks, so only a request that cannot complete without one is worth it here. */
int oriel_queue_poll(void)
{
    return retire(queue.retired < queue.awaited);
}

/* Some devices connect on first use, from the host's event loop. The host's progress is safe here,
 * as the component's own callbacks find the lock taken and leave their work for later. */
static void drive(unsigned attempts)
{
    enum { ATTEMPTS_PER_HOST_PROGRESS = 1024 };
    oriel_device_poll();
    if ((attempts + 1) % ATTEMPTS_PER_HOST_PROGRESS == 0) {
        oriel_btl_call_begin();
        opal_progress();
        oriel_btl_call_end();
    }
}

static void back_off(unsigned attempts)
{
    oriel_spin_back_off(opal_progress_yield_when_idle ? attempts * 4 : attempts / 8);
}

static void wait_a_moment(unsigned attempts)
{
    drive(attempts);
    if (retire(true) == 0 && attempts > 0) {
        back_off(attempts);
    }
}

void oriel_queue_settle(void)
{
    /* At once, so that the flush overlaps the puts and does not follow their callbacks. */
    flush_puts();
    for (unsigned attempts = 0; queue.retired < queue.issued; attempts++) {
        wait_a_moment(attempts);
    }
}

oriel_bounce_t oriel_queue_take_bounce(uint64_t bytes)
{
    bytes = (bytes + ORIEL_CACHE_LINE - 1) / ORIEL_CACHE_LINE * ORIEL_CACHE_LINE;
    uint64_t before_wrap = ORIEL_BOUNCE_BYTES - queue.bounce_taken % ORIEL_BOUNCE_BYTES;
    uint64_t start = queue.bounce_taken + (bytes > before_wrap ? before_wrap : 0);
    for (unsigned attempts = 0; start + bytes - queue.bounce_freed > ORIEL_BOUNCE_BYTES;
         attempts++) {
        wait_a_moment(attempts);
    }
    oriel_bounce_t taken = {queue.bounce + start % ORIEL_BOUNCE_BYTES, queue.bounce_handle,
                            queue.bounce_taken};
    queue.bounce_taken = start + bytes;
    return taken;
}

oriel_entry_t *oriel_queue_begin(oriel_entry_kind_t kind)
{
    for (unsigned attempts = 0; queue.issued - queue.retired == ENTRIES; attempts++) {
        wait_a_moment(attempts);
    }
    oriel_entry_t *entry = &queue.entries[queue.issued % ENTRIES];
    atomic_store_explicit(&entry->done, kind == ORIEL_ENTRY_DELIVERY, memory_order_relaxed);
    entry->kind = kind;
    entry->bounce_end = queue.bounce_taken;
    entry->registered = NULL;
    entry->ends_batch_of = NULL;
    entry->delivery.count = 0;
    return entry;
}

static void on_complete(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        void *local, mca_btl_base_registration_handle_t *local_handle, void *entry,
                        void *unused, int status)
{
    (void) btl, (void) endpoint, (void) local, (void) local_handle, (void) unused;
    if (status != OPAL_SUCCESS) {
        oriel_abort("an RDMA operation failed in the BTL");
    }
    atomic_store_explicit(&((oriel_entry_t *) entry)->done, true, memory_order_release);
}

static int offer(oriel_entry_t *entry, const oriel_work_t *work)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    oriel_registration_t remote =
        oriel_device.handle_bytes != 0 ? (oriel_registration_t) &entry->handle : NULL;
    int width = work->bytes == sizeof(uint32_t) ? MCA_BTL_ATOMIC_FLAG_32BIT : 0;
    const oriel_place_t *place = &work->place;
    switch (entry->kind) {
    case ORIEL_ENTRY_FETCHING_OP:
        return btl->btl_atomic_fop(btl, place->endpoint, work->local, place->address,
                                   work->local_handle, remote, work->op, work->operand, width,
                                   MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    case ORIEL_ENTRY_COMPARE_SWAP:
        return btl->btl_atomic_cswap(btl, place->endpoint, work->local, place->address,
                                     work->local_handle, remote, work->expected, work->operand,
                                     width, MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    default:
        return (entry->kind == ORIEL_ENTRY_PUT ? btl->btl_put : btl->btl_get)(
            btl, place->endpoint, work->local, place->address, work->local_handle, remote,
            work->bytes, 0, MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    }
}

static void hand_to_device(oriel_entry_t *entry, const oriel_work_t *work)
{
    memcpy(&entry->handle, work->place.handle, oriel_device.handle_bytes);
    for (unsigned attempts = 0;; attempts++) {
        oriel_btl_call_begin();
        int status = offer(entry, work);
        oriel_btl_call_end();
        if (status > 0) { /* done, and there will be no callback */
            atomic_store_explicit(&entry->done, true, memory_order_relaxed);
        }
        if (status >= 0) {
            break;
        }
        if (status != OPAL_ERR_OUT_OF_RESOURCE && status != OPAL_ERR_TEMP_OUT_OF_RESOURCE
            && status != OPAL_ERR_RESOURCE_BUSY) {
            oriel_abort("a BTL turned down an RDMA operation");
        }
        oriel_counters.put_retries += entry->kind == ORIEL_ENTRY_PUT;
        oriel_counters.get_retries += entry->kind == ORIEL_ENTRY_GET;
        wait_a_moment(attempts);
    }
    oriel_counters.nic_operations++;
}

void oriel_queue_commit(oriel_entry_t *entry, const oriel_work_t *work)
{
    if (entry->kind != ORIEL_ENTRY_DELIVERY) {
        hand_to_device(entry, work);
    }
    queue.issued++;
    queue.puts_end = entry->kind == ORIEL_ENTRY_PUT ? queue.issued : queue.puts_end;
}

bool oriel_queue_register(uint64_t address, uint64_t bytes, uint32_t access,
                          oriel_registration_t *registration)
{
    if (oriel_device_register(address, bytes, access, registration)) {
        return true;
    }
    if (queue.retired == queue.issued) {
        return false;
    }
    oriel_queue_settle();
    return oriel_device_register(address, bytes, access, registration);
}

void oriel_queue_close_batch(oriel_target_t *target, bool has_request)
{
    oriel_entry_t *newest = &queue.entries[(queue.issued - 1) % ENTRIES];
    if (queue.retired == queue.issued || newest->ends_batch_of != NULL) {
        newest = oriel_queue_begin(ORIEL_ENTRY_DELIVERY);
        queue.issued++;
    }
    oriel_target_begin_batch(target);
    newest->ends_batch_of = target;
    queue.awaited = has_request ? queue.issued : queue.awaited;
}

bool oriel_queue_nudges_land(uint64_t nanoseconds)
{
    uint64_t start = queue.nudges > 0 ? oriel_clock_ns() : 0;
    for (unsigned attempts = 0; queue.nudges > 0; attempts++) {
        if (atomic_load_explicit(&queue.entries[ENTRIES + queue.nudges - 1].done,
                                 memory_order_acquire)) {
            queue.nudges--;
        } else if (oriel_clock_ns() - start >= nanoseconds) {
            return false;
        } else {
            drive(attempts);
            back_off(attempts);
        }
    }
    return true;
}

void oriel_queue_nudge(oriel_place_t place)
{
    if (queue.nudges == NUDGES) {
        oriel_queue_nudges_land(UINT64_MAX);
    }
    oriel_entry_t *entry = &queue.entries[ENTRIES + queue.nudges++];
    atomic_store_explicit(&entry->done, false, memory_order_relaxed);
    entry->kind = ORIEL_ENTRY_FETCHING_OP;
    hand_to_device(entry, &(oriel_work_t){.place = place,
                                          .local = queue.bounce + ORIEL_BOUNCE_BYTES,
                                          .local_handle = queue.bounce_handle,
                                          .bytes = sizeof(uint64_t),
                                          .op = MCA_BTL_ATOMIC_ADD,
                                          .operand = 1});
}

static uint64_t atomic(oriel_entry_kind_t kind, oriel_work_t work)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    work.local = oriel_queue_take_bounce(sizeof wide).start;
    work.local_handle = queue.bounce_handle;
    oriel_queue_commit(oriel_queue_begin(kind), &work);
    oriel_queue_settle();
    memcpy(&narrow, work.local, sizeof narrow);
    memcpy(&wide, work.local, sizeof wide);
    return work.bytes == sizeof narrow ? narrow : wide;
}

uint64_t oriel_queue_atomic(oriel_place_t place, mca_btl_base_atomic_op_t op, uint64_t operand,
                            size_t size)
{
    return atomic(ORIEL_ENTRY_FETCHING_OP,
                  (oriel_work_t){.place = place, .bytes = size, .op = op, .operand = operand});
}

uint64_t oriel_queue_compare_swap(oriel_place_t place, uint64_t expected, uint64_t value,
                                  size_t size)
{
    return atomic(
        ORIEL_ENTRY_COMPARE_SWAP,
        (oriel_work_t){.place = place, .bytes = size, .operand = value, .expected = expected});
}
