// Every predefined operation on every predefined type that has it, against values worked out here.
// Integers use all their bits, so narrow sums wrap and a comparison with the wrong sign shows.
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

enum family {
    C_INTEGER = 1,
    OTHER_INTEGER = 2,
    REAL = 4,
    COMPLEX = 8,
    LOGICAL = 16,
    BYTE = 32,
    TEXT = 64
};
enum {
    INTEGER = C_INTEGER | OTHER_INTEGER,
    ANY = 127,
    LONGEST = 263,
    WIDEST = 32,
    SLOT = LONGEST * WIDEST + 32
};

struct type {
    MPI_Datatype handle;
    const char *name;
    enum family family;
    bool is_signed;
};

#define SIGNED(handle, family)        \
    {                                 \
        handle, #handle, family, true \
    }
#define PLAIN(handle, family)          \
    {                                  \
        handle, #handle, family, false \
    }

/* The lengths cover a single element, and a vector loop with and without its tail. */
static const struct {
    enum kind kind;
    int count, misalignment;
} forms[] = {
    {ACCUMULATE, 1, 0},     {ACCUMULATE, LONGEST, 0}, {ACCUMULATE, 64, 1},
    {GET_ACCUMULATE, 3, 3}, {GET_ACCUMULATE, 131, 0}, {FETCH_AND_OP, 1, 0},
    {FETCH_AND_OP, 1, 5},
};

static const struct type *type;
static int size;

static int real_size(void)
{
    return type->family == COMPLEX ? size / 2 : size;
}

static int misalignment(int slot)
{
    bool is_long_double = (type->family & (REAL | COMPLEX)) && real_size() == sizeof(long double);
    if (is_long_double && !may_misalign_long_doubles()) {
        return 0;
    }
    return forms[slot % LENGTH(forms)].misalignment;
}

union real {
    float narrow;
    double middle;
    long double wide;
};

static long double load_real(const unsigned char *memory)
{
    union real real;
    memcpy(&real, memory, real_size());
    if (real_size() == sizeof(float)) {
        return real.narrow;
    }
    return real_size() == sizeof(double) ? real.middle : real.wide;
}

static void store_real(unsigned char *memory, long double value)
{
    union real real = {.wide = value};
    if (real_size() == sizeof(float)) {
        real.narrow = (float) value;
    } else if (real_size() == sizeof(double)) {
        real.middle = (double) value;
    }
    memcpy(memory, &real, real_size());
}

/* Reals are small multiples of a quarter, so that every result is exact. */
static void draw_element(unsigned char *element, uint64_t *random)
{
    if (type->family & (REAL | COMPLEX)) {
        for (int at = 0; at < size; at += real_size()) {
            store_real(element + at, (random_below(random, 801) - 400) / 4.0);
        }
    } else if (type->family == LOGICAL) {
        store_integer(element, size, random_below(random, 2));
    } else {
        store_integer(element, size, random_below(random, 5) ? random_next(random) : 0);
    }
}

static void reduce(MPI_Op op, unsigned char *target, const unsigned char *operand)
{
    if (!(type->family & (REAL | COMPLEX))) {
        reduce_integer(op, size, type->is_signed, target, operand);
        return;
    }
    long double a = load_real(target);
    long double b = load_real(operand);
    if (op == MPI_REPLACE || (op == MPI_MAX && b > a) || (op == MPI_MIN && b < a)) {
        memcpy(target, operand, size);
    } else if (type->family == REAL && (op == MPI_SUM || op == MPI_PROD)) {
        store_real(target, op == MPI_SUM ? a + b : a * b);
    } else if (op == MPI_SUM || op == MPI_PROD) {
        long double ai = load_real(target + real_size());
        long double bi = load_real(operand + real_size());
        store_real(target, op == MPI_SUM ? a + b : a * b - ai * bi);
        store_real(target + real_size(), op == MPI_SUM ? ai + bi : a * bi + ai * b);
    }
}

/* Reals are compared by value: a long double has bytes that mean nothing. */
static void expect_element(const unsigned char *got, const unsigned char *want)
{
    if (!(type->family & (REAL | COMPLEX))) {
        EXPECT_BYTES(got, want, size);
        return;
    }
    for (int at = 0; at < size; at += real_size()) {
        if (load_real(got + at) != load_real(want + at)) {
            fail("got %Lg, expected %Lg", load_real(got + at), load_real(want + at));
        }
    }
}

/* What rank `owner` holds, or sends, in one slot. */
static void draw_slot(unsigned char *memory, int count, int owner, int slot, bool is_operand)
{
    uint64_t random = ((uint64_t) owner * 1000 + slot) * 2 + is_operand;
    for (int i = 0; i < count; i++) {
        draw_element(memory + i * size, &random);
    }
}

static void check_slot(const unsigned char *memory, const unsigned char *result, MPI_Op op,
                       int slot)
{
    static unsigned char want[SLOT];
    static unsigned char operand[SLOT];
    int count = forms[slot % LENGTH(forms)].count;
    int skip = misalignment(slot);
    draw_slot(want, count, rank, slot, false);
    draw_slot(operand, count, prev, slot, true);
    for (int at = 0; at < count * size; at += size) {
        reduce(op, want + at, operand + at);
        expect_element(memory + skip + at, want + at);
    }
    EXPECT_FILLED(memory, GUARD, skip);
    EXPECT_FILLED(memory + skip + count * size, GUARD, SLOT - skip - count * size);

    int fetched = forms[slot % LENGTH(forms)].kind == ACCUMULATE ? 0 : count * size;
    draw_slot(want, count, next, slot, false);
    for (int at = 0; at < fetched; at += size) {
        expect_element(result + at, want + at);
    }
    EXPECT_FILLED(result + fetched, GUARD, SLOT - fetched);
}

#define OP(handle, families)      \
    {                             \
        handle, #handle, families \
    }
enum { OPS = 12, SLOTS = OPS * LENGTH(forms) };

static void all_operations(const struct window *window)
{
    static _Alignas(WIDEST) unsigned char origin[SLOTS][SLOT];
    static _Alignas(WIDEST) unsigned char result[SLOTS][SLOT];
    const struct {
        MPI_Op handle;
        const char *name;
        int families;
    } ops[OPS] = {
        OP(MPI_MAX, INTEGER | REAL),
        OP(MPI_MIN, INTEGER | REAL),
        OP(MPI_SUM, INTEGER | REAL | COMPLEX),
        OP(MPI_PROD, INTEGER | REAL | COMPLEX),
        OP(MPI_LAND, C_INTEGER | LOGICAL),
        OP(MPI_LOR, C_INTEGER | LOGICAL),
        OP(MPI_LXOR, C_INTEGER | LOGICAL),
        OP(MPI_BAND, INTEGER | BYTE),
        OP(MPI_BOR, INTEGER | BYTE),
        OP(MPI_BXOR, INTEGER | BYTE),
        OP(MPI_REPLACE, ANY),
        OP(MPI_NO_OP, ANY),
    };
    struct access accesses[SLOTS];
    bool is_legal[SLOTS];
    memset(window->memory, GUARD, window->bytes);
    memset(result, GUARD, sizeof result);
    for (int slot = 0; slot < SLOTS; slot++) {
        int form = slot % LENGTH(forms);
        int op = slot / LENGTH(forms);
        int count = forms[form].count;
        int offset = slot * SLOT + misalignment(slot);
        is_legal[slot] = (ops[op].families & type->family)
                         && !(ops[op].handle == MPI_NO_OP && forms[form].kind == ACCUMULATE);
        draw_slot(window->memory + offset, count, rank, slot, false);
        draw_slot(origin[slot], count, rank, slot, true);
        accesses[slot] = (struct access){.kind = forms[form].kind,
                                         .op = ops[op].handle,
                                         .origin = {origin[slot], count, type->handle},
                                         .result = {result[slot], count, type->handle},
                                         .target = next,
                                         .displacement = window->base[next] + offset,
                                         .count = count,
                                         .type = type->handle};
    }
    epoch_open(window, FENCE);
    for (int slot = 0; slot < SLOTS; slot++) {
        if (is_legal[slot]) {
            issue(&accesses[slot], window->win, NULL);
        }
    }
    epoch_close(window, FENCE);
    for (int slot = 0; slot < SLOTS; slot++) {
        if (is_legal[slot]) {
            describe("%s on %s, form %d", ops[slot / LENGTH(forms)].name, type->name,
                     slot % LENGTH(forms));
            check_slot(window->memory + slot * SLOT, result[slot], accesses[slot].op, slot);
        }
    }
}

/* The first swap misses and the second hits. */
static void compare_and_swap(const struct window *window)
{
    uint64_t held = type->family == LOGICAL ? 1 : UINT64_MAX;
    uint64_t near_miss = type->family == LOGICAL ? 0 : held ^ (UINT64_C(1) << (8 * size - 1));
    uint64_t zero = 0;
    uint64_t old[2] = {0};
    describe("compare-and-swap on %s", type->name);
    memset(window->memory, GUARD, 32);
    store_integer(&window->words[0], size, held);
    store_integer(&window->words[2], size, held);
    epoch_open(window, FENCE);
    MPI_Compare_and_swap(&zero, &near_miss, &old[0], type->handle, next, word_at(window, next, 0),
                         window->win);
    MPI_Compare_and_swap(&zero, &held, &old[1], type->handle, next, word_at(window, next, 2),
                         window->win);
    epoch_close(window, FENCE);
    for (int i = 0; i < 2; i++) {
        EXPECT(old[i], held & (UINT64_MAX >> (64 - 8 * size)));
        EXPECT_BYTES(&window->words[2 * i], i == 0 ? &held : &zero, size);
        EXPECT_FILLED(window->memory + 16 * i + size, GUARD, 16 - size);
    }
}

int main(int argc, char **argv)
{
    static const struct type types[] = {
        SIGNED(MPI_SIGNED_CHAR, C_INTEGER),
        PLAIN(MPI_UNSIGNED_CHAR, C_INTEGER),
        SIGNED(MPI_SHORT, C_INTEGER),
        PLAIN(MPI_UNSIGNED_SHORT, C_INTEGER),
        SIGNED(MPI_INT, C_INTEGER),
        PLAIN(MPI_UNSIGNED, C_INTEGER),
        SIGNED(MPI_LONG, C_INTEGER),
        PLAIN(MPI_UNSIGNED_LONG, C_INTEGER),
        SIGNED(MPI_LONG_LONG, C_INTEGER),
        PLAIN(MPI_UNSIGNED_LONG_LONG, C_INTEGER),
        SIGNED(MPI_INT8_T, C_INTEGER),
        PLAIN(MPI_UINT8_T, C_INTEGER),
        SIGNED(MPI_INT16_T, C_INTEGER),
        PLAIN(MPI_UINT16_T, C_INTEGER),
        SIGNED(MPI_INT32_T, C_INTEGER),
        PLAIN(MPI_UINT32_T, C_INTEGER),
        SIGNED(MPI_INT64_T, C_INTEGER),
        PLAIN(MPI_UINT64_T, C_INTEGER),
        SIGNED(MPI_AINT, OTHER_INTEGER),
        SIGNED(MPI_OFFSET, OTHER_INTEGER),
        SIGNED(MPI_COUNT, OTHER_INTEGER),
        SIGNED(MPI_INTEGER, OTHER_INTEGER),
        SIGNED(MPI_INTEGER1, OTHER_INTEGER),
        SIGNED(MPI_INTEGER2, OTHER_INTEGER),
        SIGNED(MPI_INTEGER4, OTHER_INTEGER),
        SIGNED(MPI_INTEGER8, OTHER_INTEGER),
        PLAIN(MPI_FLOAT, REAL),
        PLAIN(MPI_DOUBLE, REAL),
        PLAIN(MPI_LONG_DOUBLE, REAL),
        PLAIN(MPI_REAL, REAL),
        PLAIN(MPI_DOUBLE_PRECISION, REAL),
        PLAIN(MPI_REAL4, REAL),
        PLAIN(MPI_REAL8, REAL),
        PLAIN(MPI_C_FLOAT_COMPLEX, COMPLEX),
        PLAIN(MPI_C_DOUBLE_COMPLEX, COMPLEX),
        PLAIN(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX),
        PLAIN(MPI_CXX_FLOAT_COMPLEX, COMPLEX),
        PLAIN(MPI_CXX_DOUBLE_COMPLEX, COMPLEX),
        PLAIN(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX),
        PLAIN(MPI_COMPLEX, COMPLEX),
        PLAIN(MPI_DOUBLE_COMPLEX, COMPLEX),
        PLAIN(MPI_COMPLEX8, COMPLEX),
        PLAIN(MPI_COMPLEX16, COMPLEX),
        PLAIN(MPI_C_BOOL, LOGICAL),
        PLAIN(MPI_CXX_BOOL, LOGICAL),
        PLAIN(MPI_LOGICAL, LOGICAL),
        PLAIN(MPI_BYTE, BYTE),
        PLAIN(MPI_CHAR, TEXT),
        PLAIN(MPI_WCHAR, TEXT),
        PLAIN(MPI_CHARACTER, TEXT),
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, (size_t) SLOTS * SLOT);
    for (type = types; type < types + LENGTH(types); type++) {
        if (part(type->name)) {
            MPI_Type_size(type->handle, &size);
            all_operations(&window);
            if (type->family & (INTEGER | LOGICAL | BYTE)) {
                compare_and_swap(&window);
            }
        }
    }
    window_close(&window);
    return finish();
}
