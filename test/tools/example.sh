#!/usr/bin/env bash
# The README's example prints both results.
# needs: all examples/hash_table
source test/tools/common.bash

succeeds examples/run 1000
output_has $'Oriel:\n    window served by Oriel'
output_has '2 ranks, 1000 attached entries each, every look-up correct'
output_has "Open MPI $OMPI_VERSION's own osc/rdma:"$'\n    '

# Failure of the stock component is reported; failure of Oriel is an error. The wrapper around each
# rank fails where Oriel is in the component path, or where it is not.
fail_where() {
    cat >"$scratch/wrapper" <<WRAPPER
#!/bin/sh
[ $1 "\$(printenv OMPI_MCA_mca_base_component_path | grep lib/oriel)" ] && exit 3
exec "\$@"
WRAPPER
    chmod +x "$scratch/wrapper"
}
export "$MPIRUN_WRAPPER_VARIABLE=$scratch/wrapper"

fail_where -z
succeeds examples/run 10
output_has 'failed with exit status 3'

fail_where -n
fails examples/run 10
output_has failed
