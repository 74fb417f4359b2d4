"""The result of `fit`, for the terminal."""

from collections.abc import Callable, Iterator

from chaos._checks.base import some
from chaos._failures.fit import Estimate, Fit
from chaos._report.terminal.layout import bold, fitted, wrapped
from chaos._report.wording.fit import amount, headline, span, too_few
from chaos._report.wording.text import harmless, listed

_MOST_CAUSES, _MOST_NODES = 5, 20  # the most rows in their tables


def with_interval(estimate: Estimate, shown: Callable[[float], str]) -> str:
    assert estimate.value is not None
    if estimate.low is None or estimate.high is None:
        return shown(estimate.value)
    return f"{shown(estimate.value)} ({shown(estimate.low)} to {shown(estimate.high)})"


def _per_thousand(rate: float) -> str:
    return amount(rate * 1000)


def fit_lines(fit: Fit) -> list[str]:
    sections = {
        "Failures": _rates(fit),
        "How the attempts ended": _endings(fit),
        "Causes": _causes(fit),
        "The nodes that failed most": _worst(fit),
        "Bursts": _bursts(fit),
        "What this log cannot tell": (
            line for limit in fit.limits for line in wrapped(limit, "  - ", "    ")
        ),
    }
    lines = [*wrapped(headline(fit)), *([] if fit.enough_failures else wrapped(too_few(fit)))]
    lines += wrapped("Ranges in brackets are 95% intervals.")
    lines += [line for note in fit.notes for line in wrapped(f"note: {note}", "", "  ")]
    for title, section in sections.items():
        if body := list(section):
            lines += ["", bold(title), *body]
    return lines


def _rates(fit: Fit) -> list[str]:
    rows = [("in a thousand node-days", with_interval(fit.failures_per_node_day, _per_thousand))]
    if fit.mtbf_s is not None:
        mtbf = Estimate(fit.mtbf_s, fit.mtbf_low_s, fit.mtbf_high_s)
        rows.append(("mean time between them, on one node", with_interval(mtbf, span)))
        rows.append(
            (f"on all {fit.nodes:,} together", with_interval(mtbf, lambda one_s: span(one_s / fit.nodes)))
        )
    # A job log shows only when a node next ran a job, which may be long after its repair.
    bound = "" if fit.outage_logs else "at most "
    for name, estimate in (("median", fit.median_repair_s), ("mean", fit.mean_repair_s)):
        if estimate is not None:
            rows.append((f"{name} of {some(fit.repairs, 'repair')}", bound + with_interval(estimate, span)))
    return fitted(None, rows)


def _endings(fit: Fit) -> list[str]:
    if fit.jobs is None:
        return []
    rows = [
        (harmless(ending.state), f"{ending.attempts:,}", with_interval(ending.share, "{:.1%}".format))
        for ending in fit.jobs.endings
    ]
    requeued = (
        f"{some(fit.jobs.attempts, 'attempt')} ran, and {fit.jobs.requeued:,} of them went back to the queue."
    )
    return [*fitted(["state", "attempts", "share"], rows, right=[1]), *wrapped(requeued, "  ")]


def _causes(fit: Fit) -> list[str]:
    rows = [
        (harmless(cause[:60]), f"{count:,}", f"{count / fit.node_failures:.1%}")
        for cause, count in list(fit.causes.items())[:_MOST_CAUSES]
    ]
    return fitted(["cause", "failures", "share"], rows, right=[1, 2]) if rows else []


def _worst(fit: Fit) -> Iterator[str]:
    if not fit.worst_nodes:
        return
    rows = [
        (
            harmless(node.name),
            amount(node.failures),
            f"{node.expected:.2g}",
            with_interval(node.failures_per_node_day, _per_thousand),
            "worse than the rest" if node.beyond_chance else "could be chance",
        )
        for node in fit.worst_nodes
    ]
    yield from fitted(
        ["node", "failures", "expected", "in a thousand days", ""], rows[:_MOST_NODES], right=[1, 2]
    )
    if len(rows) > _MOST_NODES:
        yield f"  The JSON lists {len(rows) - _MOST_NODES:,} more."


def _bursts(fit: Fit) -> list[str]:
    if fit.clustering is None:
        return wrapped("There are too few failures to tell whether they cluster in time.", "  ")
    low, high = fit.clustering.by_chance
    facts = [f"the gaps between them vary by {fit.clustering.unevenness:.2f} times their mean"]
    if fit.clustering.most_at_once > 1:
        facts.append(f"up to {fit.clustering.most_at_once:,} came at one instant")
    verdict = "cluster in time" if fit.clustering.clustered else "show no sign of clustering"
    text = f"Failures {verdict}: {listed(facts)}. Independent failures give {low:.2f} to {high:.2f}."
    if fit.clustering.clustered:
        text += " The intervals above take them as independent, and so are too narrow."
    return wrapped(text, "  ")
