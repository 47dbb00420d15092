/* Global Arrays, as a chemistry code uses it: ranks draw tasks from a shared counter, fetch square
 * patches, compute, and store or add a patch of the result. ARMCI-MPI makes the one-sided calls.
 *
 *   global_arrays [ROUNDS]
 *
 * Prints the milliseconds of each kernel, after checking every element of its result.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include <ga.h>
#include <macdecls.h>

enum { ORDER = 256, PATCH = 32, PATCHES = ORDER / PATCH, TRANSPOSES = 4 };

typedef double patch_t[PATCH][PATCH];
typedef double element_fn(int row, int column);

typedef struct {
    int low[2], high[2], stride[1];
} bounds_t;

static int rounds, left, right, result, counter;

static bounds_t bounds(int row, int column)
{
    return (bounds_t){
        {row * PATCH, column * PATCH}, {(row + 1) * PATCH - 1, (column + 1) * PATCH - 1}, {PATCH}};
}

static void get(int array, int row, int column, patch_t patch)
{
    bounds_t at = bounds(row, column);
    NGA_Get(array, at.low, at.high, patch, at.stride);
}

static int next_task(void)
{
    return (int) NGA_Read_inc(counter, (int[]){0}, 1);
}

static void transpose(void)
{
    for (int task; (task = next_task()) < rounds * TRANSPOSES * PATCHES * PATCHES;) {
        int row = task % PATCHES;
        int column = task / PATCHES % PATCHES;
        patch_t from;
        patch_t to;
        get(left, row, column, from);
        for (int i = 0; i < PATCH; i++) {
            for (int j = 0; j < PATCH; j++) {
                to[i][j] = from[j][i];
            }
        }
        bounds_t at = bounds(column, row);
        NGA_Put(result, at.low, at.high, to, at.stride);
    }
}

static void multiply(void)
{
    for (int task; (task = next_task()) < rounds * PATCHES * PATCHES * PATCHES;) {
        int row = task % PATCHES;
        int column = task / PATCHES % PATCHES;
        int inner = task / (PATCHES * PATCHES) % PATCHES;
        patch_t a;
        patch_t b;
        patch_t product = {{0}};
        get(left, row, inner, a);
        get(right, inner, column, b);
        for (int i = 0; i < PATCH; i++) {
            for (int k = 0; k < PATCH; k++) {
                for (int j = 0; j < PATCH; j++) {
                    product[i][j] += a[i][k] * b[k][j];
                }
            }
        }
        bounds_t at = bounds(row, column);
        NGA_Acc(result, at.low, at.high, product, at.stride, &(double){1});
    }
}

/* Small whole numbers, so that sums are exact in any order. */
static double left_element(int row, int column)
{
    return (row * 7 + column * 3) % 101;
}

static double right_element(int row, int column)
{
    return (row * 5 + column * 11) % 103;
}

static double transposed_element(int row, int column)
{
    return left_element(column, row);
}

static double product_element(int row, int column)
{
    double sum = 0;
    for (int k = 0; k < ORDER; k++) {
        sum += left_element(row, k) * right_element(k, column);
    }
    return rounds * sum;
}

static int create_matrix(char *name, element_fn *element)
{
    int array = NGA_Create(C_DBL, 2, (int[]){ORDER, ORDER}, name, NULL);
    for (int row = GA_Nodeid(); row < ORDER; row += GA_Nnodes()) {
        double values[ORDER];
        for (int column = 0; column < ORDER; column++) {
            values[column] = element(row, column);
        }
        NGA_Put(array, (int[]){row, 0}, (int[]){row, ORDER - 1}, values, (int[]){ORDER});
    }
    return array;
}

static void measure(const char *name, void (*kernel)(void), element_fn *expected)
{
    GA_Zero(result);
    GA_Zero(counter);
    GA_Sync();
    double start = MPI_Wtime();
    kernel();
    GA_Sync();
    double seconds = MPI_Wtime() - start;

    for (int row = GA_Nodeid(); row < ORDER; row += GA_Nnodes()) {
        double values[ORDER];
        NGA_Get(result, (int[]){row, 0}, (int[]){row, ORDER - 1}, values, (int[]){ORDER});
        for (int column = 0; column < ORDER; column++) {
            if (values[column] != expected(row, column)) {
                GA_Error("the result is wrong in this row", row);
            }
        }
    }
    GA_Sync();
    if (GA_Nodeid() == 0) {
        printf("%s %.3f\n", name, 1e3 * seconds);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    GA_Initialize();
    rounds = argc > 1 ? atoi(argv[1]) : 1;
    if (rounds < 1) {
        GA_Error("usage: global_arrays [ROUNDS]", rounds);
    }
    left = create_matrix("left", left_element);
    right = create_matrix("right", right_element);
    result = GA_Duplicate(left, "result");
    counter = NGA_Create(C_LONG, 1, (int[]){1}, "counter", NULL);

    measure("transpose", transpose, transposed_element);
    measure("multiply", multiply, product_element);

    GA_Destroy(counter);
    GA_Destroy(result);
    GA_Destroy(right);
    GA_Destroy(left);
    GA_Terminate();
    MPI_Finalize();
    return EXIT_SUCCESS;
}
