#!/usr/bin/env bash
# The launcher's option reaches other hosts: without the thread this program would never end.
# needs: all test/mpi/passive_target
source test/tools/common.bash

if ! test/hosts true 2>/dev/null; then
    echo "cannot make test hosts; that needs root"
    exit 77
fi

# Both ranks are away from the launcher.
succeeds test/hosts "$orielrun" --progress-thread -x ORIEL_TEST_ROUTE=hosts \
    -n 2 -H nodeb,nodec "$build/test/mpi/passive_target"
