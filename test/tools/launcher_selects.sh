#!/usr/bin/env bash
# Oriel serves the windows under orielrun, and under plain mpirun after orielrun --env.
# needs: all test/tools/served_by
source test/tools/common.bash

succeeds "$MPIRUN" -n 2 --mca osc rdma "$served_by"
output_is $'served by the host\nserved by the host'

succeeds "$orielrun" -n 2 "$served_by"
output_is_from_oriel
succeeds "$orielrun" -n 1 "$served_by" : -n 1 "$served_by"
output_is_from_oriel
succeeds env OMPI_MCA_osc=pt2pt "$orielrun" -n 2 "$served_by"
output_is_from_oriel

# The command line has the last word.
succeeds "$orielrun" -n 1 --mca osc pt2pt "$served_by"
output_is 'served by the host'

eval "$("$orielrun" --env)"
succeeds "$MPIRUN" -n 2 --mca osc rdma "$served_by"
output_is_from_oriel
