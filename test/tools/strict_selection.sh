#!/usr/bin/env bash
# The build tree's orielrun loads btl strict when it is named, and only then.
# needs: all strict-checks
source test/tools/common.bash

program=(-n 2 "$build/test/strict_checks/operations" results)
succeeds "$orielrun" --mca btl self,vader,strict "${program[@]}"

for selection in '' '^tcp' self,vader; do
    fails "$orielrun" ${selection:+--mca btl "$selection"} "${program[@]}"
    output_has 'check failed: the BTL is loaded'
done
