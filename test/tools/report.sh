#!/usr/bin/env bash
# The report adds up all ranks and windows, and gives the advice that their counters justify.
# needs: all test/tools/reported
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe)
reported=$build/test/tools/reported
check=(python3 -B "$root/test/tools/report_json.py")
cd "$scratch"

succeeds "${run[@]}" -n 2 --report "$reported" variety
output_is 'Oriel report: 2 ranks, 9 windows
  "halo": 200 operations, 200 KiB, 8% direct, 92% mailbox; up to 2 regions on a rank
    92% of the bytes went to malloc memory on the same node: use orielrun --shared-heap, or MPI_Alloc_mem
  "churn": 200 operations, 1600 B, 100% direct; up to 1 region on a rank
    99% of the operations followed a detach, and had to find their region again: keep memory attached and reuse it
  "scattered": 200 operations, 1600 B, 100% direct; up to 100 regions on a rank
    100% of the operations had to search a region table: attach fewer, larger regions
  "never freed": 80 operations, 640 B, 100% direct
  "late": 60 operations, 480 B, 100% direct
  "without rank 0": 20 operations, 160 B, 100% direct
  "%n\"\\\u000a\u001b[2J\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\u009bé\ufffd\ufffd": 8 operations, 64 B, 100% direct
  unnamed (2 windows): 6 operations, 48 B, 100% direct'

# The program leaves its first directory.
succeeds "${run[@]}" -n 5 --mca osc_rdma_report_file 'a b.json' "$reported" variety
output_is ""
"${check[@]}" variety 'a b.json'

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
only_ranks 134 --mca pmix_base_async_modex 1 --mca pmix_base_collect_data 0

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
output_is $'Oriel report: 2 ranks, 1 window\n  "counter": 200 operations, 1600 B, 100% rdma'

if "$root/test/hosts" true 2>/dev/null; then
    succeeds "$root/test/hosts" "$orielrun" --report -n 2 -H nodeb,nodec --mca btl self,tcp \
        "$reported" counter
    output_has "use orielrun --progress-thread"
fi
