#!/usr/bin/env bash
# Sourced by the tool tests, which test/run starts in the source tree with a TMPDIR of their own.
# shellcheck disable=SC2034 # the variables are for the tests
set -euo pipefail

root=$PWD
build=$ORIEL_BUILD_DIR
scratch=$(readlink -f "$TMPDIR")
orielrun=$build/bin/orielrun
served_by=$build/test/tools/served_by
# shellcheck source=config/host.env.in
source "$build/host.env"
# shellcheck source=opal/mca/common/oriel/compat/5.0.env
source "opal/mca/common/oriel/compat/$OMPI_SERIES.env"

# configure may have been given it relative to the build directory.
ompi_source=${OMPI_SOURCE:+$(cd "$build" && readlink -f "$OMPI_SOURCE")}

unset OMPI_MCA_{,opal_}mca_base_component_path OMPI_MCA_osc
# shellcheck disable=SC2086,SC2163 # a list of settings
export $TEST_SETTINGS OMPI_MCA_mpi_yield_when_idle=1

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# succeeds COMMAND..., fails COMMAND...: both leave all that it printed in `output`.
# Open MPI 4.1's mpirun now and then garbles a rank's warning, and says so. The job is then repeated.
succeeds() {
    local _
    for _ in 1 2 3 4 5; do
        output=$("$@" 2>&1) || fail "failed: $*" "$output"
        [[ $output == *ORTE_ERROR_LOG*show_help.c* ]] || break
    done
}

fails() {
    ! output=$("$@" 2>&1) || fail "should have failed: $*" "$output"
}

output_is() {
    [[ $output == "$1" ]] || fail "expected:" "$1" "but got:" "$output"
}

output_has() {
    [[ $output == *"$1"* ]] || fail "expected '$1' in:" "$output"
}

output_lacks() {
    [[ $output != *"$1"* ]] || fail "did not expect '$1' in:" "$output"
}

# only_components_in DIRECTORY: plain mpirun then loads these and the host's.
only_components_in() {
    export OMPI_MCA_opal_mca_base_component_path=$1:SYSTEM_DEFAULT
}

# Debian 13's mpirun crashes on any command line that has a ':'.
mpirun_takes_several_programs() {
    ("$MPIRUN" -n 1 true : -n 1 true || exit) >/dev/null 2>&1
}

# What two ranks of served_by print under Oriel.
output_is_from_oriel() {
    output_is $'served by Oriel\nserved by Oriel'
}
