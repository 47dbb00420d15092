#!/usr/bin/env bash
# Sourced by the tests of btl strict. Under plain mpirun, nothing else of Oriel is loaded.
# shellcheck disable=SC2034 # the variables are for the tests
source test/tools/common.bash

checks=$build/test/strict_checks
only_components_in "$build/test/btl_strict/alone"
export OMPI_MCA_btl=self,vader,strict OMPI_MCA_odls_base_sigkill_timeout=0

# scenario PROGRAM NAME [PARAMETER=VALUE]...: the parameters are without their btl_strict_.
scenario() {
    local settings=("${@:3}")
    env "${settings[@]/#/OMPI_MCA_btl_strict_}" "$MPIRUN" --timeout 60 -n 2 "$checks/$1" "$2"
}
