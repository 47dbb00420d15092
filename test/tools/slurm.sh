#!/usr/bin/env bash
# Oriel serves jobs that srun starts over PMIx on two nodes, also from a batch script with the module.
# Slurm is installed in a throw-away overlay of this system, and runs on the test hosts.
# needs: all test/tools/served_by test/tools/heap_user
# full: 600
source test/tools/common.bash

case ${1-} in
'')
    [[ $MPICC == /usr/bin/* ]] || { echo "Debian's Slurm is for Debian's Open MPI" && exit 77; }
    exec test/overlay "$0" --in-overlay
    ;;
--in-overlay)
    # The packages must not start daemons of their own.
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    succeeds apt-get update
    succeeds env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        munge slurm-client slurmctld slurmd
    exec test/hosts --pair "$0" --on-hosts
    ;;
esac

cd "$scratch"
mkdir state node{a,b}
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=nodea
SlurmUser=root
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/%n
TmpFS=$scratch/%n
SlurmdPidFile=$scratch/%n.pid
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdLogFile=$scratch/%n.log
SlurmctldLogFile=$scratch/slurmctld.log
AuthInfo=socket=$scratch/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=nodea,nodeb CPUs=2
PartitionName=all Nodes=ALL Default=YES
CONF
# No plug-in above uses control groups, but slurmd wants one version named, and of version 2 systemd.
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
trap '(($? == 0)) || tail -n 40 "$scratch"/{node?,job}.log' EXIT
succeeds mungekey --create --keyfile=key
succeeds munged --force --key-file="$scratch/key" --socket="$scratch/munge" \
    --{log-file=munged.log,pid-file="$scratch/munged.pid",seed-file="$scratch/seed"}
slurmctld
slurmd
"$HOSTS_SSH" nodeb slurmd

succeeds flock "$root" make -C "$build" install prefix="$scratch/prefix"
launcher=$scratch/prefix/bin/orielrun
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=wire
succeeds "$MPICC" -o hash_table "$root/examples/hash_table.c"
job=(srun --quiet --mpi=pmix --nodes=2 --ntasks=4 "$scratch/hash_table" 100)

cat >job <<JOB
#!/bin/bash
eval "\$(modulecmd bash load $scratch/prefix/share/modules/modulefiles/oriel/$PACKAGE_VERSION)"
${job[*]@Q}
JOB
succeeds timeout 120 sbatch --wait --nodes=2 --ntasks=4 --output=job.log job
succeeds cat job.log
output_has 'served by Oriel'

eval "$("$launcher" --report --env)"
succeeds timeout 120 "${job[@]}"
output_has 'served by Oriel'
output_has 'Oriel report: 4 ranks'

if [[ -x $build/lib/oriel/oriel-shared-heap ]]; then
    eval "$("$launcher" --shared-heap --env)"
    succeeds timeout 120 srun --quiet --mpi=pmix --nodes=1 --ntasks=2 "$build/test/tools/heap_user" \
        node children
    output_has 'node of rank 0: direct'
    output_has 'preloads: none'
fi

# On one node, since the stock osc rdma of Open MPI 4.1 makes no window over TCP.
eval "$("$launcher" --stock --env)"
succeeds timeout 120 srun --quiet --mpi=pmix --nodes=1 --ntasks=2 "$served_by"
output_has $'served by the host\nserved by the host'
