#!/usr/bin/env bash
# The operations on GPU memory that Oriel knows only through the host's accelerator framework.
# needs: all test/mpi/device_operations test/mpi/device_memory test/mpi/device_misuse test/gpu/mca_accelerator_standin.so
# shellcheck source=test/tools/common.bash
source test/tools/common.bash

component=$build/test/gpu/mca_accelerator_standin.so
if ! grep -q mca_accelerator_standin_component "$component"; then
    echo "this Open MPI has no accelerator framework"
    exit 77
fi

only_components_in "$build/lib/oriel:${component%/*}"
# The framework has no IPC, so the test expects the mailbox where CUDA's driver would map.
succeeds "$MPIRUN" -n 2 --bind-to none --oversubscribe -x ORIEL_TEST_ROUTE=direct \
    -x ORIEL_TEST_NO_IPC=1 --mca osc "$OSC_NAME" --mca btl self,sm --mca accelerator standin \
    "$build/test/mpi/device_operations"

# It too must get past the bounds of pinned memory.
succeeds "$MPIRUN" -n 2 --bind-to none --oversubscribe -x ORIEL_TEST_ROUTE=direct \
    --mca osc "$OSC_NAME" --mca btl self,sm --mca accelerator standin \
    "$build/test/mpi/device_memory" pinned

# Memory without an identity could be served by a stale registration, so no NIC is given it.
succeeds "$MPIRUN" -n 2 --bind-to none --oversubscribe -x ORIEL_TEST_ROUTE=strict \
    -x STANDIN_NO_BUFFER_IDS=1 --mca osc "$OSC_NAME" --mca btl self,sm,strict \
    --mca osc_rdma_link nic --mca btl_strict_gpu 1 --mca accelerator standin \
    "$build/test/mpi/device_misuse" unserved
