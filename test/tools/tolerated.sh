#!/usr/bin/env bash
# A job's tolerated mistakes get one warning. Under osc_rdma_strict or the audit they end it, and
# name their cause.
# needs: all test/cases/loose_epochs
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe -n 3)
program=$build/test/cases/loose_epochs

warns_once() {
    succeeds "$@"
    (($(grep -c 'warning: this program breaks a rule' <<<"$output") == 1)) ||
        fail "expected one warning in:" "$output"
    output_has "A request-based operation, which needs a lock, is not allowed here"
    output_has "osc_rdma_strict"
}

# aborts_with CAUSE COMMAND...
aborts_with() {
    fails "${@:2}"
    output_has "$1"
    output_lacks "warning:"
}

warns_once "${run[@]}" "$program"
if test/hosts true 2>/dev/null; then
    warns_once test/hosts "$orielrun" --bind-to none -H nodea,nodeb "$program"
fi

aborts_with "the window has no_locks set" \
    "${run[@]}" --mca osc_rdma_strict 1 "$program" shared_lock_under_no_locks
aborts_with "MPI_Win_free is not allowed here" "${run[@]}" --audit "$program" free_locked
