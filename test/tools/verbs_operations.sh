#!/usr/bin/env bash
# Every operation and epoch on Soft-RoCE, and GPU memory on stand-ins.
# needs: all verbs-checks test/mpi/operations test/mpi/pscw
# full: 1500
source test/tools/verbs.bash

sends 1000 job "$build/test/mpi/operations"
sends 100 job "$build/test/mpi/pscw"
sends 1000 job "$build/test/verbs/gpu"

# Nobody names it, and it still comes before btl ucp. pml ucx shares the device with it, and
# has patched libc first.
unset OMPI_MCA_btl
sends 1000 job --mca btl ^ofi,uct,openib --mca btl_base_verbose 10 --mca pml ucx \
    --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any -x UCX_TLS=rc_verbs,ud_verbs,self \
    "$build/test/verbs/memory" remap sends
output_has 'btl verbs: chose rxe0:1'
output_lacks 'init of component ucp returned success'
