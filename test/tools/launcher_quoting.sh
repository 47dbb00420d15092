#!/usr/bin/env bash
# A path reaches orielrun and the module file as text, whatever characters it has.
# needs: all
source test/tools/common.bash

# shellcheck disable=SC2016 # none of it may be expanded
odd='a&b|c'\''d "e" $(touch ran) `touch ran` \1 #f [g] {h @OSC_NAME@ %s é'$'\t\n''i'
cd "$scratch"
mkdir -p "$odd/bin" build
ln -s "$MPICC" "$odd/bin/mpicc"
printf '#!/bin/sh\necho odd mpirun >&2\nexec %s "$@"\n' "$MPIRUN" >"$odd/bin/mpirun"
chmod +x "$odd/bin/mpirun"

cd build
succeeds "$(realpath --relative-to=. "$root")/configure" --with-ompi="$scratch/$odd" --without-ucx \
    ${ompi_source:+"--with-ompi-source=$ompi_source"}
succeeds flock "$root" make bin/orielrun test/tools/served_by
ln -s "$build/lib" lib
succeeds bin/orielrun -n 1 test/tools/served_by
output_is $'odd mpirun\nserved by Oriel'

# Once that mpirun is gone, the one in PATH serves.
mkdir path
ln -s "$MPIRUN" path/mpirun
rm "$scratch/$odd/bin/mpirun"
succeeds env "PATH=$PWD/path:$PATH" bin/orielrun -n 1 test/tools/served_by
output_is 'served by Oriel'

# The way from the launcher to the components.
ln -s "$build/lib/oriel" "bin/$odd"
"$root/ompi/tools/orielrun/write_launcher" "$odd" >bin/other
succeeds bash bin/other --env
output_has "='$build/lib/oriel:"

# loaded VARIABLE BINDIR COMPONENTS
loaded() (
    "$root/ompi/tools/orielrun/write_modulefile" "$2" "$3" >oriel
    eval "$(modulecmd bash load "$PWD/oriel")"
    printenv "$1"
)
variable=OMPI_MCA_opal_mca_base_component_path
plain=${odd//[\$\`\"\\$'\n']/}
succeeds loaded PATH "/${odd%$'\n'*}" /lib
output_has "/${odd%$'\n'*}:"
OMPI_MCA_mca_base_component_path=$scratch:/absent succeeds loaded $variable /bin "/$plain"
output_is "/$plain:$scratch:SYSTEM_DEFAULT:USER_DEFAULT"
fails loaded $variable /bin /a:b
output_has 'has a colon'
if $SETTINGS_PASS_A_SHELL; then
    fails loaded $variable /bin "/$odd"
    output_has 'to a shell on other hosts'
fi
succeeds find "$scratch" -name ran
output_is ''
