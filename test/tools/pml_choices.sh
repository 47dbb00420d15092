#!/usr/bin/env bash
# Oriel reaches other hosts through the BTLs when pml ob1 never starts, and when it starts and loses.
# needs: all test/mpi/fence test/mpi/passive_target test/tools/served_by
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

export OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any UCX_TLS=tcp,self
export OMPI_MCA_btl=self,vader,tcp

# across PML ARGUMENT...: the osc is selected by its public name.
across() {
    succeeds test/hosts "$orielrun" --mca osc rdma --mca pml "$1" --mca pml_base_verbose 10 \
        -x UCX_TLS -x ORIEL_TEST_ROUTE=hosts-ucx "${@:2}"
    output_has 'component ucx selected'
}

for pml in ucx ^cm; do
    across "$pml" -n 3 -H nodea:2,nodeb:1 "$build/test/mpi/fence"
    across "$pml" --progress-thread -n 2 -H nodea,nodeb "$build/test/mpi/passive_target"
done
output_has 'component ob1 not selected / finalized'

eval "$("$orielrun" --env)"
succeeds env OMPI_MCA_pml=ucx "$served_by"
output_has 'served by Oriel'
