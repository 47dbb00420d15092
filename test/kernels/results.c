/* The reduction kernels and long copies, under each set of instructions that this processor runs,
 * against one element at a time. Prints the sets. It is linked with optimized kernels, since a
 * sanitizer's checks keep loops from being vectorized; an inaccessible page catches reads past the
 * operand.
 */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ompi/mca/osc/rdma/datatype/copy.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"
#include "opal/mca/common/oriel/system.h"

/* The longest case passes through any unrolled loop and its tails. */
enum { MOST_BYTES = 640, MARGIN = 64, AREA = MOST_BYTES + 2 * MARGIN, PAGES = 1 << 16 };

static const char *const set_names[] = {"baseline", "avx2", "avx512"};
static unsigned char *inaccessible;

static uint64_t random_word(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 32 ^ state << 32;
}

static bool is_integer(oriel_element_t element)
{
    return element <= ORIEL_INT64;
}

/* The size of an integer or real, or of each part of a complex number. */
static size_t part_size(oriel_element_t element)
{
    bool is_complex = element == ORIEL_FLOAT_COMPLEX || element == ORIEL_DOUBLE_COMPLEX;
    return oriel_elements[element].size / (is_complex ? 2 : 1);
}

/* Half of all values are those at which arithmetic wraps, saturates or has no order. */
static void fill(unsigned char *part, size_t size, bool integer)
{
    static const double reals[] = {0.0, -0.0, 1, -1, NAN, -NAN, INFINITY, -INFINITY, 1e-40, 3e38};
    uint64_t sign = UINT64_C(1) << (8 * size - 1), word = random_word();
    const uint64_t integers[] = {0, 0, 1, UINT64_MAX, sign, sign - 1, sign >> 1};
    double real = reals[word % (sizeof reals / sizeof *reals)];
    if (random_word() % 2) {
        memcpy(part, &word, size);
    } else if (integer) {
        memcpy(part, &integers[word % (sizeof integers / sizeof *integers)], size);
    } else {
        memcpy(part, size == sizeof real ? (void *) &real : &(float){(float) real}, size);
    }
}

static uint64_t integer_result(oriel_op_t operation, uint64_t a, uint64_t b, uint64_t sign)
{
    bool a_is_less = (a ^ sign) < (b ^ sign);
    const uint64_t results[ORIEL_OPS] = {
        [ORIEL_SUM] = a + b,
        [ORIEL_PROD] = a * b,
        [ORIEL_MAX] = a_is_less ? b : a,
        [ORIEL_MIN] = a_is_less ? a : b,
        [ORIEL_LAND] = a && b,
        [ORIEL_LOR] = a || b,
        [ORIEL_LXOR] = !a != !b,
        [ORIEL_BAND] = a & b,
        [ORIEL_BOR] = a | b,
        [ORIEL_BXOR] = a ^ b,
    };
    return results[operation];
}

static double real_at(const unsigned char *part, size_t size)
{
    float single = 0;
    double real = 0;
    memcpy(size == sizeof real ? (void *) &real : &single, part, size);
    return size == sizeof real ? real : single;
}

/* A double holds the sum or product of two floats closely enough to round to the same float. */
static void reduce_part(oriel_element_t element, oriel_op_t operation, unsigned char *target,
                        const unsigned char *operand)
{
    size_t size = part_size(element);
    if (is_integer(element)) {
        uint64_t a = 0, b = 0, sign = (uint64_t) (element >= ORIEL_INT8) << (8 * size - 1);
        memcpy(&a, target, size);
        memcpy(&b, operand, size);
        memcpy(target, &(uint64_t){integer_result(operation, a, b, sign)}, size);
        return;
    }
    double a = real_at(target, size), b = real_at(operand, size);
    if (operation == ORIEL_SUM || operation == ORIEL_PROD) {
        double result = operation == ORIEL_SUM ? a + b : a * b;
        memcpy(target, size == sizeof result ? (void *) &result : &(float){(float) result}, size);
    } else if (!(operation == ORIEL_MAX ? a > b : a < b)) {
        memcpy(target, operand, size);
    }
}

static bool kernel_is_right(oriel_element_t element, oriel_op_t operation, size_t elements)
{
    size_t bytes = elements * oriel_elements[element].size;
    unsigned char actual[AREA], expected[AREA];
    size_t size = part_size(element), start = 1 + random_word() % MARGIN;
    unsigned char *operand = inaccessible - bytes - random_word() % 2 * (random_word() % MARGIN);
    memset(actual, 0x5a, AREA);
    for (size_t at = 0; at < bytes; at += size) {
        fill(actual + start + at, size, is_integer(element));
        fill(operand + at, size, is_integer(element));
    }
    memcpy(expected, actual, AREA);

    /* As equal blocks that touch; test/mpi/derived_types.c has those with gaps. */
    size_t count = 1 + random_word() % 4;
    count = elements % count == 0 ? count : 1;
    oriel_elements[element].kernels[operation](actual + start, operand, bytes / count, count,
                                               (ptrdiff_t) (bytes / count));

    bool computes_reals = !is_integer(element) && operation <= ORIEL_PROD;
    for (size_t at = start; at < start + bytes; at += size) {
        reduce_part(element, operation, expected + at, operand + at - start);
        if (computes_reals && isnan(real_at(expected + at, size))
            && isnan(real_at(actual + at, size))) {
            memcpy(expected + at, actual + at, size);
        }
    }
    return memcmp(actual, expected, AREA) == 0;
}

static void check(oriel_element_t element, oriel_op_t last_operation)
{
    for (oriel_op_t operation = ORIEL_SUM; operation <= last_operation; operation++) {
        for (size_t count = 0; count * oriel_elements[element].size <= MOST_BYTES; count++) {
            /* One element has code of its own, and needs many tries to meet each pair of values. */
            for (int tries = count == 1 ? 2000 : 2; tries > 0; tries--) {
                if (!kernel_is_right(element, operation, count)) {
                    fprintf(stderr, "%s: element %d, operation %d is wrong on %zu of them\n",
                            set_names[oriel_vectors], element, operation, count);
                    exit(1);
                }
            }
        }
    }
}

/* Either buffer ends at the inaccessible page, and they overlap in about a third of the cases. */
static void check_long_copies(void)
{
    enum { SPAN = 5 * ORIEL_SHORT_COPY_BYTES };
    unsigned char *area = inaccessible - SPAN, expected[SPAN];
    oriel_longest_vector_copy = oriel_vectors >= ORIEL_AVX2 ? SPAN : 0;
    for (int tries = 0; tries < 2000; tries++) {
        size_t bytes = ORIEL_SHORT_COPY_BYTES + 1 + random_word() % 300;
        size_t last = SPAN - bytes, other = random_word() % (last + 1);
        size_t to = tries % 2 ? last : other, from = tries % 2 ? other : last;
        for (size_t at = 0; at < SPAN; at++) {
            area[at] = expected[at] = (unsigned char) random_word();
        }
        memmove(expected + to, expected + from, bytes);
        oriel_copy(area + to, area + from, bytes);
        if (memcmp(area, expected, SPAN) != 0) {
            fprintf(stderr, "%s: a copy of %zu bytes from %zu to %zu is wrong\n",
                    set_names[oriel_vectors], bytes, from, to);
            exit(1);
        }
    }
}

bool oriel_memory_checker_is_active(void)
{
    return false;
}

int main(void)
{
    inaccessible = mmap(NULL, 2 * PAGES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (inaccessible == MAP_FAILED || mprotect(inaccessible, PAGES, PROT_READ | PROT_WRITE) != 0) {
        perror("cannot map the operand");
        return 1;
    }
    inaccessible += PAGES;

    const oriel_vectors_t widest = oriel_vectors;
    for (oriel_vectors = ORIEL_BASELINE; oriel_vectors <= widest; oriel_vectors++) {
        for (oriel_element_t element = ORIEL_UINT8; element <= ORIEL_DOUBLE; element++) {
            check(element, is_integer(element) ? ORIEL_BXOR : ORIEL_MIN);
        }
        check(ORIEL_FLOAT_COMPLEX, ORIEL_SUM);
        check(ORIEL_DOUBLE_COMPLEX, ORIEL_SUM);
        check_long_copies();
        printf("%s\n", set_names[oriel_vectors]);
    }
    return 0;
}
