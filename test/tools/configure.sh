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

# The first mpicc in PATH is taken, even if Debian's comes later.
fails env PATH="$scratch/fake/bin:$PATH" "$configure"
output_has 'Open MPI 3.1.6 is not supported'

fake_mpicc "exec $MPICC \"\$@\""
refuses 'found no mpirun'
ln -s "$MPIRUN" fake/bin/mpirun

# A header that is found first and does not compile stands for a missing one.
cases=('hwloc.h hwloc' 'ompi_config.h the internal headers')
! $CALLS_PMIX || cases+=('pmix.h PMIx')
for case in "${cases[@]}"; do
    rm -rf broken && mkdir broken
    echo '#error' >"broken/${case%% *}"
    refuses "cannot build with ${case#* }" CPPFLAGS="-I$scratch/broken"
done

# The headers of PMIx must be of the series that Open MPI loads.
if $CALLS_PMIX; then
    mkdir -p pmix/include
    touch pmix/include/pmix.h
    echo '#define PMIX_VERSION_MAJOR @pmixmajor@' >pmix/include/pmix_version.h.in
    printf 'major=3\nminor=2\nrelease=1\n' >pmix/VERSION
    refuses 'is no source of PMIx' --with-pmix-source="$scratch/pmix"
fi

# A source tree must be of the same release.
refuses 'is no source tree of Open MPI' --with-ompi-source="$scratch/broken"
mkdir -p source/opal
printf 'major=3\nminor=1\nrelease=6\n' >source/VERSION
refuses "holds Open MPI 3.1.6, but" --with-ompi-source="$scratch/source"

# Headers that compile, but are of another configuration. The source's path may hold anything.
source="$scratch/it's the \$ource"
mkdir -p "$source/opal" other
[[ -z $ompi_source ]] || cp -R "$ompi_source/opal" "$source"
IFS=. read -r major minor release <<<"$OMPI_VERSION"
printf 'major=%s\nminor=%s\nrelease=%s\n' "$major" "$minor" "$release" >"$source/VERSION"
printf '%s\n' '#include_next <ompi_config.h>' '#undef OPAL_MAX_OBJECT_NAME' \
    '#define OPAL_MAX_OBJECT_NAME 128' >other/ompi_config.h
refuses 'the headers are not of this installation' --with-ompi-source="$source" \
    CPPFLAGS="-I$scratch/other"
output_has 'whose ompi_datatype_t has'

if [[ -n $ompi_source && -n $UNINSTALLED_HEADERS ]]; then
    refuses --with-ompi-source=PATH
fi
