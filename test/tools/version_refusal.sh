#!/usr/bin/env bash
# Under another release of Open MPI, each component refuses to load and says why.
# needs: all test/tools/served_by
source test/tools/common.bash

echo 'const char opal_version_string[] = "9.8.7";' >"$scratch/version.c"
"$MPICC" -shared -fPIC -o "$scratch/version.so" "$scratch/version.c"

fails "$orielrun" -n 1 -x LD_PRELOAD="$scratch/version.so" "$served_by"
for component in 'osc rdma' 'mpool oriel' 'rcache oriel'; do
    output_has "not loading $component: it was built for Open MPI $OMPI_VERSION"
done
output_has 'this is Open MPI 9.8.7'
output_lacks 'served by'
output_lacks 'Signal:'
