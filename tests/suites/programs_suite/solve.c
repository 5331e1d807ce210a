/* Solves a tridiagonal system whose solution is all ones, with the PETSc solver that the arguments choose. */
#include <petscksp.h>

int main(int argc, char **argv) {
    const PetscInt rows = 1000;
    PetscInt first, end;
    PetscReal error;
    Mat matrix;
    Vec x, b;
    KSP solver;
    int ranks;

    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, rows, rows, 3, NULL, 2, NULL, &matrix));
    PetscCall(MatGetOwnershipRange(matrix, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        PetscInt columns[] = {row - 1, row, row + 1 < rows ? row + 1 : -1};
        PetscScalar values[] = {-1, 2.5, -1};
        PetscCall(MatSetValues(matrix, 1, &row, 3, columns, values, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(matrix, &x, &b));
    PetscCall(VecSet(x, 1));
    PetscCall(MatMult(matrix, x, b));
    PetscCall(VecSet(x, 0));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetFromOptions(solver));
    PetscCall(KSPSolve(solver, b, x));
    PetscCall(VecShift(x, -1));
    PetscCall(VecNorm(x, NORM_INFINITY, &error));
    MPI_Comm_size(PETSC_COMM_WORLD, &ranks);
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%d ranks, error %.1e\n", ranks, (double)error));

    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
    PetscCall(MatDestroy(&matrix));
    return PetscFinalize();
}
