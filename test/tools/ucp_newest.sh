#!/usr/bin/env bash
# btl ucp on UCX 1.22, whose protocols differ from those of the system's release.
# needs: all test/ucp/calls test/tools/loads_ucx test/mpi/operations test/mpi/locks test/mpi/threads
# full: 900
source test/tools/common.bash

if [[ ! -f $build/lib/oriel/mca_btl_ucp.so ]] || ! test/hosts true 2>/dev/null; then
    echo 'this needs a build with UCX, and root'
    exit 77
fi
source test/ucp/newest_ucx.bash
export LD_LIBRARY_PATH=$newest_ucx OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp,ucp

# The BTL overrides the second, and leaves out the shared-memory transports.
UCX_TLS=tcp,self,sm UCX_PROTO_ENABLE=n UCX_NET_DEVICES=lo succeeds "$orielrun" -n 2 \
    --mca btl_base_verbose 10 "$build/test/ucp/calls" threads absent
[[ $output =~ UCX\ 1\.22\.[0-9]+,\ with\ the\ transports\ self,tcp$'\n' ]] || fail "$output"
output_has 'absent passed'

export UCX_TLS=tcp,self
for program in operations locks threads; do
    succeeds test/hosts "$orielrun" -H nodea,nodeb -x LD_LIBRARY_PATH -x UCX_TLS \
        -x ORIEL_TEST_ROUTE=ucp "$build/test/mpi/$program"
    output_lacks 'UCX '
done
