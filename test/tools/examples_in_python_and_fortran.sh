#!/usr/bin/env bash
# The examples in mpi4py and in coarrays.
# needs: all
source test/tools/common.bash

example() {
    local status=0
    output=$(examples/run "$@" 2>&1) || status=$?
    ((status != 77)) || { echo "$output" && exit 77; }
    ((status == 0)) || fail "$output"
}

example histogram 3000
output_has 'window served by Oriel'
output_has '2 ranks, 3000 numbers, every bin correct'

example coarray_halo 16
output_has '2 images, 2003 steps, every cell correct'

# A coarray program cannot ask who serves it, so a profiling layer does.
succeeds "$MPICC" -shared -fPIC -Iexamples -o "$scratch/tell.so" -x c - <<'C'
#include "example.h"
int MPI_Win_free(MPI_Win *window)
{
    print_server(*window);
    return PMPI_Win_free(window);
}
C
succeeds "$orielrun" --oversubscribe --bind-to none -n 3 -x "LD_PRELOAD=$scratch/tell.so" \
    "$build/examples/coarray_halo" 16
output_has '3 images, 2003 steps, every cell correct'
output_has 'window served by Oriel'
output_lacks "library's own code"
