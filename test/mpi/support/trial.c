#include "trial.h"

enum { MARGIN = 16 };

static struct trial_buffer make_buffer(struct layout layout, uint64_t *random)
{
    struct trial_buffer buffer = {.layout = layout};
    int misalignment = random_below(random, 4) == 0 ? random_below(random, 8) : 0;
    buffer.bytes = MARGIN + misalignment + (layout.high - layout.low) + MARGIN;
    buffer.zero = MARGIN + misalignment - layout.low;
    buffer.memory = allocate(buffer.bytes);
    buffer.expected = allocate(buffer.bytes);
    fill_random(buffer.memory, buffer.bytes, random_next(random));
    memcpy(buffer.expected, buffer.memory, buffer.bytes);
    return buffer;
}

static struct layout matching(enum kind kind, const struct layout *target, uint64_t *random)
{
    if (kind >= FETCH_AND_OP) {
        return layout_element(target->element_size);
    }
    return layout_holding(target->elements, target->element_size, random);
}

struct trial trial_make_from(enum kind kind, MPI_Op op, struct layout origin, struct layout target,
                             uint64_t seed)
{
    struct trial trial = {.kind = kind, .op = op, .target = target};
    trial.origin = make_buffer(origin, &seed);
    trial.result = make_buffer(matching(kind, &target, &seed), &seed);
    trial.swap_matches = random_below(&seed, 2) == 0;
    trial.from_bottom = random_below(&seed, 6) == 0 && kind < FETCH_AND_OP;
    return trial;
}

struct trial trial_make(enum kind kind, MPI_Op op, struct layout target, uint64_t seed)
{
    struct layout origin = matching(kind, &target, &seed);
    return trial_make_from(kind, op, origin, target, seed);
}

static unsigned char *expected_element(const struct trial_buffer *buffer, int index)
{
    return buffer->expected + (buffer->zero + buffer->layout.offsets[index]);
}

static MPI_Op effect(const struct trial *trial)
{
    if (trial->kind == COMPARE_AND_SWAP) {
        return trial->swap_matches ? MPI_REPLACE : MPI_NO_OP;
    }
    if (trial->kind == PUT) {
        return MPI_REPLACE;
    }
    return trial->kind == GET ? MPI_NO_OP : trial->op;
}

void trial_model(struct trial *trial, unsigned char *image, MPI_Aint offset)
{
    int size = trial->target.element_size;
    MPI_Op op = effect(trial);
    if (trial->kind == COMPARE_AND_SWAP) {
        /* A miss differs in the top bit alone, which a comparison that is too narrow overlooks. */
        memcpy(&trial->compare, image + offset, size);
        trial->compare ^= (uint64_t) !trial->swap_matches << (8 * size - 1);
    }
    for (int i = 0; i < trial->target.elements; i++) {
        unsigned char *element = image + (offset + trial->target.offsets[i]);
        if (trial->kind != PUT && trial->kind != ACCUMULATE) {
            memcpy(expected_element(&trial->result, i), element, size);
        }
        reduce_integer(op, size, false, element, expected_element(&trial->origin, i));
    }
}

static struct buffer as_argument(struct trial_buffer *buffer, bool from_bottom)
{
    struct layout *layout = &buffer->layout;
    if (!from_bottom) {
        return (struct buffer){buffer->memory + buffer->zero, layout->count, layout->type};
    }
    MPI_Aint address = address_of(buffer->memory) + buffer->zero;
    MPI_Datatype absolute;
    MPI_Type_create_hindexed(1, &layout->count, &address, layout->type, &absolute);
    MPI_Type_commit(&absolute);
    layout_free_type(layout);
    layout->type = absolute;
    layout->is_derived = true;
    return (struct buffer){MPI_BOTTOM, 1, absolute};
}

void trial_issue(struct trial *trial, int target, MPI_Aint displacement, MPI_Win win,
                 MPI_Request *request)
{
    struct access access = {
        .kind = trial->kind,
        .op = trial->op,
        .origin = as_argument(&trial->origin, trial->from_bottom),
        .result = as_argument(&trial->result, trial->from_bottom),
        .compare = &trial->compare,
        .target = target,
        .displacement = displacement,
        .count = trial->target.count,
        .type = trial->target.type,
    };
    issue(&access, win, request);
    layout_free_type(&trial->origin.layout);
    layout_free_type(&trial->result.layout);
    layout_free_type(&trial->target);
}

void trial_check(struct trial *trial)
{
    EXPECT_BYTES(trial->origin.memory, trial->origin.expected, trial->origin.bytes);
    EXPECT_BYTES(trial->result.memory, trial->result.expected, trial->result.bytes);
    memset(trial->origin.memory, 0, trial->origin.bytes);
    memset(trial->result.memory, 0, trial->result.bytes);
}

static void free_buffer(struct trial_buffer *buffer)
{
    layout_free(&buffer->layout);
    free(buffer->memory);
    free(buffer->expected);
}

void trial_free(struct trial *trial)
{
    free_buffer(&trial->origin);
    free_buffer(&trial->result);
    layout_free(&trial->target);
}

void trial_run_in(const struct trial_memory *memory, struct trial trial,
                  const struct window *window, enum epoch epoch, bool by_request, int margin)
{
    MPI_Aint offset = margin - trial.target.low;
    size_t bytes = offset + trial.target.high + GUARD_BYTES;
    AT_MOST(bytes - GUARD_BYTES, window->bytes);
    if (bytes > window->bytes) {
        bytes = window->bytes;
    }

    /* Each rank starts with different contents, so data from the wrong rank shows. A swap
     * succeeds by the origin's choice, not by those contents, so the model holds for it too. */
    unsigned char *mine = allocate(bytes);
    unsigned char *theirs = allocate(bytes);
    fill_random(mine, bytes, window->rank);
    fill_random(theirs, bytes, window->next);
    memory->write(window->memory, mine, bytes);
    trial_model(&trial, mine, offset);
    trial_model(&trial, theirs, offset);
    if (memory->prepare) {
        memory->prepare(&trial);
    }

    MPI_Request request;
    epoch_open(window, epoch);
    trial_issue(&trial, window->next, window->base[window->next] + offset, window->win,
                by_request ? &request : NULL);
    if (by_request) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memory->check(&trial);
    }
    epoch_close(window, epoch);
    if (!by_request) {
        memory->check(&trial);
    }
    unsigned char *found = allocate(bytes);
    memory->read(found, window->memory, bytes);
    EXPECT_BYTES(found, mine, bytes);
    trial_free(&trial);
    free(found);
    free(mine);
    free(theirs);
}

static void copy_on_host(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void trial_run(struct trial trial, const struct window *window, enum epoch epoch, bool by_request,
               int margin)
{
    static const struct trial_memory host = {copy_on_host, copy_on_host, NULL, trial_check};
    trial_run_in(&host, trial, window, epoch, by_request, margin);
}
