"""Metrics for the core-hours of a workflow's jobs: how many were useful or wasted, and their cost."""

from collections.abc import Iterable

from chaos._engine.metrics import Metric, Metrics
from chaos._schedulers.jobs import Job
from chaos._settings import Setting, number

PRICE = Setting("price", number(0), None, "of a core-hour, for the metrics `cost` and `lost_cost`")
METRICS: Metrics = {
    "useful_hours": Metric("core-hours of the work that got done", part_of="core-hours"),
    "redone_hours": Metric(
        "core-hours wasted on work that was lost or done twice, hangs and delays", part_of="core-hours"
    ),
    "down_hours": Metric("of nodes that were down or drained", part_of="core-hours"),
}
COSTS: Metrics = {
    "cost": Metric("the price of all the hours that jobs held", better="lower", compared=True),
    "lost_cost": Metric("the price of the wasted hours, `redone_hours`", better="lower", compared=True),
}
_HOUR_NS = 3.6e12


def job_hours(jobs: Iterable[Job], now_ns: int, has_succeeded: bool) -> dict[str, float]:
    """Splits the jobs' core-hours into useful hours and wasted ("redone") hours.

    A completed attempt is useful. If the run `has_succeeded`, so is an attempt that the workflow itself
    cancelled, since that is how the workers of a pool normally end.

    A job counts with the cores that it is told it has, as sacct shows them. That may be more than the
    cluster has: see `Request.granted`.
    """
    hours = dict.fromkeys(("useful_hours", "redone_hours"), 0.0)
    for attempt in (attempt for job in jobs for attempt in job.attempts):
        is_useful = attempt.state == "COMPLETED" or (has_succeeded and attempt.is_cancelled_by_user)
        core_hours = sum(attempt.places.values()) * attempt.elapsed_ns(now_ns) / _HOUR_NS
        hours["useful_hours" if is_useful else "redone_hours"] += core_hours
    return hours


def settle(metrics: dict[str, float], needed_hours: float | None, price: float | None) -> None:
    """Finishes the hour metrics in place, and adds the costs if there is a price.

    `needed_hours` are the baseline's useful hours. Any useful hours beyond them count as redone.
    """
    if needed_hours is not None and (surplus := metrics["useful_hours"] - needed_hours) > 0:
        metrics["useful_hours"] = needed_hours
        metrics["redone_hours"] += surplus
    if price is not None:
        metrics["lost_cost"] = price * metrics["redone_hours"]
        metrics["cost"] = price * metrics["useful_hours"] + metrics["lost_cost"]
