#!/usr/bin/env bash
# Oriel builds from Open MPI's source for an installation that has no internal headers.
# needs: all test/tools/served_by
# full: 2400
source test/tools/installed.bash

[[ $MPICC == /usr/bin/* ]] || { echo "only Debian's Open MPI has a source to fetch" && exit 77; }
source="$scratch/open mpi"
succeeds config/fetch-ompi-headers --whole-source "$source"

# The same Open MPI, with only the headers that it installs by default.
site=$scratch/site
mkdir -p "$site"/{bin,include} "$scratch/tree/build"
read -r include _ < <("$MPICC" --showme:incdirs)
cp "$include"/mpi*.h "$site/include"
cat >"$site/bin/mpicc" <<MPICC
#!/bin/sh
[ "\$1" = --showme:incdirs ] && echo $site/include || exec $MPICC "\$@"
MPICC
chmod +x "$site/bin/mpicc"
ln -s "$MPIRUN" "$site/bin/mpirun"
ln -s /usr/bin/ompi_info "$site/bin"

config/list-sources | xargs -d '\n' cp -p --parents -t "$scratch/tree"
cd "$scratch/tree/build"
succeeds ../autogen.pl
fails ../configure --with-ompi="$site"
output_has --with-ompi-source=PATH
succeeds ../configure --with-ompi="$site" --with-ompi-source="$source" --prefix="$scratch/prefix"
succeeds make -j 2 install
! grep -rqF "$include" --include='*.Po' . || fail "the build used the installed headers"
succeeds find "$source" -newer "$site/bin/mpicc"
output_is ''

cd /
rm -rf "$source" "$scratch/tree"
installation_works "$scratch/prefix"
succeeds "$scratch/prefix/bin/orielrun" --check
