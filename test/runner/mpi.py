"""The MPI tests: the programs in test/mpi and test/cases, run as their header lines say.

    // run: ranks=1,2 routes=direct,mailbox [mca=NAME=VALUE]... [args=WORD]...
            [sanitizers=asan,tsan] [full] [aborts] [stderr=REGEX]

Each number of ranks on each route is one test. With `full` it runs only under --full, with
`aborts` it must exit non-zero, and REGEX, which takes the rest of the line, must match its output.
With `sanitizers` it runs on each one's build of Oriel, in place of the main build.

A program that runs on five ranks or more, with no setting or argument, is taken to run on any
number. Under --full it then also runs as a crowd of 64, on the direct route.

What runs on the direct route also runs on the shared heap under --full.

What runs across hosts by RDMA, with no setting of a BTL, also runs on Soft-RoCE under --full.
"""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from guest import IN_GUEST
from model import BUILD, JOBS, ROOT, Test
from routes import HOSTS, ROUTES, deal, why_not
from sanitizers import FLAGS, sanitizer_prefix

FULL_SECONDS = 600
CROWD_RANKS = 64
GUEST_SECONDS = 1800
GUEST_RANKS = 4
GUEST_ROUTE_FOR = {"strict-mixed": "verbs", "ucp": "verbs", "ucp-pml-ucx": "verbs-pml-ucx"}
TOO_LARGE_FOR_GUEST = ("endurance", "huge")
# One defines malloc, one runs in a forked child, one allows its child no private memory, and one is
# about private memory.
NOT_FOR_SHARED_HEAP = {"fault_sweep", "own_pids", "data_limit", "xpmem"}


class HeaderError(Exception):
    pass


@dataclass
class Header:
    ranks: list[int] = field(default_factory=list)
    routes: list[str] = field(default_factory=list)
    mca: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    sanitizers: list[str] = field(default_factory=list)
    full: bool = False
    aborts: bool = False
    output: str | None = None


def parse_header(line: str) -> Header:
    words, _, output = line.partition(" stderr=")
    header = Header(output=output.strip() or None)
    for word in words.split():
        match word.split("=", 1):
            case ["ranks", counts] if re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", counts):
                header.ranks = [int(count) for count in counts.split(",")]
            case ["routes", routes] if set(routes.split(",")) <= set(ROUTES):
                header.routes = routes.split(",")
            case ["mca", setting] if "=" in setting:
                name, value = setting.split("=", 1)
                header.mca[name] = value
            case ["args", argument]:
                header.arguments.append(argument)
            case ["sanitizers", names] if set(names.split(",")) <= set(FLAGS):
                header.sanitizers = names.split(",")
            case ["full"]:
                header.full = True
            case ["aborts"]:
                header.aborts = True
            case _:
                raise HeaderError(f"cannot understand '{word}'")
    if not header.ranks or not header.routes:
        raise HeaderError("a '// run:' line needs ranks= and routes=")
    try:
        re.compile(header.output or "")
    except re.error as error:
        raise HeaderError(f"stderr= is no regular expression: {error}") from error
    return header


def launch_command(route_name: str, ranks: int, header: Header, build: Path = BUILD) -> list[str]:
    route = ROUTES[route_name]
    crowded = ranks * JOBS > len(os.sched_getaffinity(0))
    mca = {"mpi_yield_when_idle": str(int(crowded))} | route.mca | header.mca
    command = [str(build / "bin/orielrun"), *route.options, "--bind-to", "none"]
    # The host list gives its own slots, and mpirun may ignore that list when it can oversubscribe.
    command += [] if route.across_hosts else ["--oversubscribe"]
    command += ["-n", str(ranks), "-x", f"ORIEL_TEST_ROUTE={route_name}"]
    for name, value in route.environment.items():
        command += ["-x", f"{name}={value}"]
    for name, value in mca.items():
        command += ["--mca", name, value]
    if route.across_hosts:
        command = [*(IN_GUEST if route.in_guest else [HOSTS]), *command, "-H", deal(ranks)]
    return ["env", "HOSTS_SHARE_PIDS=1", *command] if route.share_pids else command


def test_of(program: str, header: Header, route: str, ranks: int, sanitizer: str | None) -> Test:
    # Lines that differ only in their parameters still need different names.
    details = header.arguments + [f"{name}={value}" for name, value in header.mca.items()]
    name = ":".join([program, *details, route, f"n{ranks}"])
    build = BUILD / sanitizer if sanitizer else BUILD
    command = launch_command(route, ranks, header, build)
    command += [str(build / "test" / program), *header.arguments]
    targets = ["all", f"test/{program}"]
    if sanitizer:
        name = f"{sanitizer}/{name}"
        # PMIx 5 maps its shared store at the launcher's address, which TSan has taken.
        command = ["env", "PMIX_MCA_gds=hash", *sanitizer_prefix(), *command]
        targets = [f"{sanitizer}:{target}" for target in targets]
    seconds = FULL_SECONDS if header.full else Test.seconds
    return Test(
        name,
        command,
        targets=tuple(targets),
        seconds=GUEST_SECONDS if ROUTES[route].in_guest else seconds,
        full=header.full,
        aborts=header.aborts,
        output=header.output,
        skip_reason=why_not(ROUTES[route]),
    )


def crowd_of(headers: list[Header]) -> Header:
    plain = [it for it in headers if it == Header(it.ranks, it.routes, full=it.full)]
    scales = any(max(header.ranks) >= 5 for header in plain)
    on_one_node = any("direct" in header.routes for header in plain)
    return Header([CROWD_RANKS], ["direct"] if scales and on_one_node else [], full=True)


def in_guest(headers: list[Header]) -> Iterator[Header]:
    """Each variant once, on the most ranks that emulation allows."""
    variants: dict[str, Header] = {}
    for header in headers:
        if header.sanitizers or any(name.startswith("btl_") for name in header.mca):
            continue
        ranks = [min(max(header.ranks), GUEST_RANKS)]
        for route in filter(None, map(GUEST_ROUTE_FOR.get, header.routes)):
            key = repr((route, header.arguments, header.mca))
            if key not in variants or variants[key].ranks < ranks:
                variants[key] = replace(header, ranks=ranks, routes=[route], full=True)
    yield from variants.values()


def on_shared_heap(name: str, headers: list[Header]) -> Iterator[Header]:
    """Each variant once, on the most ranks."""
    variants: dict[str, Header] = {}
    for header in sorted(headers, key=lambda it: ("shared-heap" in it.routes, max(it.ranks))):
        key = repr((header.arguments, header.mca))
        if "shared-heap" in header.routes or NOT_FOR_SHARED_HEAP & {name, *header.arguments}:
            variants.pop(key, None)
        elif "direct" in header.routes and not header.sanitizers:
            ranks = [max(header.ranks)]
            variants[key] = replace(header, ranks=ranks, routes=["shared-heap"], full=True)
    yield from variants.values()


def tests_of(source: Path) -> Iterator[Test]:
    program = f"{source.parent.name}/{source.stem}"
    lines = re.findall(r"^// run:(.*)", source.read_text(), re.MULTILINE)
    if not lines:
        raise HeaderError("it has no '// run:' line")
    headers = [parse_header(line) for line in lines]
    emulated = in_guest([] if source.stem in TOO_LARGE_FOR_GUEST else headers)
    for header in [*headers, crowd_of(headers), *on_shared_heap(source.stem, headers), *emulated]:
        builds: list[str | None] = [*header.sanitizers] or [None]
        for sanitizer, route, ranks in itertools.product(builds, header.routes, header.ranks):
            yield test_of(program, header, route, ranks, sanitizer)


def mpi_tests() -> Iterator[Test]:
    for folder in ("mpi", "cases"):
        for source in sorted((ROOT / "test" / folder).glob("*.c")):
            try:
                yield from tests_of(source)
            except HeaderError as error:
                yield Test(f"{folder}/{source.stem}", [], defect=f"{source}: {error}")
