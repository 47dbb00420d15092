"""Fails unless Oriel serves a window of mpi4py's, and a put arrives."""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
memory = bytearray(1)
window = MPI.Win.Create(memory, comm=world)
assert "oriel_version" in window.Get_info()
window.Fence()
window.Put(bytes([world.rank + 1]), (world.rank + 1) % world.size)
window.Fence()
assert memory[0] == (world.rank - 1) % world.size + 1
window.Free()
# One write: unbuffered, print() makes two, and the ranks' lines would mix.
sys.stdout.write("served by Oriel\n")
