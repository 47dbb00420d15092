#include "ompi/mca/osc/rdma/link/nic/queue.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"

enum {
    ENTRIES = 256,
    NUDGES = 64,
    BOUNCE_BYTES = 256 << 10,
    BOUNCE_PIECE = BOUNCE_BYTES / 8,
    AREA_BYTES = BOUNCE_BYTES + ORIEL_CACHE_LINE, /* the rest takes what nudges fetch */
    /* From here on, asking the registration cache costs less than a copy. */
    REGISTERED_BYTES = 8 << 10,
    /* Bounds what one operation pins. */
    REGISTERED_PIECE = 16 << 20,
};

typedef enum { PUT, GET, FETCHING_OP, COMPARE_SWAP, DELIVERY } kind_t;

typedef struct {
    atomic_bool done; /* released by the BTL's callback, on any thread */
    kind_t kind;
    uint64_t bounce_end;             /* the area up to here is free once this has retired */
    oriel_registration_t registered; /* a use that this holds */
    oriel_target_t *ends_batch_of;
    oriel_run_t delivery; /* where the bytes at `staged` go; count 0 for nowhere */
    const unsigned char *staged;
    oriel_handle_t handle; /* a BTL may look at it until the callback */
} entry_t;

typedef struct {
    oriel_place_t place;
    void *local;
    oriel_registration_t local_handle;
    uint64_t bytes;
    mca_btl_base_atomic_op_t op;
    uint64_t operand, expected;
} work_t;

static struct {
    entry_t *entries;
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
        entry_t *entry = &queue.entries[queue.retired % ENTRIES];
        if (!atomic_load_explicit(&entry->done, memory_order_acquire)) {
            break;
        }
        if (entry->kind == PUT && queue.flushed <= queue.retired) {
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

/* It stays taken until an entry that is begun after this has retired. */
static unsigned char *take_bounce(uint64_t bytes)
{
    bytes = (bytes + ORIEL_CACHE_LINE - 1) / ORIEL_CACHE_LINE * ORIEL_CACHE_LINE;
    uint64_t before_wrap = BOUNCE_BYTES - queue.bounce_taken % BOUNCE_BYTES;
    uint64_t start = queue.bounce_taken + (bytes > before_wrap ? before_wrap : 0);
    for (unsigned attempts = 0; start + bytes - queue.bounce_freed > BOUNCE_BYTES; attempts++) {
        wait_a_moment(attempts);
    }
    queue.bounce_taken = start + bytes;
    return queue.bounce + start % BOUNCE_BYTES;
}

/* The next entry, which the queue does not count until it is committed. */
static entry_t *begin_entry(kind_t kind)
{
    for (unsigned attempts = 0; queue.issued - queue.retired == ENTRIES; attempts++) {
        wait_a_moment(attempts);
    }
    entry_t *entry = &queue.entries[queue.issued % ENTRIES];
    atomic_store_explicit(&entry->done, kind == DELIVERY, memory_order_relaxed);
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
    atomic_store_explicit(&((entry_t *) entry)->done, true, memory_order_release);
}

static int offer(entry_t *entry, const work_t *work)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    oriel_registration_t remote =
        oriel_device.handle_bytes != 0 ? (oriel_registration_t) &entry->handle : NULL;
    int width = work->bytes == sizeof(uint32_t) ? MCA_BTL_ATOMIC_FLAG_32BIT : 0;
    const oriel_place_t *place = &work->place;
    switch (entry->kind) {
    case FETCHING_OP:
        return btl->btl_atomic_fop(btl, place->endpoint, work->local, place->address,
                                   work->local_handle, remote, work->op, work->operand, width,
                                   MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    case COMPARE_SWAP:
        return btl->btl_atomic_cswap(btl, place->endpoint, work->local, place->address,
                                     work->local_handle, remote, work->expected, work->operand,
                                     width, MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    default:
        return (entry->kind == PUT ? btl->btl_put : btl->btl_get)(
            btl, place->endpoint, work->local, place->address, work->local_handle, remote,
            work->bytes, 0, MCA_BTL_NO_ORDER, on_complete, entry, NULL);
    }
}

static void hand_to_device(entry_t *entry, const work_t *work)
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
        oriel_counters.put_retries += entry->kind == PUT;
        oriel_counters.get_retries += entry->kind == GET;
        wait_a_moment(attempts);
    }
    oriel_counters.nic_operations++;
}

static void commit(entry_t *entry, const work_t *work)
{
    hand_to_device(entry, work);
    queue.issued++;
    queue.puts_end = entry->kind == PUT ? queue.issued : queue.puts_end;
}

/* Registrations of operations under way may be all that stands in the way of a new one. */
static bool register_buffer(uint64_t address, uint64_t bytes, kind_t kind,
                            oriel_registration_t *registration)
{
    uint32_t access = kind == GET ? MCA_BTL_REG_FLAG_LOCAL_WRITE : 0;
    if (oriel_device_register(address, bytes, access, registration)) {
        return true;
    }
    if (queue.retired == queue.issued) {
        return false;
    }
    oriel_queue_settle();
    return oriel_device_register(address, bytes, access, registration);
}

static uint64_t put_bounced(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes)
{
    bytes = oriel_min(bytes, oriel_min(oriel_device.btl->btl_put_limit, BOUNCE_PIECE));
    unsigned char *staged = take_bounce(bytes);
    oriel_cursor_pack(from, staged, bytes);
    commit(begin_entry(PUT),
           &(work_t){
               .place = to, .local = staged, .local_handle = queue.bounce_handle, .bytes = bytes});
    return bytes;
}

static uint64_t get_alignment(void)
{
    return oriel_device.btl->btl_get_alignment > 1 ? oriel_device.btl->btl_get_alignment : 1;
}

static uint64_t get_limit(void)
{
    return oriel_device.btl->btl_get_limit & -get_alignment();
}

/* A get is widened to the device's alignment, which keeps it inside the pages that are registered.
 * Each run of the buffer is delivered by an entry, of which the last frees the staged bytes. */
static uint64_t get_bounced(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes)
{
    uint64_t alignment = get_alignment();
    uint64_t lead = from.address & (alignment - 1);
    bytes = oriel_min(bytes, oriel_min(get_limit(), BOUNCE_PIECE) - lead);
    uint64_t widened = (lead + bytes + alignment - 1) & -alignment;
    uint64_t taken_before = queue.bounce_taken;
    unsigned char *staged = take_bounce(widened);
    for (uint64_t done = 0; done < bytes;) {
        entry_t *entry = begin_entry(done == 0 ? GET : DELIVERY);
        entry->staged = staged + lead + done;
        entry->delivery = oriel_cursor_next(to, bytes - done);
        done += oriel_run_bytes(&entry->delivery);
        entry->bounce_end = done == bytes ? queue.bounce_taken : taken_before;
        if (entry->kind == GET) {
            commit(entry, &(work_t){.place = oriel_place_at(from, -lead),
                                    .local = staged,
                                    .local_handle = queue.bounce_handle,
                                    .bytes = widened});
        } else {
            queue.issued++;
        }
    }
    return bytes;
}

static void move_bounced(kind_t kind, oriel_place_t place, oriel_cursor_t *buffer, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        done += (kind == PUT ? put_bounced : get_bounced)(oriel_place_at(place, done), buffer,
                                                          bytes - done);
    }
}

/* The last entry gives the registration back. */
static void move_in_place(kind_t kind, oriel_place_t place, oriel_cursor_t *buffer, uint64_t bytes,
                          oriel_registration_t registration)
{
    uint64_t limit = kind == PUT ? oriel_device.btl->btl_put_limit : get_limit();
    for (uint64_t done = 0, piece = 0; done < bytes; done += piece) {
        piece = oriel_min(bytes - done, limit);
        entry_t *entry = begin_entry(kind);
        entry->registered = done + piece == bytes ? registration : NULL;
        commit(entry, &(work_t){.place = oriel_place_at(place, done),
                                .local = oriel_cursor_take(buffer, piece),
                                .local_handle = registration,
                                .bytes = piece});
    }
}

/* Returns whether the device uses the buffer itself. */
static bool move(kind_t kind, oriel_place_t start, oriel_cursor_t *buffer, uint64_t bytes)
{
    uint64_t alignment = kind == PUT ? 1 : get_alignment();
    bool borrows = false;
    for (uint64_t done = 0, piece = 0; done < bytes; done += piece) {
        oriel_place_t place = oriel_place_at(start, done);
        oriel_registration_t registration = NULL;
        uint64_t address = buffer->rest.address + buffer->taken;
        piece = oriel_min(bytes - done, REGISTERED_PIECE) & -alignment;
        if (buffer->layout != NULL || piece < REGISTERED_BYTES
            || ((address | place.address) & (alignment - 1)) != 0) {
            piece = (kind == PUT ? put_bounced : get_bounced)(place, buffer, bytes - done);
        } else if (register_buffer(address, piece, kind, &registration)) {
            move_in_place(kind, place, buffer, piece, registration);
            borrows = true;
        } else {
            /* All of it: each refusal empties the cache and this queue. */
            move_bounced(kind, place, buffer, piece);
            oriel_counters.bounced_bytes += piece;
        }
    }
    return borrows;
}

bool oriel_queue_put(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes)
{
    return move(PUT, to, from, bytes);
}

void oriel_queue_get(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes)
{
    move(GET, from, to, bytes);
}

static void move_plain(kind_t kind, oriel_place_t place, const void *here, uint64_t bytes)
{
    oriel_cursor_t cursor;
    oriel_buffer_t buffer = oriel_buffer_of(oriel_address(here), bytes);
    oriel_cursor_start(&cursor, &buffer);
    move_bounced(kind, place, &cursor, bytes);
}

void oriel_queue_write(oriel_place_t to, const void *from, uint64_t bytes)
{
    move_plain(PUT, to, from, bytes);
}

void oriel_queue_read(oriel_place_t from, void *to, uint64_t bytes)
{
    move_plain(GET, from, to, bytes);
}

void oriel_queue_close_batch(oriel_target_t *target, bool has_request)
{
    entry_t *newest = &queue.entries[(queue.issued - 1) % ENTRIES];
    if (queue.retired == queue.issued || newest->ends_batch_of != NULL) {
        newest = begin_entry(DELIVERY);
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
    entry_t *entry = &queue.entries[ENTRIES + queue.nudges++];
    atomic_store_explicit(&entry->done, false, memory_order_relaxed);
    entry->kind = FETCHING_OP;
    hand_to_device(entry, &(work_t){.place = place,
                                    .local = queue.bounce + BOUNCE_BYTES,
                                    .local_handle = queue.bounce_handle,
                                    .bytes = sizeof(uint64_t),
                                    .op = MCA_BTL_ATOMIC_ADD,
                                    .operand = 1});
}

static uint64_t atomic(kind_t kind, work_t work)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    work.local = take_bounce(sizeof wide);
    work.local_handle = queue.bounce_handle;
    commit(begin_entry(kind), &work);
    oriel_queue_settle();
    memcpy(&narrow, work.local, sizeof narrow);
    memcpy(&wide, work.local, sizeof wide);
    return work.bytes == sizeof narrow ? narrow : wide;
}

uint64_t oriel_queue_atomic(oriel_place_t place, mca_btl_base_atomic_op_t op, uint64_t operand,
                            size_t size)
{
    return atomic(FETCHING_OP,
                  (work_t){.place = place, .bytes = size, .op = op, .operand = operand});
}

uint64_t oriel_queue_compare_swap(oriel_place_t place, uint64_t expected, uint64_t value,
                                  size_t size)
{
    return atomic(COMPARE_SWAP,
                  (work_t){.place = place, .bytes = size, .operand = value, .expected = expected});
}
