#!/usr/bin/env bash
# configure says what is wrong with an Open MPI that it cannot use.
source test/tools/common.bash

cd "$scratch"
configure=$(realpath --relative-to=. "$root")/configure

# fake_mpicc SCRIPT: an installation in $scratch/fake whose mpicc runs SCRIPT.
fake_mpicc() {
    mkdir -p fake/bin
    printf '#!/bin/sh\n%s\n' "$1" >fake/bin/mpicc
    chmod +x fake/bin/mpicc
}

refuses() {
    fails "$configure" --with-ompi="$scratch/fake" "${@:2}"
    output_has "$1"
}

refuses "found no mpicc in $scratch/fake/bin"

fake_mpicc 'exit 1'
refuses "is not Open MPI's"

fake_mpicc 'echo "mpicc: Open MPI 3.1.6 (Language: C)"'
refuses 'Open MPI 3.1.6 is not supported'

fake_mpicc "exec $MPICC \"\$@\""
refuses 'found no mpirun'
ln -s "$MPIRUN" fake/bin/mpirun

# A header that is found first and does not compile stands for a missing one.
for case in 'pmix.h PMIx' 'hwloc.h hwloc' 'ompi_config.h the internal headers'; do
    rm -rf broken && mkdir broken
    echo '#error' >"broken/${case%% *}"
    refuses "cannot build with ${case#* }" CPPFLAGS="-I$scratch/broken"
done

# A source tree must be of the same release.
refuses 'is no source tree of Open MPI' --with-ompi-source="$scratch/broken"
mkdir -p source/opal
printf 'major=3\nminor=1\nrelease=6\n' >source/VERSION
refuses "holds Open MPI 3.1.6, but" --with-ompi-source="$scratch/source"

if [[ -n $ompi_source && -n $UNINSTALLED_HEADERS ]]; then
    refuses --with-ompi-source=DIR
fi
