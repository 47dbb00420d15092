#!/usr/bin/env bash
# osc_base_verbose traces fall-backs from 10 on, each peer's transport and route from 20, and
# registrations from 40. Below a level, nothing of it is printed.
# needs: all test/tools/all_flavors
source test/tools/common.bash

fallback='rank 1 has no subscriber slot free'
peer='rank 1 gets transport rdma, by btl strict (ordered, passive), since osc_rdma_link says so'
registration='registers 4 bytes of writable memory at 0x'
rdma=(--mca btl 'self,vader,strict' --mca osc_rdma_link nic --mca osc_rdma_subscribers 0)

# traced LEVEL OPTION...
traced() {
    succeeds "$orielrun" --bind-to none --oversubscribe -n 2 --mca osc_base_verbose "$@" \
        "$build/test/tools/all_flavors"
    output_has '4 windows by Oriel'
}

traced 9 "${rdma[@]}"
output_lacks 'osc rdma: window'

traced 10 "${rdma[@]}"
output_has "rank 0: $fallback"
output_lacks 'gets transport'
output_lacks "$registration"

traced 20 "${rdma[@]}"
output_has "$fallback"
output_has "rank 0: $peer; route: rdma"
output_lacks "$registration"

traced 40 "${rdma[@]}"
output_has "$peer"
output_has "$registration"

traced 20 --mca mpool_oriel_enable 0
output_has 'rank 0: rank 1 gets transport shm, being on this node; route: direct'
output_has 'rank 0: rank 1 gets transport shm, being on this node; route: mailbox, since'
output_has 'rank 0: rank 1 gets transport shm, being on this node; route: by region'

traced 20 --mca osc_rdma_link message
output_has 'rank 0: rank 1 gets transport message, by btl '
output_has 'since osc_rdma_link says so; route: message'
