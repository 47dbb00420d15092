"""A histogram in mpi4py, of how many steps Collatz's sequence takes from each number below a limit.

    python3 -m mpi4py histogram.py [LIMIT]

Ranks draw chunks of numbers from a shared counter, so that none waits for a slower one, and add their
counts to rank 0's bins. `-m mpi4py` makes an exception on one rank end the whole job.
"""
# mypy: disable-error-code=import

import sys
from array import array

from mpi4py import MPI

CHUNK, BINS = 100, 64
COUNTER, FIRST_BIN = 0, 1  # displacements in rank 0's part of the window


def histogram(numbers: range) -> "array[int]":
    bins = array("q", [0] * BINS)
    for number in numbers:
        steps = 0
        while number > 1:
            number = 3 * number + 1 if number % 2 else number // 2
            steps += 1
        bins[min(steps // 4, BINS - 1)] += 1
    return bins


def draw_chunk(window: MPI.Win, limit: int) -> range:
    size, start = array("q", [CHUNK]), array("q", [0])
    window.Fetch_and_op(size, start, 0, COUNTER, MPI.SUM)
    window.Flush(0)
    return range(start[0], min(start[0] + CHUNK, limit))


def main() -> None:
    limit = int(sys.argv[1]) if len(sys.argv) > 1 else 10000
    world = MPI.COMM_WORLD
    words = array("q", [0] * (FIRST_BIN + BINS))
    window = MPI.Win.Allocate(words.itemsize * len(words), words.itemsize, comm=world)

    window.Lock_all()
    window.Put(words, world.rank)
    window.Flush(world.rank)
    world.Barrier()
    while numbers := draw_chunk(window, limit):
        bins = histogram(numbers)
        window.Accumulate(bins, 0, FIRST_BIN, MPI.SUM)
        window.Flush(0)  # before Python may free `bins`
    world.Barrier()
    window.Get(words, 0)
    window.Unlock_all()

    if world.rank == 0:
        if words[FIRST_BIN:] != histogram(range(limit)):
            raise RuntimeError("a bin is wrong")
        info = window.Get_info()
        version = info.Get("oriel_version")
        info.Free()
        print("window served by", f"Oriel {version}" if version else "the MPI library's own code")
        print(f"{world.size} ranks, {limit} numbers, every bin correct")
    window.Free()


if __name__ == "__main__":
    main()
