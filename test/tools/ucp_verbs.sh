#!/usr/bin/env bash
# btl ucp on Soft-RoCE: stale pages, read-only memory, eviction, small limits and emulated atomics.
# Then orielrun --check between two hosts there, and the BTL's calls again on UCX 1.22.
# needs: all test/ucp/calls test/tools/loads_ucx test/tools/put_rounds test/verbs/memory
# full: 1200
source test/tools/common.bash

if [[ ! -f $build/lib/oriel/mca_btl_ucp.so ]]; then
    echo 'built without UCX'
    exit 77
fi

# on_verbs [LIBRARY_PATH]
on_verbs() {
    local status=0
    output=$(test/guest test/ucp/on_verbs "$build" "$@" 2>&1) || status=$?
    if ((status != 0)); then
        echo "$output"
        exit "$status"
    fi
    output_has $'remap passed\nread_only passed\nevict passed\nthreads passed\nabsent passed'
    output_has 'the adapter carried them'
    output_lacks 'UCX  ERROR'
}

on_verbs
output_has 'stays down: UCX would emulate atomics'
output_has 'ulimit -l is 8192 KiB'
output_has 'ulimit -l is 64 KiB'
output_has 'ok       btl ucp        right data; a computing target is not served'
if [[ -f $build/lib/oriel/mca_btl_verbs.so ]]; then
    output_has 'ok       btl verbs      right data; a computing target is served'
fi

source test/ucp/newest_ucx.bash
# Open MPI 5 would load the system's libibverbs first, which is too old for this UCX.
ln -s "$ucx_prefix"/lib/lib{{ibverbs,mlx5,efa,rdmacm}.so.1,nl{,-route}-3.so.200} "$newest_ucx"
on_verbs "$newest_ucx"
