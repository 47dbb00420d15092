#!/usr/bin/env bash
# config/bootstrap works on a clean copy, twice at once, and follows the sources.
source test/tools/common.bash

tree="$scratch/a tree"
mkdir "$tree"
config/list-sources | xargs -d '\n' cp --parents -t "$tree"
bootstrap=$tree/config/bootstrap
unset ORIEL_BUILD_DIR WERROR
export ORIEL_OMPI=${MPICC%/bin/*} ORIEL_OMPI_SOURCE=$ompi_source
cd /

# A test must install nothing.
: >"$tree/config/packages"

"$bootstrap" bin/orielrun >"$scratch/other.log" 2>&1 &
other=$!
succeeds "$bootstrap" bin/orielrun
wait "$other" || fail "the second bootstrap failed" "$(<"$scratch/other.log")"
[[ -x $tree/build/bin/orielrun ]] || fail "no build/bin/orielrun"

succeeds "$bootstrap" bin/orielrun
output_is ''

# A new source is found. Its warning is no error for a user, but stays one for the tests.
added=opal/mca/mpool/oriel/added
echo 'int has_no_prototype(void) { return 0; }' >"$tree/$added.c"
succeeds "$bootstrap" "$added.o"
output_has '[-Wmissing-prototypes]'
grep -q "$added.c" "$tree/build/Makefile" || fail "the new source is in no component"
fails "$bootstrap" --tests "$added.o"
output_has '[-Werror=missing-prototypes]'
