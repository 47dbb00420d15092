#!/usr/bin/env bash
# The chart is well-formed, keeps its title text, and draws bars to scale.
source test/tools/common.bash

cat >"$scratch/table" <<TABLE
| row | ompi4-rdma | ours | speed-up |
| --- | --- | --- | --- |
| put8:dynamic:alloc_mem | 400.0 | 100.0 | 4.0 |
| put8 | 400.0 | 200.0 | 2.0 |
| get8:allocate | 100.0 | 200.0 | 0.5 |
| cas | 100.0 | fail | - |
TABLE
test/bench/chart --title '<a> & b' "$scratch/table" >"$scratch/svg" 2>"$scratch/left-out"
succeeds cat "$scratch/left-out"
output_is 'chart: cas has no speed-up'

succeeds python3 - "$scratch/svg" <<'PYTHON'
import sys
from xml.etree import ElementTree

svg = ElementTree.parse(sys.argv[1])
four, two, half = svg.findall("{*}rect")[-3:]
origin, unit = float(two.attrib["x"]), float(two.attrib["width"])
print(svg.findtext("{*}title"))
for bar in four, half:
    start, length = (float(bar.attrib["x"]) - origin) / unit, float(bar.attrib["width"]) / unit
    print(bar.attrib["class"], f"{start:.1f} {length:.1f}")
PYTHON
output_is $'<a> & b\nalloc_mem 0.0 2.0\nallocate -1.0 1.0'

fails test/bench/chart --cases put8,cas "$scratch/table"
output_has 'no speed-up for cas'
fails test/bench/chart /dev/null

# Speed-ups of 1; 2 and 8; and 16: the means rise in equal steps.
echo '{"put:8": [1], "put:64": [2, 2, 50], "get:64": [8], "put:512": [16]}' >"$scratch/sweep"
test/bench/chart_sweep "<a> & b=$scratch/sweep" >"$scratch/svg"
succeeds python3 - "$scratch/svg" <<'PYTHON'
import sys
from xml.etree import ElementTree

svg = ElementTree.parse(sys.argv[1])
a, b, c = (int(point.split(",")[1]) for point in svg.find("{*}polyline").attrib["points"].split())
print(svg.findall("{*}text")[-1].text, a > b > c and abs(a - 2 * b + c) <= 2)
PYTHON
output_is '<a> & b True'
