#!/usr/bin/env bash
# Fuzzes the message decoder from generated seeds. Arguments go to libFuzzer, and override these.
# An input that fails is kept in the build directory; test/fuzz/message INPUT there repeats it.
# needs: test/fuzz/message test/fuzz/message_seeds
set -euo pipefail

programs=$(readlink -f "${ORIEL_BUILD_DIR:-build}")/test/fuzz
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT

cd "$corpus"
"$programs/message_seeds"
"$programs/message" -max_total_time=60 -timeout=20 -verbosity=0 -print_final_stats=1 \
    -artifact_prefix="$programs/" "$@" .
