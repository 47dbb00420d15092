#!/usr/bin/env bash
# A clone installs into a user's home, and that works with the clone gone.
# needs: all test/tools/served_by
# full: 900
source test/tools/installed.bash

command -v git >/dev/null || { echo "git is missing" && exit 77; }

# A repository of the tree as it is now, committed or not.
origin=$scratch/origin clone="$scratch/my clone"
mkdir "$origin"
config/list-sources | xargs -d '\n' cp -p --parents -t "$origin"
succeeds git -C "$origin" init
succeeds git -C "$origin" add --all
succeeds git -C "$origin" -c user.name=test -c user.email=test@localhost commit --message=Test
succeeds git clone "file://$origin" "$clone"

home="$scratch/my home"
cd "$clone"
unset ORIEL_BUILD_DIR
succeeds env ORIEL_OMPI="${MPICC%/bin/*}" ORIEL_OMPI_SOURCE="$ompi_source" config/bootstrap
succeeds make -C build install prefix="$home/.local"
succeeds git status --porcelain
output_is ''
cd /
rm -rf "$origin" "$clone"
installation_works "$home/.local"
