/* A five-point stencil on a periodic grid, cut into one square tile per rank. Plain MPI-3.
 *
 *   halo_exchange [STEPS]
 *
 * In each step a rank puts its four edges into its neighbours' halos, between two fences. A vector
 * datatype moves a column without packing. Every tile is then compared with a serial run's.
 */
#include <string.h>

#include "example.h"

enum { SIDE = 64, PITCH = SIDE + 2 };
typedef uint32_t tile_t[PITCH][PITCH]; /* with a halo of one cell all round */

/* Each neighbour has its own weight, so that a halo on the wrong side changes the result. */
static uint32_t stencil(uint32_t cell, uint32_t up, uint32_t down, uint32_t left, uint32_t right)
{
    return cell + 3 * up + 5 * down + 7 * left + 11 * right;
}

static uint32_t first_value(uint32_t row, uint32_t column)
{
    return (row * 2654435761U ^ column * 40503U) + row * column;
}

static void exchange(tile_t tile, MPI_Comm grid, MPI_Datatype column, MPI_Win window)
{
    int up, down, left, right;
    MPI_Cart_shift(grid, 0, 1, &up, &down);
    MPI_Cart_shift(grid, 1, 1, &left, &right);

    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(&tile[1][1], SIDE, MPI_UINT32_T, up, (SIDE + 1) * PITCH + 1, SIDE, MPI_UINT32_T,
            window);
    MPI_Put(&tile[SIDE][1], SIDE, MPI_UINT32_T, down, 1, SIDE, MPI_UINT32_T, window);
    MPI_Put(&tile[1][1], 1, column, left, PITCH + SIDE + 1, 1, column, window);
    MPI_Put(&tile[1][SIDE], 1, column, right, PITCH, 1, column, window);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, window);
}

static void update(tile_t tile)
{
    tile_t old;
    memcpy(old, tile, sizeof old);
    for (int i = 1; i <= SIDE; i++) {
        for (int j = 1; j <= SIDE; j++) {
            tile[i][j] =
                stencil(old[i][j], old[i - 1][j], old[i + 1][j], old[i][j - 1], old[i][j + 1]);
        }
    }
}

/* Computes the whole grid alone, which only a small example can afford. */
static void check(tile_t tile, const int tiles[2], const int place[2], long steps)
{
    const int rows = tiles[0] * SIDE, columns = tiles[1] * SIDE;
    uint32_t(*grids)[rows][columns] = malloc(2 * sizeof *grids);
    expect(grids != NULL, "out of memory");
    for (long step = 0; step <= steps; step++) {
        uint32_t(*old)[columns] = grids[(step + 1) % 2];
        for (int i = 0; i < rows; i++) {
            for (int j = 0; j < columns; j++) {
                grids[step % 2][i][j] =
                    step == 0
                        ? first_value(i, j)
                        : stencil(old[i][j], old[(i + rows - 1) % rows][j], old[(i + 1) % rows][j],
                                  old[i][(j + columns - 1) % columns], old[i][(j + 1) % columns]);
            }
        }
    }
    for (int i = 0; i < SIDE; i++) {
        const uint32_t *expected = &grids[steps % 2][place[0] * SIDE + i][place[1] * SIDE];
        expect(memcmp(&tile[i + 1][1], expected, SIDE * sizeof *expected) == 0, "a cell is wrong");
    }
    free(grids);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    long steps = size_argument(argc, argv, 200, INT32_MAX, "usage: halo_exchange [STEPS]");
    int rank, ranks, tiles[2] = {0, 0}, place[2];
    MPI_Comm grid;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, tiles);
    MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, (int[]){true, true}, true, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, place);

    MPI_Datatype column;
    MPI_Type_vector(SIDE, 1, PITCH, MPI_UINT32_T, &column);
    MPI_Type_commit(&column);

    MPI_Win window;
    uint32_t(*tile)[PITCH];
    MPI_Win_allocate(sizeof(tile_t), sizeof **tile, MPI_INFO_NULL, grid, &tile, &window);
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            tile[i + 1][j + 1] = first_value(place[0] * SIDE + i, place[1] * SIDE + j);
        }
    }

    for (long step = 0; step < steps; step++) {
        exchange(tile, grid, column, window);
        update(tile);
    }

    check(tile, tiles, place, steps);
    MPI_Barrier(grid);
    if (rank == 0) {
        print_server(window);
        printf("%d by %d tiles, %ld steps, every cell correct\n", tiles[0], tiles[1], steps);
    }
    MPI_Win_free(&window);
    MPI_Type_free(&column);
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return 0;
}
