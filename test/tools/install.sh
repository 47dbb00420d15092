#!/usr/bin/env bash
# An installation works on its own: with another libdir, moved, and through a link. It touches
# no file that is not Oriel's.
# needs: all test/tools/served_by
source test/tools/installed.bash

prefix="$scratch/my prefix"
make_in_prefix() {
    flock "$root" make -C "$build" prefix="$prefix" libdir="$prefix/lib/arch" "$@"
}

# The prefix is shared with a stand-in for Open MPI.
stock=$prefix/lib/arch/openmpi/mca_osc_$OSC_NAME.so
mkdir -p "${stock%/*}"
echo stock >"$stock"
for target in install uninstall; do
    fails make_in_prefix "$target" componentdir="${stock%/*}"
    output_has "$stock is not Oriel's"
done

succeeds make_in_prefix install
succeeds make_in_prefix install
moved="$scratch/moved here"
cp -a "$prefix" "$moved"
succeeds make_in_prefix uninstall
succeeds find "$prefix" -type f -o -name 'oriel*'
output_is "$stock"
[[ $(<"$stock") == stock ]] || fail "Open MPI's file has changed"

installation_works "$moved"

# The manual page has every option.
for option in $("$orielrun" --help | grep -Eo '^  (-., )?--[a-z-]+' | grep -o -- '--.*'); do
    grep -qF -- "${option//-/\\-}" "$moved/share/man/man1/orielrun.1" || fail "it lacks $option"
done

components=$moved/lib/arch/oriel
[[ -f $components/help-osc-rdma.txt ]] || fail "the help text is not beside the component"
[[ ! -e $components/mca_btl_strict.so ]] || fail "btl strict is for tests only"
succeeds ldd "$components"/*.so
output_has "$components/liboriel_common.so"
output_lacks "$build/lib"

ln -s "$moved/bin/orielrun" "$scratch/link"
succeeds "$scratch/link" --env
output_has "'$components:"
succeeds "$scratch/link" -n 2 "$served_by"
output_is_from_oriel

# The host's component must not quietly take over.
rm "$components/mca_osc_$OSC_NAME.so"
fails "$scratch/link" -n 2 "$served_by"
output_has 'components are missing'
