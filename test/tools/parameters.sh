#!/usr/bin/env bash
# ompi_info shows every parameter, the stock component's among them, and bad values are named.
# needs: all test/tools/served_by
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe -n 2)
listing=$(
    eval "$("$orielrun" --env)"
    unset OMPI_MCA_osc
    "${MPIRUN%/*}/ompi_info" --param all all --level 9 --parsable
)

# describes KIND GROUP NAME...
describes() {
    local name
    for name in "${@:3}"; do
        name=mca:${2/_/:}:$1:$2_$name
        grep -q "^$name:help:....." <<<"$listing" || fail "ompi_info has no help for $name"
        [[ $1 == pvar ]] || grep -q "^$name:level:[1-9]" <<<"$listing" || fail "$name has no level"
    done
}

stock=(no_locks acc_single_intrinsic acc_use_amo buffer_size max_attach priority locking_mode btls
    mtls backing_directory network_max_amo minimum_memory_alignment)
describes param osc_rdma "${stock[@]}" link allow_unattached progress_thread progress_interval cma \
    subscribers report report_file audit audit_fail audit_lock_seconds strict check_memory gpu \
    xpmem xpmem_limit
describes param mpool_oriel enable priority retention page_size numa fork_copy use_malloc
describes param rcache_oriel replace_grdma monitor max_count max_bytes chunk_size print_stats
describes pvar osc_rdma put_retry_count get_retry_count direct_bytes regions_peak
describes pvar mpool_oriel bytes

# As the manual has it.
for component in osc_rdma mpool_oriel rcache_oriel; do
    output=$(eval "$("$orielrun" --env)" &&
        "${MPIRUN%/*}/ompi_info" --param "${component%_*}" "${component#*_}" --level 9 --parsable)
    [[ $output == *"$(grep "^mca:${component/_/:}:param:.*:help:" <<<"$listing" | tail -n 1)"* ]] ||
        fail "ompi_info --param ${component/_/ } shows only:" "$output"
done

mca() {
    settings=()
    for setting; do
        settings+=(--mca "${setting%%=*}" "${setting#*=}")
    done
}

mca osc_rdma_{no_locks=false,acc_single_intrinsic=1,acc_use_amo=0,buffer_size=1M,max_attach=1024} \
    osc_rdma_{priority=0x70,locking_mode=on_demand,btls=openib,mtls=psm2,network_max_amo=8} \
    osc_rdma_{backing_directory=/missing,minimum_memory_alignment=8KB} \
    rcache_oriel_max_bytes=-1 mpool_hugepage_{priority=10,page_size=1G}
succeeds "${run[@]}" "${settings[@]}" "$served_by"
output_is_from_oriel

bad=(osc_rdma_{link=fast,locking_mode=none,cma=perhaps,audit=perhaps,priority=high}
    osc_rdma_{subscribers=65,progress_interval=5ms,max_attach=-3,minimum_memory_alignment=48}
    mpool_oriel_{retention=-5,numa=far,priority=top,page_size=3000}
    rcache_oriel_{max_count=99999999999999999999,chunk_size=large,monitor=eyes})
mca "${bad[@]}"
succeeds "${run[@]}" "${settings[@]}" "$served_by"
for setting in "${bad[@]}"; do
    output_has "ignoring ${setting%%=*}: "
done
output_has "served by Oriel"

mkdir "$scratch/.openmpi"
echo "osc_rdma_subscribers = many" >"$scratch/.openmpi/mca-params.conf"
succeeds env HOME="$scratch" "${run[@]}" "$served_by"
output_has 'Oriel: ignoring osc_rdma_subscribers: "many" is not a whole number up to 64.'
