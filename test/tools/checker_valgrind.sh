#!/usr/bin/env bash
# valgrind finds a program's mistakes with MPI_Alloc_mem memory, and takes what other ranks wrote
# there for initialised.
# needs: all test/tools/checked
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe --mca pml ob1)
valgrind=(valgrind --quiet --read-inline-info=no)
checked=$build/test/tools/checked

# valgrind reports each place once, so the number of errors is in its closing list.
succeeds "${run[@]}" -n 1 "${valgrind[@]}" --show-error-list=yes "$checked" \
    {small,large,hinted}_{overrun,freed}
output_has "served by Oriel"
output_has "0 bytes after a block of size 24 alloc'd"
output_has "0 bytes inside a block of size 24 free'd"
[[ $(grep -A 3 ' 3 errors in context' <<<"$output" | grep -c ' at .*: make_mistake') == 2 ]] ||
    fail "expected three errors of each kind in:" "$output"

# Open MPI and the loader have reports of their own.
succeeds "${run[@]}" -n 2 "${valgrind[@]}" "$checked"
output_has "served by Oriel"
output_lacks ": expect_ones"
output_lacks ": use_what_the_peer_wrote"
