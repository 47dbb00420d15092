#!/usr/bin/env bash
# The examples in C are right alone, and on several ranks by memory and by messages.
# needs: all examples/hash_table examples/linked_list examples/work_stealing examples/halo_exchange
source test/tools/common.bash

for launch in '-n 1' '-n 6' '-n 3 --mca osc_rdma_link message'; do
    for example in 'hash_table 200 malloc' 'linked_list 200' 'work_stealing 7' 'halo_exchange 10'; do
        # shellcheck disable=SC2086 # lists of words
        succeeds "$orielrun" --oversubscribe --bind-to none $launch "$build"/examples/$example
        output_has 'window served by Oriel'
        output_has ' correct'
    done
done
