"""Checks the JSON report of a scene of reported.c: report_json.py SCENE FILE..."""

import json
import sys
from pathlib import Path
from typing import Any


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        sys.exit(f"expected {wanted!r}, but got {got!r}")


def variety(report: Any) -> None:
    rows = {row["name"]: row for row in report["windows"]}
    odd = '%n"\\\n\x1b[2J' + "\ufffd" * 6 + "\x9b\xe9" + "\ufffd" * 2
    expect((report["ranks"], report["window_count"], report["others"]), (5, 9, None))
    expect(
        {name: (row["count"], row["ranks"], row["operations"]) for name, row in rows.items()},
        {
            "halo": (1, 5, 500),
            "scattered": (1, 5, 500),
            "churn": (1, 5, 500),
            "never freed": (1, 5, 200),
            "late": (1, 5, 150),
            "without rank 0": (1, 4, 80),
            odd: (1, 5, 20),
            "": (2, 5, 15),
        },
    )
    expect(rows["halo"]["routes"]["mailbox"], {"operations": 460, "bytes": 460 * 1024})
    expect(rows["halo"]["routes"]["direct"], {"operations": 40, "bytes": 40 * 1024})
    expect((rows["scattered"]["regions_peak"], rows["scattered"]["table_lookups"]), (100, 500))
    expect(rows["churn"]["self"], rows["churn"]["routes"]["direct"])
    expect((rows["halo"]["self"]["operations"], rows["halo"]["creation"]), (0, None))
    expect((rows["late"]["tiny_flushes"], rows["halo"]["tiny_flushes"]), (150, 0))
    expect(rows["churn"]["epoch_changes"], 495)
    expect({name for name, row in rows.items() if row["advice"]}, {"halo", "scattered", "churn"})


def many(report: Any) -> None:
    rows = report["windows"]
    expect((report["window_count"], len(rows)), (100_000, 1024))
    expect((rows[0]["name"], rows[0]["operations"]), ("step 25000", 200))
    expect(sum(row["count"] for row in [*rows, report["others"]]), 100_000)
    expect(sum(row["operations"] for row in [*rows, report["others"]]), 100_000 + 2 * 99)


def unnamed(report: Any) -> None:
    made = sorted(
        (*(row["creation"][key] for key in ("call", "least_bytes", "most_bytes")), row["count"])
        for row in report["windows"]
    )
    create = "MPI_Win_create"
    expect(
        made,
        [
            (create, 8, 8, 1),
            (create, 600, 1024, 2),
            (create, 1024, 1024, 1),
            ("MPI_Win_create_dynamic", 0, 0, 1),
        ],
    )
    expect(len({row["creation"]["site"] for row in report["windows"]}), 3)


def late(report: Any) -> None:
    (row,) = report["windows"]
    waiting = report["time_shares"]["synchronization"]
    expect((waiting["rank_with_most"], row["time_shares"]["synchronization"]), (1, waiting["mean"]))
    expect(waiting["least"] < waiting["mean"] < waiting["most"] <= 1, True)
    expect((waiting["mean"] > 0.1, report["seconds"] > 0.1), (True, True))
    expect((row["operations"], row["self"]), (200, {"operations": 100, "bytes": 800}))


def family(parent: Any, child: Any) -> None:
    for report, spawned, operations in ((parent, False, 5), (child, True, 7)):
        (row,) = report["windows"]
        expect((report["spawned"], report["ranks"]), (spawned, 1))
        expect((row["count"], row["ranks"], row["operations"]), (2, 2, operations))


def main(scene: str, *paths: str) -> None:
    reports = [json.loads(Path(path).read_text(encoding="utf-8")) for path in paths]
    if scene == "family":
        family(*reports)
    else:
        {"variety": variety, "many": many, "unnamed": unnamed, "late": late}[scene](*reports)


main(*sys.argv[1:])
