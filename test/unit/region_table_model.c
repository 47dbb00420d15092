/* The region table against a model that notes, for every byte, which region holds it. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/region_table/region_node.h"

#include <string.h>

enum { SPACE = 60000 / (SLOWDOWN > 1 ? 6 : 1), LONGEST = 40, NONE = -1 };

static struct {
    uint64_t origin; /* the address of byte 0 */
    int holder[SPACE];
    int length[SPACE], count[SPACE]; /* by first byte */
    uint64_t attaches, detaches;
} model;

static oriel_table_head_t head;
static oriel_table_t *table;
static oriel_proc_t *self;
static uint64_t seed = 1;

static void start(uint64_t origin)
{
    memset(&model, 0, sizeof model);
    memset(model.holder, NONE, sizeof model.holder);
    model.origin = origin;
    oriel_table_destroy(table);
    memset(&head, 0, sizeof head);
    table = oriel_table_create(&head);
    CHECK(table != NULL);
}

static uint32_t descriptor_for(int first)
{
    return UINT32_MAX - (uint32_t) first;
}

/* Returns the region's first byte. */
static int check_is_attached(const oriel_region_t *region)
{
    CHECK(region->base - model.origin < SPACE);
    int first = (int) (region->base - model.origin);
    CHECK(model.holder[first] == first);
    CHECK(region->length == (uint64_t) model.length[first]);
    CHECK(region->descriptor == descriptor_for(first));
    return first;
}

static void set_holder(int first, int holder)
{
    for (int byte = first; byte < first + model.length[first]; byte++) {
        model.holder[byte] = holder;
    }
}

static void insert(int first, int length)
{
    bool overlaps = false;
    for (int byte = first; byte < first + length; byte++) {
        overlaps |= model.holder[byte] != NONE;
    }
    oriel_region_t clash, region = {model.origin + first, length, descriptor_for(first)};
    oriel_table_status_t status = oriel_table_insert(table, &region, &clash);
    if (overlaps && (model.holder[first] != first || model.length[first] != length)) {
        CHECK(status == ORIEL_TABLE_OVERLAP);
        int other = check_is_attached(&clash);
        CHECK(other < first + length && first < other + model.length[other]);
        return;
    }
    CHECK(status == ORIEL_TABLE_OK);
    model.attaches += model.count[first]++ == 0;
    model.length[first] = length;
    set_holder(first, first);
}

static void remove_at(int first)
{
    bool is_attached = model.holder[first] == first;
    CHECK(oriel_table_remove(table, model.origin + first)
          == (is_attached ? ORIEL_TABLE_OK : ORIEL_TABLE_ABSENT));
    if (is_attached && --model.count[first] == 0) {
        set_holder(first, NONE);
        model.detaches++;
    }
}

static void find(int byte)
{
    oriel_region_t found;
    oriel_table_status_t status = oriel_table_find(&head, self, model.origin + byte, &found);
    CHECK(status == (model.holder[byte] != NONE ? ORIEL_TABLE_OK : ORIEL_TABLE_ABSENT));
    CHECK(status != ORIEL_TABLE_OK || check_is_attached(&found) == model.holder[byte]);
}

static int holder_or_none(int byte)
{
    return byte >= 0 && byte < SPACE ? model.holder[byte] : NONE;
}

static void nearest(int byte)
{
    oriel_region_t found;
    oriel_table_status_t status = oriel_table_nearest(&head, self, model.origin + byte, &found);
    CHECK(status == (model.attaches > model.detaches ? ORIEL_TABLE_OK : ORIEL_TABLE_ABSENT));
    if (status == ORIEL_TABLE_OK) {
        int gap = 0;
        while (holder_or_none(byte - gap) == NONE && holder_or_none(byte + gap) == NONE) {
            gap++;
        }
        int first = check_is_attached(&found);
        CHECK(first == holder_or_none(byte - gap) || first == holder_or_none(byte + gap));
    }
}

static void random_steps(int steps, uint64_t insert_percent, int longest)
{
    for (int step = 0; step < steps; step++) {
        int byte = (int) random_below(&seed, SPACE);
        int holder = model.holder[byte];
        if (random_below(&seed, 100) >= insert_percent) {
            remove_at(holder != NONE && step % 8 != 0 ? holder : byte);
        } else if (holder != NONE && step % 8 == 0) {
            insert(holder, model.length[holder]);
        } else {
            int length = 1 + (int) random_below(&seed, longest);
            insert(byte, length < SPACE - byte ? length : SPACE - byte);
        }
        find((int) random_below(&seed, SPACE));
        if (step % 16 == 0) {
            nearest((int) random_below(&seed, SPACE));
        }
        CHECK(head.attaches == model.attaches && head.detaches == model.detaches);
    }
    for (int byte = 0; byte < SPACE; byte++) {
        find(byte);
    }
}

static void grow_and_drain(uint64_t origin)
{
    start(origin);
    remove_at(0);
    find(0);
    nearest(0);
    random_steps(SPACE, 90, 2);
    random_steps(2 * SPACE, 10, LONGEST); /* long regions now cross the keys that short ones left */
    random_steps(SPACE, 60, LONGEST);
    for (int byte = 0; byte < SPACE; byte++) {
        while (model.holder[byte] == byte) {
            remove_at(byte);
        }
    }
    nearest(SPACE / 2);
    random_steps(100, 50, LONGEST);
}

static oriel_node_t *root_node(void)
{
    return oriel_proc_at(self, head.root, sizeof(oriel_node_t));
}

static void attach_count_saturates(void)
{
    start(4096);
    insert(0, 8);
    root_node()->cells[ORIEL_LEAF_TAGS] += (UINT32_MAX - 2) * ORIEL_TAG_ONE_ATTACH;
    insert(0, 8);
    oriel_region_t clash, region = {4096, 8, 0};
    CHECK(oriel_table_insert(table, &region, &clash) == ORIEL_TABLE_NO_MEMORY);
    remove_at(0);
    find(0);
}

static void version_wraps(void)
{
    start(4096);
    insert(0, 1);
    root_node()->version = UINT64_MAX - 3;
    for (int byte = 1; byte < 5; byte++) {
        insert(byte, 1);
        find(byte);
    }
    CHECK(root_node()->version == 4);
}

/* At every size, a region that comes and goes must soon stop changing the branch above it. */
static void boundary_does_not_thrash(void)
{
    start(4096);
    for (int byte = 0; byte < 8 * ORIEL_LEAF_ROWS; byte++) {
        insert(byte, 1);
        remove_at(byte);
        oriel_node_t *root = root_node();
        uint64_t version = root->version;
        insert(byte, 1);
        CHECK(root_node() == root && (root->is_leaf || root->version == version));
    }
    for (int byte = 8 * ORIEL_LEAF_ROWS - 1; byte >= 0; byte--) {
        remove_at(byte);
        oriel_node_t *root = root_node();
        uint64_t version = root->version;
        insert(byte, 1);
        remove_at(byte);
        CHECK(root_node() == root && (root->is_leaf || root->version == version));
    }
}

static void bad_root_is_reported(void)
{
    oriel_table_head_t bad = {.root = oriel_ref_make(ORIEL_SEGMENTS_MAX - 1, 4096)};
    oriel_region_t found;
    CHECK(oriel_table_find(&bad, self, 0, &found) == ORIEL_TABLE_NO_MEMORY);
}

int main(void)
{
    self = own_peer();
    grow_and_drain(0);
    grow_and_drain(UINT64_MAX - SPACE);
    attach_count_saturates();
    version_wraps();
    boundary_does_not_thrash();
    bad_root_is_reported();
    oriel_table_destroy(table);
    return 0;
}
