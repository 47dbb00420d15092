#!/usr/bin/env bash
# valgrind finds a program's mistakes with MPI_Alloc_mem memory, and nothing in Oriel.
# needs: all test/tools/checked
source test/tools/valgrind.bash

under_valgrind 1 {small,large,hinted}_{overrun,freed}
output_has "0 bytes after a block of size 24 alloc'd"
output_has "0 bytes inside a block of size 24 free'd"
reports_are_only_in make_mistake
# valgrind reports each place once, so the number of errors is in its closing list.
[[ $(grep -A 4 ' 3 errors in context' <<<"$output" | grep -c ' at .*: make_mistake') == 2 ]] ||
    fail "expected three errors of each kind in:" "$output"
