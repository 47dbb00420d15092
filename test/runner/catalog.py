"""Every test, in the order in which they start."""

import platform
import re
from collections.abc import Iterator

from execute import succeeds
from lint import lint_tests
from model import BUILD, ROOT, Test
from mpi import mpi_tests

# The sanitizers' fixed shadow memory collides with the mappings of a kernel that randomizes more
# than 28 address bits.
FIXED_ADDRESSES = ["setarch", platform.machine(), "--addr-no-randomize"]


def unit_tests() -> Iterator[Test]:
    # A container may forbid the personality call; most kernels then work without it.
    prefix = FIXED_ADDRESSES if succeeds([*FIXED_ADDRESSES, "true"]) else []
    for source in sorted((ROOT / "test/unit").glob("*.c")):
        for sanitizer in ("asan", "tsan"):
            target = f"test/{sanitizer}/{source.stem}"
            command = [*prefix, str(BUILD / target)]
            yield Test(f"unit/{source.stem}:{sanitizer}", command, (target,), seconds=180)


def tool_tests() -> Iterator[Test]:
    """Each script names what it needs built in a line '# needs: TARGET...'."""
    for script in sorted((ROOT / "test/tools").glob("*.sh")):
        needs = re.search(r"^# needs:(.*)", script.read_text(), re.MULTILINE)
        targets = tuple(needs[1].split()) if needs else ()
        yield Test(f"tools/{script.stem}", [str(script)], targets, seconds=180)


def all_tests(with_lint: bool) -> list[Test]:
    return [*(lint_tests() if with_lint else []), *unit_tests(), *tool_tests(), *mpi_tests()]
