#include "opal/mca/common/oriel/segment_file.h"
#include "opal/mca/common/oriel/segment_owner.h"
#include "opal/mca/common/oriel/system_limits.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/* Data leaves segments for the control arena, and most file descriptors for the program. */
enum { SEGMENTS_KEPT_FOR_CONTROL = 64, DESCRIPTORS_PER_DATA_SEGMENT = 4 };

typedef struct {
    uintptr_t start, end;
    oriel_ref_t ref; /* of start */
} extent_t;

/* The segments' contents, sorted by address. An index never changes: a new segment publishes a
 * longer copy with release, and the older ones stay for the readers that are still in them. */
typedef struct address_index {
    const struct address_index *older;
    size_t count;
    extent_t extents[];
} address_index_t;

bool oriel_segments_inherited;

static _Atomic(const address_index_t *) address_index;

typedef void hole_report_t(const void *pages, size_t size);
static _Atomic(hole_report_t *) hole_report;

/* Guards the creation of segments, and `place_data`. Taken after a heap's lock. */
static pthread_mutex_t creation_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*place_data)(void *start, size_t length);

typedef enum {
    BACKED_ON_TOUCH,
    BACKED_ON_COMMIT, /* a touch of any other page may raise SIGBUS */
    BACKED_BY_HUGE_PAGES,
} backing_t;

/* By segment; set before the index that holds it is published. */
static backing_t backings[ORIEL_SEGMENTS_MAX];

/* Set once, with the root. */
static oriel_root_t *root;
static bool strict_overcommit;
static uint64_t memory_limit;

static void note_fork_in_child(void)
{
    oriel_segments_inherited = true;
}

/* Never 0, which callers would take for success. */
static int last_error(void)
{
    int error = errno;
    return error != 0 ? error : EIO;
}

static int reserve(int fd, backing_t backing, uint64_t offset, void *pages, size_t size)
{
    if (backing == BACKED_BY_HUGE_PAGES) {
        return oriel_file_populate(pages, size);
    }
    return backing == BACKED_ON_COMMIT ? oriel_file_commit(fd, offset, size) : 0;
}

static int create_file(size_t length, size_t huge_page_size, backing_t *backing)
{
    int fd = oriel_file_create(length, huge_page_size);
    if (huge_page_size != 0) {
        *backing = BACKED_BY_HUGE_PAGES;
        return fd;
    }
    *backing = fd < 0 || strict_overcommit ? BACKED_ON_COMMIT : BACKED_ON_TOUCH;
    return fd >= 0 ? fd : oriel_file_create_unnamed(length);
}

/* Make and map a segment of `length` bytes, of which the first `used` can be touched at once. */
static int make_segment(oriel_segment_kind_t kind, size_t huge_page_size, size_t length,
                        size_t used, oriel_segment_entry_t *entry, backing_t *backing)
{
    if (length > oriel_file_size_limit()) {
        return EFBIG;
    }
    uint64_t cookie;
    if (getentropy(&cookie, sizeof cookie) != 0) {
        return last_error();
    }
    int fd = create_file(length, huge_page_size, backing);
    if (fd < 0) {
        return last_error();
    }
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) {
        int error = last_error();
        close(fd);
        return error;
    }
    if (kind == ORIEL_SEGMENT_CONTROL) {
        madvise(start, length, MADV_DONTFORK);
    } else if (place_data != NULL) {
        place_data(start, length);
    }
    if (reserve(fd, *backing, 0, start, used) != 0) {
        munmap(start, length);
        close(fd);
        return ENOMEM;
    }

    *(oriel_segment_header_t *) start = (oriel_segment_header_t){
        .magic = ORIEL_SEGMENT_MAGIC,
        .layout_version = ORIEL_LAYOUT_VERSION,
        .cookie = cookie,
        .length = length,
    };
    *entry = (oriel_segment_entry_t){.fd = fd,
                                     .kind = (uint8_t) kind,
                                     .length = length,
                                     .owner_start = (uintptr_t) start,
                                     .cookie = cookie};
    return 0;
}

static void list_in_root(uint32_t number, const oriel_segment_entry_t *entry)
{
    root->entries[number] = *entry;
    atomic_store_explicit(&root->count, number + 1, memory_order_release);
}

static int ensure_root(void)
{
    static bool watches_forks;
    if (root != NULL) {
        return 0;
    }
    strict_overcommit = oriel_overcommit_is_strict();
    memory_limit = oriel_memory_limit();

    size_t page = oriel_page_size();
    size_t used = (sizeof *root + page - 1) / page * page;
    oriel_segment_entry_t entry = {0};
    int error = watches_forks ? 0 : pthread_atfork(NULL, NULL, note_fork_in_child);
    if (error == 0) {
        watches_forks = true;
        error = make_segment(ORIEL_SEGMENT_CONTROL, 0, used + page, used, &entry, &backings[0]);
    }
    if (error == 0) {
        root = (oriel_root_t *) (uintptr_t) entry.owner_start;
        list_in_root(0, &entry);
    }
    return error;
}

/* `index` has room for one extent more than the current one. */
static void publish_index(address_index_t *index, extent_t added)
{
    const address_index_t *older = atomic_load_explicit(&address_index, memory_order_relaxed);
    size_t count = older != NULL ? older->count : 0;
    size_t position = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_below = older->extents[i].start < added.start;
        index->extents[is_below ? i : i + 1] = older->extents[i];
        position += is_below;
    }
    index->extents[position] = added;
    index->count = count + 1;
    index->older = older;
    atomic_store_explicit(&address_index, index, memory_order_release);
}

static bool may_add_segment(oriel_segment_kind_t kind, uint32_t count)
{
    if (kind == ORIEL_SEGMENT_CONTROL) {
        return count < ORIEL_SEGMENTS_MAX;
    }
    return count < ORIEL_SEGMENTS_MAX - SEGMENTS_KEPT_FOR_CONTROL
           && count < oriel_open_files_limit() / DESCRIPTORS_PER_DATA_SEGMENT;
}

static int add_segment(oriel_segment_kind_t kind, size_t huge_page_size, size_t size,
                       oriel_segment_t *segment)
{
    uint32_t number = atomic_load_explicit(&root->count, memory_order_relaxed);
    if (!may_add_segment(kind, number)) {
        return EMFILE;
    }
    address_index_t *index = malloc(sizeof *index + number * sizeof(extent_t));
    if (index == NULL) {
        return ENOMEM;
    }
    size_t page = oriel_page_size();
    oriel_segment_entry_t entry = {0};
    int error =
        make_segment(kind, huge_page_size, size + 2 * page, page, &entry, &backings[number]);
    if (error != 0) {
        free(index);
        return error;
    }

    uintptr_t contents = entry.owner_start + page;
    list_in_root(number, &entry);
    publish_index(index, (extent_t){contents, contents + size, oriel_ref_make(number, page)});
    *segment = (oriel_segment_t){.number = number, .contents = (char *) contents, .size = size};
    return 0;
}

static size_t largest_contents(void)
{
    uint64_t length = UINT64_C(1) << ORIEL_REF_OFFSET_BITS;
    uint64_t file_limit = oriel_file_size_limit();
    size_t page = oriel_page_size();
    size_t pages = (file_limit < length ? file_limit : length) / page;
    return pages > 2 ? (pages - 2) * page : 0;
}

int oriel_segment_create(oriel_segment_kind_t kind, size_t needed, size_t wanted,
                         oriel_segment_t *segment)
{
    size_t largest = largest_contents();
    if (needed > largest) {
        return EFBIG;
    }
    pthread_mutex_lock(&creation_lock);
    int error = ensure_root();
    if (error == 0) {
        error = add_segment(kind, 0, wanted < largest ? wanted : largest, segment);
        if (error == ENOMEM && needed < wanted) {
            error = add_segment(kind, 0, needed, segment);
        }
    }
    pthread_mutex_unlock(&creation_lock);
    return error;
}

int oriel_segment_create_huge(oriel_segment_kind_t kind, size_t page_size, size_t size,
                              oriel_segment_t *segment)
{
    pthread_mutex_lock(&creation_lock);
    int error = ensure_root();
    if (error == 0) {
        error = add_segment(kind, page_size, size, segment);
    }
    pthread_mutex_unlock(&creation_lock);
    return error;
}

void oriel_segment_advise_huge(const oriel_segment_t *segment)
{
    size_t page = oriel_page_size();
    madvise(segment->contents - page, segment->size + 2 * page, MADV_HUGEPAGE);
}

void oriel_segment_place_with(void (*place)(void *start, size_t length))
{
    pthread_mutex_lock(&creation_lock);
    place_data = place;
    pthread_mutex_unlock(&creation_lock);
}

int oriel_segment_card(oriel_card_t *card)
{
    if (oriel_segments_inherited) {
        return EPERM;
    }
    pthread_mutex_lock(&creation_lock);
    int error = ensure_root();
    pthread_mutex_unlock(&creation_lock);
    if (error == 0) {
        *card = (oriel_card_t){
            .pid = getpid(), .fd = root->entries[0].fd, .cookie = root->header.cookie};
    }
    return error;
}

void oriel_segments_lock(void)
{
    pthread_mutex_lock(&creation_lock);
}

void oriel_segments_unlock(void)
{
    pthread_mutex_unlock(&creation_lock);
}

void oriel_segments_visit(oriel_segment_kind_t kind, oriel_segment_visitor_t *visit, void *context)
{
    for (uint32_t number = 0; root != NULL && number < root->count; number++) {
        const oriel_segment_entry_t *entry = &root->entries[number];
        if (entry->kind == kind) {
            visit(context, entry->fd, (char *) (uintptr_t) entry->owner_start, entry->length);
        }
    }
}

oriel_root_t *oriel_segment_root(void)
{
    return root;
}

static inline const extent_t *extent_holding(uintptr_t start, size_t length)
{
    const address_index_t *index = atomic_load_explicit(&address_index, memory_order_acquire);
    if (index == NULL || start < index->extents[0].start
        || start >= index->extents[index->count - 1].end) {
        return NULL;
    }
    const extent_t *extent = index->extents;
    for (size_t count = index->count; count > 1; count -= count / 2) {
        if (extent[count / 2].start <= start) {
            extent += count / 2;
        }
    }
    return start < extent->end && length <= extent->end - start ? extent : NULL;
}

oriel_ref_t oriel_segment_ref(const void *address, size_t length)
{
    const extent_t *extent = extent_holding((uintptr_t) address, length);
    return extent != NULL ? extent->ref + ((uintptr_t) address - extent->start) : 0;
}

bool oriel_segment_bounds(const void *address, size_t length, uintptr_t *start, uintptr_t *end)
{
    const extent_t *extent = extent_holding((uintptr_t) address, length);
    if (extent != NULL) {
        *start = extent->start;
        *end = extent->end;
    }
    return extent != NULL;
}

int oriel_segment_reserve(void *pages, size_t size)
{
    if (size > memory_limit) {
        return ENOMEM;
    }
    oriel_ref_t ref = oriel_segment_ref(pages, size);
    uint32_t number = oriel_ref_segment(ref);
    return reserve(root->entries[number].fd, backings[number], oriel_ref_offset(ref), pages, size);
}

static void report_hole(const void *pages, size_t size)
{
    hole_report_t *report = atomic_load_explicit(&hole_report, memory_order_acquire);
    if (report != NULL) {
        report(pages, size);
    }
}

bool oriel_segment_discard(void *pages, size_t size)
{
    oriel_ref_t ref = oriel_segment_ref(pages, size);
    uint32_t number = oriel_ref_segment(ref);
    if (backings[number] == BACKED_BY_HUGE_PAGES) {
        return false;
    }
    report_hole(pages, size);
    bool is_punched =
        oriel_file_punch(root->entries[number].fd, oriel_ref_offset(ref), pages, size);
    /* In between, another thread may have registered them along with a neighbouring block. */
    report_hole(pages, size);
    return is_punched;
}

bool oriel_segment_zero(void *pages, size_t size)
{
    uint32_t number = oriel_ref_segment(oriel_segment_ref(pages, size));
    return backings[number] == BACKED_ON_TOUCH && oriel_segment_discard(pages, size);
}

void oriel_segment_report_holes(void (*report)(const void *pages, size_t size))
{
    atomic_store_explicit(&hole_report, report, memory_order_release);
}
