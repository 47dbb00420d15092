"""Other projects' suites, each as one test on each kind of link. test/suites/run has the rest."""

from collections.abc import Iterator

from model import ROOT, Test

SUITES = ("mpich", "mpich-datatypes", "coarrays", "coarray-idioms")
ROUTES = ("direct", "shared-heap", "hosts", "strict")
SECONDS = 3600
GUEST_SECONDS = 4 * 3600


def suite_tests() -> Iterator[Test]:
    for suite in SUITES:
        for route in ROUTES:
            command = [str(ROOT / "test/suites/run"), suite, route]
            yield Test(f"suites/{suite}:{route}", command, ("all",), SECONDS, full=True)
    command = [str(ROOT / "test/suites/run"), "mpich", "verbs"]
    yield Test("suites/mpich:verbs", command, ("all",), GUEST_SECONDS, full=True)
