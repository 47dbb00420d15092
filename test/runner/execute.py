"""Runs one test in a session of its own, and judges it."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from model import BUILD, ROOT, SKIP_STATUS, Test

GRACE_SECONDS = 3  # for mpirun to remove its shared-memory files

# Set to end the running tests early.
interrupted = threading.Event()


@dataclass(frozen=True)
class Result:
    verdict: Literal["passed", "failed", "skipped"]
    reason: str = ""
    output: str = ""
    seconds: float = 0.0


def succeeds(command: list[str]) -> bool:
    """For asking what this machine allows."""
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def session_members(session: int) -> list[int]:
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = stat.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                members.append(int(stat.parent.name))
    return members


def end_session(session: int) -> None:
    """mpirun gives each rank a process group of its own, so killing a group is not enough."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for member in session_members(session):
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, signal_number)
        deadline = time.monotonic() + GRACE_SECONDS
        while session_members(session) and time.monotonic() < deadline:
            time.sleep(0.05)


def wait(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """The exit status, or None if the time ran out."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not interrupted.is_set():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
    return None


def judge(test: Test, status: int | None, output: str) -> Result:
    if status is None:
        return Result("failed", f"still running after {test.seconds} s")
    if status == SKIP_STATUS:
        return Result("skipped", output.strip().rpartition("\n")[2])
    if test.aborts and status == 0:
        return Result("failed", "exit status 0, but it should have aborted")
    if not test.aborts and status != 0:
        return Result("failed", f"exit status {status}" if status > 0 else f"signal {-status}")
    if test.output and not re.search(test.output, output):
        return Result("failed", f"nothing in the output matches /{test.output}/")
    return Result("passed")


def execute(test: Test) -> Result:
    if test.defect:
        return Result("failed", test.defect)
    if test.skip_reason:
        return Result("skipped", test.skip_reason)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="oriel-") as scratch, tempfile.TemporaryFile() as log:
        environment = os.environ | {
            "TMPDIR": scratch,
            "ORIEL_BUILD_DIR": str(BUILD),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        if os.path.exists("/dev/xpmem"):  # or private memory would never take the mailbox
            environment["OMPI_MCA_osc_rdma_xpmem"] = "0"
        try:
            process = subprocess.Popen(
                test.command,
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return Result("failed", f"cannot start: {error}")
        status = wait(process, test.seconds)
        end_session(process.pid)
        process.wait()
        log.seek(0)
        output = log.read().decode(errors="replace")
    result = judge(test, status, output)
    return Result(result.verdict, result.reason, output, time.monotonic() - start)
