"""As heap_costs.c, for NumPy: relaxation on arrays of 32 MB, with the usual temporaries."""

import importlib
import time

numpy = importlib.import_module("numpy")  # mypy need not find it

start = time.perf_counter()
grid = numpy.ones((2000, 2000))
for _ in range(100):
    grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
print(f"numpy {time.perf_counter() - start:.3f}")
