/* The index of this process's segments by address.
 *
 * It is a sorted array under a sequence lock: `version` is odd during a change, and a reader
 * believes what it saw between two loads of one even value. All stores release and all loads
 * acquire, so a reader that saw any part of a change also sees the version that began it.
 */
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/shared_heap.h"
#include "opal/mca/common/oriel/spin.h"
#include "opal/mca/common/oriel/debug.h"

#define LOAD(word) atomic_load_explicit(&(word), memory_order_acquire)
#define STORE(word, value) atomic_store_explicit(&(word), (value), memory_order_release)

typedef struct {
    uintptr_t start, end;
    oriel_ref_t ref; /* of start */
} extent_t;

static _Atomic uint64_t version;
static _Atomic size_t extent_count;
static struct {
    _Atomic uintptr_t start, end;
    _Atomic oriel_ref_t ref;
} extents[ORIEL_SEGMENTS_MAX];

static inline extent_t read_extent(size_t i)
{
    return (extent_t){LOAD(extents[i].start), LOAD(extents[i].end), LOAD(extents[i].ref)};
}

static void write_extent(size_t i, extent_t extent)
{
    STORE(extents[i].start, extent.start);
    STORE(extents[i].end, extent.end);
    STORE(extents[i].ref, extent.ref);
}

/* The last extent that starts at or below `address`, or else the first. */
static inline size_t position_of(uintptr_t address)
{
    size_t position = 0;
    for (size_t count = LOAD(extent_count); count > 1; count -= count / 2) {
        position += LOAD(extents[position + count / 2].start) <= address ? count / 2 : 0;
    }
    return position;
}

void oriel_segment_index_add(const char *contents, size_t size, oriel_ref_t ref)
{
    uintptr_t start = (uintptr_t) contents;
    version++;
    size_t i = extent_count++;
    for (; i > 0 && extents[i - 1].start > start; i--) {
        write_extent(i, read_extent(i - 1));
    }
    ORIEL_ASSERT(i == 0 || extents[i - 1].end < start);
    write_extent(i, (extent_t){start, start + size, ref});
    version++;
}

void oriel_segment_index_remove(const char *contents)
{
    ORIEL_ASSERT(extents[position_of((uintptr_t) contents)].start == (uintptr_t) contents);
    version++;
    for (size_t i = position_of((uintptr_t) contents); i + 1 < extent_count; i++) {
        write_extent(i, read_extent(i + 1));
    }
    write_extent(--extent_count, (extent_t){0});
    version++;
}

static inline bool find_extent(uintptr_t start, size_t length, extent_t *extent)
{
    for (unsigned attempts = 0;; oriel_spin_back_off(attempts++)) {
        uint64_t before = LOAD(version);
        *extent = read_extent(position_of(start));
        if (before % 2 == 0 && LOAD(version) == before) {
            return start >= extent->start && start < extent->end && length <= extent->end - start;
        }
    }
}

oriel_ref_t oriel_segment_ref(const void *address, size_t length)
{
    extent_t extent;
    if (find_extent((uintptr_t) address, length, &extent)) {
        return extent.ref + ((uintptr_t) address - extent.start);
    }
    return oriel_shared_heap_find() != NULL ? oriel_shared_heap.ref(address, length) : 0;
}

bool oriel_segment_bounds(const void *address, size_t length, uintptr_t *start, uintptr_t *end)
{
    extent_t extent;
    bool is_found = find_extent((uintptr_t) address, length, &extent);
    if (is_found) {
        *start = extent.start;
        *end = extent.end;
    }
    return is_found;
}
