"""The device tests on a real GPU, in place of the stand-in driver."""

import ctypes
import sys
from dataclasses import replace

from model import BUILD, Test
from mpi import Header, launch_command

LAUNCHER = str(BUILD / "bin/orielrun")


def device_benchmark() -> Test:
    """On the stand-in it shows only that the benchmark works."""
    command = [*launch_command("direct", 2, Header()), str(BUILD / "test/gpu/benchmark")]
    return Test("bench/device_copy", command, ("all", "test/gpu/benchmark"), output="get . flush")


def require_gpu() -> None:
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError as error:
        sys.exit(f"test/run: --gpu needs the CUDA driver: {error}")
    if status != 0:
        sys.exit(f"test/run: --gpu needs a GPU, but cuInit returns {status}")


def with_real_driver(test: Test) -> Test:
    at = test.command.index(LAUNCHER) + 1
    command = [*test.command[:at], "-x", "ORIEL_TEST_GPU=1", *test.command[at:]]
    # Ranks that share a GPU take turns on it, which makes each wait for a copy long.
    test = replace(test, command=command, seconds=600)
    if "btl_strict_gpu" in command:
        return replace(test, skip_reason="btl strict reaches only the stand-in's memory")
    if "/device_drivers" in test.name:
        return replace(test, skip_reason="it needs drivers that are broken on purpose")
    return test


def on_real_gpu(tests: list[Test]) -> list[Test]:
    require_gpu()
    chosen = (test for test in tests if "/device_" in test.name and LAUNCHER in test.command)
    return [with_real_driver(test) for test in chosen]
