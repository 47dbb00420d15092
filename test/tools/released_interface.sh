#!/usr/bin/env bash
# Every line of released_interface.txt holds, for a job script and an MPI_T program that use an
# installation.
# needs: all test/tools/released_names test/tools/all_flavors
source test/tools/common.bash

tool=$build/test/tools/released_names
program=$build/test/tools/all_flavors
list=$(grep '^[^#]' test/tools/released_interface.txt)
export UCX_TLS=tcp,self UCX_NET_DEVICES=lo
# btl ucp keeps its parameters only while it is up, and here it comes up only if it is named.
btls=self,vader,ucp
[[ -f $build/lib/oriel/mca_btl_ucp.so ]] || btls=self,vader list=$(grep -v ' btl_ucp_' <<<"$list")

output_has_line() {
    grep -qx -- "$1" <<<"$output" || fail "expected the line '$1' in:" "$output"
}

# The list becomes the tool's arguments, the lines that it must print, and sets of settings: the
# first has each parameter's first value, and so on.
arguments=() lines=('a put moved 4 bytes') settings=() options=() keys=() paths=()
while read -r kind name rest; do
    case $kind in
    parameter)
        arguments+=("$kind" "$name") lines+=("$kind $name\( on\)\?")
        read -ra values <<<"$rest"
        for i in "${!values[@]}"; do
            settings[i]+=" --mca $name ${values[i]}"
        done
        ;;
    counter | level) arguments+=("$kind" "$name") lines+=("$kind $name") ;;
    info) arguments+=("$kind" "$name") lines+=("$kind $name ${rest:-$name}") ;;
    orielrun) options+=("$name") ;;
    report) keys+=("$name") ;;
    path) paths+=("$name") ;;
    *) fail "the list has a line of an unknown kind: $kind" ;;
    esac
done <<<"$list"

prefix=$scratch/prefix
succeeds flock "$root" make -C "$build" install prefix="$prefix"
for path in "${paths[@]}"; do
    [[ -e $prefix/$path ]] || fail "an installation lacks $path"
done
PATH=$prefix/bin:$PATH
cd "$scratch"

succeeds orielrun -n 1 --mca btl "$btls" "$tool" "${arguments[@]}" \
    parameter osc_rdma_absent counter osc_rdma_absent info absent=true
for line in "${lines[@]}"; do
    output_has_line "$line"
done
output_lacks osc_rdma_absent
output_lacks 'absent=true absent'

for option in "${options[@]}"; do
    job=()
    case $option in
    --help) expected='usage: orielrun .*' ;;
    --version) expected="Oriel .* for Open MPI $OMPI_VERSION" ;;
    --env) expected='export OMPI_MCA_.*' ;;
    --check) expected='.*selects Oriel.*' ;;
    --stock) expected='0 windows by Oriel, 4 by the host' job=(-n 2 "$program") ;;
    --report) expected='Oriel report: 2 ranks, 4 windows' job=(-n 2 "$program") ;;
    --audit | --progress-thread)
        name=osc_rdma_${option#--} name=${name//-/_}
        expected="parameter $name on" job=(-n 1 "$tool" parameter "$name")
        ;;
    *) fail "nothing tries orielrun $option" ;;
    esac
    succeeds orielrun "$option" "${job[@]}"
    output_has_line "$expected"
done

# A job script for plain mpirun. A value that Oriel does not know would get a warning.
eval "$(orielrun --report=report.json --env)"
for setting in "${settings[@]}"; do
    # shellcheck disable=SC2086 # a list of options
    succeeds "$MPIRUN" -n 1 --mca osc rdma --mca btl "$btls" $setting "$program"
    output_is '4 windows by Oriel, 0 by the host'
done

succeeds python3 -c '
import json, sys
for path in sys.argv[1:]:
    value = json.load(open("report.json"))
    for key in path.split("/"):
        value = (value[0] if isinstance(value, list) else value)[key]' "${keys[@]}"
