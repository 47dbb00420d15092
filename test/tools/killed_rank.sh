#!/usr/bin/env bash
# A job ends when a rank that others are waiting for is killed, and leaves no process, file or
# segment behind.
# needs: all test/tools/doomed_rank
source test/tools/common.bash

# With a /dev/shm, System V objects and processes of its own, whatever is there is this job's.
isolated=(unshare --mount --ipc --pid --mount-proc --fork --kill-child)
if (($$ != 1)); then
    "${isolated[@]}" true || { echo 'namespaces need root' && exit 77; }
    exec "${isolated[@]}" "$0"
fi
mount -t tmpfs tmpfs /dev/shm

killed() {
    fails timeout --foreground 120 "$orielrun" --bind-to none --oversubscribe -n 2 "${@:2}" \
        "$build/test/tools/doomed_rank" "$1"
    output_has 'dying while awaited'
    output_has 'signal 9'
    ! pgrep --list-full --runstates R,S,D doomed_rank || fail 'a rank is still there'
    # The host's own BTL may leave its files.
    succeeds find /dev/shm "$scratch" \( -type f -o -name 'oriel.*' -type s \) \
        ! -name 'vader_segment.*' ! -name 'sm_segment.*'
    output_is ''
    succeeds tail -n +2 /proc/sysvipc/shm
    output_is ''
}

killed lock
killed table
killed apart
killed lock --mca osc_rdma_link message
