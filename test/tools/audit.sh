#!/usr/bin/env bash
# The audit reports exactly the mistakes that a program makes, and none in correct programs.
# needs: all test/tools/audited test/mpi/operations test/mpi/derived_types test/mpi/flush
source test/tools/common.bash

run=("$orielrun" --bind-to none --oversubscribe -n 2)

# finds_all ARGUMENT...: the program prints what it expects.
finds_all() {
    "${run[@]}" --audit "$@" >"$scratch/expected" 2>"$scratch/printed" ||
        fail "failed: $*" "$(<"$scratch/printed")"
    (($(wc -l <"$scratch/expected") == 34)) || fail "the program stopped early: $*"
    diff <(sort "$scratch/expected") <(grep -v '^    ' "$scratch/printed" | sort) >&2 ||
        fail "wrong findings: $*"
}

audited=$build/test/tools/audited

# The audit must not hand this library's blocks to the C library's free.
"$MPICC" -shared -fPIC -fno-builtin -Wl,-z,lazy -o "$scratch/own_allocator.so" -x c - <<'C'
#include <stdbool.h>
static char pool[64], *returned;
void free(void *block) { returned = block; }
bool frees_its_own(void) { free(pool + 1); return returned == pool + 1; }
C
finds_all "$audited" library "$scratch/own_allocator.so"
finds_all --mca mpool_oriel_enable 0 "$audited" no-pool
finds_all --mca osc_rdma_link message --mca btl self,vader "$audited"

# Other ways to import free: by a fixed address, and through slots that are read-only.
for flags in "-fno-pie -no-pie" "-fno-plt -Wl,-z,now,-z,relro"; do
    # shellcheck disable=SC2086 # several flags
    "$MPICC" -D_GNU_SOURCE -O2 $flags -o "$scratch/audited" test/tools/audited.c
    finds_all "$scratch/audited"
done

succeeds "${run[@]}" "$audited"
[[ $(grep -c 'Oriel audit' <<<"$output") == 34 ]] || fail "an audit that is off spoke:" "$output"

for program in operations derived_types flush; do
    succeeds "${run[@]}" --audit "$build/test/mpi/$program"
    output_lacks "Oriel audit"
done
