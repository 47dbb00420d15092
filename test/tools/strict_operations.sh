#!/usr/bin/env bash
# btl strict computes the right results, and is as unhelpful as its parameters say.
# needs: all strict-checks
source test/tools/strict.bash

succeeds scenario operations results
succeeds scenario operations atomic_among_themselves
succeeds scenario operations lost_cpu_update

export OMPI_MCA_btl_strict_refuse_percent=0
succeeds scenario operations lands_unattended

export OMPI_MCA_btl_strict_thread=0
succeeds scenario operations late
succeeds scenario operations reordered ordered=0
succeeds scenario operations early early_completion=2 local_registration_threshold=8
succeeds scenario operations flush_without_callbacks flush_callbacks=0
succeeds scenario operations turned_down put_limit=64 get_limit=128 put_alignment=4 \
    get_alignment=8 local_registration_threshold=8 queue_depth=3

for name in order scatter_lists; do
    succeeds scenario extensions $name local_registration_threshold=16 reorder_percent=50
done
succeeds scenario extensions no_more_order
succeeds scenario extensions round_trips

fails scenario operations results get_alignment=3
output_has 'btl_strict_get_alignment must be 0 or a power of two'
