#!/usr/bin/env bash
# Sourced by the tests of the ways to install.
source test/tools/common.bash

# For a configure of their own.
# shellcheck disable=SC2034
same_host=(--with-ompi="${MPICC%/bin/*}" ${ompi_source:+"--with-ompi-source=$ompi_source"})

# installation_works PREFIX: its example runs under orielrun and under plain mpirun, also across
# hosts where there can be any, and one switch goes back.
installation_works() (
    local example=$scratch/hash_table hosts=() places=(-n 2)
    if "$root/test/hosts" true 2>/dev/null; then
        hosts=("$root/test/hosts") places=(-H "nodea,nodeb")
    fi
    cd /
    PATH=$1/bin:$PATH
    succeeds "$MPICC" -o "$example" "$1/share/doc/oriel/examples/hash_table.c"
    succeeds orielrun -n 2 "$example" 100
    output_has 'served by Oriel'

    eval "$(orielrun --env)"
    succeeds "${hosts[@]}" "$MPIRUN" --mca osc rdma "${places[@]}" "$example" 100
    output_has 'served by Oriel'

    eval "$(orielrun --stock --env)"
    succeeds "$MPIRUN" --mca osc rdma -n 2 "$served_by"
    output_is $'served by the host\nserved by the host'
)
