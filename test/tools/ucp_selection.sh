#!/usr/bin/env bash
# When btl ucp comes up, and what it says when it cannot work.
# needs: all test/tools/loads_ucx test/bench/yardstick
source test/tools/common.bash

skip() {
    echo "$1"
    exit 77
}

[[ -f $build/lib/oriel/mca_btl_ucp.so ]] || skip 'built without UCX'
unshare --mount true 2>/dev/null || skip 'cannot mock sysfs; that needs root'

export UCX_TLS=tcp,self UCX_NET_DEVICES=lo OMPI_MCA_pml=ob1
job=("$orielrun" -n 1 --mca btl_base_verbose 10)
program=$build/test/tools/loads_ucx
up='init of component ucp returned success'

# with_devices NAME COMMAND...: the kernel seems to have that RDMA device, or none for ''.
with_devices() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec 'mount -t tmpfs tmpfs /sys/class
        mkdir -p "/sys/class/infiniband/$0" /sys/class/net/lo; exec "$@"' "$@"
}

succeeds with_devices '' "${job[@]}" --mca btl ^tcp,ofi,uct,openib "$program"
output_has 'the kernel has no RDMA device'
# Open MPI 5 may itself be linked to UCX.
without_ucp=$("$orielrun" -n 1 --mca btl self "$program")
output_has "$without_ucp"

succeeds with_devices mock0 "${job[@]}" --mca btl ^tcp,ofi,uct,openib "$program"
output_has 'UCX has no RDMA transport'
output_lacks "$up"

succeeds "${job[@]}" --mca btl ^tcp,uct,openib --mca opal_common_ofi_provider_include sockets \
    "$program"
output_has 'btl ofi does RDMA'

succeeds "${job[@]}" --mca btl self,ucp "$program"
output_has "$up"
output_has 'UCX is loaded'
output_has 'a computing target is not served'
output_lacks 'invalid configuration'

for setting in key_size=249 max_keys=0; do
    succeeds env "OMPI_MCA_btl_ucp_$setting" "${job[@]}" --mca btl self,ucp "$program"
    output_has 'btl_ucp_key_size must be at most 248'
    output_lacks "$up"
done

puts=(-n 2 --mca btl 'self,vader,ucp' --mca osc_rdma_link nic "$build/test/bench/yardstick" put8)
succeeds "$orielrun" --mca btl_ucp_key_size 248 "${puts[@]}"
fails "$orielrun" --mca btl_ucp_key_size 4 "${puts[@]}"
output_has 'btl_ucp_key_size is 4'
fails env -u UCX_NET_DEVICES UCX_TLS=self "$orielrun" "${puts[@]}"
output_has 'btl ucp cannot reach a peer'
