#!/usr/bin/env bash
# Sourced by the tests that run a job under valgrind.
source test/tools/common.bash

# under_valgrind RANKS ARGUMENT...: runs test/tools/checked, and leaves valgrind's logs in `output`.
under_valgrind() {
    succeeds "$orielrun" --bind-to none --oversubscribe --mca pml ob1 -n "$1" \
        valgrind --quiet --read-inline-info=no --keep-debuginfo=yes --show-error-list=yes \
        --error-markers=BEGIN,END --log-file="$scratch/valgrind.%p" \
        "$build/test/tools/checked" "${@:2}"
    output_has "served by Oriel"
    output=$(cat "$scratch"/valgrind.*)
}

# reports_are_only_in FUNCTION: or in PMIx, which sends uninitialised padding.
reports_are_only_in() {
    local others
    others=$(awk -v expected="at [^ ]*: $1 |libpmix" '
        / BEGIN$/ { report = "" }
        { report = report $0 "\n" }
        / END$/ && report !~ expected { printf "%s", report }' <<<"$output")
    [[ -z $others ]] || fail "valgrind also reports:" "$others"
}
