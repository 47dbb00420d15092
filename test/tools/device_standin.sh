#!/usr/bin/env bash
# The stand-in CUDA driver keeps the rules that it is there to enforce.
# needs: test/gpu/rules
# shellcheck source=test/tools/common.bash
source test/tools/common.bash

succeeds "$build/test/gpu/rules"
output_has "a stream is used after its context was destroyed"
output_has "while a copy uses the memory"
