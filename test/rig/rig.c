#include "test/rig/rig.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "ompi/win/win.h"

#include "test/rig/mock_wire.h"

enum { GUARD = 0xa5, ARENA_ADDRESS = 0x20000000, KEY = 7 };

/* More than a lookup cache holds. They start on multiples of 8, where poison can end. */
static const struct {
    uint64_t start, end;
} regions[RIG_REGIONS] = {
    {RIG_FIRST, RIG_SECOND},        {RIG_SECOND, RIG_END},
    {RIG_END + 8, RIG_END + 208},   {RIG_END + 216, RIG_END + 217},
    {RIG_END + 224, RIG_END + 285}, {RIG_END + 288, RIG_END + 296},
    {RIG_END + 304, RIG_END + 800}, {RIG_END + 1024, RIG_END + 4096},
};

oriel_window_t rig_window;
unsigned char *rig_arena;

static bool attached[RIG_REGIONS];
static oriel_control_t control;

static void check_guard(uint64_t start, uint64_t end)
{
    ASAN_UNPOISON_MEMORY_REGION(rig_arena + start, end - start);
    CHECK(start == end
          || (rig_arena[start] == GUARD
              && memcmp(rig_arena + start, rig_arena + start + 1, end - start - 1) == 0));
}

/* Poison catches a stray read too. */
static void make_guard(uint64_t start, uint64_t end)
{
    memset(rig_arena + start, GUARD, end - start);
    ASAN_POISON_MEMORY_REGION(rig_arena + start, end - start);
}

void rig_toggle(int region)
{
    uint64_t start = regions[region].start;
    uint64_t end = regions[region].end;
    oriel_region_t range = {.base = ARENA_ADDRESS + start, .length = end - start};
    attached[region] = !attached[region];
    if (attached[region]) {
        oriel_region_t clash;
        bool unregistered = false;
        check_guard(start, end);
        memset(rig_arena + start, 0, end - start);
        CHECK(!rig_window.dynamic
              || oriel_window_attach(&rig_window, range, &clash, &unregistered) == ORIEL_TABLE_OK);
    } else {
        CHECK(oriel_window_detach(&rig_window, range.base) == ORIEL_TABLE_OK);
        make_guard(start, end);
    }
}

bool rig_is_attached(uint64_t offset)
{
    for (int i = 0; i < RIG_REGIONS; i++) {
        if (offset >= regions[i].start && offset < regions[i].end) {
            return attached[i];
        }
    }
    return false;
}

uint64_t rig_displacement(uint64_t offset)
{
    return ARENA_ADDRESS + offset - rig_peer(0)->base;
}

static void open_memory(void)
{
    if (rig_arena == NULL) {
        rig_arena = mmap(oriel_pointer(ARENA_ADDRESS), RIG_ARENA_BYTES, PROT_READ | PROT_WRITE,
                         MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(oriel_address(rig_arena) == ARENA_ADDRESS);
    }
    make_guard(0, RIG_ARENA_BYTES);
    memset(&control, 0, sizeof control);
    memset(attached, 0, sizeof attached);
    CHECK(!rig_window.dynamic || (rig_window.table = oriel_table_create(&control.table)) != NULL);
    for (int i = 0; i < (rig_window.dynamic ? RIG_REGIONS : 2); i++) {
        rig_toggle(i);
    }
}

void rig_open(bool dynamic, size_t message_bytes, uint32_t sequence)
{
    static ompi_win_t win;
    oriel_local_peer_t *self = malloc(sizeof *self);
    CHECK(self != NULL);
    *self = (oriel_local_peer_t){
        .disp_unit = 1, .proc = own_peer(), .control = &control, .segments = {.owner = own_peer()}};
    if (!dynamic) {
        self->memory =
            (oriel_region_t){.base = ARENA_ADDRESS + RIG_FIRST, .length = RIG_END - RIG_FIRST};
    }
    rig_window = (oriel_window_t){.size = 1 + RIG_PEERS,
                                  .win = &win,
                                  .dynamic = dynamic,
                                  .local_peers = self,
                                  .local_count = 1,
                                  .disp_unit = 1,
                                  .self = self,
                                  .key = KEY};
    oriel_contexts_init(oriel_frag_free);
    open_memory();
    wire_reset(message_bytes);
    CHECK(oriel_window_open(&rig_window));
    CHECK(oriel_window_create_transports(&rig_window, NULL, MPI_SUCCESS) == MPI_SUCCESS);
    for (int peer = 1; peer <= RIG_PEERS; peer++) {
        oriel_message_peer_t *remote = (oriel_message_peer_t *) rig_peer(peer);
        remote->next_in = remote->next_out = sequence;
    }
}

void rig_close(void)
{
    oriel_window_close(&rig_window);
    oriel_transports_finalize();
    oriel_contexts_finalize();
    wire_reset(0);
    uint64_t guard = 0;
    for (int i = 0; i < RIG_REGIONS; i++) {
        if (attached[i]) {
            check_guard(guard, regions[i].start);
            guard = regions[i].end;
        }
    }
    check_guard(guard, RIG_ARENA_BYTES);
}

oriel_peer_t *rig_peer(int rank)
{
    oriel_peer_t *peer = NULL;
    CHECK(oriel_window_peer(&rig_window, rank, &peer) == MPI_SUCCESS);
    return peer;
}

uint32_t rig_awaited_sequence(int peer)
{
    return ((oriel_message_peer_t *) rig_peer(peer))->next_in;
}

static void synchronize(int peer, oriel_operation_t operation)
{
    rig_peer(peer)->transport->synchronize(rig_peer(peer), &operation);
}

void rig_lock(int peer, bool exclusive)
{
    synchronize(peer, (oriel_operation_t){.kind = ORIEL_LOCK, .exclusive = exclusive});
}

void rig_unlock(int peer, bool exclusive)
{
    synchronize(peer, (oriel_operation_t){.kind = ORIEL_UNLOCK, .exclusive = exclusive});
}

void rig_signal(int peer, oriel_signal_t signal)
{
    uint32_t count = ++rig_peer(peer)->signals_sent[signal];
    synchronize(peer, (oriel_operation_t){.kind = ORIEL_SIGNAL, .signal = signal, .count = count});
}

void rig_follow_post(int peer, uint32_t count)
{
    synchronize(peer, (oriel_operation_t){.kind = ORIEL_FOLLOW_POST, .count = count});
}

int rig_take_error(void)
{
    return oriel_errors_take(&rig_window.errors);
}

void rig_receive(const unsigned char *bytes, size_t length)
{
    unsigned char *exact = malloc(length + (length == 0));
    CHECK(exact != NULL);
    CHECK(oriel_message_receive(memcpy(exact, bytes, length), length));
    free(exact);
    for (int i = 0; i < ORIEL_STRIPES; i++) {
        CHECK(!control.stripes.cpu[i].lock.held);
    }
}
