#!/usr/bin/env bash
# AddressSanitizer finds a program's mistakes with MPI_Alloc_mem memory, under an ordinary Oriel.
# needs: all
source test/tools/common.bash

# Its shadow memory collides with the mappings of a kernel that randomizes many address bits.
run=(setarch --addr-no-randomize)
"${run[@]}" true || run=()
run+=("$orielrun" --bind-to none --oversubscribe)
# Open MPI leaks, and each mistake is to be reported.
export ASAN_OPTIONS=detect_leaks=0:intercept_tls_get_addr=0:halt_on_error=0:suppress_equal_pcs=0
compile=("$MPICC" -g -fsanitize=address -fsanitize-recover=address test/tools/checked.c)
mistakes=({small,large,hinted}_{overrun,freed})

reports_are() {
    [[ $(grep -c "^SUMMARY: .*: $2 .* in make_mistake" <<<"$output") == "$1" ]] ||
        fail "expected $1 reports of $2 in:" "$output"
}

succeeds "${compile[@]}" -o "$scratch/dynamic"
succeeds "${compile[@]}" -static-libasan -o "$scratch/static"
for program in dynamic static; do
    succeeds "${run[@]}" -n 1 "$scratch/$program" "${mistakes[@]}"
    output_has "served by Oriel"
    reports_are 3 heap-buffer-overflow
    reports_are 3 heap-use-after-free
done

succeeds "${run[@]}" -n 2 "$scratch/dynamic"
output_is_from_oriel

# An RDMA BTL's rcache turns on Open MPI's memory hooks, which would crash GCC 14's sanitizers.
# Without PIE, a program that takes a function's address has a stub, which hides the sanitizer's.
echo '#include <sys/mman.h>
void *address(void) { return munmap; }' >"$scratch/stub.c"
succeeds "${compile[@]}" -fno-pie -no-pie "$scratch/stub.c" -o "$scratch/stub"
for btl in strict ucp; do
    [[ -f $build/lib/oriel/mca_btl_$btl.so ]] || continue
    for program in dynamic static stub; do
        UCX_TLS=tcp,self UCX_NET_DEVICES=lo succeeds "${run[@]}" -n 2 --mca pml ob1 \
            --mca btl "self,vader,$btl" --mca osc_rdma_link nic "$scratch/$program"
        output_is_from_oriel
    done
done

# In the pool it sees nothing.
succeeds "${run[@]}" -n 1 --mca mpool_oriel_use_malloc 0 "$scratch/dynamic" "${mistakes[@]}"
output_is "served by Oriel"
