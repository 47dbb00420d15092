#!/usr/bin/env bash
# btl strict ends a job that misuses a handle, and says how.
# needs: all strict-checks
source test/tools/strict.bash

# ends_with NAME OPERATION MESSAGE [PARAMETER=VALUE]...
ends_with() {
    fails scenario violations "$1" "${@:4}"
    output_has "btl strict: rank 0: $2 bytes"
    output_has "$3"
}

ends_with wrong_key 'put of 8' 'remote handle has a wrong key'
ends_with wrong_rank 'put of 8' 'remote handle has a wrong key'
ends_with no_local_handle 'put of 8' 'local handle is missing'
ends_with deregistered 'put of 8' 'remote handle was deregistered, though the cache'
OMPI_MCA_mpi_leave_pinned=0 ends_with deregistered 'put of 8' 'remote handle has a wrong key'
ends_with deregistered_in_flight 'put of 8' 'local handle was deregistered' thread=0
ends_with no_remote_write 'put of 8' 'remote handle lacks the access rights'
ends_with no_remote_read 'get of 8' 'remote handle lacks the access rights'
ends_with no_remote_atomic 'atomic of 8' 'remote handle lacks the access rights'
ends_with no_local_write 'compare-and-swap of 8' 'local handle lacks the access rights'
ends_with past_the_end 'put of 8' 'remote handle is used out of bounds'
ends_with before_the_start 'get of 8' 'local handle is used out of bounds'
ends_with unmapped 'get of 4104' 'remote handle is stale'
ends_with mapped_over 'get of 4104' 'local handle is stale'
ends_with discarded 'get of 4104' 'remote handle is stale'
ends_with punched 'get of 4104' 'remote handle is stale'
# Without leave_pinned, the cache watches nothing.
OMPI_MCA_mpi_leave_pinned=0 ends_with unmapped 'get of 4104' 'remote handle is stale'
