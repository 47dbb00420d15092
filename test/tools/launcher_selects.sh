#!/usr/bin/env bash
# Oriel serves the windows under orielrun, and under plain mpirun after orielrun --env.
# needs: all test/tools/served_by
source test/tools/common.bash

succeeds "$MPIRUN" -n 2 --mca osc rdma "$served_by"
output_is $'served by the host\nserved by the host'

succeeds "$orielrun" -n 2 "$served_by"
output_is_from_oriel
if mpirun_takes_several_programs; then
    succeeds "$orielrun" -n 1 "$served_by" : -n 1 "$served_by"
    output_is_from_oriel
fi
succeeds env OMPI_MCA_osc=sm "$orielrun" -n 2 "$served_by"
output_is_from_oriel

# The command line has the last word.
succeeds "$orielrun" -n 1 --mca osc sm printenv OMPI_MCA_osc
output_is sm

eval "$("$orielrun" --env)"
succeeds "$MPIRUN" -n 2 --mca osc rdma "$served_by"
output_is_from_oriel

# Neither the stock component's bid nor a missing companion changes that.
for setting in osc_rdma_priority=1 mpool_oriel_enable=0 mpool=^oriel rcache=^oriel; do
    succeeds env "OMPI_MCA_$setting" "$MPIRUN" -n 2 --mca osc rdma "$served_by"
    output_is_from_oriel
done

# A program started without mpirun has no job to meet.
succeeds "$served_by"
output_is 'served by Oriel'

# One switch goes back, for a job or for the shell.
succeeds "$orielrun" --stock -n 2 "$served_by"
output_is $'served by the host\nserved by the host'
fails "$orielrun" --stock --report -n 2 "$served_by"
output_has 'takes none of its options'
succeeds env "OMPI_MCA_mca_base_component_path=$build/lib/oriel:$scratch" "$orielrun" --stock --env
output_has "='$scratch:SYSTEM_DEFAULT"
output_has ' OMPI_MCA_mca_base_component_path'
eval "$("$orielrun" --stock --env)"
succeeds env
output_lacks _mca_base_component_path
output_lacks OMPI_MCA_osc=
succeeds "$MPIRUN" -n 2 --mca osc rdma "$served_by"
output_is $'served by the host\nserved by the host'
