"""What a test is, and where the trees are."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ORIEL_BUILD_DIR", ROOT / "build")).resolve()

JOBS = 2
SKIP_STATUS = 77  # Automake's convention; the last line of output is the reason


@dataclass(frozen=True)
class Test:
    """One command, run in the source tree's root. It passes by exiting 0, unless it `aborts`."""

    name: str
    command: list[str]
    targets: tuple[str, ...] = ()  # what make must build first
    seconds: int = 240
    full: bool = False  # runs only under --full
    aborts: bool = False
    output: str | None = None  # a regular expression that the output must contain
    skip_reason: str | None = None
    defect: str | None = None  # why it fails without being run
