#!/usr/bin/env bash
# config/install builds for conda-forge's Open MPI 4.1 and 5.0, which have no internal headers, into
# one prefix, and mpi4py runs on each. The mirror has the tarballs of Debian's source packages.
# full: 3600
# shellcheck disable=SC2030,SC2031 # each check has a PATH of its own
source test/tools/common.bash

for tool in micromamba curl apt-get; do
    command -v "$tool" >/dev/null || { echo "$tool is missing" && exit 77; }
done
[[ ! -v ORIEL_IN_DEBIAN13 ]] || { echo "this system's Open MPI plays no part" && exit 77; }

releases=(4.1.4 5.0.7)
prefix=$scratch/prefix
mkdir "$scratch"/{mirror,tree}
config/list-sources | xargs -d '\n' cp -p --parents -t "$scratch/tree"
# shellcheck disable=SC2016 # apt expands it
debian=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
export XDG_CACHE_HOME=$scratch/cache

for release in "${releases[@]}"; do
    succeeds curl --fail --location --output "$scratch/mirror/openmpi_$release.orig.tar.xz" \
        "${debian}pool/main/o/openmpi/openmpi_$release.orig.tar.xz"
    succeeds micromamba create --quiet --yes --prefix "$scratch/$release" --override-channels \
        --channel conda-forge "openmpi=$release" mpi4py
    succeeds env -u WERROR PATH="$scratch/$release/bin:$PATH" "$scratch/tree/config/install" \
        --prefix="$prefix" --mirror="$scratch/mirror"
    output_has "$release, of $scratch/$release/bin/mpicc"
    [[ $release == 4.* ]] || output_has "$scratch/$release/lib/libpmix.so"
done
rm -rf "$scratch/tree" "$XDG_CACHE_HOME"

for release in "${releases[@]}"; do (
    PATH=$scratch/$release/bin:$prefix/bin:$PATH
    job=(-n 2 --oversubscribe --mca btl "self,vader" python packaging/conda/served_by.py)
    succeeds orielrun --version
    output_has "for Open MPI $release"
    succeeds orielrun "${job[@]}"
    output_is_from_oriel
    eval "$(MODULEPATH=$prefix/share/modules/modulefiles modulecmd bash load oriel)"
    succeeds mpirun "${job[@]}"
    output_is_from_oriel
); done
