"""Builds what the chosen tests need."""

import fcntl
import os
import subprocess

from model import BUILD, ROOT


def make(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["make", "--silent", "--no-print-directory", *arguments],
        cwd=BUILD,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def build(targets: set[str]) -> dict[str, str]:
    """Returns the compiler's output for each target that cannot be built."""
    # Under `make check`, neither this make nor the tests' own belong to the outer one.
    os.environ.pop("MAKEFLAGS", None)
    lock = os.open(ROOT, os.O_RDONLY)  # the lock of config/bootstrap
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        jobs = f"--jobs={len(os.sched_getaffinity(0))}"
        if not targets or make("--keep-going", jobs, *sorted(targets)).returncode == 0:
            return {}
        attempts = {target: make("--keep-going", target) for target in targets}
        return {target: made.stdout for target, made in attempts.items() if made.returncode != 0}
    finally:
        os.close(lock)
