"""The routes that an MPI test can name, and how a job is made to take each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Route:
    mca: dict[str, str]


NO_POOL = {"mpool_oriel_enable": "0"}

# A route that a test names but this table lacks is not run.
ROUTES = {
    "direct": Route({}),
    "mailbox": Route(NO_POOL),
    "nocma": Route(NO_POOL | {"osc_rdma_cma": "0"}),
}
