#!/usr/bin/env bash
# btl/ofi asks for grdma and gets rcache oriel, unless told not to. The host's own osc drives it.
# needs: all test/tools/put_rounds
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

mkdir "$scratch/components"
cp "$build"/lib/oriel/{mca_rcache_oriel,liboriel_{rcache_oriel,loader,common}}.so "$scratch/components"
only_components_in "$scratch/components"

over_ofi() {
    succeeds test/hosts --pair "$MPIRUN" -H nodea,nodeb --mca osc rdma \
        --mca btl self,tcp,ofi --mca opal_common_ofi_provider_include sockets \
        -x FI_SOCKETS_PE_WAITTIME=0 "$@" "$build/test/tools/put_rounds"
}

over_ofi --mca rcache_grdma_print_stats 1
output_lacks 'grdma: stats'
some='[1-9][0-9]*'
counters="monitor=hooks hits=$some misses=$some evictions=0 invalidations=$some bytes=$some"
[[ $(grep -Ec "rcache oriel: cache=ofi\..* $counters" <<<"$output") == 2 ]] \
    || fail "expected both ranks' counters in:" "$output"

over_ofi --mca rcache_grdma_print_stats 1 --mca rcache_oriel_replace_grdma 0
output_has 'grdma: stats'
output_lacks 'rcache oriel'
