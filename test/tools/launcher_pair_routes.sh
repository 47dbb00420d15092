#!/usr/bin/env bash
# orielrun --check on two hosts: several BTLs, routes that hang or fail, and other ways to name hosts.
# needs: all
# full: 400
source test/tools/launcher_pair.bash

if [[ -f $build/lib/oriel/mca_btl_ucp.so ]]; then
    export UCX_TLS=tcp,self
    succeeds "${check[@]}" --host=nodeb -H nodea --mca btl self,tcp,strict,ucp
    says "ok messages right data; a computing target is not served $figures"
    says 'ok btl strict right data; a computing target is served'
    says "ok btl ucp right data; a computing target is not served $figures"

    succeeds "${check[@]}" -H nodea,nodeb --mca btl self,tcp,ucp --mca btl_ucp_key_size 4
    says 'missing btl ucp not usable.* cause: .*btl_ucp_key_size is 4'

    succeeds "$orielrun" --check --mca btl self,vader,ucp
    says 'missing RDMA it is emulated: a computing target is not served'
fi

printf 'nodea slots=4\nnodeb slots=4\n' >"$scratch/hostfile"
succeeds "${check[@]}" --hostfile "$scratch/hostfile" --progress-thread --mca btl self,tcp
says 'ok nodes nodea accesses nodeb'
says 'ok messages right data; a computing target is served'
says 'missing RDMA no BTL'

"$MPICC" -shared -fPIC -o "$scratch/faulty_put.so" test/tools/faulty_put.c
fails "${check[@]}" -H nodea,nodeb --timeout 15 --mca btl self,tcp,strict \
    -x "LD_PRELOAD=$scratch/faulty_put.so" -x FAULT_message=abort -x FAULT_nic=hang
says 'FAILED messages ended with status [0-9]+ in puts, gets and atomics cause: Error: the adapter'
says 'FAILED btl strict did not end in 15 s; it was in puts, gets and atomics'

fails "${check[@]}" -H nodea,absent --timeout 15
says 'FAILED nodes'

succeeds "${check[@]}" -H nodeb
says 'ok direct'

succeeds "${check[@]}" -H nodea,localhost
says 'missing nodes both ranks are on nodea.* ok direct'
