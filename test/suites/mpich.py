"""MPICH's one-sided tests, from Debian's source package."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from archive import CACHE, call, source
from case import Case, matches
from model import JOBS

PROGRAMS = CACHE / "mpich"
TEST_LISTS = ("rma/testlist.in", "errors/rma/testlist", "threads/rma/testlist")
FEATURES = """STDC_HEADERS HAVE_STDLIB_H HAVE_STRING_H HAVE_STDARG_H HAVE_STDINT_H HAVE_UNISTD_H
    HAVE_SYS_TIME_H HAVE_SYS_RESOURCE_H HAVE_GETRUSAGE HAVE_LONG_DOUBLE HAVE_MPI_WIN_CREATE
    HAVE_PTHREAD_BARRIER_INIT USE_STRICT_MPI""".split()
DATATYPES = {"int": "MPI_INT", "struct": "MPI_INT:4+MPI_DOUBLE:8"}
DRAWS_BY_COUNT = {1: 16, 1018: 16, 65530: 2}

# Millions of accumulates each, which would take minutes with btl strict's artificial delays.
LONG_TESTS = "rma/atomic_get_* rma/large_acc_flush_local rma/rma_contig:iter=10000"
NO_DELAYS = {"btl_strict_latency": "0", "btl_strict_reorder_delay": "0"}


def top() -> Path:
    return source("mpich") / "test/mpi"


def compile_with(*arguments: str | Path) -> None:
    includes = [f"-I{top()}/include", f"-I{top()}/dtpools/include"]
    # dtpools calls MPI_Type_hvector, which libmpi still exports.
    flags = ["-O1", "-g", "-w", "-pthread", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"]
    call("mpicc.openmpi", *flags, *includes, *arguments, cwd=PROGRAMS)


def build_library() -> None:
    PROGRAMS.mkdir(exist_ok=True)
    settings = [f"{name} 1" for name in FEATURES] + ["THREAD_PACKAGE_NAME THREAD_PACKAGE_POSIX"]
    for header in ("include/mpitestconf.h", "dtpools/dtpoolsconf.h"):
        (top() / header).write_text("".join(f"#define {setting}\n" for setting in settings))
    compile_with("-c", *top().glob("dtpools/src/*.c"), *top().glob("util/mtest_*.c"))
    compile_with("-c", top() / "util/mtest.c")
    objects = ["mtest.o", "mtest_common.o", *map(str, PROGRAMS.glob("dtpools*.o"))]
    call("ar", "rcs", "libmtest.a", *objects, cwd=PROGRAMS)


def build_program(program: Path) -> None:
    """Follows the program's Makefile.am, which is much quicker than configure and libtool."""
    folder = top() / program.relative_to(PROGRAMS).parent
    rules = dict(re.findall(r"^(\w+)\s*=(.*)", (folder / "Makefile.am").read_text(), re.MULTILINE))
    names = rules.get(f"{program.name}_SOURCES", f"{program.name}.c").split()
    sources = [folder / name for name in names if name.endswith(".c")]
    flags = re.findall(r"-D\w+", rules.get(f"{program.name}_CPPFLAGS", ""))
    threaded = folder.parent.name == "threads"
    flags += ["-DMTEST_USE_THREAD", "mtest_thread.o"] if threaded else ["mtest_single.o"]
    program.parent.mkdir(parents=True, exist_ok=True)
    compile_with(*flags, *sources, "libmtest.a", "-lm", "-o", program)


def build(cases: list[Case]) -> None:
    if not (PROGRAMS / "libmtest.a").exists():
        build_library()
    programs = {Path(case.command[0]) for case in cases}
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(build_program, sorted(path for path in programs if not path.exists())))


def case_of(program: str, variant: list[str], ranks: str, arguments: list[str]) -> Case:
    name = ":".join([program, *variant])
    mca = NO_DELAYS if matches(name, LONG_TESTS) else {}
    return Case(name, int(ranks), [str(PROGRAMS / program), *arguments], r"^ No Errors$", mca)


def listed_cases() -> Iterator[Case]:
    for test_list in TEST_LISTS:
        text = (top() / test_list).read_text()
        lines = re.findall(r"^(?:@\w+@)?(\w+) (\d+)(.*)", text, re.MULTILINE)
        for name, ranks, options in lines:
            arguments = re.findall(r"arg=(\S+)", options)
            repeated = sum(line[0] == name for line in lines) > 1
            variant = [argument.lstrip("-") for argument in arguments] or [f"n={ranks}"] * repeated
            yield case_of(f"{Path(test_list).parent}/{name}", variant, ranks, arguments)


def datatype_cases() -> Iterator[Case]:
    """The random derived-datatype tests, at three of MPICH's six counts and with fewer draws."""
    text = (top() / "maint/dtp-test-config.txt").read_text()
    programs = dict(re.findall(r"^(rma/\w+):[^:]*:[^:]*:[^:]*:(\d+):", text, re.MULTILINE))
    seed = 0
    for program, ranks in programs.items():
        for label, datatype in DATATYPES.items():
            for count, draws in DRAWS_BY_COUNT.items():
                seed += 1
                if label == "struct" and re.match("rma/(acc|lock)", program):
                    continue  # these accumulate, so they return at once when given a mixed type
                arguments = [f"-type={datatype}", f"-count={count}", f"-seed={seed}"]
                arguments += [f"-testsize={draws}"]
                yield case_of(program, [label, str(count)], ranks, arguments)
