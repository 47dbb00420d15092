"""Tests that no one-sided component can be asked to pass."""

from dataclasses import dataclass

from case import matches


@dataclass(frozen=True)
class Excuse:
    tests: str
    cause: str
    routes: str = "*"


# On the others, a get from an allocated window is done when it returns.
REMOTE_ROUTES = "message hosts* strict* ofi ucp* verbs*"
# Where an origin reaches a window without its target's help.
UNAIDED_ROUTES = "direct shared-heap mailbox nocma strict* ofi ucp* verbs*"

EXCUSES = (
    Excuse("rma/rmanull", "locks MPI_PROC_NULL, which libmpi refuses before Oriel is called"),
    Excuse("rma/badrma", "accumulates nothing between unlike types, which libmpi refuses"),
    Excuse("rma/rma_contig:iter=10000", "too long for emulation; iter=10 runs", "verbs*"),
    Excuse("rma/acc_pairtype*", "QEMU 10 misreads a packed long double across pages", "verbs*"),
    Excuse("image_fail_*", "kills an image, which needs a fault-tolerant MPI"),
    Excuse("sendget_convert_*", "reads a get's buffer before the unlock", REMOTE_ROUTES),
    Excuse("increment_my_neighbor", "races with its target's initial stores", UNAIDED_ROUTES),
)

# These pass without making a window, so the witness has nothing to say.
WINDOWLESS = "rma/allocmem rma/accfence2_am"
WINDOWLESS_ON_ONE_HOST = "rma/win_shared_put_flush_get"
WINDOWLESS_ACROSS_HOSTS = "rma/fence_shm"


def makes_windows(test: str, across_hosts: bool) -> bool:
    here = WINDOWLESS_ACROSS_HOSTS if across_hosts else WINDOWLESS_ON_ONE_HOST
    return not matches(test, f"{WINDOWLESS} {here}")


def excuse_for(test: str, route: str) -> str | None:
    found = (e for e in EXCUSES if matches(test, e.tests) and matches(route, e.routes))
    return next((excuse.cause for excuse in found), None)
