"""Guests that run one test after another: booting one takes longer than most tests in it."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping

from model import ROOT

# One core for each test. An emulated processor that waits for one without a core spins for long.
IN_GUEST = ["env", "ORIEL_GUEST_CPUS=1", str(ROOT / "test/guest")]

RUN_EACH_LINE = r"""
while IFS= read -r line; do
    (eval "$line") </dev/null 2>&1
    printf '\nguest: exit status %d\n' $?
done"""
END_OF_COMMAND = re.compile(rb"\nguest: exit status (\d+)\n\Z")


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
        self.offset = self.log_size()
        os.write(self.process.stdin.fileno(), f"{shlex.join(command)}\n".encode())

    def log_size(self) -> int:
        return os.fstat(self.log.fileno()).st_size

    def output(self) -> bytes:
        return os.pread(self.log.fileno(), self.log_size() - self.offset, self.offset)

    def status(self) -> int | None:
        """Of the last command, or of test/guest if that has ended; None while both run."""
        end = END_OF_COMMAND.search(self.output()[-100:])
        return int(end[1]) if end else self.process.poll()
