#!/usr/bin/env bash
# Pinning on Soft-RoCE: stale pages, read-only memory, a computing target, and ulimit -l.
# needs: all verbs-checks
# full: 1500
source test/tools/verbs.bash

memory=$build/test/verbs/memory

memlock=8192 sends 10000 job "$memory" idle computing read_only_target remap fork evict \
    pool read_only_origin
output_is ''
sends 1000 job --mca rcache_oriel_monitor userfaultfd "$memory" raw_remap

before=$(packets)
ORIEL_TEST_ROUTE=hosts memlock=64 succeeds job "$memory" by_messages
(($(packets) == before)) || fail 'packets were sent with 64 KiB to lock'
(($(grep -c 'ulimit -l' <<<"$output") == 1)) || fail 'expected one warning of ulimit -l in:' "$output"
