#!/usr/bin/env bash
# btl strict keeps to its limits on registration, and holds many when it has none.
# needs: all strict-checks
source test/tools/strict.bash

succeeds scenario registration limit max_registrations=8
succeeds scenario registration limit max_registered_bytes=32768
succeeds scenario registration spare spare_registrations=8
succeeds scenario registration fresh

# The host's cache takes minutes for so many, since each of its misses walks all that it holds.
MPIRUN=$orielrun succeeds scenario registration many
MPIRUN=$orielrun succeeds scenario registration spare spare_registrations=8
