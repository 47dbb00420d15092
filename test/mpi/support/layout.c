#include "layout.h"

struct layout layout_element(int size)
{
    const MPI_Datatype types[] = {
        [1] = MPI_UINT8_T, [2] = MPI_UINT16_T, [4] = MPI_UINT32_T, [8] = MPI_UINT64_T};
    return (struct layout){.type = types[size],
                           .count = 1,
                           .element_size = size,
                           .elements = 1,
                           .offsets = allocate(sizeof(MPI_Aint)),
                           .high = size};
}

void layout_free_type(struct layout *layout)
{
    if (layout->is_derived) {
        MPI_Type_free(&layout->type);
    }
    layout->is_derived = false;
}

void layout_free(struct layout *layout)
{
    layout_free_type(layout);
    free(layout->offsets);
    layout->offsets = NULL;
}

static MPI_Aint extent_of(const struct layout *layout)
{
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(layout->type, &lower_bound, &extent);
    return extent;
}

static struct layout begin(const struct layout *child, int elements)
{
    return (struct layout){.count = 1,
                           .is_derived = true,
                           .element_size = child->element_size,
                           .offsets = allocate(elements * sizeof(MPI_Aint))};
}

/* Appends `copies` of the child's map, one extent apart. */
static void append(struct layout *layout, const struct layout *child, MPI_Aint at, int copies)
{
    MPI_Aint extent = extent_of(child);
    for (int copy = 0; copy < copies; copy++) {
        for (int i = 0; i < child->elements; i++) {
            MPI_Aint offset = at + copy * extent + child->offsets[i];
            if (layout->elements == 0 || offset < layout->low) {
                layout->low = offset;
            }
            if (layout->elements == 0 || offset + layout->element_size > layout->high) {
                layout->high = offset + layout->element_size;
            }
            layout->offsets[layout->elements++] = offset;
        }
    }
}

static struct layout end(struct layout *layout, struct layout *child)
{
    MPI_Type_commit(&layout->type);
    layout_free(child);
    return *layout;
}

static struct layout repeated(int count, int block, MPI_Aint stride, const struct layout *child)
{
    struct layout layout = begin(child, count * block * child->elements);
    for (int i = 0; i < count; i++) {
        append(&layout, child, i * stride, block);
    }
    return layout;
}

struct layout layout_contiguous(int count, struct layout child)
{
    struct layout layout = repeated(1, count, 0, &child);
    MPI_Type_contiguous(count, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_vector(int count, int block, int stride, struct layout child)
{
    struct layout layout = repeated(count, block, stride * extent_of(&child), &child);
    MPI_Type_vector(count, block, stride, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_hvector(int count, int block, MPI_Aint stride, struct layout child)
{
    struct layout layout = repeated(count, block, stride, &child);
    MPI_Type_create_hvector(count, block, stride, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_indexed(int count, const int *blocks, const int *places, struct layout child)
{
    int copies = 0;
    for (int i = 0; i < count; i++) {
        copies += blocks[i];
    }
    struct layout layout = begin(&child, copies * child.elements);
    for (int i = 0; i < count; i++) {
        append(&layout, &child, places[i] * extent_of(&child), blocks[i]);
    }
    MPI_Type_indexed(count, blocks, places, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_scattered(int count, const MPI_Aint *places, struct layout child)
{
    struct layout layout = begin(&child, count * child.elements);
    for (int i = 0; i < count; i++) {
        append(&layout, &child, places[i], 1);
    }
    MPI_Type_create_hindexed_block(count, 1, places, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_struct(struct layout first, MPI_Aint first_at, struct layout second,
                            MPI_Aint second_at)
{
    struct layout layout = begin(&first, first.elements + second.elements);
    append(&layout, &first, first_at, 1);
    append(&layout, &second, second_at, 1);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){first_at, second_at},
                           (MPI_Datatype[]){first.type, second.type}, &layout.type);
    layout_free(&second);
    return end(&layout, &first);
}

struct layout layout_subarray(const int sizes[2], const int subsizes[2], const int starts[2],
                              int order, struct layout child)
{
    int fast = order == MPI_ORDER_C ? 1 : 0;
    int slow = 1 - fast;
    struct layout layout = begin(&child, subsizes[0] * subsizes[1] * child.elements);
    for (int row = starts[slow]; row < starts[slow] + subsizes[slow]; row++) {
        append(&layout, &child, (row * sizes[fast] + starts[fast]) * extent_of(&child),
               subsizes[fast]);
    }
    MPI_Type_create_subarray(2, sizes, subsizes, starts, order, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_cyclic(int length, int block, int process, int processes, struct layout child)
{
    struct layout layout = begin(&child, length * child.elements);
    for (int i = 0; i < length; i++) {
        if (i / block % processes == process) {
            append(&layout, &child, i * extent_of(&child), 1);
        }
    }
    MPI_Type_create_darray(processes, process, 1, &length, (int[]){MPI_DISTRIBUTE_CYCLIC}, &block,
                           &processes, MPI_ORDER_C, child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_resized(MPI_Aint lower_bound, MPI_Aint extent, struct layout child)
{
    struct layout layout = repeated(1, 1, 0, &child);
    MPI_Type_create_resized(child.type, lower_bound, extent, &layout.type);
    return end(&layout, &child);
}

struct layout layout_dup(struct layout child)
{
    struct layout layout = repeated(1, 1, 0, &child);
    MPI_Type_dup(child.type, &layout.type);
    return end(&layout, &child);
}

struct layout layout_times(int count, struct layout child)
{
    struct layout layout = repeated(1, count, 0, &child);
    layout.type = child.type;
    layout.is_derived = child.is_derived;
    layout.count = count;
    free(child.offsets);
    return layout;
}

/* One random level around `child`. Its copies lie at least their own span apart. */
static struct layout wrap(struct layout child, uint64_t *random)
{
    int count = 1 + random_below(random, 6);
    int block = 1 + random_below(random, 4);
    int gap = random_below(random, 3);
    MPI_Aint span = child.high - child.low;
    MPI_Aint step = span + random_below(random, 12);
    int size = child.element_size;
    if (extent_of(&child) < span) {
        child = layout_resized(child.low, span, child);
    }
    switch (random_below(random, 8)) {
    case 0:
        return layout_contiguous(count, child);
    case 1:
        return layout_vector(count, block, block + gap, child);
    case 2:
        /* Open MPI takes a stride of -1 byte to mean "contiguous". */
        return layout_hvector(count, 1, gap ? step : -step - 1, child);
    case 3:
        return layout_indexed(3, (int[]){block, gap, count}, (int[]){count + gap, -3, 0}, child);
    case 4:
        return layout_scattered(3, (MPI_Aint[]){step, -step, 0}, child);
    case 5:
        return layout_struct(layout_contiguous(count, layout_element(size)), child.high + gap,
                             child, 0);
    case 6:
        return layout_resized(child.low - gap, step + gap, child);
    default:
        return layout_dup(child);
    }
}

struct layout layout_random(int element_size, uint64_t *random)
{
    struct layout layout = layout_element(element_size);
    for (int depth = random_below(random, 4); depth >= 0; depth--) {
        layout = wrap(layout, random);
    }
    if (extent_of(&layout) < layout.high - layout.low) {
        return layout;
    }
    return layout_times(1 + random_below(random, 3), layout);
}

/* The order of the elements is unrelated to their order in memory. */
static struct layout shuffled(int elements, struct layout element, uint64_t *random)
{
    MPI_Aint *places = allocate(elements * sizeof *places);
    for (int i = 0; i < elements; i++) {
        int other = random_below(random, i + 1);
        places[i] = places[other];
        places[other] = (MPI_Aint) (i + i / 4) * element.element_size;
    }
    struct layout layout = layout_scattered(elements, places, element);
    free(places);
    return layout;
}

struct layout layout_holding(int elements, int element_size, uint64_t *random)
{
    struct layout element = layout_element(element_size);
    int block = 7;
    while (elements % block != 0) {
        block--;
    }
    switch (random_below(random, 8)) {
    case 0:
        return layout_contiguous(elements, element);
    case 1:
        return layout_vector(elements / block, block, block + 2, element);
    case 2:
        return layout_times(elements, layout_resized(0, element_size + 1, element));
    case 3:
        return layout_times(elements, layout_resized(0, -(MPI_Aint) element_size, element));
    case 4:
        /* Open MPI takes quadratic time to build a long indexed type. */
        return elements <= 6000 ? shuffled(elements, element, random)
                                : layout_contiguous(elements, element);
    default:
        return layout_times(elements, element);
    }
}
