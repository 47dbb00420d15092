#!/usr/bin/env bash
# rcache oriel as a BTL sees it, and its benchmark.
# needs: all test/rcache/interface test/bench/rcache_hit test/gpu/libcuda.so.1
source test/tools/common.bash

alone=("$orielrun" -n 1 --mca pml ob1 --mca btl self)

succeeds "${alone[@]}" "$build/test/rcache/interface" gpu "$build/test/gpu/libcuda.so.1"
output_is ''
succeeds "${alone[@]}" --mca rcache_oriel_monitor userfaultfd --mca rcache_oriel_print_stats 1 \
    "$build/test/rcache/interface"
output_has 'hits=10 misses=5 evictions=3 invalidations=1'
succeeds "${alone[@]}" --mca mpi_leave_pinned 0 "$build/test/rcache/interface" eager
succeeds "${alone[@]}" --mca rcache_oriel_print_stats 1 "$build/test/rcache/interface" displaced
output_lacks monitor=hooks

succeeds "${alone[@]}" "$build/test/bench/rcache_hit" 1000
output_has 'rcache_hit 100000 random'
