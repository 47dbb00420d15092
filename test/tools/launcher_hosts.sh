#!/usr/bin/env bash
# Ranks on other hosts get the settings too, as text.
# needs: all
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

# shellcheck disable=SC2016 # each rank expands these
succeeds test/hosts "$orielrun" -H nodea,nodeb,nodec \
    sh -c 'echo "$(hostname) $OMPI_MCA_osc $OMPI_MCA_opal_mca_base_component_path"'
for host in nodea nodeb nodec; do
    output_has "$host $OSC_NAME $build/lib/oriel:SYSTEM_DEFAULT"
done

# Open MPI 4.1 passes its variables through a shell on each host.
name="$scratch/a \"b\" \$(touch $scratch/ran) \`touch $scratch/ran\` \\"
succeeds test/hosts "$orielrun" "--report=$name" -H nodea,nodeb printenv OMPI_MCA_osc_rdma_report_file
(($(grep -cxF "$name" <<<"$output") == 2)) || fail "expected '$name' twice in:" "$output"
directory="$scratch/\$(cd $scratch; touch ran)"
mkdir -p "$directory"
programs=(-H nodeb printenv OMPI_MCA_opal_mca_base_component_path)
! mpirun_takes_several_programs || programs=(-n 1 -H nodea true : -n 1 "${programs[@]}")
succeeds env "OMPI_MCA_mca_base_component_path=$directory" test/hosts "$orielrun" "${programs[@]}"
output_has ":$directory:"
[[ ! -e $scratch/ran ]] || fail "a shell ran a file's name"

if $SETTINGS_PASS_A_SHELL; then
    fails "$orielrun" "--report=$name" --env
    output_has 'to a shell on other hosts'
fi
