#!/usr/bin/env bash
# Open MPI's own osc rdma works over btl strict, which shows that it is a fair BTL.
# needs: all strict-checks
source test/tools/strict.bash

# Within a node the component uses the BTL's atomics only for single elements, when told to.
stock=(--timeout 60 -n 3 --mca osc rdma --mca osc_rdma_btls strict)
for flavor in create dynamic; do
    succeeds "$MPIRUN" "${stock[@]}" --mca osc_rdma_acc_single_intrinsic 1 "$checks/stock" "$flavor"
done

# Between nodes its locks go through the BTL too. Its dynamic windows cannot be tried there: in 4.1.4
# an origin waits for a lock on the target's region list that it holds itself.
if ! test/hosts true; then
    echo 'cannot make test hosts; that needs root'
    exit 77
fi
for flavor in create allocate; do
    HOSTS_SHARE_PIDS=1 succeeds test/hosts "$MPIRUN" "${stock[@]}" -H nodea,nodeb,nodec \
        --mca btl self,tcp,strict "$checks/stock" "$flavor"
done
