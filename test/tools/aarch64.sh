#!/usr/bin/env bash
# Everything builds for AArch64 without a warning, the reductions use NEON, and under qemu-user
# kernels, unit tests and MPI jobs give the right results. The emulator keeps x86-64's memory order,
# so a missing barrier does not show; nor does it free a segment's pages, which the heap tests check.
# needs: all
# full: 1200
[[ -n ${AARCH64_OMPI-} ]] || exec test/aarch64 "$0"
source test/tools/common.bash

units=(test/asan/{ring,proc,region_table_model})
mkdir -p "$build/aarch64"
cd "$build/aarch64"
[[ -f Makefile ]] || succeeds "$(realpath --relative-to=. "$root")/configure" --with-ucx \
    --host=aarch64-linux-gnu CC=aarch64-cc "--with-ompi=$AARCH64_OMPI" \
    ${ompi_source:+"--with-ompi-source=$(realpath --relative-to=. "$ompi_source")"}
succeeds make -j2 WERROR=-Werror asan_flags= all "${units[@]}" test/mpi/reductions \
    examples/{hash_table,work_stealing,halo_exchange}

kernels=ompi/mca/osc/rdma/datatype/osc-reduce.o
succeeds "$root/test/kernels/not_vectorized" neon < <(aarch64-linux-gnu-objdump -d "$kernels")
output_is $'prod_64\nprod_64_row' # NEON has no such instruction
succeeds aarch64-cc -O2 -I"$root" -o "$scratch/results" "$root/test/kernels/results.c" "$kernels" \
    ompi/mca/osc/rdma/datatype/osc-copy.o
succeeds aarch64-run "$scratch/results"
output_is baseline

for unit in "${units[@]}"; do
    succeeds aarch64-run "$unit"
done

# PMIx's shared-memory store crashes a rank of another architecture than its launcher's.
export PMIX_MCA_gds=hash
job=(bin/orielrun --oversubscribe --bind-to none -n 2 --mca pml ob1 --mca btl 'self,vader')
succeeds "${job[@]}" -x ORIEL_TEST_ROUTE=direct aarch64-run test/mpi/reductions
for example in 'hash_table 200 malloc' 'work_stealing 7' 'halo_exchange 10'; do
    for link in auto message; do
        # shellcheck disable=SC2086 # a list of words
        succeeds "${job[@]}" --mca osc_rdma_link "$link" aarch64-run examples/$example
        output_has 'window served by Oriel'
        output_has ' correct'
    done
done
