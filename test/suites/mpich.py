"""MPICH's one-sided tests, from Debian's source package."""

import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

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

# For emulation: in the source files on the left, the numbers that follow these texts.
SMALLER = {
    "accfence2": {"count <": 2000},
    "adlb_mimic1": {"NUM_TIMES": 5, "MAX_BUF_SIZE": 8 << 20},
    "at_complete": {"LOOP": 10},
    "atomic_get": {"LOOP": 2, "OPS_NUM": 200},
    "atomic_rmw_cas": {"LOOP_SIZE": 100},
    "atomic_rmw_fop": {"SHM_BUF_SIZE": 100},
    "atomic_rmw_gacc": {"SHM_BUF_NUM": 100, "LOOP_SIZE": 5},
    "cas_type_check manyget wincall": {"i <": 50},
    "contention_put*": {"COUNT": 20},
    "derived_acc_flush_local": {"DATA_SIZE": 100000, "COUNT": 500, "OPS_NUM": 5},
    "fetch_and_op get_accumulate r*_local_comp": {"ITER": 10},
    "get_flushlocal": {"NITER =": 100},
    "large_acc_flush_local": {"MAX_DATA_SIZE": 1 << 19, "OPS_NUM": 2, "LOOP": 2},
    "linked_list_bench_*": {"NUM_ELEMS": 50},
    "lockcontention2": {"NELM": 20},
    "manyrma2": {"MAX_COUNT": 256},
    "multiget multirma": {"LOOPS": 200},
    "mutex_bench": {"NUM_ITER": 30},
    "put_base put_bottom": {"XDIM": 128, "YDIM": 128, "SUB_XDIM": 128, "SUB_YDIM": 128},
    "rma_contig": {"MAX_DATA_SIZE": 1 << 17},
    "strided_acc_onelock": {"XDIM": 128, "YDIM": 128},
    "strided_acc_subarray": {"XDIM": 128, "YDIM": 128, "SUB_XDIM": 64, "SUB_YDIM": 64},
    "test3 test3_am": {"SIZE": 1 << 16},
    "transpose[157]": {"NROWS": 100, "NCOLS": 100},
    "win_dynamic_rma_flush_get": {"ITER": 2},
    "win_large_shm": {"int shm_win_size =": 16 << 20},
    "win_shared_rma_flush_load wrma_flush_get": {"ITER": 100},
    "window_attach window_creation": {"NUM_WIN": 20},
}
SMALL = ".small"  # ends the name of a program that is built so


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


def scaled_down(original: Path, folder: Path) -> Path:
    """The source file with its numbers from SMALLER, as a copy in `folder`."""
    text = original.read_text()
    for numbers in (it for files, it in SMALLER.items() if matches(original.stem, files)):
        for before, number in numbers.items():
            pattern = rf"(?m)(\b{before}) +[\d(].*?(?=;|$)"
            text, count = re.subn(pattern, rf"\1 {number}", text)
            if count == 0:
                sys.exit(f"{original} has no number after '{before}'")
    copy = folder / original.name
    copy.write_text(text)
    return copy


def build_program(program: Path) -> None:
    """Follows the program's Makefile.am, which is much quicker than configure and libtool."""
    folder = top() / program.relative_to(PROGRAMS).parent
    name = program.name.removesuffix(SMALL)
    rules = dict(re.findall(r"^(\w+)\s*=(.*)", (folder / "Makefile.am").read_text(), re.MULTILINE))
    names = rules.get(f"{name}_SOURCES", f"{name}.c").split()
    sources = [folder / file for file in names if file.endswith(".c")]
    flags = re.findall(r"-D\w+", rules.get(f"{name}_CPPFLAGS", ""))
    threaded = folder.parent.name == "threads"
    flags += ["-DMTEST_USE_THREAD", "mtest_thread.o"] if threaded else ["mtest_single.o"]
    program.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        if program.suffix == SMALL:
            sources = [scaled_down(original, Path(scratch)) for original in sources]
        compile_with(f"-I{folder}", *flags, *sources, "libmtest.a", "-lm", "-o", program)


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


def for_emulation(case: Case) -> Case:
    return replace(case, command=[case.command[0] + SMALL, *case.command[1:]])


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
