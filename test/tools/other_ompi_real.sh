#!/usr/bin/env bash
# With Oriel's environment, conda-forge's builds of Open MPI run a job on their own components: other
# releases, the other series, and Debian's own releases built with CUDA.
# needs: all
# full: 1500
source test/tools/other_ompi.bash

command -v micromamba >/dev/null || { echo "micromamba is missing" && exit 77; }
[[ $MPICC == /usr/bin/* ]] || { echo "this build may be for one of them" && exit 77; }

# shellcheck disable=SC1090 # the other series' settings
for series in opal/mca/common/oriel/compat/*.env; do
    # shellcheck disable=SC2046 # a list of settings
    export $(source "$series" && echo "$TEST_SETTINGS")
done
# Without this, Open MPI 5's osc ucx complains in each job, with or without Oriel.
mkdir "$scratch/.openmpi"
echo 'osc = ^ucx' >"$scratch/.openmpi/mca-params.conf"

for release in 4.1.4 4.1.6 5.0.7 5.0.8 5.0.11; do
    echo "Open MPI $release"
    other=$scratch/$release
    succeeds micromamba create --quiet --yes --prefix "$other" --override-channels \
        --channel conda-forge "openmpi=$release"
    succeeds env OMPI_CC=cc "$other/bin/mpicc" -o "$other/program" test/tools/all_flavors.c
    job=(env "HOME=$scratch" "$other/bin/mpirun" -n 3)
    cause="for Open MPI $OMPI_VERSION, not $release"
    [[ $release != "$OMPI_VERSION" ]] || cause="for an Open MPI $release"

    steps_aside "$cause" in_environment "${job[@]}" "$other/program"
    steps_aside "$cause" in_environment "${job[@]}" --mca osc rdma "$other/program" tools-first
    steps_aside "$cause" with_module "${job[@]}" "$other/program"

    # As if it had been installed over the Open MPI that orielrun starts.
    ln -s "$build/lib/oriel" "$other/lib"
    sed "s|^mpirun=.*|mpirun=$other/bin/mpirun|" "$orielrun" >"$other/bin/orielrun"
    steps_aside "$cause" env "HOME=$scratch" bash "$other/bin/orielrun" -n 3 "$other/program"

    succeeds in_environment "$other/bin/ompi_info"
    output_has 'MCA osc: rdma'
    rm -rf "$other"
done
