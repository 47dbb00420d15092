#!/usr/bin/env bash
# The reduction kernels, as built and by clang: each uses whole vectors and gives the right results,
# and the widest that the processor runs are chosen.
# needs: all
source test/tools/common.bash

processor_has() {
    local flag
    for flag; do
        grep -qw "$flag" /proc/cpuinfo || return
    done
}

sets=baseline
processor_has avx2 && sets+=$'\navx2'
processor_has avx512{f,bw,dq,vl} && sets+=$'\navx512'

compile=(clang -std=c11 -D_GNU_SOURCE -I. -O3 -Wall -Wextra -Werror)
succeeds "${compile[@]}" -c -o "$scratch/clang.o" ompi/mca/osc/rdma/datatype/reduce.c
succeeds "${compile[@]}" -c -o "$scratch/results.o" test/kernels/results.c

for kernels in "$build/ompi/mca/osc/rdma/datatype/osc-reduce.o" "$scratch/clang.o"; do
    succeeds cc -o "$scratch/results" "$scratch/results.o" "$kernels" \
        "$build/ompi/mca/osc/rdma/datatype/osc-copy.o"
    succeeds "$scratch/results"
    output_is "$sets"

    [[ $(uname -m) == x86_64 ]] || continue
    for set in avx2 avx512; do
        succeeds test/kernels/not_vectorized "$set" < <(objdump -d "$kernels")
        output_is ''
    done
done
echo "ran: ${sets//$'\n'/ }"
