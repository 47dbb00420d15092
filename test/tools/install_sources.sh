#!/usr/bin/env bash
# config/fetch-source takes a tarball from a mirror, checks it and keeps it. config/install names
# what is wrong with its options. Every call has a mirror, so none leaves this machine.
source test/tools/common.bash

cd "$scratch"
export XDG_CACHE_HOME="$scratch/my cache" ORIEL_MIRROR="$scratch/a mirror"
mkdir config "$ORIEL_MIRROR" empty pmix-1.2.3
cp "$root/config/fetch-source" config
echo source >pmix-1.2.3/file
tarball=$ORIEL_MIRROR/pmix_1.2.3.orig.tar.xz
tar -cf "$tarball" pmix-1.2.3
(cd "$ORIEL_MIRROR" && sha256sum -- *) >config/checksums

fails config/fetch-source pmix 1.2.4
output_has 'could not be checked'
ORIEL_MIRROR=$scratch/empty fails config/fetch-source pmix 1.2.3
output_has "cannot get $scratch/empty/pmix_1.2.3.orig.tar.xz"

mkdir altered
{ cat "$tarball" && echo; } >"altered/${tarball##*/}"
ORIEL_MIRROR=$scratch/altered fails config/fetch-source pmix 1.2.3
output_has 'damaged or altered'
fails config/fetch-source --unpack pmix-1.2.3/file
output_has 'cannot unpack'
succeeds find "$XDG_CACHE_HOME/oriel/sources" -mindepth 1
output_is ''

# has_source ARGUMENT...
has_source() {
    local tree
    tree=$(config/fetch-source "$@")
    [[ $(<"$tree/file") == source ]] || fail "$tree is not the source"
}
has_source pmix 1.2.3
ORIEL_MIRROR=$scratch/empty has_source pmix 1.2.3
rm -r "$XDG_CACHE_HOME"
has_source --unpack "$tarball"
if command -v curl >/dev/null; then
    rm -r "$XDG_CACHE_HOME"
    ORIEL_MIRROR=file://${ORIEL_MIRROR// /%20}/ has_source pmix 1.2.3
fi

refuses() {
    fails "$root/config/install" "${@:2}"
    output_has "$1"
}
refuses '--prefix needs a value' --prefix
refuses "--jobs takes a number, not 'many'" --jobs many
refuses "'/opt' is no option" /opt
refuses "cannot write to $tarball/prefix" --prefix="$tarball/prefix"
