#!/usr/bin/env bash
# osc/monitoring sees the operations that Oriel serves, also on top of the audit.
# needs: all test/tools/reported
source test/tools/common.bash

for audit in 0 1; do
    succeeds "$orielrun" --bind-to none --oversubscribe -n 2 --report --mca osc_rdma_audit $audit \
        --mca pml_monitoring_enable 1 \
        --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename "$scratch/$audit" \
        "$build/test/tools/reported" counter
    output_has '"counter": 200 operations'
    output=$(<"$scratch/$audit.0.prof")
    output_has $'S\t0\t1\t800 bytes\t100 msgs sent'
done

succeeds env OMPI_MCA_osc=sm,monitoring "$orielrun" --env
output_has ",monitoring'"
eval "$output"
succeeds "$orielrun" --stock --env
output_has 'unset OMPI_MCA_osc '
succeeds env OMPI_MCA_osc=^sm,monitoring "$orielrun" --env
output_lacks monitoring
