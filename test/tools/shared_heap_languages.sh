#!/usr/bin/env bash
# The shared heap under C++, Fortran and NumPy, and under Python's ways to start a process.
# needs: all
# full: 300
source test/tools/shared_heap.bash

all_direct() {
    succeeds "${run[@]}" --report "$@"
    output_has direct
    output_lacks mailbox
}

succeeds "${MPICC/mpicc/mpicxx}" -DOMPI_SKIP_MPICXX -o "$scratch/vector" -x c++ - <<'C++'
#include <mpi.h>
#include <vector>
struct alignas(256) cell { long value; };
static std::vector<cell> cells(100);
int main()
{
    long one = 1;
    int rank;
    MPI_Win win;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(cells.data(), 100 * sizeof(cell), sizeof(cell), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&one, 1, MPI_LONG, !rank, 99, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Finalize();
    return cells[99].value != 1;
}
C++
all_direct "$scratch/vector"

succeeds "${MPICC/mpicc/mpifort}" -J "$scratch" -ffree-form -o "$scratch/arrays" -x f95 - <<'FORTRAN'
module store
  integer, asynchronous :: fixed(100000) = 0
contains
  subroutine reach(array)
    use mpi_f08
    integer, asynchronous :: array(100000), one = 1, rank
    type(MPI_Win) :: win
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Win_create(array, 400000_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Put(one, 1, MPI_INTEGER, 1 - rank, 99999_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call MPI_Win_free(win)
    if (array(100000) /= 1) error stop
  end subroutine
end module
program arrays
  use mpi_f08
  use store
  integer, allocatable, asynchronous :: grown(:)
  allocate(grown(100000), source=0)
  call MPI_Init()
  call reach(fixed)
  call reach(grown)
  call MPI_Finalize()
end program
FORTRAN
all_direct "$scratch/arrays"

cat >"$scratch/arrays.py" <<'PYTHON'
import multiprocessing, os, subprocess
import numpy
small, large = numpy.zeros(4), numpy.ones(4_000_000)
from mpi4py import MPI

def spoil(index):
    total = large.sum()
    large[:] = 0
    return total

for array in small, large:
    window = MPI.Win.Create(array, 8, comm=MPI.COMM_WORLD)
    window.Fence()
    window.Put(numpy.array([2.0]), 1 - MPI.COMM_WORLD.rank, len(array) - 1)
    window.Fence()
    window.Free()
    assert array[-1] == 2

with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    assert pool.map(spoil, range(3), 1) == [4_000_001] * 3
assert large.sum() == 4_000_001
maps = subprocess.check_output(["cat", "/proc/self/maps"], env=dict(os.environ))
assert b"libc" in maps and b"shared_heap" not in maps
assert os.system("exit 3") >> 8 == 3
PYTHON
all_direct /usr/bin/python3 "$scratch/arrays.py"
