#!/usr/bin/env bash
# An installation works on its own: with another libdir, moved, and through a link.
# needs: all test/tools/served_by
source test/tools/common.bash

make_in_prefix() {
    flock "$root" make -C "$build" "$1" prefix="$scratch/prefix" libdir="$scratch/prefix/lib/arch"
}

succeeds make_in_prefix install
moved="$scratch/moved here"
cp -a "$scratch/prefix" "$moved"
succeeds make_in_prefix uninstall
succeeds find "$scratch/prefix" -type f
output_is ''

components=$moved/lib/arch/oriel
[[ -f $components/help-osc-rdma.txt ]] || fail "the help text is not beside the component"
[[ ! -e $components/mca_btl_strict.so ]] || fail "btl strict is for tests only"
succeeds ldd "$components/mca_osc_$OSC_NAME.so" "$components/mca_mpool_oriel.so"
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
