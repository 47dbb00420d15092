"""The routes that an MPI test can name, and how a job is made to take each."""

from dataclasses import dataclass, field
from functools import cache

from execute import succeeds
from model import ROOT

HOSTS = str(ROOT / "test/hosts")


@dataclass(frozen=True)
class Route:
    mca: dict[str, str]
    across_hosts: bool = False
    environment: dict[str, str] = field(default_factory=dict)


NO_POOL = {"mpool_oriel_enable": "0"}
TCP = {"btl": "self,vader,tcp"}
# Open MPI uses UCX only on the networks that it lists, unless told otherwise.
UCX = {"pml": "ucx", "opal_common_ucx_tls": "any", "opal_common_ucx_devices": "any"}

ROUTES = {
    "direct": Route({}),
    "mailbox": Route(NO_POOL),
    "nocma": Route(NO_POOL | {"osc_rdma_cma": "0"}),
    "message": Route({"osc_rdma_link": "message", "btl": "self,vader"}),
    "hosts": Route(TCP, across_hosts=True),
    "hosts-ucx": Route(TCP | UCX, across_hosts=True, environment={"UCX_TLS": "tcp,self"}),
    "hosts-links": Route(TCP | {"btl_tcp_links": "3"}, across_hosts=True),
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
