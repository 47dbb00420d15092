#!/usr/bin/env bash
# The report adds up all ranks and windows, and gives the advice that their counters justify.
# needs: all test/tools/reported
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe)
reported=$build/test/tools/reported
check=(python3 -B "$root/test/tools/report_json.py")
cd "$scratch"

# Drops what differs from run to run.
without_times() {
    output=$(sed -E '/of the time went/d; s/[0-9]+\.[0-9]+/T/g; s/on rank [0-9]+/on rank R/
        s/\+0x[0-9a-f]+/+X/' <<<"$output")
}

times='  time from MPI_Init to MPI_Finalize: T s
    T% in one-sided operations (from T% to T% on rank R)
    T% waiting in synchronization (from T% to T% on rank R)
    T% making and freeing windows, attaching and detaching (from T% to T% on rank R)'

succeeds "${run[@]}" -n 2 --report "$reported" variety
without_times
output_is 'Oriel report: 2 ranks, 9 windows
'"$times"'
  "halo": 200 operations, 200 KiB, T% of the time; bytes: 8% direct, 92% mailbox; up to 2 regions on a rank
    92% of the bytes went to malloc memory on the same node: use orielrun --shared-heap, or MPI_Alloc_mem
  "churn": 200 operations, 1600 B, T% of the time; bytes: 100% on oneself; up to 1 region on a rank
    99% of the operations followed a detach, and had to find their region again: keep memory attached and reuse it
  "scattered": 200 operations, 1600 B, T% of the time; bytes: 100% on oneself; up to 100 regions on a rank
    100% of the operations had to search a region table: attach fewer, larger regions
  "never freed": 80 operations, 640 B, T% of the time; bytes: 100% direct
  "late": 60 operations, 480 B, T% of the time; bytes: 100% direct
  "without rank 0": 20 operations, 160 B, T% of the time; bytes: 100% on oneself
  "%n\"\\\u000a\u001b[2J\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\u009bé\ufffd\ufffd": 8 operations, 64 B, T% of the time; bytes: 100% direct
  MPI_Win_allocate of 1024 B at reported+X (2 windows): 6 operations, 48 B, T% of the time; bytes: 100% direct'

# The program leaves its first directory.
succeeds "${run[@]}" -n 5 --mca osc_rdma_report_file 'a b.json' "$reported" variety
output_is ""
"${check[@]}" variety 'a b.json'

succeeds "${run[@]}" -n 2 --report=unnamed.json "$reported" unnamed
"${check[@]}" unnamed unnamed.json
succeeds "${run[@]}" -n 1 --report --audit "$reported" unnamed
[[ $output =~ "MPI_Win_create of 600 B to 1024 B at reported+"(0x[0-9a-f]+) ]] || fail "$output"
succeeds addr2line -f -e "$reported" "${BASH_REMATCH[1]}"
output_has create_and_free

succeeds "${run[@]}" -n 2 --report "$reported" short-lived
output_has "of the time went to making and freeing windows: keep them"

succeeds "${run[@]}" -n 2 --report=late.json "$reported" late active
"${check[@]}" late late.json

succeeds "${run[@]}" -n 2 --report=many.json "$reported" many 50000
"${check[@]}" many many.json

succeeds "${run[@]}" -n 1 --mca osc_rdma_report_file missing/report.json "$reported" many 20
output_has "cannot write osc_rdma_report_file"
output_has '"step 10": 100 operations'
output_has "all others (10 windows): 10 operations"

succeeds "${run[@]}" -n 1 --report=family.json "$reported" family
"${check[@]}" family family.json family.json.*

succeeds "${run[@]}" -n 2 --report "$reported"
output_is "Oriel report: 2 ranks, 0 windows"

# Ranks that do not ask for a report keep nobody waiting.
only_ranks() {
    # shellcheck disable=SC2016 # for each rank's shell
    succeeds "${run[@]}" -n 5 "${@:2}" bash -c \
        '[[ $0 != *$OMPI_COMM_WORLD_RANK* ]] || export OMPI_MCA_osc_rdma_report=1; exec "$@"' \
        "$1" "$reported" counter
    output_has "the report covers ${#1} of 5 ranks"
    output_has "\"counter\": ${#1}00 operations"
    [[ $(grep -c 'Oriel report' <<<"$output") == 1 ]] || fail "not one report:" "$output"
}

only_ranks 03
only_ranks 134 --mca pmix_base_collect_data 0

counter_with() {
    succeeds "${run[@]}" -n 2 --report "$@" "$reported" counter
}

counter_with --mca mpool_oriel_enable 0
output_has "the pool is off"
counter_with --mca osc_rdma_link message --mca btl self,vader
output_has "100% of the bytes went by messages: leave osc_rdma_link at auto"
strict=(--mca osc_rdma_link nic --mca btl "self,vader,strict")
counter_with "${strict[@]}"
output_has "100% of the operations took a lock over RDMA"
counter_with "${strict[@]}" --mca osc_rdma_acc_single_intrinsic 1
without_times
output_is "Oriel report: 2 ranks, 1 window
$times
  \"counter\": 200 operations, 1600 B, T% of the time; bytes: 100% rdma"

by_messages() {
    succeeds "${run[@]}" -n 2 --report --mca osc_rdma_link message --mca btl self,vader "$@"
}

by_messages "$reported" late passive
output_has "use orielrun --progress-thread"
output_lacks "tiny operations"
by_messages "$reported" late active
output_has "bytes: 50% message, 50% on oneself"
by_messages "$reported" tiny often
output_has "of the time went to flushing tiny operations one by one"
by_messages "$reported" tiny seldom
output_has '"tiny": 16 operations'
output_lacks "of the time went"
succeeds "${run[@]}" -n 2 --report "$reported" tiny often
output_lacks "of the time went"

# A device serves a computing target; UCX on TCP only looks like one.
succeeds "${run[@]}" -n 2 --report "${strict[@]}" "$reported" late passive
output_has "100% rdma"
output_lacks "emulated"
output_lacks "progress-thread"
if [[ -f $build/lib/oriel/mca_btl_ucp.so ]]; then
    UCX_TLS=tcp,self UCX_NET_DEVICES=lo succeeds "${run[@]}" -n 2 --report --mca pml ob1 \
        --mca osc_rdma_link nic --mca btl self,vader,ucp "$reported" late passive
    output_has "100% rdma; RDMA is emulated, so it needs its target in MPI"
    output_has "use orielrun --progress-thread"
fi

if "$root/test/hosts" true 2>/dev/null; then
    succeeds "$root/test/hosts" "$orielrun" --report -n 2 -H nodeb,nodec --mca btl self,tcp \
        "$reported" late passive
    output_has "use orielrun --progress-thread"
fi
