"""Builds what the chosen tests need."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

from model import BUILD, ROOT
from sanitizers import FLAGS


def run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def make_in(folder: Path, targets: set[str], *settings: str) -> dict[str, str]:
    make = ["make", "--silent", "--no-print-directory", "--keep-going", *settings]
    lock = os.open(ROOT, os.O_RDONLY)  # the lock of config/bootstrap
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        jobs = f"--jobs={len(os.sched_getaffinity(0))}"
        if not targets or run([*make, jobs, *sorted(targets)], folder).returncode == 0:
            return {}
        attempts = {target: run([*make, target], folder) for target in targets}
        return {target: made.stdout for target, made in attempts.items() if made.returncode != 0}
    finally:
        os.close(lock)


def make_sanitized(sanitizer: str, targets: set[str]) -> dict[str, str]:
    """With assertions, and against the same Open MPI as the main build. configure's own probes stay
    unsanitized."""
    host = dict(re.findall(r"^(\w+)='(.*)'$", (BUILD / "host.env").read_text(), re.MULTILINE))
    environment = [f"ORIEL_BUILD_DIR={BUILD / sanitizer}"]
    if host["OMPI_SOURCE"]:
        environment.append(f"ORIEL_OMPI_SOURCE={BUILD / host['OMPI_SOURCE']}")
    configured = run(["env", *environment, str(ROOT / "config/bootstrap"), "Makefile"], ROOT)
    if configured.returncode != 0:
        return dict.fromkeys(targets, configured.stdout)
    flags = f"{FLAGS[sanitizer]} -fno-omit-frame-pointer"
    cflags = f"CFLAGS=-g -O1 -DORIEL_ENABLE_DEBUG=1 {flags}"
    return make_in(BUILD / sanitizer, targets, cflags, f"MPICC={host['MPICC']} {flags}", "WERROR=")


def build(targets: set[str]) -> dict[str, str]:
    """Returns the compiler's output for each target that cannot be built. SANITIZER:TARGET is that
    target in the sanitizer's build."""
    # Under `make check`, neither this make nor the tests' own belong to the outer one.
    os.environ.pop("MAKEFLAGS", None)
    broken = make_in(BUILD, {target for target in targets if ":" not in target})
    for sanitizer in FLAGS:
        prefix = f"{sanitizer}:"
        if its := {target.removeprefix(prefix) for target in targets if target.startswith(prefix)}:
            failures = make_sanitized(sanitizer, its)
            broken |= {prefix + target: errors for target, errors in failures.items()}
    return broken
