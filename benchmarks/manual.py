"""Writes the figures of a saved run into the manual: python benchmarks/manual.py RUN.json PAGE...

A page names what it wants between a pair of markers, such as `<!-- summary: begin -->` and
`<!-- summary: end -->`. The parts are `headline`, `summary` and `table`.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import table
from table import KEY, Row

# The summary's rows: each work's name in the full table, and in words for a user.
SUMMARY = {
    "million-tasks at 5 M, whole process": "5 million dependent tasks with faults and retries, start to exit",
    "M/M/1000 at 5 M, whole process": "5 million jobs on 1,000 processors, start to exit",
    "SimPy model queueing, with our import": "a SimPy queue model, with `import chaos.simpy as simpy`",
    "SimPy model queueing, with only our environment": "the same, with only the environment swapped",
    "EASY on the KTH log": "a real cluster's log under EASY backfilling",
    "runner": "`runner`: tests that are built, submitted and polled",
    "pipeline": "`pipeline`: steps on nodes that are provisioned on demand",
    "stream": "`stream`: samples from 100 sources",
    "pool": "`pool`: jobs on up to 100 pilots",
    "consumers": "`consumers`: records on 64 partitions, with crashes",
    "a campaign of 400-job runs, one core": "a campaign on one core, in runs of 400 jobs",
    "hold model, 1e6 pending": "bare events, with a million pending",
}
HEADLINE = list(SUMMARY)[:3]
PEERS = ("SimPy", "cimba")


def summary(rows: Sequence[Row], works: Sequence[str]) -> list[str]:
    found = {(row.work, row.measure): row for row in rows if row.value is not None}
    lines = [["Work", "Items per second", *(f"Against {peer}" for peer in PEERS)]]
    for work in works:
        against = [found.get((work, f"rate against {peer}")) for peer in PEERS]
        if against[0] is None or against[0].rate is None:
            raise ValueError(f"the run has no rate against {PEERS[0]} for {work!r}")
        lines.append(
            [SUMMARY[work], table.short(against[0].rate), *(row.result() if row else "" for row in against)]
        )
    return table.padded(lines)


def machine(saved: dict[str, Any]) -> str:
    info = saved["machine_info"]
    versions = ", ".join(f"{name} {version}" for name, version in saved[KEY]["versions"].items())
    return (
        f"Measured by `make bench` on {info['cpu'].get('brand_raw', info['machine'])} "
        f"({info['cpu']['count']} cores), {info['system']}, Python {info['python_version']},\n{versions}."
    )


def targets(rows: Sequence[Row]) -> list[str]:
    missed = [row.work for row in rows if row.value is not None and row.floor and not row.reaches(row.floor)]
    return [
        table.tally(rows),
        *([f"A floor is missed by: {'; '.join(dict.fromkeys(missed))}."] if missed else []),
    ]


def publish(saved_path: Path, *pages: Path) -> None:
    saved, rows = table.read(saved_path)
    if saved[KEY]["quick"] or not saved[KEY]["complete"]:
        raise ValueError(f"{saved_path} is a quick, partial or failed run; the manual needs a whole one")
    parts = {
        "headline": summary(rows, HEADLINE),
        "summary": [*summary(rows, list(SUMMARY)), "", machine(saved)],
        "table": [machine(saved), *targets(rows), "", *table.markdown(rows)],
    }
    for page in pages:
        text = re.sub(
            r"(<!-- (\w+): begin -->).*?(<!-- \2: end -->)",
            lambda found: (
                "\n".join([found[1], *parts[found[2]], found[3]]) if found[2] in parts else found[0]
            ),
            page.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    try:
        publish(*map(Path, sys.argv[1:]))
    except ValueError as error:
        sys.exit(f"error: {error}")
