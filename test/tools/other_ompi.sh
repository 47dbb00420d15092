#!/usr/bin/env bash
# Under another Open MPI, a job runs on that one's components and gets one warning. A preloaded
# library disguises the host here; other_ompi_real.sh has real ones.
# needs: all test/tools/all_flavors
source test/tools/other_ompi.bash

# disguise NAME CODE
disguise() {
    "$MPICC" -shared -fPIC -o "$scratch/$1.so" -x c - <<<"$2"
}
disguise release 'const char opal_version_string[] = "9.8.7";'
disguise cuda '#include <stdbool.h>
    extern bool opal_built_with_cuda_support;
    __attribute__((constructor)) void flip(void) { opal_built_with_cuda_support ^= 1; }'
disguise debug '#include <stddef.h>
    extern struct { void *a[4]; int b[2]; void *c[2]; size_t size; } ompi_win_t_class;
    __attribute__((constructor)) void grow(void) { ompi_win_t_class.size += 64; }'

program=$build/test/tools/all_flavors
job=(-n 3 -x "LD_PRELOAD=$scratch/release.so" "$program")
cause="for Open MPI $OMPI_VERSION, not 9.8.7"

succeeds with_module "$MPIRUN" -n 2 "$program"
output_is '4 windows by Oriel, 0 by the host'

steps_aside "$cause" "$orielrun" --report "${job[@]}"
steps_aside "$cause" in_environment "$MPIRUN" --mca osc rdma "${job[@]}" tools-first
steps_aside "$cause" with_module "$MPIRUN" "${job[@]}"
steps_aside 'ompi_win_t has' "$orielrun" -n 2 -x "LD_PRELOAD=$scratch/debug.so" "$program"
steps_aside CUDA "$orielrun" -n 2 --mca opal_cuda_support 0 -x "LD_PRELOAD=$scratch/cuda.so" "$program"

# A job may name Oriel's other components, or leave them all out.
ucp=
[[ ! -f $build/lib/oriel/mca_btl_ucp.so ]] || ucp=,ucp
steps_aside "$cause" "$orielrun" --mca btl "self,vader$ucp" --mca mpool oriel "${job[@]}"
steps_aside "$cause" "$orielrun" --mca btl self,vader --mca mpool ^oriel --mca rcache ^oriel "${job[@]}"

# Any other choice of osc stands, and the user's parameter file has its say again.
verbose=(--mca osc_base_verbose 10 "${job[@]}")
succeeds "$orielrun" --mca osc sm,rdma "${verbose[@]}"
output_has 'component sm'
output_lacks 'component monitoring'
mkdir "$scratch/.openmpi"
echo 'osc = sm,rdma' >"$scratch/.openmpi/mca-params.conf"
succeeds env "HOME=$scratch" "$orielrun" "${verbose[@]}"
output_has 'component sm'
output_lacks 'component monitoring'

# Python opens the host privately.
python=(/usr/bin/python3 -c 'from mpi4py import MPI
print("oriel_version" in MPI.Win.Allocate_shared(8).Get_info())')
if [[ $MPICC == /usr/bin/* ]]; then
    succeeds "$orielrun" -n 1 "${python[@]}"
    output_is True
fi
