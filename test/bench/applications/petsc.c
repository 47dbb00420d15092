/* PETSc, whose ghost exchanges are two-sided by default and one-sided under `-sf_type window`.
 *
 *   petsc [-rounds ROUNDS] [PETSC_OPTION]...
 *
 * `solve` is conjugate gradients on a five-point Laplacian. `assemble` fetches irregular ghost
 * values and adds them back to their owners, as a finite-element code does. Each runs once untimed
 * first. Prints the milliseconds of each, after checking its result.
 */
#include <petscksp.h>

enum { SIDE = 64, OWNED = 4096, GHOSTS = 512, ASSEMBLIES = 50 };

static PetscInt rounds = 1;

static PetscErrorCode create_laplacian(Mat *matrix)
{
    PetscInt first;
    PetscInt end;
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, SIDE * SIDE, SIDE * SIDE,
                           5, NULL, 2, NULL, matrix));
    PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        /* PETSc ignores negative columns. */
        PetscInt columns[] = {row, row - SIDE, row + SIDE < SIDE * SIDE ? row + SIDE : -1,
                              row % SIDE > 0 ? row - 1 : -1, row % SIDE < SIDE - 1 ? row + 1 : -1};
        PetscScalar values[] = {4, -1, -1, -1, -1};
        PetscCall(MatSetValues(*matrix, 1, &row, 5, columns, values, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(*matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(*matrix, MAT_FINAL_ASSEMBLY));
    return 0;
}

/* A value that differs from its neighbours', and from that of the same place on another rank. */
static PetscScalar value_at(PetscInt index)
{
    return 1 + index % 97;
}

static PetscErrorCode fill(Vec vector)
{
    PetscInt first;
    PetscInt end;
    PetscScalar *values;
    PetscCall(VecGetOwnershipRange(vector, &first, &end));
    PetscCall(VecGetArray(vector, &values));
    for (PetscInt index = first; index < end; index++) {
        values[index - first] = value_at(index);
    }
    PetscCall(VecRestoreArray(vector, &values));
    return 0;
}

/* The same product as the matrix's, from the formula and so without communication. */
static PetscErrorCode fill_right_side(Vec vector)
{
    PetscInt first;
    PetscInt end;
    PetscScalar *values;
    PetscCall(VecGetOwnershipRange(vector, &first, &end));
    PetscCall(VecGetArray(vector, &values));
    for (PetscInt row = first; row < end; row++) {
        values[row - first] = 4 * value_at(row) - (row >= SIDE ? value_at(row - SIDE) : 0)
                              - (row + SIDE < SIDE * SIDE ? value_at(row + SIDE) : 0)
                              - (row % SIDE > 0 ? value_at(row - 1) : 0)
                              - (row % SIDE < SIDE - 1 ? value_at(row + 1) : 0);
    }
    PetscCall(VecRestoreArray(vector, &values));
    return 0;
}

static PetscErrorCode solve(void)
{
    Mat matrix;
    Vec solution;
    Vec right_side;
    KSP solver;
    PC preconditioner;
    PetscReal error;
    PetscCall(create_laplacian(&matrix));
    PetscCall(MatCreateVecs(matrix, &solution, &right_side));
    PetscCall(fill_right_side(right_side));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPGetPC(solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, PCJACOBI));
    PetscCall(KSPSetTolerances(solver, 1e-9, PETSC_DEFAULT, PETSC_DEFAULT, 1000));

    PetscCall(KSPSolve(solver, right_side, solution));
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++) {
        PetscCall(KSPSolve(solver, right_side, solution));
    }
    double seconds = MPI_Wtime() - start;

    PetscCall(fill(right_side));
    PetscCall(VecAXPY(solution, -1, right_side));
    PetscCall(VecNorm(solution, NORM_INFINITY, &error));
    PetscCheck(error < 1e-3, PETSC_COMM_WORLD, PETSC_ERR_PLIB, "the solution is off by %g", error);
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "solve %.3f\n", 1e3 * seconds));
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&right_side));
    PetscCall(VecDestroy(&solution));
    PetscCall(MatDestroy(&matrix));
    return 0;
}

/* Where a rank's ghost lies within the next rank's part. The factor is odd, so none repeats. */
static PetscInt ghost_offset(PetscInt ghost)
{
    return ghost * 1237 % OWNED;
}

/* Every element that is another rank's ghost has been added to itself once for each assembly. */
static PetscErrorCode check_sums(Vec sums, PetscInt first)
{
    const PetscScalar *values;
    PetscScalar expected[OWNED] = {0};
    for (PetscInt ghost = 0; ghost < GHOSTS; ghost++) {
        expected[ghost_offset(ghost)] =
            (1 + rounds * ASSEMBLIES) * value_at(first + ghost_offset(ghost));
    }
    PetscCall(VecGetArrayRead(sums, &values));
    for (int i = 0; i < OWNED; i++) {
        PetscCheck(values[i] == expected[i], PETSC_COMM_SELF, PETSC_ERR_PLIB, "sum %d is wrong", i);
    }
    PetscCall(VecRestoreArrayRead(sums, &values));
    return 0;
}

static PetscErrorCode assemble(void)
{
    Vec field;
    Vec sums;
    Vec ghosts;
    IS places;
    VecScatter scatter;
    PetscInt first;
    PetscInt end;
    PetscInt size;
    PetscInt indices[GHOSTS];
    PetscCall(VecCreateMPI(PETSC_COMM_WORLD, OWNED, PETSC_DETERMINE, &field));
    PetscCall(VecDuplicate(field, &sums));
    PetscCall(VecCreateSeq(PETSC_COMM_SELF, GHOSTS, &ghosts));
    PetscCall(VecGetOwnershipRange(field, &first, &end));
    PetscCall(VecGetSize(field, &size));
    for (PetscInt ghost = 0; ghost < GHOSTS; ghost++) {
        indices[ghost] = end % size + ghost_offset(ghost);
    }
    PetscCall(ISCreateGeneral(PETSC_COMM_SELF, GHOSTS, indices, PETSC_USE_POINTER, &places));
    PetscCall(VecScatterCreate(field, places, ghosts, NULL, &scatter));
    PetscCall(fill(field));

    double start = 0;
    for (int i = 0; i <= rounds * ASSEMBLIES; i++) {
        start = i == 1 ? MPI_Wtime() : start;
        PetscCall(VecScatterBegin(scatter, field, ghosts, INSERT_VALUES, SCATTER_FORWARD));
        PetscCall(VecScatterEnd(scatter, field, ghosts, INSERT_VALUES, SCATTER_FORWARD));
        PetscCall(VecScatterBegin(scatter, ghosts, sums, ADD_VALUES, SCATTER_REVERSE));
        PetscCall(VecScatterEnd(scatter, ghosts, sums, ADD_VALUES, SCATTER_REVERSE));
    }
    double seconds = MPI_Wtime() - start;

    PetscCall(check_sums(sums, first));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "assemble %.3f\n", 1e3 * seconds));
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(ISDestroy(&places));
    PetscCall(VecDestroy(&ghosts));
    PetscCall(VecDestroy(&sums));
    PetscCall(VecDestroy(&field));
    return 0;
}

int main(int argc, char **argv)
{
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(PetscOptionsGetInt(NULL, NULL, "-rounds", &rounds, NULL));
    PetscCheck(rounds >= 1, PETSC_COMM_WORLD, PETSC_ERR_USER_INPUT, "-rounds must be at least 1");
    PetscCall(solve());
    PetscCall(assemble());
    PetscCall(PetscFinalize());
    return EXIT_SUCCESS;
}
