#include "ompi/mca/osc/rdma/datatype/datatype.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "opal/datatype/opal_datatype_internal.h"

#include "ompi/mca/osc/rdma/base/context.h"

/* Each context caches the types that it has used, which spares it the attribute look-up. An entry
 * holds while the generation of its slot stands, which rises before a type of that slot goes. */
static _Atomic uint64_t generations[ORIEL_CACHED_DATATYPES];

/* Guards the rest. A derived type keeps its compiled form in an attribute, which tells us when the
 * type dies. */
static oriel_mutex_t compile_mutex;
static int keyval = MPI_KEYVAL_INVALID;
static oriel_datatype_t *named_types[ORIEL_PREDEFINED_TYPES];
static uint64_t last_serial;

enum { SMALL_ENTRIES = 8, SHARED_LAYOUTS = 64 };
static oriel_layout_t *small_layouts[SHARED_LAYOUTS];

/* Some programs make and free a type for each operation, and its attribute would cost more than all
 * else. So once a few types have died after only one call, the next small ones are compiled for
 * their call alone. */
enum { TYPES_PER_CALL = 3, EARLY_DEATHS = 8, TRANSIENT_TYPES = 256 };
static _Atomic unsigned early_deaths;
static unsigned transient_types_left;

/* Fold `next` into `last` where one node can describe both. */
static bool merge(oriel_layout_node_t *last, const oriel_layout_node_t *next)
{
    int64_t distance = (int64_t) ((uint64_t) next->offset - (uint64_t) last->offset);
    if (next->count != 1) {
        return false;
    }
    if (last->count == 1 && distance == (int64_t) last->length) {
        last->length += next->length;
        return true;
    }
    if (next->length != last->length || last->count == UINT32_MAX) {
        return false;
    }
    if (last->count == 1) {
        last->stride = distance;
    } else if ((uint64_t) distance != (uint64_t) last->stride * last->count) {
        return false;
    }
    last->count++;
    return true;
}

static oriel_layout_node_t blocks(int64_t offset, uint64_t length, uint32_t count, int64_t stride)
{
    if (stride == (int64_t) length) {
        length *= count;
        count = 1;
    }
    return (oriel_layout_node_t){
        .offset = offset, .stride = stride, .length = length, .count = count};
}

/* Append the nodes for `count` entries of a description; a loop's include its closing entry. */
static void compile(oriel_layout_t *layout, const dt_elem_desc_t *entries, size_t count)
{
    oriel_layout_node_t *last_blocks = NULL;
    for (size_t i = 0; i < count; i++) {
        const dt_elem_desc_t *entry = &entries[i];
        uint64_t place = layout->node_count++;
        oriel_layout_node_t *node = &layout->nodes[place];
        if (entry->elem.common.type == OPAL_DATATYPE_LOOP) {
            compile(layout, entry + 1, entry->loop.items - 1);
            i += entry->loop.items;
            uint32_t items = (uint32_t) (layout->node_count - place - 1);
            if (items != 1 || node[1].count != 1) {
                *node = (oriel_layout_node_t){
                    .stride = entry->loop.extent, .count = entry->loop.loops, .items = items};
                last_blocks = NULL;
                continue;
            }
            *node = blocks(node[1].offset, node[1].length, entry->loop.loops, entry->loop.extent);
            layout->node_count--;
        } else {
            size_t size = opal_datatype_basicDatatypes[entry->elem.common.type]->size;
            *node = blocks(entry->elem.disp, entry->elem.blocklen * size, entry->elem.count,
                           entry->elem.extent);
        }
        if (last_blocks != NULL && merge(last_blocks, node)) {
            layout->node_count--;
        } else {
            last_blocks = node;
        }
    }
}

static size_t layout_bytes(size_t node_count)
{
    return sizeof(oriel_layout_t) + node_count * sizeof(oriel_layout_node_t);
}

/* Page faults would be half the time of compiling a very large type. */
static void advise_huge_pages(void *memory, size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20 };
    size_t head = -oriel_address(memory) % HUGE_PAGE;
    if (bytes >= head + HUGE_PAGE) {
        (void) madvise((char *) memory + head, (bytes - head) / HUGE_PAGE * HUGE_PAGE,
                       MADV_HUGEPAGE);
    }
}

static bool is_same_layout(const oriel_layout_t *one, const oriel_layout_t *other)
{
    return one->extent == other->extent && one->node_count == other->node_count
           && memcmp(one->nodes, other->nodes, one->node_count * sizeof *one->nodes) == 0;
}

/* Types of one shape share a layout, so that a target which has it is not sent it again. */
static oriel_layout_t *share(oriel_layout_t *layout)
{
    uint64_t hash = (layout->size * 31 + (uint64_t) layout->high) * UINT64_C(0x9e3779b97f4a7c15);
    oriel_layout_t **recent = &small_layouts[(hash >> 32) % SHARED_LAYOUTS];
    if (*recent != NULL && is_same_layout(*recent, layout)) {
        free(layout);
    } else {
        oriel_layout_release(*recent);
        *recent = layout;
    }
    oriel_layout_retain(*recent);
    return *recent;
}

static oriel_layout_t *layout_of(const opal_datatype_t *type)
{
    oriel_layout_t *layout = malloc(layout_bytes(type->desc.used));
    if (layout == NULL) {
        return NULL;
    }
    advise_huge_pages(layout, layout_bytes(type->desc.used));
    *layout =
        (oriel_layout_t){.serial = ++last_serial, .references = 1, .extent = type->ub - type->lb};
    compile(layout, type->desc.desc, type->desc.used);
    if (!oriel_layout_measure(layout) || layout->size != type->size) {
        free(layout);
        return NULL;
    }
    if (type->desc.used <= SMALL_ENTRIES) {
        return share(layout);
    }
    oriel_layout_t *trimmed = realloc(layout, layout_bytes(layout->node_count));
    return trimmed != NULL ? trimmed : layout;
}

static void destroy(oriel_datatype_t *compiled)
{
    if (compiled != NULL) {
        oriel_layout_release(compiled->layout);
        free(compiled);
    }
}

static oriel_datatype_t *create(ompi_datatype_t *type)
{
    oriel_datatype_t *compiled = malloc(sizeof *compiled);
    if (compiled == NULL) {
        return NULL;
    }
    const ompi_datatype_t *base = ompi_datatype_get_single_predefined_type_from_args(type);
    oriel_predefined_t named = base != NULL ? oriel_predefined_of(base) : (oriel_predefined_t){0};
    *compiled = (oriel_datatype_t){
        .base = base,
        .element = named.operations != 0 ? named : oriel_predefined_classify(base),
        .layout = layout_of(&type->super)};
    if (compiled->layout == NULL) {
        destroy(compiled);
        return NULL;
    }
    return compiled;
}

static unsigned recent_slot(const ompi_datatype_t *type)
{
    return (unsigned) ((oriel_address(type) * UINT64_C(0x9e3779b97f4a7c15)) >> 32)
           % ORIEL_CACHED_DATATYPES;
}

static int forget(MPI_Datatype type, int key, void *attribute, void *unused)
{
    oriel_datatype_t *compiled = attribute;
    (void) key;
    (void) unused;
    generations[recent_slot(type)]++;
    if (compiled->uses <= TYPES_PER_CALL) {
        early_deaths++;
    }
    destroy(compiled);
    return MPI_SUCCESS;
}

static const oriel_datatype_t *from_attribute(ompi_datatype_t *type)
{
    oriel_datatype_t *compiled = NULL;
    int found = 0;
    if (keyval == MPI_KEYVAL_INVALID
        && PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &keyval, NULL) != MPI_SUCCESS) {
        return NULL;
    }
    if (PMPI_Type_get_attr(type, keyval, &compiled, &found) == MPI_SUCCESS && found) {
        return compiled;
    }
    compiled = create(type);
    if (compiled != NULL && PMPI_Type_set_attr(type, keyval, compiled) != MPI_SUCCESS) {
        destroy(compiled);
        return NULL;
    }
    return compiled;
}

static const oriel_datatype_t *find_or_compile(ompi_datatype_t *type)
{
    if (oriel_predefined_of(type).operations != 0) {
        oriel_datatype_t **named = &named_types[type->d_f_to_c_index];
        return *named != NULL ? *named : (*named = create(type));
    }
    if (early_deaths >= EARLY_DEATHS) {
        early_deaths = 0;
        transient_types_left = TRANSIENT_TYPES;
    }
    if (transient_types_left == 0 || type->d_keyhash != NULL
        || type->super.desc.used > SMALL_ENTRIES) {
        return from_attribute(type);
    }
    transient_types_left--;
    oriel_datatype_t *compiled = create(type);
    if (compiled != NULL) {
        compiled->is_transient = true;
    }
    return compiled;
}

const oriel_datatype_t *oriel_datatype_compiled(ompi_datatype_t *type)
{
    unsigned slot = recent_slot(type);
    uint64_t generation = generations[slot];
    __typeof__(oriel_context()->datatypes[0]) *cached = &oriel_context()->datatypes[slot];
    if (cached->type != type || cached->generation != generation) {
        oriel_mutex_lock(&compile_mutex);
        cached->compiled = find_or_compile(type);
        oriel_mutex_unlock(&compile_mutex);
        cached->type = cached->compiled != NULL && !cached->compiled->is_transient ? type : NULL;
        cached->generation = generation;
    }
    oriel_datatype_t *compiled = (oriel_datatype_t *) cached->compiled;
    if (compiled != NULL && ORIEL_LOAD(compiled->uses) <= TYPES_PER_CALL) {
        ORIEL_STORE(compiled->uses, ORIEL_LOAD(compiled->uses) + 1);
    }
    return compiled;
}

void oriel_datatype_destroy_transient(const oriel_datatype_t *type)
{
    destroy((oriel_datatype_t *) type);
}

void oriel_datatype_finalize(void)
{
    for (int handle = 0; handle < ORIEL_PREDEFINED_TYPES; handle++) {
        destroy(named_types[handle]);
        named_types[handle] = NULL;
    }
    for (int i = 0; i < SHARED_LAYOUTS; i++) {
        oriel_layout_release(small_layouts[i]);
        small_layouts[i] = NULL;
    }
}
