"""Every test, in the order in which they start."""

import re
from collections.abc import Iterator
from pathlib import Path

from lint import lint_tests
from model import BUILD, ROOT, Test
from mpi import mpi_tests
from sanitizers import sanitizer_prefix
from suites import suite_tests

EMULATED = re.compile(r":verbs|^tools/.*verbs")  # the names of the tests that start a guest


def unit_tests() -> Iterator[Test]:
    """A test may narrow its sanitizers in a line '// sanitizers: NAME...'."""
    prefix = sanitizer_prefix()
    for source in sorted((ROOT / "test/unit").glob("*.c")):
        named = re.search(r"^// sanitizers:(.*)", source.read_text(), re.MULTILINE)
        for sanitizer in named[1].split() if named else ("asan", "tsan"):
            target = f"test/{sanitizer}/{source.stem}"
            command = [*prefix, str(BUILD / target)]
            yield Test(f"unit/{source.stem}:{sanitizer}", command, (target,), seconds=400)


def needs_of(script: Path) -> tuple[str, ...]:
    """Each script names what it needs built in a line '# needs: TARGET...'."""
    needs = re.search(r"^# needs:(.*)", script.read_text(), re.MULTILINE)
    return tuple(needs[1].split()) if needs else ()


def fuzz_tests() -> Iterator[Test]:
    for script in sorted((ROOT / "test/fuzz").glob("*.sh")):
        command = [*sanitizer_prefix(), str(script)]
        yield Test(f"fuzz/{script.stem}", command, needs_of(script), seconds=300, full=True)


def model_tests() -> Iterator[Test]:
    """A model names the switches that must make it fail in lines ' * breaks: SWITCH...'. The first
    removes its key step; the others run under --full."""
    for model in sorted((ROOT / "test/models").glob("*.pml")):
        command = [str(ROOT / "test/models/check"), str(model)]
        yield Test(f"models/{model.stem}", command)
        lines = re.findall(r"^ \* breaks:(.*)", model.read_text(), re.MULTILINE)
        for index, switch in enumerate(" ".join(lines).split()):
            yield Test(f"models/{model.stem}:{switch}", [*command, switch], full=index > 0)


def tool_tests() -> Iterator[Test]:
    """A slow script has a line '# full: SECONDS', and runs only under --full."""
    for script in sorted((ROOT / "test/tools").glob("*.sh")):
        slow = re.search(r"^# full: (\d+)", script.read_text(), re.MULTILINE)
        seconds = int(slow[1]) if slow else 400
        yield Test(f"tools/{script.stem}", [str(script)], needs_of(script), seconds, bool(slow))


def all_tests(with_lint: bool) -> list[Test]:
    lint = lint_tests() if with_lint else []
    own = [*lint, *unit_tests(), *model_tests(), *fuzz_tests(), *tool_tests(), *mpi_tests()]
    # An emulator never yields its core, which would slow the ranks of a test beside it.
    return sorted([*own, *suite_tests()], key=lambda test: bool(EMULATED.search(test.name)))
