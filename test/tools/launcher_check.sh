#!/usr/bin/env bash
# orielrun --check finds what is there, and gives a remedy for each thing that is taken away.
# needs: all test/tools/without_calls test/xpmem/libxpmem.so.0
source test/tools/common.bash

# finds VERDICT SUBJECT [TEXT]: the text is in its line or in its remedy.
finds() {
    local lines
    lines=$(grep -EA1 "^$1 +$2 " <<<"$output") || fail "expected '$1 $2' in:" "$output"
    [[ $1 == ok || $lines == *$'\n'*' remedy: '?* ]] || fail "no remedy in:" "$lines"
    [[ $lines == *"${3-}"* ]] || fail "expected '$3' in:" "$lines"
}

mkdir "$scratch/bin"
ln -s "$MPIRUN" "$scratch/bin/mpirun"
PATH=$scratch/bin:$PATH
export LD_LIBRARY_PATH=$build/test/xpmem${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} OMPI_MCA_osc_rdma_xpmem=1

succeeds sh -c "$("$orielrun" --env); \"\$@\"" sh "$orielrun" --check --mca btl self,vader,tcp,strict
finds ok 'Open MPI' "$OMPI_VERSION, $MPIRUN"
for subject in 'plain mpirun' orielrun hooks direct CMA XPMEM RDMA 'open files'; do
    finds ok "$subject"
done
output_has ' strict'
finds ok RDMA 'a computing target is served'
if grep -Eq '^HugePages_Free: +0$' /proc/meminfo; then
    finds missing 'huge pages' vm.nr_hugepages
fi

# Root may lock any amount, unless it gives that up.
unprivileged=()
((EUID != 0)) || unprivileged=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
export XPMEM_STANDIN_NO_MODULE=1
succeeds prlimit --memlock=65536 --nofile=200 --fsize=$((1 << 32)) "${unprivileged[@]}" \
    "$build/test/tools/without_calls" "$orielrun" --check --mca btl self,vader \
    --mca memory ^patcher --mca mpool_oriel_enable 0
finds ok orielrun
finds missing 'plain mpirun' 'orielrun --env'
finds missing memlock '64 KiB'
finds missing 'open files' 'ulimit -n'
finds missing 'file size' 'ulimit -f'
finds missing userfaultfd 'allow the userfaultfd call'
finds missing hooks '--mca memory'
finds missing direct mpool_oriel_enable
finds missing CMA 'Operation not permitted'
finds missing XPMEM /dev/xpmem
finds missing messages 'have tcp'
finds missing RDMA

ln -sf /bin/true "$scratch/bin/mpirun"
fails "$orielrun" --check --mca osc sm
finds missing 'plain mpirun' "PATH has $scratch/bin/mpirun"
finds missing orielrun 'another component'

# As after an upgrade of Open MPI.
ln -s "$build/lib" "$scratch/lib"
sed "s/ompi_version='[^']*'/ompi_version=9.8.7/" "$orielrun" >"$scratch/bin/orielrun"
fails bash "$scratch/bin/orielrun" --check
finds missing 'Open MPI' "is $OMPI_VERSION; Oriel was built for 9.8.7"

fails "$orielrun" --check ./program
output_has 'starts only its own program'
fails "$orielrun" --check --env
output_has 'exclude each other'
