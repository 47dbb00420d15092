"""Runs Oriel's tests: linters, unit tests under sanitizers, tool tests and MPI tests."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from typing import NoReturn

from build import build
from catalog import all_tests
from execute import Result, end_guests, execute, interrupted
from gpu import device_benchmark, on_real_gpu
from model import JOBS, ROOT, SKIP_STATUS, Test

SHOWN_LINES = 60  # of a failed test's output, at each end


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="run the tests whose names contain any NAME"
    )
    parser.add_argument(
        "--full",
        action="store_true",
        help="include the slow tests; without a NAME, then repeat all in test/debian13",
    )
    parser.add_argument(
        "--gpu",
        action="store_true",
        help="run only the device tests and their benchmark, on the real CUDA driver",
    )
    parser.add_argument("--list", action="store_true", help="only print the tests' names")
    parser.add_argument("--no-lint", action="store_true", help="leave out the linters")
    parser.add_argument("--verbose", action="store_true", help="show all output of every test")
    return parser.parse_intermixed_args()


def select(tests: list[Test], names: list[str], full: bool) -> list[Test]:
    eligible = [test for test in tests if full or not test.full]
    for name in names:
        if not any(name in test.name for test in eligible):
            slow = any(name in test.name for test in tests)
            sys.exit(f"test/run: no test's name contains '{name}'" + " without --full" * slow)
    return [test for test in eligible if not names or any(name in test.name for name in names)]


def abridged(output: str) -> str:
    lines = output.splitlines()
    if len(lines) > 2 * SHOWN_LINES:
        lines[SHOWN_LINES:-SHOWN_LINES] = ["[... --verbose shows the rest ...]"]
    return "\n".join(lines)


def report(test: Test, result: Result, verbose: bool) -> None:
    label = {"passed": "ok  ", "failed": "FAIL", "skipped": "skip"}[result.verdict]
    print(f"{label} {test.name} ({result.seconds:.1f} s) {result.reason}".rstrip())
    if verbose or result.verdict == "failed":
        for line in (result.output if verbose else abridged(result.output)).splitlines():
            print(f"    {line}")
    if result.verdict == "failed":
        if test.command and not test.name.startswith("lint/"):
            print(f"  command: {shlex.join(test.command)}")
        print(f"  repeat:  test/run {'--full ' * test.full}{shlex.quote(test.name)}")
    sys.stdout.flush()


def run(tests: list[Test]) -> Generator[tuple[Test, Result], None, None]:
    broken = build({target for test in tests for target in test.targets})
    for target, errors in broken.items():
        print(f"cannot build {target}:\n{errors}")
    with ThreadPoolExecutor(JOBS) as pool:
        try:
            running = {}
            for test in tests:
                if missing := [target for target in test.targets if target in broken]:
                    yield test, Result("failed", f"cannot build {missing[0]}")
                else:
                    running[pool.submit(execute, test)] = test
            for future in as_completed(running):
                yield running[future], future.result()
        finally:
            interrupted.set()
            pool.shutdown(cancel_futures=True)
            end_guests()


def repeat_in_debian13(verbose: bool) -> str:
    """The verdict of the whole set on the other host. Its linters would be of other versions."""
    print("\nOn Debian 13:", flush=True)
    command = [str(ROOT / "test/debian13"), "test/run", "--full", "--no-lint"]
    with subprocess.Popen(command + ["--verbose"] * verbose) as process:
        try:
            status = process.wait()
        finally:
            process.terminate()
    return {0: "passed", SKIP_STATUS: "skipped"}.get(status, "failed")


def main() -> int:
    arguments = parse_arguments()
    tests = [*all_tests(not arguments.no_lint), device_benchmark()]
    tests = on_real_gpu(tests) if arguments.gpu else tests
    tests = select(tests, arguments.names, arguments.full)
    if arguments.list:
        print("\n".join(test.name for test in tests))
        return 0

    names: dict[str, list[str]] = {"passed": [], "failed": [], "skipped": []}
    with closing(run(tests)) as results:
        for test, result in results:
            report(test, result, arguments.verbose or (arguments.gpu and "bench/" in test.name))
            names[result.verdict].append(test.name)
    is_everything = arguments.full and not arguments.names and not arguments.gpu
    if is_everything and "ORIEL_IN_DEBIAN13" not in os.environ:
        names[repeat_in_debian13(arguments.verbose)].append("the set on Debian 13")

    print()
    for name in sorted(names["failed"]):
        print(f"failed: {name}")
    skipped = f", {len(names['skipped'])} skipped" if names["skipped"] else ""
    print(f"{len(names['passed'])} passed, {len(names['failed'])} failed{skipped}")
    return 1 if names["failed"] else 0


def exit_with(program: Callable[[], int], name: str) -> NoReturn:
    """The tests are in other sessions, where no signal to this process reaches them. So a signal
    unwinds `program`, which ends them."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        sys.exit(program())
    except KeyboardInterrupt:
        sys.exit(f"{name}: interrupted")


if __name__ == "__main__":
    exit_with(main, "test/run")
