"""The routes that an MPI test can name, and how a job is made to take each."""

from dataclasses import dataclass, field
from functools import cache

from execute import succeeds
from model import BUILD, ROOT

HOSTS = str(ROOT / "test/hosts")


@dataclass(frozen=True)
class Route:
    mca: dict[str, str]
    across_hosts: bool = False
    share_pids: bool = False  # btl strict reaches only processes that it can see
    environment: dict[str, str] = field(default_factory=dict)
    in_guest: bool = False  # its hosts are those of test/guest
    options: tuple[str, ...] = ()  # of orielrun


NO_POOL = {"mpool_oriel_enable": "0"}
TCP = {"btl": "self,vader,tcp"}
# Open MPI uses UCX only on the networks that it lists, unless told otherwise.
UCX = {"pml": "ucx", "opal_common_ucx_tls": "any", "opal_common_ucx_devices": "any"}
STRICT = {"btl": "self,vader,strict", "osc_rdma_link": "nic"}
TIGHT = {
    "btl_strict_ordered": "0",
    "btl_strict_spare_registrations": "8",
    "btl_strict_put_limit": "3000",
    "btl_strict_get_limit": "4096",
    "btl_strict_get_alignment": "32",
    "btl_strict_early_completion": "2",
    "btl_strict_flush_callbacks": "0",
    "btl_strict_local_registration_threshold": "64",
}
MIXED = Route({"btl": "self,vader,tcp,strict"}, across_hosts=True, share_pids=True)
OFI = {"btl": "self,vader,tcp,ofi", "opal_common_ofi_provider_include": "sockets"}
SOCKETS = {"FI_SOCKETS_PE_WAITTIME": "0"}
# Mode 2 lets btl/ofi send as well, and it then carries the PML's messages too.
OFI_MESSAGES = OFI | {"btl": "self,ofi", "btl_ofi_mode": "2", "osc_rdma_link": "message"}
# A large message then stays in its sender's memory for long.
SMALL_BUFFERS = {"btl_tcp_sndbuf": "16384", "btl_tcp_rcvbuf": "16384"}
UCP = {"btl": "self,vader,tcp,ucp", "pml": "ob1"}
VERBS = {"btl": "self,vader,tcp,verbs", "pml": "ob1", "mpi_yield_when_idle": "1"}

ROUTES = {
    "direct": Route({}),  # pool memory, mapped
    "shared-heap": Route({}, options=("--shared-heap",)),
    "mailbox": Route(NO_POOL),  # private memory
    "nocma": Route(NO_POOL | {"osc_rdma_cma": "0"}),
    "message": Route({"osc_rdma_link": "message", "btl": "self,vader"}),
    "hosts": Route(TCP, across_hosts=True),
    "hosts-ucx": Route(TCP | UCX, across_hosts=True, environment={"UCX_TLS": "tcp,self"}),
    "hosts-links": Route(TCP | {"btl_tcp_links": "3"}, across_hosts=True),
    "hosts-small-buffers": Route(TCP | SMALL_BUFFERS, across_hosts=True),
    "strict": Route(STRICT),
    "strict-tight": Route(STRICT | TIGHT),
    "strict-mixed": MIXED,
    # For tests that keep the nic link from some rank: the shim then expects messages.
    "strict-fallback": MIXED,
    "ofi": Route(OFI, across_hosts=True, environment=SOCKETS),
    "ofi-message": Route(OFI_MESSAGES, environment=SOCKETS),
    "ucp": Route(UCP, across_hosts=True, environment={"UCX_TLS": "tcp,self"}),
    "ucp-pml-ucx": Route(UCP | UCX, across_hosts=True, environment={"UCX_TLS": "tcp,self"}),
    "verbs": Route(VERBS, across_hosts=True, in_guest=True),
    "verbs-pml-ucx": Route(
        VERBS | UCX, across_hosts=True, environment={"UCX_TLS": "tcp,self"}, in_guest=True
    ),
}


def deal(ranks: int) -> str:
    """mpirun's host list. Two ranks are on two hosts; from three on, nodea has several."""
    on_a = (ranks + 1) // 2
    on_c = (ranks - on_a) // 3 or int(ranks > 3)
    counts = {"nodea": on_a, "nodeb": ranks - on_a - on_c, "nodec": on_c}
    return ",".join(f"{host}:{count}" for host, count in counts.items() if count)


@cache
def why_no_hosts() -> str | None:
    return None if succeeds([HOSTS, "true"]) else "cannot make test hosts; that needs root"


@cache
def is_built_with(library: str) -> bool:
    """Asks configure's result, since the tests are listed before anything is built."""
    return f'S["HAVE_{library}_TRUE"]=""' in (BUILD / "config.status").read_text()


def why_not(route: Route) -> str | None:
    if "ucp" in route.mca.get("btl", "") and not is_built_with("UCX"):
        return "built without UCX"
    if "--shared-heap" in route.options and not is_built_with("JEMALLOC"):
        return "built without jemalloc"
    if route.in_guest:
        return None if is_built_with("VERBS") else "built without libibverbs"
    return why_no_hosts() if route.across_hosts else None
