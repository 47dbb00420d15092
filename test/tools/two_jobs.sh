#!/usr/bin/env bash
# Two jobs use windows on one host at the same time, and neither disturbs the other.
# needs: all test/mpi/side_by_side
source test/tools/common.bash

# Each has session files of its own, since two mpiruns can race to make a common folder.
job() {
    mkdir "$scratch/session$1"
    TMPDIR=$scratch/session$1 "$orielrun" --bind-to none --oversubscribe -n 2 \
        "$build/test/mpi/side_by_side" "$scratch/$1" "$scratch/$2"
}

job first second &
job second first || fail 'the second job failed'
wait $! || fail 'the first job failed'
