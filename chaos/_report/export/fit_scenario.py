"""The scenario that `fit` writes: requeueing, checkpoints and draining, compared at a log's failure rates."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from chaos import _limits
from chaos._checks.base import some
from chaos._failures.fit import DAY_S, ENOUGH, Fit
from chaos._report.wording.fit import headline, too_few
from chaos._report.wording.text import harmless, listed
from chaos._units import SECOND_NS, format_duration

_SAVE_S = 120  # an assumed time to save a checkpoint, since no log shows it
# For the made-up jobs that stand in without a job log: how busy they keep the machine, and their mean length.
_STAND_IN_LOAD, _STAND_IN_JOB_S = 0.7, 12 * 3600


def scenario_text(fit: Fit, folder: Path, columns: Sequence[str] | None = None) -> str:
    """The scenario's text. Its paths are relative to `folder`, where it will be saved."""
    # Several outage files would each number the nodes in their own way, so only one is replayed.
    replays = len(fit.outage_logs) == 1
    faults = _replayed(fit, folder) if replays else _fitted(fit)
    # Without a job log, assume the largest of the made-up jobs, which is about twice their mean size.
    job_nodes = fit.jobs.typical_nodes if fit.jobs else 2 * _stand_in_size(fit)
    # Young's formula for the best time between checkpoints.
    every_s = math.sqrt(2 * _SAVE_S * (fit.mtbf_s or fit.mtbf_low_s) / job_nodes)
    node_size = fit.jobs.node_size if fit.jobs else 1
    # The caveats go in the title, so that they appear wherever the results do.
    caveats = {
        f"a rough guess from {some(fit.node_failures, 'failure')}": not fit.enough_failures,
        "with made-up jobs": not fit.jobs,
    }
    caveat = "".join(f" ({words})" for words, applies in caveats.items() if applies)
    job_width = some(round(job_nodes), "node")
    why_size = "the most that an average node had in use" if fit.jobs else "so that hours are node-hours"
    sources = listed([Path(name).name for name in (*fit.job_logs, *fit.outage_logs)])
    no_failures = "\n".join(f"faults.{name} = false" for name in faults)
    tables = "\n\n".join(
        f'[faults.{name}]\nsite = "node"\neffect = "crash"\noptional = true\n{keys}'
        for name, keys in faults.items()
    )
    return f"""\
{_comment(f"Written by chaos-sim fit from {sources}. {headline(fit)}")}
{_comment("" if fit.enough_failures else too_few(fit))}
# Lines marked ASSUMED are not in the log. Put your own figures there before you rely on the answer.

schema = 1
title = "What node failures cost, and what to do about them{caveat}"
seeds = 10
show = [
    "failed", "redone_hours", "saving_hours", "restoring_hours", "down_hours", "effective_time", "mean_wait_s"
]

[system]
kind = "batch"
scheduling = "easy"  # ASSUMED: one queue with backfilling, and no partitions or priorities
processors = {fit.nodes * node_size}  # {fit.nodes:,} nodes
node_size = {node_size}  # {why_size}
logged_failures = "leave-out"  # jobs that ended in NODE_FAIL: the log does not say how long they needed
# price = 0.05  # of a processor-hour, for a column of costs

[workload]
{_logged(fit, folder, columns) if fit.jobs else _stand_in(fit)}

{tables}

[variants.no-failures]
title = "The same machine, if no node ever failed"
{no_failures}

[variants.no-requeue]
title = "A job that loses a node fails"
policies.job = [{{ kind = "isolate" }}]

[variants.requeue]
title = "It goes back to the queue, and starts again from the beginning"
policies.job = [{{ kind = "retry", attempts = 100 }}, {{ kind = "isolate" }}]

[variants.checkpoints]
title = "Every job saves as it goes, and resumes"
policies.job = [
    # ASSUMED: the times to save and to restore. Young's interval, for a job on {job_width}.
    {{ kind = "checkpoint", every = "{_time(min(max(every_s, 600), 7 * DAY_S))}", cost = "{_time(_SAVE_S)}", \
restore = "5m" }},
    {{ kind = "retry", attempts = 100 }},
    {{ kind = "isolate" }},
]

[variants.drain]
title = "Requeueing, and a node that has failed twice is kept out for a week"
policies.job = [{{ kind = "retry", attempts = 100 }}, {{ kind = "isolate" }}]
policies.node = [{{ kind = "quarantine", failures = 2, lasts = "7d" }}]  # ASSUMED: it comes back no better
"""


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(harmless(text), 108)) or "#"


def _time(seconds: float) -> str:
    return format_duration(min(seconds * SECOND_NS, _limits.TIME_NS))


def _path(key: str, name: str, folder: Path) -> str:
    """A TOML line for the path: relative if the file is in or below the folder, so that both can move."""
    path, folder = Path(os.path.abspath(name)), folder.resolve()
    return tomli_w.dumps(
        {key: str(path.relative_to(folder) if path.is_relative_to(folder) else path)}
    ).strip()


def _logged(fit: Fit, folder: Path, columns: Sequence[str] | None) -> str:
    """The keys of [workload] that replay the jobs of the largest job log."""
    lines = [_path("file", max(fit.job_logs, key=os.path.getsize), folder)]
    if len(fit.job_logs) > 1:
        lines[0] += "  # the largest of the logs; the rates are from all of them"
    if columns:
        lines.append(tomli_w.dumps({"columns": [",".join(columns)]}).strip())
    if fit.time_zone:
        lines.append(f'time_zone = "{fit.time_zone}"')
    return "\n".join(lines)


def _stand_in_size(fit: Fit) -> int:
    """The mean size of a made-up job, in nodes: a twenty-fifth of the machine."""
    return max(fit.nodes // 25, 1)


def _stand_in(fit: Fit) -> str:
    """The keys of [workload] for made-up jobs, for when there is no job log."""
    # The mean gap between arrivals at which the jobs use the share `_STAND_IN_LOAD` of the nodes.
    gap_s = _stand_in_size(fit) * _STAND_IN_JOB_S / (_STAND_IN_LOAD * fit.nodes)
    return f"""\
# ASSUMED: an outage log has no jobs. These keep the machine about {_STAND_IN_LOAD:.0%} busy.
# Give fit your sacct output too, and it will use your own.
items = {min(max(round(fit.days * DAY_S / gap_s), 1), 1_000_000)}
arrival = {{ dist = "exponential", mean = "{_time(gap_s)}" }}
duration = {{ dist = "lognormal", mean = "{_time(_STAND_IN_JOB_S)}", sigma = 1 }}
size = {{ dist = "uniform", min = 1, max = {2 * _stand_in_size(fit) - 1} }}"""


def _replayed(fit: Fit, folder: Path) -> dict[str, str]:
    """The TOML keys of one fault, by its name, that replays the outage log."""
    return {"history": f"{_path('outages', fit.outage_logs[0], folder)}  # replayed as it happened"}


def _fitted(fit: Fit) -> dict[str, str]:
    """The fitted faults' TOML, by name. Nodes that fail more than chance explains get an extra rate."""
    repair = _repair(fit)
    if fit.mtbf_s is None or fit.mtbf_high_s is None:
        worst = f'mtbf = "{_time(fit.mtbf_low_s)}"  # ASSUMED: the worst that the log allows'
        return {"node-failure": f"{worst}\n{repair}"}
    bad = [node for node in fit.worst_nodes if node.beyond_chance]
    bad_failures, bad_days = sum(node.failures for node in bad), sum(node.node_days for node in bad)
    # The other nodes' failures per node-day. If they had none, half a failure keeps the rate above 0.
    usual = max(fit.node_failures - bad_failures, 0.5) / max(fit.node_days - bad_days, 1e-9)
    if not bad or bad_failures / bad_days <= usual:
        interval = f"{_time(fit.mtbf_low_s)} to {_time(fit.mtbf_high_s)}"
        return {
            "node-failure": f'mtbf = "{_time(fit.mtbf_s)}"  # of one node; 95% interval {interval}\n{repair}'
        }
    # The bad nodes are spread evenly over the machine.
    places = [(2 * rank + 1) * fit.nodes // (2 * len(bad)) for rank in range(len(bad))]
    return {
        "node-failure": f'mtbf = "{_time(DAY_S / usual)}"  # of one node, without the bad ones\n{repair}',
        "bad-nodes": f"{_comment('These stand for ' + listed([node.name for node in bad]) + '.')}\n"
        f'resources = {places}\nmtbf = "{_time(DAY_S / (bad_failures / bad_days - usual))}"\n{repair}',
    }


def _repair(fit: Fit) -> str:
    """The TOML line for `repair`: a lognormal fitted to the log, or a guess if it has too few repairs."""
    median_s, mean_s = (estimate and estimate.value for estimate in (fit.median_repair_s, fit.mean_repair_s))
    if fit.repairs < ENOUGH or not median_s or not mean_s:
        return 'repair = "4h"  # ASSUMED: the log has too few repairs'
    # A lognormal's mean is its median times exp(sigma ** 2 / 2).
    sigma = math.sqrt(2 * math.log(max(mean_s / median_s, 1)))
    remark = (
        "with the median and mean of the log"
        if fit.outage_logs
        else "until the node's next job: too long, if anything"
    )
    return f'repair = {{ dist = "lognormal", mean = "{_time(mean_s)}", sigma = {sigma:.2f} }}  # {remark}'
