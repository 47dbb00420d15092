/* Mapping a child's segments, through /proc and through its socket; unmapping those that it
 * removes; and refusing cards and refs that lead anywhere else. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/shmem/segment_socket.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STARTING,
    PARENT_READY,
    FIRST_SEGMENT_MADE,
    FIRST_SEGMENT_SEEN,
    ALL_MADE,
    ALL_SEEN,
    REPLACED,
    REPLACEMENT_SEEN,
    CONTROL_MADE,
    DONE
};
enum {
    LATER_SEGMENTS = ORIEL_MAPPINGS_PER_BLOCK + 8,
    GREETING = 41,
    ANSWER = 42,
    RING = 7,
    REPLACEMENT = 99
};

static struct {
    atomic_int stage;
    oriel_proc_address_t address;
    oriel_proc_address_t parent_card;
    bool by_socket;
    uint32_t number;
    int pipe_fd;
    uint64_t word_address, cookie_address;
    oriel_ref_t word, later[LATER_SEGMENTS], control, wrong_cookie, wrong_version, wrong_length;
} * shared;

static void await(int stage)
{
    while (shared->stage < stage) {
        sched_yield();
    }
}

static oriel_ref_t add_segment(char mark, oriel_segment_header_t **header)
{
    size_t page = oriel_page_size();
    oriel_segment_t segment;
    CHECK(oriel_segment_create(ORIEL_SEGMENT_DATA, page, page, &segment) == 0);
    segment.contents[0] = mark;
    *header = (oriel_segment_header_t *) (segment.contents - page);
    return oriel_segment_ref(segment.contents, 1);
}

static void be_the_owner(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    shared->pipe_fd = ends[0];
    uint64_t *word = oriel_heap_alloc(&oriel_pool, sizeof *word, 0);
    CHECK(word != NULL && oriel_segment_own_address(&shared->address) == 0);
    if (shared->by_socket) {
        shared->address.proc_view = 0;
        CHECK(oriel_socket_listen(&shared->address) == 0);
    }
    await(PARENT_READY);
    oriel_proc_t *parent;
    CHECK(oriel_proc_open(&shared->parent_card, &parent) == 0);
    shared->number = parent->own_number;
    *word = GREETING;
    shared->word = oriel_segment_ref(word, sizeof *word);
    shared->word_address = (uintptr_t) word;
    shared->cookie_address = (uintptr_t) &oriel_segment_root()->header.cookie;
    shared->stage = FIRST_SEGMENT_MADE;

    await(FIRST_SEGMENT_SEEN);
    CHECK(*word == ANSWER && *oriel_proc_doorbell(own_peer()) == RING);
    oriel_segment_header_t *header;
    for (int i = 0; i < LATER_SEGMENTS; i++) {
        shared->later[i] = add_segment((char) (i + 1), &header);
    }
    shared->wrong_cookie = add_segment(0, &header);
    header->cookie++;
    shared->wrong_version = add_segment(0, &header);
    header->layout_version++;
    shared->wrong_length = add_segment(0, &header);
    header->length *= 2;
    shared->stage = ALL_MADE;

    await(ALL_SEEN);
    oriel_segment_drop(oriel_ref_segment(shared->later[0]));
    oriel_segment_drop(oriel_ref_segment(shared->later[1]));
    CHECK(add_segment(REPLACEMENT, &header) == shared->later[0]);
    shared->stage = REPLACED;

    await(REPLACEMENT_SEEN);
    CHECK(add_segment(REPLACEMENT, &header) == shared->later[1]);
    oriel_segment_drop(oriel_ref_segment(shared->later[3]));
    size_t page = oriel_page_size();
    oriel_segment_t control;
    CHECK(oriel_segment_create(ORIEL_SEGMENT_CONTROL, page, page, &control) == 0);
    control.contents[0] = REPLACEMENT;
    shared->control = oriel_segment_ref(control.contents, 1);
    shared->stage = CONTROL_MADE;
    await(DONE);
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

static void wrong_cards_are_refused(void)
{
    oriel_proc_address_t wrong_cookie = shared->address, pipe = shared->address,
                         closed = shared->address;
    oriel_proc_t *peer;
    wrong_cookie.cookie++;
    pipe.fd = shared->pipe_fd;
    closed.fd = 999;
    CHECK(oriel_proc_open(&wrong_cookie, &peer) == ESRCH);
    if (shared->address.proc_view != 0) {
        CHECK(oriel_proc_open(&pipe, &peer) == ESRCH);
        CHECK(oriel_proc_open(&closed, &peer) == ENOENT);
    }
    CHECK(oriel_proc_with_number(0) == NULL && oriel_proc_with_number(UINT32_MAX) == NULL);

    /* A process of another namespace can have this one's pid and descriptor. */
    oriel_proc_address_t twin = *oriel_proc_address(own_peer());
    twin.cookie++;
    CHECK(oriel_proc_open(&twin, &peer) == ESRCH);
}

static oriel_proc_t *open_and_answer(void)
{
    oriel_proc_t *peer, *again;
    CHECK(oriel_proc_open(&shared->address, &peer) == 0);
    CHECK(oriel_proc_open(&shared->address, &again) == 0 && again == peer);
    CHECK(oriel_proc_with_number(shared->number) == peer);
    CHECK(oriel_proc_address(peer)->cookie == shared->address.cookie);
    CHECK(oriel_proc_cookie_address(peer) == shared->cookie_address);

    uint64_t *word = oriel_proc_at(peer, shared->word, sizeof *word);
    CHECK(word != NULL && *word == GREETING);
    const oriel_mapping_t *mapping = oriel_proc_mapping(peer, oriel_ref_segment(shared->word));
    CHECK(mapping->owner_start + oriel_ref_offset(shared->word) == shared->word_address);
    *word = ANSWER;
    CHECK(atomic_exchange(oriel_proc_doorbell(peer), RING) == 0);
    return peer;
}

static void wrong_refs_are_refused(oriel_proc_t *peer)
{
    uint32_t segment = oriel_ref_segment(shared->word);
    uint64_t length = oriel_proc_mapping(peer, segment)->length;
    CHECK(oriel_proc_at(peer, oriel_ref_make(segment, length - 8), 8) != NULL);
    CHECK(oriel_proc_at(peer, oriel_ref_make(segment, length - 8), 9) == NULL);
    CHECK(oriel_proc_at(peer, oriel_ref_make(segment, length + 8), 1) == NULL);
    CHECK(oriel_proc_at(peer, shared->word, SIZE_MAX) == NULL);
    CHECK(oriel_proc_at(peer, 0, 1) == NULL);
    CHECK(oriel_proc_at(peer, UINT64_MAX, 1) == NULL);
    CHECK(oriel_proc_mapping(peer, segment + 1) == NULL);
    CHECK(oriel_proc_mapping(peer, ORIEL_SEGMENTS_MAX) == NULL);
}

static void *read_later_segments(void *peer)
{
    for (int i = 0; i < LATER_SEGMENTS; i++) {
        const char *mark = oriel_proc_at(peer, shared->later[i], 1);
        CHECK(mark != NULL && *mark == i + 1);
    }
    return NULL;
}

static void own_segments_are_found(void)
{
    static char private_memory;
    size_t page = oriel_page_size();
    for (int i = 0; i < 9; i++) {
        oriel_segment_t segment;
        CHECK(oriel_segment_create(ORIEL_SEGMENT_DATA, page, page, &segment) == 0);
    }
    for (uint32_t segment = 1; segment < segment_count(); segment++) {
        char *contents = oriel_proc_mapping(own_peer(), segment)->start + page;
        CHECK(oriel_segment_ref(contents, page) == oriel_ref_make(segment, page));
        CHECK(oriel_segment_ref(contents, page + 1) == 0);
        CHECK(oriel_segment_ref(contents, SIZE_MAX) == 0);
        CHECK(oriel_segment_ref(contents - 1, 1) == 0);
        CHECK(oriel_segment_ref(contents + page, 1) == 0);
    }
    CHECK(oriel_segment_ref(&private_memory, 1) == 0 && oriel_segment_ref(&page, 1) == 0);

    int fd = oriel_proc_address(own_peer())->fd;
    struct stat status;
    CHECK(fstat(fd, &status) == 0 && (status.st_mode & 0777) == 0600);
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC && ftruncate(fd, 0) != 0);
}

static void removals_are_followed(oriel_proc_t *peer)
{
    uint32_t reused = oriel_ref_segment(shared->later[0]);
    char *removed = oriel_proc_mapping(peer, reused + 1)->start;
    oriel_segment_set_t used = 0;
    CHECK(oriel_proc_use(peer, reused, &used)->start[oriel_page_size()] == 1);
    shared->stage = ALL_SEEN;
    await(REPLACED);
    CHECK(msync(removed, 1, MS_ASYNC) == 0);
    oriel_procs_poll(own_peer());
    CHECK(msync(removed, 1, MS_ASYNC) != 0 && oriel_proc_use(peer, reused + 1, &used) == NULL);
    CHECK(oriel_proc_use(peer, reused, &used)->start[oriel_page_size()] == REPLACEMENT);

    /* A table's new node must be found with no poll since the last removal. */
    shared->stage = REPLACEMENT_SEEN;
    await(CONTROL_MADE);
    CHECK(*(char *) oriel_proc_at(peer, shared->control, 1) == REPLACEMENT);
}

static void be_the_peer(void)
{
    pid_t owner = start_child(be_the_owner);
    own_segments_are_found();
    shared->parent_card = *oriel_proc_address(own_peer());
    shared->stage = PARENT_READY;
    int free_descriptor = lowest_free_descriptor();

    await(FIRST_SEGMENT_MADE);
    wrong_cards_are_refused();
    oriel_proc_t *peer = open_and_answer();
    wrong_refs_are_refused(peer);
    shared->stage = FIRST_SEGMENT_SEEN;

    await(ALL_MADE);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, read_later_segments, peer) == 0);
    read_later_segments(peer);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(oriel_proc_at(peer, shared->wrong_cookie, 1) == NULL);
    CHECK(oriel_proc_at(peer, shared->wrong_version, 1) == NULL);
    CHECK(oriel_proc_at(peer, shared->wrong_length, 1) == NULL);
    CHECK(lowest_free_descriptor() == free_descriptor);

    removals_are_followed(peer);

    CHECK(!oriel_proc_has_gone(peer));
    shared->stage = DONE;
    finish_child(owner);
    CHECK(oriel_proc_has_gone(peer));
    CHECK(*(char *) oriel_proc_at(peer, shared->later[2], 1) == 3); /* it outlives its owner */
}

int main(void)
{
    for (int by_socket = 0; by_socket < 2; by_socket++) {
        shared = shared_with_children(sizeof *shared);
        shared->by_socket = by_socket;
        finish_child(start_child(be_the_peer));
    }
    return 0;
}
