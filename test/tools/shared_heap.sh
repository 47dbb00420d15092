#!/usr/bin/env bash
# orielrun --shared-heap: malloc and static memory take the direct route, and behave as before.
# needs: all test/tools/heap_user
source test/tools/shared_heap.bash

succeeds "${run[@]}" "$user" windows many-gib
routes_are 44 0
succeeds "${plain[@]}" "$user" node
routes_are 0 4

succeeds "$orielrun" --shared-heap -n 1 "$user" forks protections closed-files
output_is ''

# Wrappers pass the library on, and the program does not. mpirun finds programs in its directory.
succeeds "${run[@]}" sh -c '"$@"; true' sh env "$user" node
routes_are 4 0
succeeds env -C "${user%/*}" "${run[@]}" heap_user children
output_is $'preloads: none\npreloads: none'

# Ranks with and without it share a window.
# shellcheck disable=SC2016 # the ranks expand it
succeeds "${run[@]}" sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || unset LD_PRELOAD; exec "$@"' sh "$user" node
output_has 'node of rank 0: direct'
output_has 'node of rank 1: private'

(
    export "$MPIRUN_WRAPPER_VARIABLE=env ORIEL_WRAPPED=yes"
    eval "$("$orielrun" --shared-heap --env)"
    eval "$("$orielrun" --shared-heap --env)"
    succeeds "$MPIRUN" -n 2 "$user" node children
    routes_are 4 0
    succeeds "$MPIRUN" -n 1 printenv ORIEL_WRAPPED
    output_is yes

    # srun adds what its task prolog prints to each task's environment.
    succeeds env LD_PRELOAD=libm.so.6 "$SLURM_TASK_PROLOG"
    output_has "export LD_PRELOAD=libm.so.6:$(readlink -f "$build")/lib/oriel/liboriel_shared_heap.so"

    eval "$("$orielrun" --stock --env)"
    [[ ${!MPIRUN_WRAPPER_VARIABLE} == 'env ORIEL_WRAPPED=yes' && ! -v SLURM_TASK_PROLOG ]] \
        || fail "--stock left the shared heap selected"
)
fails "$orielrun" --stock --shared-heap "$user"
output_has 'takes none of its options'
