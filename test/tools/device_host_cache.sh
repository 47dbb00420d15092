#!/usr/bin/env bash
# Buffers are known to be host memory, with Open MPI's memory hooks and without, until they go.
# needs: test/gpu/host_cache
# shellcheck source=test/tools/common.bash
source test/tools/common.bash

program=("$build/test/gpu/host_cache" "$build/test/gpu/libcuda.so.1" libBrokenLocale.so.1)
succeeds "${program[@]}" hooks
succeeds env OMPI_MCA_mpi_leave_pinned=0 "${program[@]}" no-hooks
succeeds env OMPI_MCA_memory=^patcher "${program[@]}" no-hooks
