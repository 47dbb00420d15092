#!/usr/bin/env bash
# orielrun --check, sourced by orielrun. The findings come from small jobs of the probe program.
# shellcheck disable=SC2034,SC2154 # the variables are orielrun's

readonly probe_seconds=60

# finding SUBJECT TEXT [REMEDY], in the form of probe/finding.c.
finding() {
    local verdict=ok
    [[ -z ${3-} ]] || verdict=missing
    printf '%-8s %-14s %s\n' "$verdict" "$1" "$2"
    [[ -z ${3-} ]] || printf '%23s remedy: %s\n' '' "$3"
}

# probe TOPIC [SETTING]...: only for a subshell, which it replaces.
probe() {
    settings+=("${@:2}")
    arguments+=(--oversubscribe -n 2 "$components/oriel-probe" "$1")
    launch timeout --foreground --kill-after=5 "$probe_seconds" </dev/null
}

check_open_mpi() {
    local running in_path
    running=$("$mpirun" --version 2>/dev/null | sed -n '1s/.*) //p') || true
    if [[ $running != "$ompi_version" ]]; then
        finding 'Open MPI' "$mpirun is ${running:-not working}; Oriel was built for $ompi_version" \
            'build Oriel again, with configure --with-ompi=PREFIX'
        return 1
    fi
    finding 'Open MPI' "$running, $mpirun; Oriel $oriel_version was built for it"

    in_path=$(command -v mpirun) || true
    if [[ ! $in_path -ef $mpirun ]]; then
        finding 'plain mpirun' "PATH has ${in_path:-no mpirun}, not this Open MPI's" \
            "put ${mpirun%/*} first in PATH (on Debian: update-alternatives --config mpirun)"
    elif [[ $(settings=() removals=() && probe selection 2>/dev/null) == *yes* ]]; then
        finding 'plain mpirun' 'selects Oriel in this environment'
    else
        # shellcheck disable=SC2016 # for the user to type
        finding 'plain mpirun' 'does not select Oriel in this environment' \
            'eval "$(orielrun --env)", or module load oriel'
    fi
}

check_rdma() {
    local answer
    if ! answer=$(probe rdma OMPI_MCA_osc_rdma_link=nic 2>&1); then
        printf '%s\n' "$answer" >&2
        finding RDMA 'a test job over it failed' 'leave the BTL that fails out: --mca btl ^NAME'
    elif grep -qx yes <<<"$answer"; then
        finding RDMA 'a BTL with put, get and atomics carried a put'
    elif compgen -G '/sys/class/infiniband/*' >/dev/null; then
        finding RDMA 'there is a device, but no BTL with put, get and atomics drives it' \
            'configure --with-ucx, or have ofi, uct or openib in --mca btl'
    else
        finding RDMA 'no device: a rank serves other nodes only while it is in MPI' \
            "load the adapter's driver if there is one; if not, orielrun --progress-thread"
    fi
}

# Fails only if Oriel would serve no window: it works without all the rest.
check() {
    local findings status=0
    ! $in_program || die "--check starts only its own program, so it takes only mpirun's options"
    # Administrators run this, and it starts nothing of theirs.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    check_open_mpi || exit 1
    findings=$(probe machine) || status=$?
    [[ -z $findings ]] || printf '%s\n' "$findings"
    if ((status != 0)); then
        finding 'a test job' "failed with status $status, or did not end in $probe_seconds s" \
            'see the messages above, and whether orielrun --stock -n 2 hostname works'
        exit 1
    fi
    [[ $findings == *'selects Oriel'* ]] || exit 1
    check_rdma
}
