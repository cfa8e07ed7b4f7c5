"""Solves -x[i-1] + 2 x[i] - x[i+1] = 1 with PETSc, by the LU factors of MUMPS, which is written in Fortran."""

from pathlib import Path

from petsc4py import PETSc

SIZE = 999

matrix = PETSc.Mat().createAIJ(SIZE, nnz=(3, 2))
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, SIZE)):
        matrix[row, column] = 2 if column == row else -1
matrix.assemble()
answer, ones = matrix.createVecs()
ones.set(1)

solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("preonly")
solver.getPC().setType("lu")
solver.getPC().setFactorSolverType("mumps")
solver.solve(ones, answer)

mapped = {Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
folders = {path.parent for path in mapped if path.name.startswith(("libmpi.so", "libmpifort.so"))}
print(f"the largest is {answer.max()[1]:.3f}, with MPI from {len(folders)} folder")
