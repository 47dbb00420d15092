#!/usr/bin/env bash
# Oriel's declarations of the CUDA driver API agree with cuda.h, if $CUDA_HOME or the system has one.
# shellcheck source=test/tools/common.bash
source test/tools/common.bash

compile=(cc -std=c11 -Wall -Werror -fsyntax-only -DNEEDS_CUDA_H -I"$root"
    -isystem "${CUDA_HOME:-/usr/local/cuda}/include" test/gpu/declarations.c)
if ! output=$("${compile[@]}" 2>&1); then
    [[ $output == *"there is no cuda.h"* ]] || fail "$output"
    echo "there is no cuda.h; set CUDA_HOME"
    exit 77
fi
