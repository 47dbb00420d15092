/* Readers against an owner that keeps growing and draining its table, in threads and processes. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

/* Each slot can hold one region. A few stay attached; the rest come and go, and take turns between
 * two shapes, so that one lies across the keys that the other left in the tree. */
enum { SLOTS = 1500, SLOT_SIZE = 64, PERMANENT_EVERY = 300, ROUNDS = 600 / SLOWDOWN, READERS = 2 };

static struct {
    oriel_proc_address_t address;
    oriel_ref_t head;
    atomic_bool is_ready, is_over;
    atomic_uint readers_started;
    _Atomic uint64_t phase[SLOTS]; /* rises by 1 before and after each insert and each remove */
} * shared;

enum { DETACHED, ATTACHING, ATTACHED, DETACHING, PHASES };

static oriel_region_t region_in(uint64_t slot, uint64_t phase)
{
    uint64_t generation = phase / PHASES;
    uint64_t indent = generation % 2 == 0 ? 24 : 8;
    return (oriel_region_t){slot * SLOT_SIZE + indent, SLOT_SIZE - 2 * indent,
                            (uint32_t) (generation * SLOTS + slot)};
}

static void toggle(oriel_table_t *table, uint64_t slot)
{
    uint64_t phase = ++shared->phase[slot];
    oriel_region_t clash, region = region_in(slot, phase);
    CHECK((phase % PHASES == ATTACHING ? oriel_table_insert(table, &region, &clash)
                                       : oriel_table_remove(table, region.base))
          == ORIEL_TABLE_OK);
    shared->phase[slot]++;
}

static void look_up(const oriel_table_head_t *head, oriel_proc_t *owner, uint64_t address)
{
    uint64_t slot = address / SLOT_SIZE;
    uint64_t before = shared->phase[slot];
    oriel_region_t found;
    static _Thread_local oriel_table_hint_t hint;
    oriel_table_status_t status = oriel_table_find_from(&hint, head, owner, address, &found);
    uint64_t after = shared->phase[slot];

    if (status == ORIEL_TABLE_OK) {
        uint64_t attached = found.descriptor / SLOTS * PHASES + ATTACHED;
        oriel_region_t real = region_in(slot, attached);
        CHECK(found.base == real.base && found.length == real.length);
        CHECK(found.descriptor == real.descriptor && address - real.base < real.length);
        CHECK(before <= attached + 1 && attached - 1 <= after);
    } else {
        CHECK(status == ORIEL_TABLE_ABSENT);
        oriel_region_t real = region_in(slot, before);
        CHECK(before != after || before % PHASES != ATTACHED || address - real.base >= real.length);
    }
}

static void read_until_over(void)
{
    while (!shared->is_ready) {
        sched_yield();
    }
    oriel_proc_t *owner;
    CHECK(oriel_proc_open(&shared->address, &owner) == 0);
    const oriel_table_head_t *head = oriel_proc_at(owner, shared->head, sizeof *head);
    CHECK(head != NULL);

    uint64_t seed = ++shared->readers_started;
    while (!shared->is_over) {
        uint64_t permanent = random_below(&seed, SLOTS / PERMANENT_EVERY) * PERMANENT_EVERY;
        look_up(head, owner, permanent * SLOT_SIZE + SLOT_SIZE / 2);
        uint64_t address = random_below(&seed, SLOTS * SLOT_SIZE);
        look_up(head, owner, address);

        oriel_region_t found;
        CHECK(oriel_table_nearest(head, owner, address, &found) == ORIEL_TABLE_OK);
        CHECK(found.descriptor % SLOTS == found.base / SLOT_SIZE);
    }
}

static void *reader_thread(void *unused)
{
    read_until_over();
    return unused;
}

/* Each pass toggles every passing region, so the tree goes from one leaf to three levels or back.
 * Some toggle thrice, which changes their shape among settled neighbours. */
static void churn(oriel_table_t *table)
{
    static const uint64_t strides[] = {1, SLOTS - 1, 7, 611, 1013}; /* coprime with SLOTS */
    uint64_t seed = 0;
    for (int pass = 0; pass < 2 * ROUNDS; pass++) {
        uint64_t stride = strides[random_below(&seed, sizeof strides / sizeof *strides)];
        for (uint64_t i = 0; i < SLOTS; i++) {
            uint64_t slot = i * stride % SLOTS;
            int toggles = random_below(&seed, 4) == 0 ? 3 : 1;
            while (slot % PERMANENT_EVERY != 0 && toggles-- > 0) {
                toggle(table, slot);
            }
        }
    }
}

int main(void)
{
    shared = shared_with_children(sizeof *shared);
    pid_t child = start_child(read_until_over);
    pthread_t threads[READERS - 1];
    for (int i = 0; i < READERS - 1; i++) {
        CHECK(pthread_create(&threads[i], NULL, reader_thread, NULL) == 0);
    }

    oriel_table_head_t *head =
        oriel_heap_alloc(&oriel_control_arena, sizeof *head, ORIEL_CACHE_LINE);
    CHECK(head != NULL);
    memset(head, 0, sizeof *head);
    oriel_table_t *table = oriel_table_create(head);
    CHECK(table != NULL);
    for (uint64_t slot = 0; slot < SLOTS; slot += PERMANENT_EVERY) {
        toggle(table, slot);
    }
    CHECK(oriel_segment_own_address(&shared->address) == 0);
    shared->head = oriel_segment_ref(head, sizeof *head);
    shared->is_ready = true;
    while (shared->readers_started < READERS) {
        sched_yield();
    }

    churn(table);

    shared->is_over = true;
    for (int i = 0; i < READERS - 1; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    finish_child(child);
    oriel_table_destroy(table);
    return 0;
}
