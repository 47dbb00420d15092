#!/usr/bin/env bash
# When btl uct and btl ofi are passed over. The devices are mocks in sysfs.
# needs: all test/ucp/btl_hazard
source test/tools/common.bash

if ! unshare --mount true 2>/dev/null; then
    echo 'cannot mock sysfs; that needs root'
    exit 77
fi

eval "$("$orielrun" --env)"
export OMPI_MCA_btl=self OMPI_MCA_pml=ob1 OMPI_MCA_mtl=^ofi
limited=(prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)

# verdict TEXT DEVICE BTL [WRAPPER...]
verdict() {
    # shellcheck disable=SC2016 # for the inner shell
    succeeds unshare --mount sh -ec 'mount -t tmpfs tmpfs /sys/class
        mkdir -p "/sys/class/$0" /sys/class/net/lo; exec "$@"' "$2" \
        "${@:4}" "$MPIRUN" -n 1 "$build/test/ucp/btl_hazard" "$3" ${library:+"$library"}
    output_has "$1"
}

library=''
verdict 'ulimit -l' infiniband/mock0 ofi "${limited[@]}"
verdict 'ulimit -l' infiniband/mock0 uct "${limited[@]}"
verdict safe infiniband ofi "${limited[@]}" env OMPI_MCA_mpi_leave_pinned=0
verdict safe cxi/mock0 ofi
verdict FI_MR_CACHE_MAX_COUNT cxi/mock0 ofi env OMPI_MCA_rcache_oriel_monitor=userfaultfd
verdict FI_MR_CACHE_MAX_COUNT cxi/mock0 ofi env OMPI_MCA_mpi_leave_pinned=0
verdict safe cxi/mock0 ofi env OMPI_MCA_mpi_leave_pinned=0 FI_MR_CACHE_MAX_COUNT=0

# The rest needs a process that may pin any amount.
release=$(pkg-config --modversion ucx 2>/dev/null) || exit 0
prlimit --memlock=0 python3 -c 'import ctypes; exit(ctypes.CDLL(None).mlockall(2) != 0)' \
    || [[ $(ulimit -l) == unlimited ]] || exit 0
library=libuct.so.0
if [[ $release == 1.1[345].* ]]; then
    verdict UCX_IB_REG_METHODS infiniband/mock0 uct
    export UCX_IB_REG_METHODS=direct
fi
verdict safe infiniband/mock0 uct
