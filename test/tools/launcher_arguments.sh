#!/usr/bin/env bash
# orielrun takes its own options, and leaves every other word as it is.
# needs: all
source test/tools/common.bash

# shellcheck disable=SC2016 # these are meant to stay text
words=('two words' '' '*' '$(false)' "it's" '"' $'a\nb' --env --help --version --progress-thread
    --report --report=x --audit --mca mca_base_component_path SYSTEM_DEFAULT)
succeeds "$orielrun" -n 1 printf '<%s>' "${words[@]}"
output_is "$(printf '<%s>' "${words[@]}")"

first=()
! mpirun_takes_several_programs || first=(-n 1 true :)
succeeds "$orielrun" "${first[@]}" -x 'WORD=a  b;*' -n 1 printenv WORD
output_is 'a  b;*'

thread=OMPI_MCA_osc_rdma_progress_thread
succeeds "$orielrun" -n 1 --mca btl self --progress-thread printenv "$thread"
output_is 1
succeeds "$orielrun" --progress-thread --env
output_has "export $thread='1'"
succeeds "$orielrun" --env
output_lacks "$thread"

succeeds "$orielrun" --report -n 1 --audit printenv OMPI_MCA_osc_rdma_{report,audit}
output_is $'1\n1'
name=$'-a b=\'$(false)"`*\\\n.json'
succeeds env -C "$scratch" "$orielrun" "--report=$name" -n 1 printenv OMPI_MCA_osc_rdma_report_file
output_is "$scratch/$name"
name="it's a; *.json"
succeeds sh -c "$("$orielrun" "--report=/$name" --env); printenv OMPI_MCA_osc_rdma_report_file"
output_is "/$name"
fails "$orielrun" --report= -n 1 true
output_has 'needs the name of a file'
succeeds "$orielrun" --report-bindings --bind-to core -n 1 true
output_has "bound to"

succeeds "$orielrun" --help
output_has --progress-thread
succeeds "$orielrun" --version
output_has "for Open MPI $OMPI_VERSION"
fails "$orielrun"
output_has usage:
fails "$orielrun" --env -n 2
output_has 'starts nothing'
fails "$orielrun" -n 1 --mca btl
output_lacks 'orielrun: line'

status=0
"$orielrun" -n 1 sh -c 'exit 42' >/dev/null 2>&1 || status=$?
((status == 42)) || fail "a rank's exit status 42 came back as $status"

if ((EUID == 0)); then
    fails env -u OMPI_ALLOW_RUN_AS_ROOT "$orielrun" -n 1 true
    output_has 'run as root'
fi
