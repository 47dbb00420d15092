#include "opal/mca/common/oriel/shmem/huge_pages.h"
#include "opal/mca/common/oriel/shmem/proc.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/segment_socket.h"
#include "opal/mca/common/oriel/shmem/shared_heap.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/common/oriel/debug.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/* Users' data must leave some segments to the control arena, and most descriptors to the program.
 */
enum { SEGMENTS_KEPT_FOR_CONTROL = 64, DESCRIPTORS_PER_DATA_SEGMENT = 4 };

bool oriel_segments_inherited;

typedef void hole_report_t(const void *pages, size_t size);
static _Atomic(hole_report_t *) hole_report;
static void (*_Atomic removal_report)(void);

/* Guards the creation and removal of segments, `segment_count` and `place_data`. Taken after a
 * heap's lock. */
static pthread_mutex_t creation_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*place_data)(void *start, size_t length);

typedef enum {
    BACKED_ON_TOUCH,
    BACKED_ON_COMMIT, /* a touch of any other page may raise SIGBUS */
    BACKED_BY_HUGE_PAGES,
} backing_t;

/* The owner's private record of a segment. The header has the same, but stray writes can reach it.
 */
typedef struct {
    char *start;   /* NULL while the number is free */
    size_t length; /* 0 until the number is first used */
    oriel_segment_kind_t kind;
    backing_t backing;
    _Atomic unsigned holds;
} record_t;

static record_t records[ORIEL_SEGMENTS_MAX];
static uint32_t segment_count;

/* Set once, with the root. */
static oriel_root_t *root;
static oriel_proc_address_t own_address;
static bool strict_overcommit;
static uint64_t memory_limit;

/* The numbers from here on are the shared heap's. */
static uint32_t number_limit(void)
{
    return oriel_shared_heap_find() != NULL ? ORIEL_SHARED_HEAP_FIRST : ORIEL_SEGMENT_XPMEM;
}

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

/* Make, map and list a segment of `length` bytes, of which the first `used` can be touched at once.
 */
static int make_segment(uint32_t number, oriel_segment_kind_t kind, size_t huge_page_size,
                        size_t length, size_t used)
{
    record_t *record = &records[number];
    ORIEL_ASSERT(record->start == NULL && record->holds == 0 && length % oriel_page_size() == 0);
    if (length > oriel_file_size_limit()) {
        return EFBIG;
    }
    uint64_t cookie;
    if (getentropy(&cookie, sizeof cookie) != 0) {
        return last_error();
    }
    int fd = create_file(length, huge_page_size, &record->backing);
    if (fd < 0) {
        return last_error();
    }
    bool is_large = length >= ORIEL_LARGE_BLOCK && kind != ORIEL_SEGMENT_CONTROL;
    void *start = mmap(is_large ? oriel_huge_pages_hint(length) : NULL, length,
                       PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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
    if (is_large) {
        oriel_huge_pages_as_usual(start, length);
    }
    if (reserve(fd, record->backing, 0, start, used) != 0) {
        munmap(start, length);
        close(fd);
        return ENOMEM;
    }

    *(oriel_segment_header_t *) start = (oriel_segment_header_t){
        .magic = ORIEL_SEGMENT_MAGIC,
        .layout_version = ORIEL_LAYOUT_VERSION,
        .cookie = cookie | 1,
        .length = length,
        .owner_start = (uintptr_t) start,
        .kind = kind,
    };
    record->start = start;
    record->length = length;
    record->kind = kind;
    record->holds = 1;
    segment_count++;
    if (number == 0) {
        root = start;
    }
    root->entries[number].fd = fd;
    root->entries[number].cookie = cookie | 1;
    return 0;
}

static int ensure_root(void)
{
    static bool watches_forks;
    if (root != NULL) {
        return 0;
    }
    strict_overcommit = oriel_overcommit_is_strict();
    memory_limit = oriel_memory_limit();
    if (getentropy(&own_address.name, sizeof own_address.name) != 0) {
        return last_error();
    }

    size_t page = oriel_page_size();
    size_t used = (sizeof *root + page - 1) / page * page;
    int error = watches_forks ? 0 : pthread_atfork(NULL, NULL, note_fork_in_child);
    if (error == 0) {
        watches_forks = true;
        error = make_segment(0, ORIEL_SEGMENT_CONTROL, 0, used + page, used);
    }
    if (error == 0) {
        own_address.pid = getpid();
        own_address.fd = root->entries[0].fd;
        own_address.cookie = root->header.cookie;
        oriel_socket_describe_process(&own_address);
        if (oriel_shared_heap_find() != NULL) {
            oriel_shared_heap.publish(root, oriel_procs_announce_removal);
        }
    }
    return error;
}

static uint64_t most_segments(oriel_segment_kind_t kind)
{
    uint64_t by_number = number_limit() - SEGMENTS_KEPT_FOR_CONTROL;
    uint64_t by_descriptors = oriel_open_files_limit() / DESCRIPTORS_PER_DATA_SEGMENT;
    if (kind == ORIEL_SEGMENT_CONTROL) {
        return number_limit();
    }
    return by_number < by_descriptors ? by_number : by_descriptors;
}

bool oriel_segments_are_scarce(void)
{
    pthread_mutex_lock(&creation_lock);
    bool are_scarce = segment_count >= most_segments(ORIEL_SEGMENT_DATA) / 2;
    pthread_mutex_unlock(&creation_lock);
    return are_scarce;
}

/* Other procs reach a control segment without looking for removals first. So it takes a number that
 * has never been used, under which none of them can have a stale mapping. */
static bool may_take_number(oriel_segment_kind_t kind, const record_t *record)
{
    return kind == ORIEL_SEGMENT_CONTROL ? record->length == 0 : record->start == NULL;
}

static int add_segment(oriel_segment_kind_t kind, size_t huge_page_size, size_t size,
                       oriel_segment_t *segment)
{
    uint32_t number = 1;
    while (number < number_limit() && !may_take_number(kind, &records[number])) {
        number++;
    }
    if (segment_count >= most_segments(kind) || number == number_limit()) {
        return EMFILE;
    }
    size_t page = oriel_page_size();
    int error = make_segment(number, kind, huge_page_size, size + 2 * page, page);
    if (error == 0) {
        *segment = (oriel_segment_t){number, records[number].start + page, size};
        oriel_segment_index_add(segment->contents, size, oriel_ref_make(number, page));
    }
    return error;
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

int oriel_segment_own_address(oriel_proc_address_t *address)
{
    if (oriel_segments_inherited) {
        return EPERM;
    }
    pthread_mutex_lock(&creation_lock);
    int error = ensure_root();
    pthread_mutex_unlock(&creation_lock);
    if (error == 0) {
        *address = own_address;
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
    for (uint32_t number = 0; number < ORIEL_SEGMENTS_MAX; number++) {
        const record_t *record = &records[number];
        if (record->start != NULL && record->kind == kind) {
            visit(context, root->entries[number].fd, record->start, record->length);
        }
    }
}

oriel_segment_header_t *oriel_segment_header(uint32_t number)
{
    return number < number_limit() ? (oriel_segment_header_t *) records[number].start
                                   : oriel_shared_heap.header(number);
}

oriel_root_t *oriel_segment_root(void)
{
    return root;
}

int oriel_segment_reserve(void *pages, size_t size)
{
    if (size > memory_limit) {
        return ENOMEM;
    }
    oriel_ref_t ref = oriel_segment_ref(pages, size);
    uint32_t number = oriel_ref_segment(ref);
    ORIEL_ASSERT(ref != 0 && (oriel_ref_offset(ref) | size) % oriel_page_size() == 0);
    return reserve(root->entries[number].fd, records[number].backing, oriel_ref_offset(ref), pages,
                   size);
}

void oriel_segment_fill(void *pages, size_t size)
{
    uint32_t number = oriel_ref_segment(oriel_segment_ref(pages, size));
    pthread_mutex_lock(&creation_lock);
    bool is_placed = place_data != NULL;
    pthread_mutex_unlock(&creation_lock);
    if (records[number].backing == BACKED_ON_TOUCH && !is_placed) {
        oriel_huge_pages_fill(pages, size);
    }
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
    ORIEL_ASSERT(ref != 0 && (oriel_ref_offset(ref) | size) % oriel_page_size() == 0);
    if (records[number].backing == BACKED_BY_HUGE_PAGES) {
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
    return records[number].backing == BACKED_ON_TOUCH && oriel_segment_discard(pages, size);
}

bool oriel_segment_hold(uint32_t number)
{
    if (number >= number_limit()) {
        return oriel_shared_heap.hold(number);
    }
    unsigned holds = records[number].holds;
    while (holds != 0 && !atomic_compare_exchange_weak(&records[number].holds, &holds, holds + 1)) {
    }
    return holds != 0;
}

/* The file lasts until other procs have unmapped it too, so its memory is given back first. */
static void remove_segment(uint32_t number)
{
    record_t *record = &records[number];
    size_t page = oriel_page_size();
    int fd = root->entries[number].fd;
    ORIEL_ASSERT(record->holds == 0 && record->kind != ORIEL_SEGMENT_CONTROL);
    oriel_segment_index_remove(record->start + page);
    if (removal_report != NULL) {
        removal_report();
    }
    report_hole(record->start, record->length);
    (void) oriel_file_punch(fd, 0, record->start, record->length);
    root->entries[number].cookie = 0;
    root->removals++;
    munmap(record->start, record->length);
    close(fd);
    record->start = NULL;
    segment_count--;
}

void oriel_segment_drop(uint32_t number)
{
    if (number >= number_limit()) {
        oriel_shared_heap.drop(number);
        return;
    }
    ORIEL_ASSERT(records[number].holds > 0);
    if (--records[number].holds == 0 && !oriel_segments_inherited) {
        pthread_mutex_lock(&creation_lock);
        remove_segment(number);
        pthread_mutex_unlock(&creation_lock);
        oriel_procs_announce_removal();
    }
}

void oriel_segment_report_holes(void (*report)(const void *pages, size_t size))
{
    atomic_store_explicit(&hole_report, report, memory_order_release);
}

void oriel_segment_report_removals(void (*report)(void))
{
    removal_report = report;
}
