#!/usr/bin/env bash
# Sets `newest_ucx` to a directory that has conda-forge's UCX 1.22 and no other library, for
# LD_LIBRARY_PATH. It is installed on first use. Without micromamba the test is skipped.
# shellcheck disable=SC2034,SC2154 # the variables are the test's

ucx_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/oriel/ucx-1.22
if ! command -v micromamba >/dev/null; then
    echo 'micromamba, which would install UCX 1.22, is missing'
    exit 77
fi
mkdir -p "${ucx_prefix%/*}"
{
    flock 9
    [[ -x $ucx_prefix/bin/ucx_info ]] || micromamba create -qy -p "$ucx_prefix" -c conda-forge ucx=1.22
} 9>"$ucx_prefix.lock"
newest_ucx=$scratch/ucx
mkdir "$newest_ucx"
ln -s "$ucx_prefix"/lib/{ucx,libuc[mpst].so.0} "$newest_ucx"
