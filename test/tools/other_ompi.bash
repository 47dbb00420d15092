#!/usr/bin/env bash
# Sourced by the tests of an Open MPI that Oriel was not built for.
source test/tools/common.bash

# steps_aside CAUSE COMMAND...: the job of all_flavors prints one warning and its result, no more.
steps_aside() {
    local warning
    succeeds "${@:2}"
    warning=$(grep -m1 '^Oriel: built for .* own components' <<<"$output") || output_has 'Oriel: '
    [[ $warning == *"$1"* ]] || fail "expected '$1' in:" "$output"
    output=$(LC_ALL=C sort <<<"$output")
    output_is "0 windows by Oriel, 4 by the host"$'\n'"$warning"
}

# in_environment COMMAND..., with_module COMMAND...: after orielrun --env, or module load.
in_environment() (
    eval "$("$orielrun" --env)"
    "$@"
)

with_module() (
    (cd "$build" && "$root/ompi/tools/orielrun/write_modulefile" "$build/bin" "$build/lib/oriel") \
        >"$scratch/oriel"
    eval "$(modulecmd bash load "$scratch/oriel")"
    "$@"
)
