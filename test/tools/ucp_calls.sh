#!/usr/bin/env bash
# btl ucp under threads with many atomics under way, and a flush while another peer is absent.
# needs: all test/ucp/calls
source test/tools/common.bash

if [[ ! -f $build/lib/oriel/mca_btl_ucp.so ]]; then
    echo 'built without UCX'
    exit 77
fi

export UCX_TLS=tcp,self UCX_NET_DEVICES=lo
succeeds "$orielrun" -n 2 --mca pml ob1 --mca btl self,vader,ucp "$build/test/ucp/calls" threads absent
output_is $'threads passed\nabsent passed'
