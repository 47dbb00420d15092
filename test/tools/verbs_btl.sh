#!/usr/bin/env bash
# btl verbs itself on Soft-RoCE: order, connections, the choice of a port, and how it fails.
# needs: all verbs-checks test/tools/served_by
# full: 1500
source test/tools/verbs.bash

btl=$build/test/verbs/btl

sends 1000 job "$build/test/strict_checks/extensions" order scatter_lists
sends 6000 job "$btl" both_at_once atomics signaling trains
sends 6000 job --mca btl_verbs_queue_depth 5 "$btl" first_contact trains
memlock=8192 sends 2 job "$btl" connects_at_the_limit

memlock=8192 fails job --mca btl_verbs_connect_timeout 8 "$btl" target_cannot_connect
output_has 'rank 0 on nodea, port rxe0:1, with rank 1 on nodeb: no connection after 8 s'
output_has 'the peer failed: Cannot allocate memory'
output_has 'ulimit -l'

fails job "$btl" no_remote_write
output_has 'with rank 1 on nodeb: an operation failed: remote access error'

ip link add spare type dummy
ip address add 10.78.0.1/24 dev spare
ip link set spare up
rdma link add rxe1 type rxe netdev spare
fails job --mca btl_verbs_device 'mlx5_0, RXE1:1' "$btl" port_goes_down
output_has 'port rxe1:1: the device reports: port error'

# Neither keeps a job from running.
alone=("$orielrun" -n 1 --mca btl_verbs_device rxe0)
succeeds "${alone[@]}" --mca btl_verbs_port 2 "$build/test/tools/served_by"
output_has 'btl verbs stays down on nodea: no port matches btl_verbs_device and btl_verbs_port'
succeeds "${alone[@]}" --mca btl_verbs_gid_index 99 "$build/test/tools/served_by"
output_has 'rxe0:1 has no GID of that btl_verbs_gid_index'
