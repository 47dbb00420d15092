#!/usr/bin/env bash
# The benchmarks build and check their data; a million regions take at most 100 bytes each.
# needs: all test/bench/floor test/bench/yardstick test/bench/region_bytes
source test/tools/common.bash

succeeds "$orielrun" -n 2 "$build/test/bench/yardstick" put_burst dynamic alloc_mem
output_has 'put_burst '

for order in shuffled ascending descending; do
    succeeds "$orielrun" -n 1 "$build/test/bench/region_bytes" 1000000 "$order"
    [[ $output =~ ^region_bytes\ ([0-9]+) ]] || fail "no figure in: $output"
    ((BASH_REMATCH[1] > 0 && BASH_REMATCH[1] < 100)) || fail "$order: $output"
done

# A failed cell is a word.
succeeds test/bench/compare workloads --peers '' threads_fetch_add lock:dynamic:alloc_mem:3 \
    no_op idle_flush:create:malloc:3 alloc_free:dynamic:alloc_mem ping_pong hash_table:dynamic:malloc:100
(($(grep -Ec '^\| [a-z_:0-9]+ \| [0-9.]+ \| - \| (-|[0-9.]+) \| - \|$' <<<"$output") == 7)) \
    || fail "not seven figures in:" "$output"
