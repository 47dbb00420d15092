#!/usr/bin/env bash
# Ranks on other hosts get the component path too.
# needs: all
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

# shellcheck disable=SC2016 # each rank expands these
succeeds test/hosts "$orielrun" -H nodea,nodeb,nodec \
    sh -c 'echo "$(hostname) $OMPI_MCA_osc $OMPI_MCA_mca_base_component_path"'
for host in nodea nodeb nodec; do
    output_has "$host $OSC_NAME $build/lib/oriel:SYSTEM_DEFAULT"
done
