#!/usr/bin/env bash
# orielrun --check, sourced by orielrun. The findings come from small jobs of the probe program.
# shellcheck disable=SC2034,SC2154 # the variables are orielrun's

probe_seconds=60
hosts=() has_hostfile=false btl_option=()
declare -A told

# line VERDICT SUBJECT TEXT, in the form of probe/machine.c.
line() {
    printf '%-8s %-14s %s\n' "$@"
}

# detail LABEL TEXT, under the line that it belongs to.
detail() {
    [[ -z $2 ]] || printf '%23s %s: %s\n' '' "$1" "$2"
}

# finding SUBJECT TEXT [REMEDY]
finding() {
    local verdict=ok
    [[ -z ${3-} ]] || verdict=missing
    line "$verdict" "$1" "$2"
    detail remedy "${3-}"
}

# add_hosts LIST: mpirun's list, with any spaces, slot counts and repetitions.
add_hosts() {
    local names name known
    read -rd '' -a names < <(printf '%s\0' "${1//,/ }")
    ((${#names[@]} > 0)) || die "--check: the list of hosts is empty"
    for name in "${names[@]}"; do
        [[ $name =~ ^([[:alnum:]_+][[:alnum:]_.@+-]*)(:([0-9]+|\*|auto))?$ ]] \
            || die "--check: '$name' is not a host's name; write each one out, as in -H node1,node2"
        name=${BASH_REMATCH[1]} known=" ${hosts[*]} "
        [[ ${known,,} == *" ${name,,} "* ]] || hosts+=("$name")
    done
}

# take_check_option OPTION VALUE: succeeds if the check sets that option itself.
take_check_option() {
    case $1 in
    H | host) add_hosts "$2" ;;
    n | np | c) ;;
    timeout)
        [[ $2 =~ ^\ *0*([1-9][0-9]{0,5})\ *$ ]] || die "--timeout takes a number of seconds, not '$2'"
        probe_seconds=${BASH_REMATCH[1]}
        ;;
    hostfile | machinefile) has_hostfile=true && return 1 ;;
    *) return 1 ;;
    esac
}

# Takes the hosts, the number of ranks, the time limit and the choice of BTLs out of `arguments`.
parse_check_options() {
    local option count
    set -- "${arguments[@]}"
    arguments=()
    while (($#)); do
        option=${1#-} option=${option#-} count=1
        [[ " $options_with_one_argument " != *" $option "* ]] || count=2
        [[ " $options_with_two_arguments " != *" $option "* ]] || count=3
        if [[ $option == *=* ]] && take_check_option "${option%%=*}" "${option#*=}"; then
            :
        elif [[ "$option ${2-}" =~ ^([go]*mca btl$|x OMPI_MCA_btl=) ]]; then
            btl_option=("${@:1:count}")
        elif ! take_check_option "$option" "${2-}"; then
            arguments+=("${@:1:count}")
        fi
        shift "$((count < $# ? count : $#))"
    done
}

# probe TOPIC [SETTING]...: runs a job on the nodes in `placement`. Leaves what it told in `told`,
# all else that it printed in `printed`, and its exit status in `status`.
probe() {
    local key value
    local settings=("${settings[@]}" "${@:2}") arguments=("${arguments[@]}" "${btl_option[@]}")
    arguments+=("${placement[@]}" -n 2 "$components/oriel-probe" "$1")
    status=0 told=()
    # Into a file, since a stuck ssh would hold a pipe open.
    (launch timeout --foreground --kill-after=5 "$probe_seconds") </dev/null >"$log" 2>&1 || status=$?
    while read -r key value; do
        [[ $key == wrong && -v told[wrong] ]] || told[$key]=$value
    done < <(sed -n 's/.*probe: \([a-z]\)/\1/p' "$log")
    printed=$(grep -av 'probe: [a-z]' "$log") || true
}

# The line of the last job's output that is likeliest to name the cause.
cause() {
    grep -am1 -E 'Oriel|ERROR|rror' <<<"$printed" || grep -am1 '[[:alpha:]]' <<<"$printed" || true
}

# job_failed SUBJECT: succeeds, and says so, if the last job gave wrong data, hung or failed.
job_failed() {
    local place=${told[step]:-its start}
    if [[ -v told[wrong] ]]; then
        line WRONG "$1" "wrong data: ${told[wrong]}"
    elif ((status == 124 || status == 137)); then
        line FAILED "$1" "did not end in $probe_seconds s; it was in $place"
    elif ((status != 0)); then
        line FAILED "$1" "ended with status $status in $place"
    else
        return 1
    fi
    detail cause "$(cause)"
    [[ -z $printed ]] || head -n 40 <<<"$printed" >&2
}

passive_progress() {
    case ${told[passive]} in
    always) echo 'a computing target is served' ;;
    connected) echo 'a computing target is served, once it has called MPI to connect' ;;
    *) echo 'a computing target is not served' ;;
    esac
}

check_open_mpi() {
    local running
    running=$("$mpirun" --version 2>/dev/null | sed -n '1s/.*) //p') || true
    if [[ $running != "$ompi_version" ]]; then
        finding 'Open MPI' "$mpirun is ${running:-not working}; Oriel was built for $ompi_version" \
            'build Oriel again, with configure --with-ompi=PREFIX'
        return 1
    fi
    finding 'Open MPI' "$running, $mpirun; Oriel $oriel_version was built for it"
}

check_plain_mpirun() {
    local in_path
    in_path=$(command -v mpirun) || true
    if [[ ! $in_path -ef $mpirun ]]; then
        finding 'plain mpirun' "PATH has ${in_path:-no mpirun}, not this Open MPI's" \
            "put ${mpirun%/*} first in PATH (on Debian: update-alternatives --config mpirun)"
    elif (settings=() removals=() && probe selection && [[ -v told[selected] ]]); then
        finding 'plain mpirun' 'selects Oriel in this environment'
    else
        # shellcheck disable=SC2016 # for the user to type
        finding 'plain mpirun' 'does not select Oriel in this environment' \
            'eval "$(orielrun --env)", or module load oriel'
    fi
}

check_rdma() {
    local messages='messages serve a computing target only with the progress thread'
    probe passive OMPI_MCA_osc_rdma_link=nic
    if job_failed RDMA; then
        detail remedy 'leave the BTL that fails out: --mca btl ^NAME'
    elif [[ ${told[route]-} == rdma && ${told[passive]} != never ]]; then
        finding RDMA "$(passive_progress); the BTLs are ${told[rdma0]}"
    elif [[ ${told[route]-} == rdma ]]; then
        finding RDMA "it is emulated: $(passive_progress); the BTLs are ${told[rdma0]}" \
            'btl verbs, on an adapter that has atomics; or orielrun --progress-thread'
    elif [[ -n ${told[rdma0]-} ]]; then
        finding RDMA "btl ${told[rdma0]} is up, but no window can use it; $messages" \
            'ulimit -l unlimited; --mca osc_base_verbose 10 tells the cause'
        detail cause "$(cause)"
    elif compgen -G '/sys/class/infiniband/*' >/dev/null; then
        finding RDMA "there is a device, but no BTL with put, get and atomics drives it; $messages" \
            'build with libibverbs or UCX; --mca btl_base_verbose 10 tells why a BTL stays down'
        detail cause "$(cause)"
    else
        finding RDMA "no device; $messages" \
            "load the adapter's driver if there is one; if not, orielrun --progress-thread"
    fi
    [[ ! -v told[wrong] ]]
}

# Fails only if Oriel would serve no window, or gave wrong data: it works without all the rest.
check_machine() {
    local findings='^(ok|missing) | remedy: '
    probe machine
    [[ -z $printed ]] || grep -aE "$findings" <<<"$printed" || true
    printed=$(grep -avE "$findings" <<<"$printed") || true
    if job_failed 'a test job'; then
        detail remedy 'see whether orielrun --stock -n 2 hostname works'
        return 1
    fi
    [[ -z $printed ]] || printf '%s\n' "$printed" >&2
    grep -q 'selects Oriel' "$log" && check_rdma
}

# check_route SUBJECT ROUTE BTL [SETTING]...: for the route rdma, BTL must be the only one that can
# have carried it. Counts the route in `working` or `failed`, or in neither if it cannot be used.
check_route() {
    probe transfers "${@:4}"
    if job_failed "$1"; then
        failed=$((failed + 1))
    elif [[ -n $3 && "${told[rdma0]-},${told[rdma1]-}" != "$3,$3" ]]; then
        line missing "$1" 'it does not come up on both nodes'
        detail cause "$(cause)"
    elif [[ ${told[route]-} != "$2" ]]; then
        line missing "$1" "not usable: ${told[refused]:-the operations took the route ${told[route]-}}"
        detail cause "$(cause)"
    else
        working=$((working + 1))
        line ok "$1" "right data; $(passive_progress)"
        detail '8 bytes' "${told[latency]}"
        detail '1 MiB' "${told[bandwidth]}"
    fi
}

# The RDMA BTLs that came up on either node, and btl ucp where it only gave way to another.
rdma_btls() {
    local names="${pair[rdma0]} ${pair[rdma1]}"
    if [[ -v pair[device0] && -v pair[device1] && -f $components/mca_btl_ucp.so ]] \
        && [[ ${pair[selection]} =~ ^(\^|$) && ,${pair[selection]#^}, != *,ucp,* ]]; then
        names+=' ucp'
    fi
    tr -s ' ' '\n' <<<"$names" | awk 'NF && !seen[$0]++'
}

# Goes on from the job of the topic "pair". Fails if a route does, or if none works.
check_pair() {
    local key rank name working=0 failed=0 others
    local -A pair
    for key in "${!told[@]}"; do pair[$key]=${told[$key]}; done
    finding nodes "${pair[node0]} accesses ${pair[node1]}"
    [[ -z $printed ]] || printf '%s\n' "$printed" >&2
    for rank in 0 1; do
        [[ ! -v pair[memlock$rank] ]] || finding memlock \
            "${pair[memlock$rank]} KiB on ${pair[node$rank]}: RDMA can register no more than that" \
            "'* - memlock unlimited' in /etc/security/limits.conf there"
    done
    check_route messages message '' OMPI_MCA_osc_rdma_link=message
    others=$(tr ' ' '\n' <<<"${pair[others0]} ${pair[others1]}" | sort -u | paste -sd,)
    for name in $(rdma_btls); do
        if [[ -v pair[hazard-$name] ]]; then
            line missing "btl $name" "Oriel passes over it: ${pair[hazard-$name]}"
        else
            btl_option=(--mca btl "$others,$name")
            check_route "btl $name" rdma "$name" OMPI_MCA_osc_rdma_link=nic
        fi
    done
    [[ -n $(rdma_btls) ]] || finding RDMA 'no BTL with put, get and atomics is up' \
        'orielrun --check on each node tells why'
    ((failed == 0 && working > 0))
}

check() {
    local placement=(--oversubscribe) status printed
    ! $in_program || die "--check starts only its own program, so it takes only mpirun's options;" \
        "hosts are separated by commas"
    parse_check_options
    log=$(mktemp)
    trap 'rm -f "$log"' EXIT
    # Administrators run this, and it starts nothing of theirs.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    if ((${#hosts[@]} < 2)) && ! $has_hostfile; then
        ((${#hosts[@]} == 0)) || placement+=(-H "${hosts[0]}:2")
        check_open_mpi && check_plain_mpirun && check_machine
        return
    fi
    check_open_mpi || return
    placement=(--map-by node:oversubscribe)
    ((${#hosts[@]} == 0)) || placement=(-H "${hosts[0]}:1,${hosts[1]:-${hosts[0]}}:1")
    ((${#hosts[@]} <= 2)) || echo "orielrun: --check tries the first two of the hosts" >&2
    probe pair
    if job_failed nodes; then
        detail remedy 'see whether orielrun --stock runs hostname on them, and Oriel is on both'
        return 1
    elif [[ ${told[shared]} == yes ]]; then
        finding nodes "both ranks are on ${told[node0]}, so only that node is tried" \
            'name two different nodes'
        check_machine
    else
        check_pair
    fi
}
