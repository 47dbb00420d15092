#!/usr/bin/env bash
# Sourced by the tests of btl verbs, which it starts again inside test/guest.
source test/tools/common.bash

if [[ ! -f $build/lib/oriel/mca_btl_verbs.so ]]; then
    echo 'built without libibverbs'
    exit 77
fi
[[ -v ORIEL_IN_GUEST ]] || exec test/guest "$0"

# Under emulation, merely loading the other components takes seconds.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp,verbs OMPI_MCA_btl_tcp_if_include=wire
export ORIEL_TEST_ROUTE=verbs ORIEL_TEST_BTL=verbs

packets() {
    cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
}

# job ARGUMENT...: one rank on each of two hosts. With `memlock`, in KiB, that limit binds them.
job() {
    local limit=()
    [[ ! -v memlock ]] || limit=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock
        prlimit "--memlock=$((memlock << 10))")
    timeout 400 "${limit[@]}" "$orielrun" -H nodea,nodeb -x TMPDIR -x ORIEL_TEST_ROUTE \
        -x ORIEL_TEST_BTL "$@"
}

# sends COUNT COMMAND...: it succeeds, and the device sends at least that many packets.
sends() {
    local before
    before=$(packets)
    succeeds "${@:2}"
    (($(packets) - before >= $1)) || fail "only $(($(packets) - before)) packets: ${*:2}" "$output"
}
