#!/usr/bin/env bash
# The README's command runs every example, and the hash table under the stock component too.
# needs: all examples/hash_table examples/linked_list examples/work_stealing examples/halo_exchange
source test/tools/common.bash

succeeds examples/run 1000
output_has $'hash_table, under Oriel:\n    window served by Oriel'
output_has '2 ranks, 1000 attached entries each, every look-up correct'
output_has "Open MPI $OMPI_VERSION's own osc/rdma:"$'\n    '
output_has '2 ranks, 10000 nodes each, every node correct'
output_has '724 solutions for 10 queens'
output_has '2 by 1 tiles, 200 steps, every cell correct'

fails examples/run no_such_example
output_has 'NAME is one of: hash_table '
fails examples/run work_stealing 17
output_has 'usage: work_stealing'

# Failure of the stock component is reported; failure of Oriel is an error. The wrapper around each
# rank fails where Oriel is in the component path, or where it is not.
fail_where() {
    cat >"$scratch/wrapper" <<WRAPPER
#!/bin/sh
[ $1 "\$(printenv OMPI_MCA_opal_mca_base_component_path | grep lib/oriel)" ] && exit 3
exec "\$@"
WRAPPER
    chmod +x "$scratch/wrapper"
}
export "$MPIRUN_WRAPPER_VARIABLE=$scratch/wrapper"

fail_where -z
succeeds examples/run hash_table 10
output_has 'failed with exit status 3'

fail_where -n
fails examples/run hash_table 10
output_has failed
