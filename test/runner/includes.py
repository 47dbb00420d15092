"""Checks the direction of includes in the files that it is given, after checking itself."""

import os
import re
import sys
from pathlib import Path

OSC = "ompi/mca/osc/rdma/"
TOP = "the top folder"
# A file of osc rdma includes from its own layer and from those before it.
LAYERS = "compat base sync datatype region frag transport accelerator api tools".split() + [TOP]
# The one way up: memory anywhere may turn out to be a GPU's.
UPWARD = {("frag", "accelerator/accelerator.h"), ("transport", "accelerator/accelerator.h")}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

REFUSED = (
    (OSC + "base/a.c", f'#include "{OSC}sync/b.h"'),
    (OSC + "base/a.c", f" # include <{OSC}api/b.h>"),
    (OSC + "base/a.c", '#include "../frag/b.h"'),
    (OSC + "tools/a.c", f'#include "{OSC}b.h"'),
    (OSC + "region/a.c", f'#include "{OSC}accelerator/accelerator.h"'),
    (OSC + "frag/a.c", f'#include "{OSC}accelerator/copy.h"'),
    (OSC + "transport/shm/a.c", f'#include "{OSC}transport/rdma/b.h"'),
    (OSC + "transport/a.h", '#include "shm/b.h"'),
    (OSC + "api/a.c", f'#include "{OSC}transport/message/b.h"'),
    (OSC + "new/a.c", f'#include "{OSC}base/b.h"'),
    ("opal/mca/a.c", '#include "ompi/win/win.h"'),
    ("opal/mca/a.c", '#include "../../ompi/b.h"'),
    ("opal/mca/a.c", "#include <mpi.h>"),
)
ALLOWED = (
    (OSC + "sync/a.c", f'#include "{OSC}base/b.h"'),
    (OSC + "a.c", f'#include "{OSC}tools/b.h"'),
    (OSC + "compat/a.h", '#include "ompi/win/win.h"'),
    (OSC + "transport/shm/a.c", f'#include "{OSC}accelerator/accelerator.h"'),
    (OSC + "transport/shm/a.c", f'#include "{OSC}transport/shm/b.h"'),
    (OSC + "api/a.c", f'#include "{OSC}transport/window.h"'),
    ("test/rig/a.c", f'#include "{OSC}transport/message/b.h"'),
)


def layer_of(path: str) -> str:
    return path.split("/")[0] if "/" in path else TOP


def fault_in_osc(source: str, header: str) -> str | None:
    """Both paths start below the component's folder."""
    own, other = layer_of(source), layer_of(header)
    if unknown := {own, other} - set(LAYERS):
        return f"{min(unknown)} is not among the layers of test/runner/includes.py"
    if LAYERS.index(other) > LAYERS.index(own) and (own, header) not in UPWARD:
        return f"{own} lies below {other}"
    transport = re.match(r"transport/[^/]+/", header)
    if transport and not source.startswith(transport[0]):
        return f"{transport[0]} is private to that transport"
    return None


def fault(source: str, line: str) -> str | None:
    if not (include := INCLUDE.match(line)):
        return None
    header = include[1]
    if not header.startswith(("ompi/", "opal/")):
        if source.startswith("opal/") and header in ("mpi.h", "ompi_config.h"):
            return "opal lies below ompi"
        if "/" not in header or ('"' not in line and not header.startswith(".")):
            return None
        header = os.path.join(os.path.dirname(source), header)
    header = os.path.normpath(header)
    if source.startswith("opal/") and header.startswith("ompi/"):
        return "opal lies below ompi"
    if source.startswith(OSC) and header.startswith(OSC):
        return fault_in_osc(source.removeprefix(OSC), header.removeprefix(OSC))
    return None


def main(sources: list[str]) -> int:
    findings = [f"the linter misses {case}" for case in REFUSED if not fault(*case)]
    findings += [f"the linter refuses {case}" for case in ALLOWED if fault(*case)]
    if not any(source.startswith(OSC) for source in sources):
        findings.append(f"no file of {OSC} was given")
    for source in sources:
        for number, line in enumerate(Path(source).read_text("utf-8").splitlines(), 1):
            if cause := fault(source, line):
                findings.append(f"{source}:{number}: {line.strip()}: {cause}")
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
