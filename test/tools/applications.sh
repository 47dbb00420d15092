#!/usr/bin/env bash
# Programs on Global Arrays, PETSc and coarrays are right on a node, over TCP and over btl strict.
# needs: all compile_flags.txt
# full: 900
source test/tools/common.bash

[[ $MPICC == /usr/bin/* && $OMPI_SERIES == 4.1 ]] || { echo "the peers are Debian 12's" && exit 77; }
((EUID == 0)) || { echo "the test hosts need root" && exit 77; }

figure='[0-9.]+ \([0-9. to]+\)'
succeeds test/bench/compare_applications --runs 1 --seconds 120 --no-stock
(($(grep -Ec "\| none \| - \| $figure \|" <<<"$output") == 24)) || fail "not 24 rows in:" "$output"

succeeds test/bench/compare_applications --runs 2 --places node --cases coarrays coarrays_dynamic
(($(grep -Ec "(\| $figure ){4}\| - \|$" <<<"$output") == 2)) || fail "no speed-ups in:" "$output"

succeeds clang-tidy --quiet -p "$build" test/bench/applications/*.c \
    --extra-arg="-isystem$(pkg-config --variable=includedir petsc)"
