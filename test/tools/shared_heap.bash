#!/usr/bin/env bash
# Sourced by the tests of the shared heap.
# shellcheck disable=SC2034 # the variables are for the tests
source test/tools/common.bash

[[ -x $build/lib/oriel/oriel-shared-heap ]] || { echo "built without jemalloc" && exit 77; }

plain=("$orielrun" -n 2)
run=("$orielrun" --shared-heap -n 2)
user=$build/test/tools/heap_user

# routes_are DIRECT PRIVATE: how many of the lines that were printed name each.
routes_are() {
    [[ $(grep -c ': direct$' <<<"$output") == "$1" && $(grep -c ': private$' <<<"$output") == "$2" ]] \
        || fail "expected $1 direct and $2 private in:" "$output"
}
