#!/usr/bin/env bash
# The audit names the lines behind a finding, folds repeats, fails the job on request, and names
# the locks of a deadlock.
# needs: all
source test/tools/common.bash

source=test/tools/audit_cases.c
program=$scratch/cases
"$MPICC" -g -O0 -o "$program" "$source"
run=("$orielrun" --bind-to none --oversubscribe -n 2)

# is_line OFFSET WHAT: the site is that of the call which the source marks with that comment.
is_line() {
    local line
    line=$(grep -n -F "/* $2 */" "$source")
    [[ $(addr2line -e "$program" "$1") =~ \.c:${line%%:*}($|\ ) ]] \
        || fail "the site '$2' is not line $line:" "$output"
}

# names_lines WHAT...: `output` has each of those sites.
names_lines() {
    local what
    for what; do
        [[ $output =~ "    $what at cases+"(0x[0-9a-f]+) ]] || fail "no site '$what' in:" "$output"
        is_line "${BASH_REMATCH[1]}" "$what"
    done
}

exits_with() {
    local status=0
    output=$("${@:2}" 2>&1) || status=$?
    ((status == $1)) || fail "status $status instead of $1: ${*:2}" "$output"
}

exits_with 1 "${run[@]}" --audit=fail "$program" change
names_lines issued noticed
[[ $(grep -c 'written before MPI_Win_flush' <<<"$output") == 1 ]] || fail "not folded:" "$output"
output_has 'window "w", rank 1: and 99 more'
output_has "rank 1 exits with status 1"
output_lacks "rank 0 exits with status 1"
output_has "rank 1 ran its exit handler"

exits_with 7 "${run[@]}" --mca osc_rdma_audit_fail 1 "$program" free 7
output_has "memory freed before its window: window (unnamed), rank 0 (1 in MPI_COMM_WORLD): 8 bytes"
names_lines created freed

exits_with 0 "${run[@]}" --audit=FAIL "$program" leave
names_lines attached

fails "$orielrun" --audit=always -n 1 true
output_has "--audit= takes only 'fail', not 'always'"

# deadlocks ARGUMENT...: the job never ends by itself.
deadlocks() {
    : >"$scratch/log"
    timeout 60 "${run[@]}" --audit --mca osc_rdma_audit_lock_seconds 1 "$@" >"$scratch/log" 2>&1 &
    local job=$!
    while (($(grep -c 'and holds' "$scratch/log") < 2)) && kill -0 "$job"; do
        sleep 0.1
    done
    output=$(grep -A2 'and holds' "$scratch/log") || fail "no deadlock in:" "$(<"$scratch/log")"
    kill "$job"
    wait "$job" || true
}

names_deadlock() {
    local rank
    deadlocks "$@" "$program" deadlock
    for rank in 0 1; do
        output_has "possible deadlock: window \"w\", rank $rank: has waited 1 s for a shared lock on \
rank $((1 - rank)) of window \"w\", and holds an exclusive lock on rank $rank of window \"w\""$'\n'
    done
    names_lines "last lock taken" waiting
}

names_deadlock
names_deadlock --mca osc_rdma_link message --mca btl self,vader

deadlocks "$program" cross
lock='an exclusive lock on rank 0 of the window made at cases\+(0x[0-9a-f]+)'
cycle="rank 1: has waited 1 s for $lock, and holds $lock"
[[ $output =~ $cycle ]] || fail "no cycle:" "$output"
sites=("${BASH_REMATCH[@]:1}")
is_line "${sites[0]}" "window 0"
is_line "${sites[1]}" "window 1"
