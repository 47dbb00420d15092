#!/usr/bin/env bash
# orielrun --check -H a,b tries each route, and fails on wrong data.
# needs: all
source test/tools/launcher_pair.bash

"$MPICC" -shared -fPIC -o "$scratch/faulty_put.so" test/tools/faulty_put.c
fails "${check[@]}" -H ' nodea:4, NODEA,nodeb:2,' -np 6 --mca btl self,tcp,strict \
    -x "LD_PRELOAD=$scratch/faulty_put.so" -x FAULT_message=corrupt
says 'ok nodes nodea accesses nodeb'
says 'WRONG messages wrong data: after MPI_Put of 65537 bytes, byte 65536 is wrong'
says "ok btl strict right data; a computing target is served.* $figures"

for list in 'node[1-2]' 'nodea,-oProxyCommand=x' "nodea,\$(touch $scratch/ran)"; do
    fails "$orielrun" --check -H "$list"
    output_has "is not a host's name"
done
[[ ! -e $scratch/ran ]] || fail "a shell ran a host's name"
fails "$orielrun" --check -H ' , '
output_has 'the list of hosts is empty'
fails "$orielrun" --check -H nodea, nodeb
output_has 'hosts are separated by commas'
fails "$orielrun" --check -H nodea,nodeb --timeout soon
output_has "number of seconds, not 'soon'"
