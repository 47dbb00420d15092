#!/usr/bin/env bash
# The shared heap under limits, and beside other allocators, preloads, checkers, gdb, the audit and the
# registration cache's monitors.
# needs: all test/tools/heap_user test/tools/audited test/rcache/releases
# full: 600
source test/tools/shared_heap.bash

stays_private() {
    local reason=$1
    shift
    succeeds "${run[@]}" --report "$@" node protections
    routes_are 0 4
    output_has "$reason"
}

build_user() {
    succeeds "$MPICC" -D_GNU_SOURCE -g -pthread -o "$scratch/user" test/tools/heap_user.c "$@"
}

succeeds "$MPICC" -shared -fPIC -o "$scratch/tell.so" -x c - <<'C'
#include <mpi.h>
#include <stdio.h>
int MPI_Finalize(void) { puts("preloaded"); return PMPI_Finalize(); }
C
succeeds "${run[@]}" -x "LD_PRELOAD=$scratch/tell.so" "$user" node children
routes_are 4 0
output_has preloaded
output_has "preloads: $scratch/tell.so"$'\n'

# An I/O profiler, which keeps its records in the heap. A child's calls must not reach its parent's.
succeeds "$MPICC" -shared -fPIC -D_GNU_SOURCE -o "$scratch/profiler.so" -x c - <<'C'
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
static pid_t *last_caller;
int close(int fd)
{
    last_caller = last_caller ? last_caller : calloc(1, sizeof *last_caller);
    if (*last_caller != 0 && *last_caller != getpid() && *last_caller != getppid()) {
        abort();
    }
    *last_caller = getpid();
    return ((int (*)(int)) dlsym(RTLD_NEXT, "close"))(fd);
}
C
succeeds "${run[@]}" -x "LD_PRELOAD=$scratch/profiler.so" "$user" protections node
routes_are 4 0

succeeds "$orielrun" --shared-heap -n 1 "$user" memory habits address-space
output_is ''
succeeds "${run[@]}" --report "$user" scarcity
output_has 'last of rank 0: direct'
output_has 'beyond of rank 0: private'
output_has 'ran out of segments'

stays_private 'its own malloc' -x LD_PRELOAD=libjemalloc.so.2 "$user"
build_user -ljemalloc
stays_private 'its own malloc' "$scratch/user"
# PMIx 5 would map its shared store at a fixed address, which TSan does not allow.
for sanitizer in address thread; do
    build_user "-fsanitize=$sanitizer"
    PMIX_MCA_gds='hash' stays_private 'a sanitizer' -x ASAN_OPTIONS=detect_leaks=0 \
        -x TSAN_OPTIONS=report_bugs=0 setarch -R "$scratch/user"
done
succeeds "${run[@]}" valgrind -q --undef-value-errors=no "$user" node
routes_are 0 4

build_user -fno-pie -no-pie -Wl,-z,norelro -mcmodel="$([[ $(uname -m) == x86_64 ]] && echo medium || echo small)"
succeeds "${run[@]}" "$scratch/user" windows forks
routes_are 40 0

# gdb, on the process and on the core file that the kernel writes.
build_user
show=(-ex 'print *before_init' -ex 'print initialized[0]')
succeeds "$orielrun" --shared-heap -n 1 gdb -q -batch -ex run "${show[@]}" \
    -ex 'info proc mappings' --args "$scratch/user" crash
output_has '= 4711'
output_has '= 4712'
output_has memfd:oriel
if [[ $(</proc/sys/kernel/core_pattern) == core ]] && ulimit -c unlimited; then
    fails env -C "$scratch" "$orielrun" --shared-heap -n 1 ./user crash
    succeeds gdb -q -batch "${show[@]}" "$scratch/user" "$scratch"/core*
    output_has '= 4711'
    output_has '= 4712'
fi

"${run[@]}" --audit "$build/test/tools/audited" >"$scratch/expected" 2>"$scratch/printed" \
    || fail "$(<"$scratch/printed")"
diff <(sort "$scratch/expected") <(grep -v '^    ' "$scratch/printed" | sort) >&2 \
    || fail "wrong findings"

releases=$build/test/rcache/releases
for monitor in hooks none userfaultfd; do
    [[ $monitor != userfaultfd ]] || "$releases" has_userfaultfd || continue
    succeeds "$orielrun" --shared-heap -n 1 --mca pml ob1 --mca btl self \
        --mca memory "$([[ $monitor == hooks ]] || echo ^)patcher" --mca rcache_oriel_print_stats 1 \
        --mca rcache_oriel_monitor "$monitor" "$releases" "$monitor" shared_heap
    output_has "monitor=$monitor "
done

succeeds flock "$root" make -C "$build" install prefix="$scratch/prefix"
module() {
    eval "$(MODULEPATH=$scratch/prefix/share/modules/modulefiles modulecmd bash "$@")"
}
module load oriel oriel-shared-heap
succeeds "$MPIRUN" -n 2 "$user" node
routes_are 4 0
module unload oriel-shared-heap
succeeds "$MPIRUN" -n 2 "$user" node
routes_are 0 4
