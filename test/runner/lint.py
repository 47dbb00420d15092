"""The linters, as tests."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from model import BUILD, ROOT, Test

FOLDERS = (".ci", "config", "examples", "ompi", "opal", "packaging", "test")
GENERATED = ROOT / "config/build-aux"
# These include headers that only test/tools/applications.sh installs, so that runs clang-tidy on them.
APPLICATIONS = Path("test/bench/applications")


def source_files() -> list[Path]:
    found = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    kept = (path for path in found if path.is_file() and GENERATED not in path.parents)
    return sorted(path.relative_to(ROOT) for path in kept)


def is_script(path: Path, interpreter: bytes) -> bool:
    with (ROOT / path).open("rb") as file:
        return re.match(rb"#!.*\b" + interpreter + rb"\b", file.readline(80)) is not None


def lint_tests() -> Iterator[Test]:
    files = source_files()
    c_files = [str(path) for path in files if path.suffix in (".c", ".h")]
    shell = [str(path) for path in files if is_script(path, b"(ba)?sh")]
    python = [str(path) for path in files if path.suffix == ".py" or is_script(path, b"python3")]

    yield Test("lint/clang-format", ["clang-format", "--dry-run", "--Werror", *c_files])
    yield Test("lint/includes", [sys.executable, "-B", "test/runner/includes.py", *c_files])
    yield Test("lint/shellcheck", ["shellcheck", "--external-sources", *shell])
    yield Test(
        "lint/mypy",
        ["mypy", "--strict", "--scripts-are-modules", f"--cache-dir={BUILD}/mypy", *python],
    )

    # One test per folder, so that the jobs share the work.
    units = [path for path in files if path.suffix == ".c" and path.parent != APPLICATIONS]
    for folder in sorted({path.parent for path in units}):
        sources = [str(path) for path in units if path.parent == folder]
        yield Test(
            f"lint/clang-tidy:{folder}",
            ["clang-tidy", "--quiet", "-p", str(BUILD), *sources],
            targets=("compile_flags.txt",),
            seconds=300,
        )
