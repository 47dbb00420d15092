#!/usr/bin/env bash
# make distcheck passes, and its tarball has every file and installs on its own.
# needs: all test/tools/served_by
# full: 1800
source test/tools/installed.bash

# From a copy with a new file, which no list names.
tree=$scratch/tree
mkdir -p "$tree/build"
config/list-sources | xargs -d '\n' cp -p --parents -t "$tree"
echo new >"$tree/docs/new.md"
cd "$tree/build"
succeeds ../autogen.pl
succeeds ../configure "${same_host[@]}"
succeeds env -u ORIEL_BUILD_DIR make -j 2 distcheck
output_has 'ready for distribution'

unpacked="$scratch/un packed"
mkdir "$unpacked"
tar -xf oriel-*.tar.gz -C "$unpacked" --strip-components=1
succeeds diff <(../config/list-sources | sort) <("$unpacked/config/list-sources" | sort)
rm -rf "$tree"

# A tarball needs no Autotools.
cd "$unpacked"
succeeds ./configure "${same_host[@]}" --prefix="$scratch/my prefix"
succeeds make -j 2 install ACLOCAL=false AUTOCONF=false AUTOMAKE=false
cd /
rm -rf "$unpacked"
installation_works "$scratch/my prefix"
