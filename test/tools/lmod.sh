#!/usr/bin/env bash
# Under Lmod the modules set what orielrun --env does, and unloading undoes it. Lmod is installed in a
# throw-away overlay of this system, since it displaces Environment Modules.
# needs: all test/tools/served_by
# full: 600
source test/tools/common.bash

if [[ ${1-} != --inside ]]; then
    command -v apt-get >/dev/null || { echo "this is not Debian" && exit 77; }
    succeeds flock "$root" make -C "$build" install prefix="$scratch/prefix"
    exec test/overlay "$0" --inside
fi

succeeds apt-get update
succeeds env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends lmod

export MODULEPATH=$scratch/prefix/share/modules/modulefiles HOME=$scratch
module() {
    local commands
    commands=$(/usr/share/lmod/lmod/libexec/lmod bash "$@") || fail "failed: module $*"
    eval "$commands"
}

settings() {
    env | sed -En '/^(OMPI_MCA_|SLURM_TASK_PROLOG)/p' | sort
}

before=$(settings)
with_oriel=$(eval "$("$scratch/prefix/bin/orielrun" --env)" && settings)
module load oriel
succeeds settings
output_is "$with_oriel"
succeeds "$MPIRUN" --oversubscribe -n 2 "$served_by"
output_is_from_oriel

wrapper=$scratch/prefix/lib/oriel/oriel-shared-heap
if [[ -x $wrapper ]]; then
    module load oriel-shared-heap
    succeeds settings
    output_has "SLURM_TASK_PROLOG=$wrapper"
    output_has "OMPI_MCA_orte_fork_agent=$wrapper"
    module unload oriel-shared-heap
fi

module unload oriel
succeeds settings
output_is "$before"
