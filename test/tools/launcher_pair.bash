#!/usr/bin/env bash
# Sourced by the tests of orielrun --check on two hosts.
# shellcheck disable=SC2034 # the variables are for the tests
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

export HOSTS_SHARE_PIDS=1 # for btl strict
check=(test/hosts --pair "$orielrun" --check --mca pml ob1)

# says PATTERN: an extended regular expression, in which a space stands for any white space.
says() {
    [[ $(tr -s ' \n' ' ' <<<"$output") =~ $1 ]] || fail "expected '$1' in:" "$output"
}

figures='8 bytes: put [0-9.]+ us, get [0-9.]+ us, fetch-and-add [0-9.]+ us 1 MiB: put [0-9.]+ MB/s'
