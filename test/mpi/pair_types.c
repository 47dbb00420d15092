// The value-and-index pairs, alone and inside a derived type: MPI_MINLOC and MPI_MAXLOC break ties
// by the lower index, and no operation writes a pair's padding.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1 routes=direct
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/access.h"
#include "support/window.h"

enum { MANY = 7001, WIDEST = 32, BYTES = 2 * MANY * WIDEST };

struct pair {
    int value, index;
};

struct pair_type {
    MPI_Datatype handle;
    const char *name;
    size_t extent;
    void (*store)(void *memory, struct pair pair);
    /* Whether the memory holds the pair. Overwrites it with guards, so that all else stands out. */
    bool (*take)(void *memory, struct pair pair);
};

#define DEFINE_PAIR(name, value_type, index_type)                                   \
    struct name {                                                                   \
        value_type value;                                                           \
        index_type index;                                                           \
    };                                                                              \
    static void store_##name(void *memory, struct pair pair)                        \
    {                                                                               \
        struct name *fields = memory;                                               \
        fields->value = (value_type) pair.value;                                    \
        fields->index = (index_type) pair.index;                                    \
    }                                                                               \
    static bool take_##name(void *memory, struct pair pair)                         \
    {                                                                               \
        struct name *fields = memory;                                               \
        bool is_equal = fields->value == pair.value && fields->index == pair.index; \
        memset(&fields->value, GUARD, sizeof fields->value);                        \
        memset(&fields->index, GUARD, sizeof fields->index);                        \
        return is_equal;                                                            \
    }
#define PAIR(handle, tag)                                            \
    {                                                                \
        handle, #handle, sizeof(struct tag), store_##tag, take_##tag \
    }

DEFINE_PAIR(short_int, short, int)
DEFINE_PAIR(int_int, int, int)
DEFINE_PAIR(long_int, long, int)
DEFINE_PAIR(float_int, float, int)
DEFINE_PAIR(double_int, double, int)
DEFINE_PAIR(long_double_int, long double, int)
DEFINE_PAIR(float_float, float, float)
DEFINE_PAIR(double_double, double, double)

/* There are few values, so ties are common. */
static struct pair drawn(int owner, int i, bool is_operand)
{
    uint64_t random = ((uint64_t) owner * MANY + i) * 2 + is_operand;
    int value = random_below(&random, 5) - 2;
    return (struct pair){value, random_below(&random, 200000) - 100000};
}

static struct pair combined(MPI_Op op, struct pair old, struct pair operand)
{
    if (op == MPI_REPLACE || op == MPI_NO_OP) {
        return op == MPI_REPLACE ? operand : old;
    }
    if (old.value == operand.value) {
        return old.index < operand.index ? old : operand;
    }
    return (old.value < operand.value) == (op == MPI_MINLOC) ? old : operand;
}

/* Puts and gets are given the `op` that has their effect. */
static void exercise(const struct window *window, const struct pair_type *type, enum kind kind,
                     MPI_Op op, int count, int stride)
{
    size_t bytes = (size_t) count * stride * type->extent + WIDEST;
    unsigned char *origin = allocate(bytes);
    unsigned char *result = memset(allocate(bytes), GUARD, bytes);
    memset(window->memory, GUARD, bytes);
    for (int i = 0; i < count; i++) {
        type->store(window->memory + type->extent * stride * i, drawn(rank, i, false));
        type->store(origin + type->extent * i, drawn(rank, i, true));
    }
    struct access access = {.kind = kind,
                            .op = op,
                            .origin = {origin, count, type->handle},
                            .result = {result, count, type->handle},
                            .target = next,
                            .displacement = window->base[next],
                            .count = count,
                            .type = type->handle};
    if (stride > 1) {
        MPI_Type_vector(count, 1, stride, type->handle, &access.type);
        MPI_Type_commit(&access.type);
        access.count = 1;
    }
    epoch_open(window, FENCE);
    issue(&access, window->win, NULL);
    epoch_close(window, FENCE);
    if (stride > 1) {
        MPI_Type_free(&access.type);
    }

    for (int i = 0; i < count; i++) {
        struct pair want = combined(op, drawn(rank, i, false), drawn(prev, i, true));
        EXPECT(type->take(window->memory + type->extent * stride * i, want), true);
        if (kind != PUT && kind != ACCUMULATE) {
            EXPECT(type->take(result + type->extent * i, drawn(next, i, false)), true);
        }
    }
    EXPECT_FILLED(window->memory, GUARD, bytes);
    EXPECT_FILLED(result, GUARD, bytes);
    free(origin);
    free(result);
}

static void all_operations(const struct window *window, const struct pair_type *type)
{
    static const struct {
        enum kind kind;
        MPI_Op op;
    } steps[] = {
        {PUT, MPI_REPLACE},           {GET, MPI_NO_OP},
        {ACCUMULATE, MPI_MINLOC},     {ACCUMULATE, MPI_REPLACE},
        {GET_ACCUMULATE, MPI_MAXLOC}, {GET_ACCUMULATE, MPI_NO_OP},
        {FETCH_AND_OP, MPI_MINLOC},   {FETCH_AND_OP, MPI_REPLACE},
    };
    for (int i = 0; i < LENGTH(steps); i++) {
        describe("step %d", i);
        exercise(window, type, steps[i].kind, steps[i].op, 1, 1);
        /* Packed, as operands are, these pairs are 20 bytes apart. */
        bool loads_misaligned = type->handle == MPI_LONG_DOUBLE_INT
                                && (steps[i].op == MPI_MINLOC || steps[i].op == MPI_MAXLOC);
        if (steps[i].kind != FETCH_AND_OP && (!loads_misaligned || may_misalign_long_doubles())) {
            exercise(window, type, steps[i].kind, steps[i].op, affordable(MANY), 1);
            exercise(window, type, steps[i].kind, steps[i].op, 37, 2);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct pair_type types[] = {
        PAIR(MPI_SHORT_INT, short_int),
        PAIR(MPI_2INT, int_int),
        PAIR(MPI_LONG_INT, long_int),
        PAIR(MPI_FLOAT_INT, float_int),
        PAIR(MPI_DOUBLE_INT, double_int),
        PAIR(MPI_LONG_DOUBLE_INT, long_double_int),
        PAIR(MPI_2INTEGER, int_int),
        PAIR(MPI_2REAL, float_float),
        PAIR(MPI_2DOUBLE_PRECISION, double_double),
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, BYTES);
    for (int i = 0; i < LENGTH(types); i++) {
        if (part(types[i].name)) {
            all_operations(&window, &types[i]);
        }
    }
    window_close(&window);
    return finish();
}
