"""Guests that run one test after another: booting one takes longer than most tests in it."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping

from model import ROOT, SKIP_STATUS

# One core for each test. An emulated processor that waits for one without a core spins for long.
IN_GUEST = ["env", "ORIEL_GUEST_CPUS=1", str(ROOT / "test/guest")]

GUEST_FAILED = 125  # as test/guest has it

# A command's processes end with its PID namespace. Their ids then repeat, hence a new TMPDIR.
RUN_EACH_LINE = r"""
while IFS= read -r line; do
    TMPDIR=$(mktemp -dp /run) unshare --pid --fork --mount-proc bash -c "$line; exit" </dev/null
    printf '\nguest: exit status %d\n' $?
done 2>&1"""
END_OF_COMMAND = re.compile(rb"\nguest: exit status (\d+)\n")


class Guest:
    """It ends when its input is closed, and is in a session of its own."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.log = tempfile.TemporaryFile("a+b")
        self.offset = 0
        self.process = subprocess.Popen(
            [*IN_GUEST, "bash", "-c", RUN_EACH_LINE],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def start(self, command: list[str]) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # the status and output then say why
            os.write(self.process.stdin.fileno(), f"{shlex.join(command)}\n".encode())

    def unread(self) -> bytes:
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), size - self.offset, self.offset)

    def take_output(self) -> bytes:
        output = self.unread()
        self.offset += len(output)
        return END_OF_COMMAND.sub(b"", output)

    def status(self) -> int | None:
        """Of the last command; None while it runs."""
        if end := END_OF_COMMAND.search(self.unread()):
            return int(end[1])
        status = self.process.poll()
        return status if status in (None, SKIP_STATUS) else GUEST_FAILED
