#include "access.h"

struct access word_access(enum kind kind, int64_t *origin, int64_t *result, int count, int target,
                          MPI_Aint displacement)
{
    static const int64_t zero = 0;
    struct access access = {.kind = kind,
                            .op = MPI_SUM,
                            .compare = &zero,
                            .target = target,
                            .displacement = displacement,
                            .count = count,
                            .type = WORD};
    access.origin = access.result = (struct buffer){.count = count, .type = WORD};
    access.origin.address = origin;
    access.result.address = result;
    return access;
}

static int issue_request(const struct access *a, MPI_Win win, MPI_Request *request)
{
    const struct buffer *origin = &a->origin;
    const struct buffer *result = &a->result;
    switch (a->kind) {
    case PUT:
        return MPI_Rput(origin->address, origin->count, origin->type, a->target, a->displacement,
                        a->count, a->type, win, request);
    case GET:
        return MPI_Rget(result->address, result->count, result->type, a->target, a->displacement,
                        a->count, a->type, win, request);
    case ACCUMULATE:
        return MPI_Raccumulate(origin->address, origin->count, origin->type, a->target,
                               a->displacement, a->count, a->type, a->op, win, request);
    case GET_ACCUMULATE:
        return MPI_Rget_accumulate(origin->address, origin->count, origin->type, result->address,
                                   result->count, result->type, a->target, a->displacement,
                                   a->count, a->type, a->op, win, request);
    default:
        fail("operation %d has no request form", a->kind);
    }
}

static int issue_plain(const struct access *a, MPI_Win win)
{
    const struct buffer *origin = &a->origin;
    const struct buffer *result = &a->result;
    switch (a->kind) {
    case PUT:
        return MPI_Put(origin->address, origin->count, origin->type, a->target, a->displacement,
                       a->count, a->type, win);
    case GET:
        return MPI_Get(result->address, result->count, result->type, a->target, a->displacement,
                       a->count, a->type, win);
    case ACCUMULATE:
        return MPI_Accumulate(origin->address, origin->count, origin->type, a->target,
                              a->displacement, a->count, a->type, a->op, win);
    case GET_ACCUMULATE:
        return MPI_Get_accumulate(origin->address, origin->count, origin->type, result->address,
                                  result->count, result->type, a->target, a->displacement, a->count,
                                  a->type, a->op, win);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(origin->address, result->address, a->type, a->target,
                                a->displacement, a->op, win);
    default:
        return MPI_Compare_and_swap(origin->address, a->compare, result->address, a->type,
                                    a->target, a->displacement, win);
    }
}

int issue(const struct access *access, MPI_Win win, MPI_Request *request)
{
    return request ? issue_request(access, win, request) : issue_plain(access, win);
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a narrow integer is a word's first bytes");

void store_integer(void *memory, int size, uint64_t value)
{
    memcpy(memory, &value, size);
}

static uint64_t load_integer(const void *memory, int size)
{
    uint64_t value = 0;
    memcpy(&value, memory, size);
    return value;
}

/* Flipping `sign_bit` turns the signed order into the unsigned one. */
static uint64_t combine(MPI_Op op, uint64_t old, uint64_t operand, uint64_t sign_bit)
{
    bool is_less = (old ^ sign_bit) < (operand ^ sign_bit);
    const struct {
        MPI_Op op;
        uint64_t value;
    } outcomes[] = {
        {MPI_SUM, old + operand},
        {MPI_REPLACE, operand},
        {MPI_NO_OP, old},
        {MPI_PROD, old * operand},
        {MPI_MAX, is_less ? operand : old},
        {MPI_MIN, is_less ? old : operand},
        {MPI_BAND, old & operand},
        {MPI_BOR, old | operand},
        {MPI_BXOR, old ^ operand},
        {MPI_LAND, old && operand},
        {MPI_LOR, old || operand},
        {MPI_LXOR, !old != !operand},
    };
    for (int i = 0; i < LENGTH(outcomes); i++) {
        if (outcomes[i].op == op) {
            return outcomes[i].value;
        }
    }
    fail("not an operation on integers");
}

void reduce_integer(MPI_Op op, int size, bool is_signed, void *target, const void *operand)
{
    uint64_t sign_bit = (uint64_t) is_signed << (8 * size - 1);
    store_integer(target, size,
                  combine(op, load_integer(target, size), load_integer(operand, size), sign_bit));
}
