#!/usr/bin/env bash
# No monitor yields a stale registration, and one that is unavailable falls back to the next.
# needs: all test/rcache/releases
source test/tools/common.bash

releases=$build/test/rcache/releases
export PLUGIN=$scratch/plugin.so
"$MPICC" -shared -fPIC -x c -o "$PLUGIN" - <<<'char data[1 << 20];'

# under MONITOR MPIRUN_ARGUMENT...
under() {
    succeeds "$orielrun" -n 1 --mca pml ob1 --mca btl self --mca rcache_oriel_print_stats 1 "${@:2}"
    output_has "monitor=$1 "
}

# The host's hooks report whatever the monitor is, so the others are tested without them.
no_hooks=(--mca memory ^patcher)

under hooks "$releases" hooks
under none "${no_hooks[@]}" --mca rcache_oriel_monitor none "$releases" none
under none "${no_hooks[@]}" "$releases" none forbid_userfaultfd

if ! "$releases" has_userfaultfd; then
    echo "this system has no userfaultfd; the other monitors passed"
    exit 77
fi
under userfaultfd "${no_hooks[@]}" "$releases" userfaultfd
under userfaultfd --mca rcache_oriel_monitor userfaultfd "$releases" userfaultfd
