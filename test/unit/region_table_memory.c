/* What region tables cost in resident memory. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

enum { REGIONS = SLOWDOWN > 1 ? 20000 : 1000000, BYTES_PER_REGION = 100 };

static void insert(oriel_table_t *table, uint64_t slot)
{
    oriel_region_t clash, region = {.base = 64 * slot, .length = 64};
    CHECK(oriel_table_insert(table, &region, &clash) == ORIEL_TABLE_OK);
}

static void check_cost(size_t resident_before, const oriel_table_head_t *head)
{
    CHECK(head->attaches - head->detaches == REGIONS);
    CHECK(resident_segment_bytes() - resident_before <= (size_t) REGIONS * BYTES_PER_REGION);
}

static void fill_with_stride(uint64_t stride)
{
    size_t before = resident_segment_bytes();
    oriel_table_head_t head = {0};
    oriel_table_t *table = oriel_table_create(&head);
    for (uint64_t i = 0; i < REGIONS; i++) {
        insert(table, i * stride % REGIONS);
    }
    check_cost(before, &head);
    oriel_table_destroy(table);
    CHECK(resident_segment_bytes() - before < (size_t) REGIONS * BYTES_PER_REGION / 10);
}

/* Of every four regions only one stays, so the nodes must be merged and reused. */
static void fill_with_survivors(void)
{
    size_t before = resident_segment_bytes();
    oriel_table_head_t head = {0};
    oriel_table_t *table = oriel_table_create(&head);
    for (uint64_t batch = 0; batch < 4 * REGIONS; batch += 400) {
        for (uint64_t slot = batch; slot < batch + 400; slot++) {
            insert(table, slot);
        }
        for (uint64_t slot = batch; slot < batch + 400; slot++) {
            CHECK(slot % 4 == 0 || oriel_table_remove(table, 64 * slot) == ORIEL_TABLE_OK);
        }
    }
    check_cost(before, &head);
    oriel_table_destroy(table);
}

static void many_small_tables(void)
{
    enum { TABLES = 8192 };
    static oriel_table_head_t heads[TABLES];
    static oriel_table_t *tables[TABLES];
    size_t before = resident_segment_bytes();
    for (int i = 0; i < TABLES; i++) {
        tables[i] = oriel_table_create(&heads[i]);
    }
    CHECK(resident_segment_bytes() == before);
    for (int i = 0; i < TABLES; i++) {
        insert(tables[i], 1);
    }
    CHECK(resident_segment_bytes() - before <= TABLES * KIB);
    for (int i = 0; i < TABLES; i++) {
        oriel_table_destroy(tables[i]);
    }
}

int main(void)
{
    /* Retained pages would hide what the next table takes. */
    oriel_heap_set_retention(&oriel_control_arena, 0);
    many_small_tables();
    fill_with_stride(1);
    fill_with_stride(REGIONS - 1);
    fill_with_stride(104729);
    fill_with_survivors();
    return 0;
}
