"""Runs one test in a session of its own, and judges it."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from guest import GUEST_FAILED, IN_GUEST, Guest
from model import BUILD, ROOT, SKIP_STATUS, Test

GRACE_SECONDS = 3  # for mpirun to remove its shared-memory files

# Set to end the running tests early.
interrupted = threading.Event()

idle_guests: list[Guest] = []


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


def wait(poll: Callable[[], int | None], seconds: float) -> int | None:
    """The exit status, or None if the time ran out."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not interrupted.is_set():
        if (status := poll()) is not None:
            return status
        time.sleep(0.02)
    return None


def judge(test: Test, status: int | None, output: str) -> Result:
    if status is None:
        return Result("failed", f"still running after {test.seconds} s")
    if status == SKIP_STATUS:
        return Result("skipped", output.strip().rpartition("\n")[2])
    if test.aborts and status == 0:
        return Result("failed", "exit status 0, but it should have aborted")
    if (not test.aborts and status != 0) or status == GUEST_FAILED:
        return Result("failed", f"exit status {status}" if status > 0 else f"signal {-status}")
    if test.output and not re.search(test.output, output):
        return Result("failed", f"nothing in the output matches /{test.output}/")
    return Result("passed")


def environment() -> dict[str, str]:
    variables = os.environ | {
        "ORIEL_BUILD_DIR": str(BUILD),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    if os.path.exists("/dev/xpmem"):  # or private memory would never take the mailbox
        variables["OMPI_MCA_osc_rdma_xpmem"] = "0"
    return variables


def end_process(process: subprocess.Popen[bytes]) -> None:
    end_session(process.pid)
    process.wait()


def run_here(command: list[str], seconds: int) -> tuple[int | None, bytes]:
    with tempfile.TemporaryDirectory(prefix="oriel-") as scratch, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment() | {"TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        status = wait(process.poll, seconds)
        end_process(process)
        log.seek(0)
        return status, log.read()


def run_in_guest(command: list[str], seconds: int) -> tuple[int | None, bytes]:
    try:
        guest = idle_guests.pop()
    except IndexError:
        guest = Guest(environment())
    guest.start(command)
    status = wait(guest.status, seconds)
    output = guest.take_output()
    if status == 0:
        idle_guests.append(guest)
    else:  # the cause may be the guest
        end_process(guest.process)
    return status, output


def end_guests() -> None:
    while idle_guests:
        end_process(idle_guests.pop().process)


def execute(test: Test) -> Result:
    if test.defect:
        return Result("failed", test.defect)
    if test.skip_reason:
        return Result("skipped", test.skip_reason)
    start = time.monotonic()
    try:
        if test.command[: len(IN_GUEST)] == IN_GUEST:
            status, log = run_in_guest(test.command[len(IN_GUEST) :], test.seconds)
        else:
            status, log = run_here(test.command, test.seconds)
    except OSError as error:
        return Result("failed", f"cannot start: {error}")
    output = log.decode(errors="replace")
    result = judge(test, status, output)
    return Result(result.verdict, result.reason, output, time.monotonic() - start)
