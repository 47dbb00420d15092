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
    compiled->base = ompi_datatype_get_single_predefined_type_from_args(type);
    compiled->element = oriel_predefined_classify(compiled->base);
    compiled->layout = layout_of(&type->super);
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

static int forget(MPI_Datatype type, int key, void *compiled, void *unused)
{
    (void) key;
    (void) unused;
    generations[recent_slot(type)]++;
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
    if (oriel_predefined_of(type).operations == 0) {
        return from_attribute(type);
    }
    oriel_datatype_t **named = &named_types[type->d_f_to_c_index];
    return *named != NULL ? *named : (*named = create(type));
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
        cached->type = cached->compiled != NULL ? type : NULL;
        cached->generation = generation;
    }
    return cached->compiled;
}

oriel_buffer_t oriel_datatype_buffer(const oriel_datatype_t *type, uint64_t address, uint64_t count)
{
    const oriel_layout_t *layout = type->layout;
    bool one_block = layout->node_count == 1 && layout->nodes[0].count == 1;
    if (one_block && (count == 1 || layout->extent == (int64_t) layout->size)) {
        return oriel_buffer_of(address + (uint64_t) layout->low, layout->size * count);
    }
    return (oriel_buffer_t){address, layout->size * count, layout, count};
}

void oriel_datatype_finalize(void)
{
    for (int handle = 0; handle < ORIEL_PREDEFINED_TYPES; handle++) {
        destroy(named_types[handle]);
        named_types[handle] = NULL;
    }
}
