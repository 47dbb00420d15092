#!/usr/bin/env bash
# Builds for two Open MPIs share a prefix, and the launcher and the module pick the one in PATH.
# The second is this one behind another mpirun; install_conda_forge.sh has real ones.
# needs: all test/tools/served_by
# shellcheck disable=SC2030,SC2031 # each check has a PATH of its own
source test/tools/common.bash

prefix="$scratch/my prefix"
for name in second unknown; do
    mkdir -p "$scratch/$name/bin"
    printf '#!/bin/sh\necho %s\nexec %q "$@"\n' "$name" "$MPIRUN" >"$scratch/$name/bin/mpirun"
    chmod +x "$scratch/$name/bin/mpirun"
done
mkdir -p "$scratch/first/bin"
ln -s "$MPIRUN" "$scratch/first/bin/mpirun"

# A build directory that has the same components, which make must take as they are.
other=$scratch/build
mkdir -p "$other"/{bin,lib}
cp -a "$build/lib/oriel" "$other/lib"
cp "$build/Makefile" "$other"
sed "s|^MPIRUN=.*|MPIRUN=$scratch/second/bin/mpirun|" "$build/host.env" >"$other/host.env"
rm "$other/lib/oriel/built-for"
sed -i '/^include .*\.Po/d' "$other/Makefile"
ln -s "$root" "$scratch/source"
as_they_are=(-o Makefile -o config.status -o host.env -o all -o all-am)
for file in "$other"/lib/oriel/*; do
    as_they_are+=(-o "${file#"$other/"}")
done
make_first() { flock "$root" make -C "$build" prefix="$prefix" "$@"; }
make_second() {
    make -C "$other" "${as_they_are[@]}" AM_MAKEFLAGS="${as_they_are[*]}" srcdir=../source \
        prefix="$prefix" "$@"
}

# picks OMPI FOLDER
picks() (
    PATH=$scratch/$1/bin:$PATH
    succeeds "$prefix/bin/orielrun" --env
    output_has "'$2:"
    eval "$(MODULEPATH=$prefix/share/modules/modulefiles modulecmd bash load oriel)"
    succeeds printenv OMPI_MCA_opal_mca_base_component_path
    output_is "$2:SYSTEM_DEFAULT:USER_DEFAULT"
)

succeeds make_first install
succeeds make_second install
succeeds make_second install
first=$prefix/lib/oriel
second=$(echo "$first"/openmpi-*)
picks first "$first"
picks second "$second"
succeeds make_first install
picks second "$second"

for name in second unknown; do
    succeeds env PATH="$scratch/$name/bin:$PATH" "$prefix/bin/orielrun" -n 1 "$served_by"
    output_is "$name"$'\nserved by Oriel'
done

# Another MPI's mpirun is passed over.
printf '#!/bin/sh\necho HYDRA\n' >"$scratch/unknown/bin/mpirun"
succeeds env PATH="$scratch/unknown/bin:$PATH" "$prefix/bin/orielrun" -n 1 "$served_by"
output_is 'served by Oriel'

# Each is removed alone, and what they share goes with the last.
succeeds make_first uninstall
[[ -f $prefix/share/man/man1/orielrun.1 && -f $prefix/share/doc/oriel/README.md ]] \
    || fail "the manual is gone"
picks second "$second"
picks first "$second"
succeeds make_second uninstall
succeeds find "$prefix" -type f -o -name 'oriel*'
output_is ''
