"""OpenCoarrays' tests, as Debian ships them built, and everyday idioms that they do not reach."""

import re
from collections.abc import Iterator
from pathlib import Path

from archive import CACHE, call, install
from case import Case, matches

PACKAGE = "libcoarrays-openmpi-dev"
IDIOMS = Path(__file__).resolve().parent / "idioms"
SUCCESS = "(?i:test passed)"
FLAGS = ("true", "false")  # one test takes either as its argument

# Tests that need, or only bite with, more than two images.
IMAGES = {
    3: "convert-before-put sendget_* strided_sendget static_event_post_* sync_image_ring_* "
    "issue-422-send-get asynchronous_hello_world image_*",
    4: "allocatable_p2p_event_post atomics co_* get_with_vector_index issue-511-* syncall "
    "syncimages* duplicate_syncimages teams_*",
    8: "sync_team team_number issue-322-* issue-488-* issue-493-* issue-503-*",
}


def packaged_cases() -> Iterator[Case]:
    install(PACKAGE)
    for path in sorted(re.findall(r"^.*-tests/.+$", call("dpkg", "-L", PACKAGE), re.MULTILINE)):
        name = Path(path).name
        images = next((count for count, names in IMAGES.items() if matches(name, names)), 2)
        if name.startswith("issue-488-"):
            yield from (Case(f"{name}:{flag}", images, [path, flag], SUCCESS) for flag in FLAGS)
        else:
            yield Case(name, images, [path], SUCCESS)


def idiom_cases() -> Iterator[Case]:
    """Those named *_component read memory that was never attached."""
    for source in sorted(IDIOMS.glob("*.f90")):
        mca = {"osc_rdma_allow_unattached": "1"} if source.stem.endswith("_component") else {}
        yield Case(source.stem, 2, [str(CACHE / source.stem)], SUCCESS, mca)


def build_idioms(cases: list[Case]) -> None:
    install(PACKAGE, "gfortran")
    for case in cases:
        source = IDIOMS / f"{case.name}.f90"
        call("mpifort.openmpi", "-fcoarray=lib", source, "-lcaf_openmpi", "-o", case.command[0])
