"""The panels of a service or a stream: load and goodput, queue length, and latency."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chaos._core.records.ledger import Claim, ItemState, What
from chaos._explain.losses import lost_times_ns
from chaos._explain.trace import Trace
from chaos._report.html.figures import PALETTE, Figure, Unit, faded, label, unit_for
from chaos._report.html.frame import Frame, Panel, named, scale
from chaos._report.html.states import state_counts
from chaos._report.html.timeline import mean_running

_FEWEST_ITEMS = 1000  # for a user's model; with fewer, rates are mostly noise
# A curve has a bin for every _ITEMS_PER_BIN items, but at least 10 and at most _MOST_BINS.
_MOST_BINS, _ITEMS_PER_BIN = 120, 20
_MOST_SAMPLES = 100_000  # the most items on which the queue and the latency are measured
_PERIODS = (Unit("second", 1e9), Unit("minute", 6e10), Unit("hour", 36e11), Unit("day", 864e11))
Times = NDArray[np.int64]


def applies(trace: Trace) -> bool:
    """Whether to draw rates: for a stream, or for a user's model with many items."""
    outcome = trace.outcome
    if trace.kind.is_stream:
        return outcome.end_ns > 0 and outcome.ledger.items >= 5 * _ITEMS_PER_BIN
    return trace.kind.runs_users_code and outcome.ledger.items >= _FEWEST_ITEMS and outcome.end_ns > 0


def panels(frame: Frame) -> tuple[list[Panel], str]:
    """The panels, and a caption for them."""
    series = _Series(frame)
    ledger, noun = frame.trace.outcome.ledger, frame.trace.outcome.item_noun
    since = "arrival" if series.has_arrivals else "start"
    caption = f"Load counts every attempt that is sent. Latency is from each {noun}'s {since} to its end."
    sampled = "It is" if frame.trace.kind.is_stream and not series.has_arrivals else "It and the queue are"
    if ledger.kept < ledger.items:
        caption += f" {sampled} of the first {ledger.kept:,} {noun}s."
    elif ledger.kept > _MOST_SAMPLES:
        caption += f" {sampled} of a random sample of {_MOST_SAMPLES:,}."
    return [series.rates(), series.queue(), series.latency()], caption


class _Series:
    """The curves of one run.

    They come mostly from the items' start and end times in the ledger, since a long run's trace omits the
    attempts that succeed. In a very long stream, the ledger has times only for the first `ledger.kept` items.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame, self._trace = frame, frame.trace
        outcome = frame.trace.outcome
        self._bins = min(max(outcome.ledger.items // _ITEMS_PER_BIN, 10), _MOST_BINS)
        self._width_ns = outcome.end_ns / self._bins
        # The queue and the latency are measured on a sample of the items, if there are very many.
        kept = outcome.ledger.kept
        sample = (
            np.random.default_rng(0).integers(kept, size=_MOST_SAMPLES)
            if kept > _MOST_SAMPLES
            else np.arange(kept)
        )
        states, (starts_ns, ends_ns) = outcome.states[sample], outcome.times_ns[sample].T
        self._claims = states & ItemState.CLAIM_MASK
        # An item leaves the queue when it is claimed or lost. Any other stays there to the end of the run.
        lost_ns = lost_times_ns(frame.trace)[sample]
        self._ends_ns = np.select([self._claims > 0, lost_ns >= 0], [ends_ns, lost_ns], outcome.end_ns)
        submit_ns = None if outcome.workload is None else outcome.workload.submit_ns
        self.has_arrivals = submit_ns is not None
        self._arrivals_ns = (
            np.where(states & ItemState.IS_STARTED, starts_ns, self._ends_ns)
            if submit_ns is None
            else np.minimum(np.asarray(submit_ns)[sample], self._ends_ns)
        )

    def _bin_of(self, times_ns: Times) -> Times:
        return np.minimum((times_ns / self._width_ns).astype(np.int64), self._bins - 1)

    def _count_by_bin(self, times_ns: Times) -> Times:
        return np.bincount(self._bin_of(times_ns), minlength=self._bins)

    def _curve(self, name: str, values: NDArray[Any], colour: str, **line: object) -> Figure:
        return self._frame.curve(name, values, self._width_ns, colour, **line)

    def rates(self) -> Panel:
        """The panel of goodput (items that succeed), failures, losses and load (attempts that are sent)."""
        trace, rows, outcome = self._trace, self._trace.rows, self._trace.outcome
        edges_ns = np.linspace(0, outcome.end_ns, self._bins + 1).astype(np.int64)
        # The first edge is before time 0, so that what ends at 0 falls in the first bin.
        edges_ns[0], edges_ns[-1] = -1, outcome.end_ns
        counts = {state: np.diff(sums) for state, sums in state_counts(trace, edges_ns).items()}
        main = [index for index, site in enumerate(trace.sites) if site.main]
        is_retry = (rows["what"] == What.BEGAN) & (rows["attempt"] > 1) & np.isin(rows["site"], main)
        failed = counts["failed"] + counts["skipped"] + counts["damaged"]
        if outcome.ledger.kept < outcome.ledger.items:  # only the ends of the later items are known
            first_attempts = counts["succeeded"] + failed
        else:
            first_attempts = self._count_by_bin(
                outcome.times_ns[outcome.states & ItemState.IS_STARTED > 0, 0]
            )
        load = (
            first_attempts
            + self._count_by_bin(rows["time_ns"][is_retry])
            - self._count_by_bin(self._refusals_ns(main))
        )
        # Rates are per the shortest period in which the peak load is at least 1.
        period = next((one for one in _PERIODS if load.max() * one.ns >= self._width_ns), _PERIODS[-1])
        words = {"failed": "failed", "skipped": "skipped", "damaged": "misreported"}
        fates = [word for state, word in words.items() if counts[state].any()]
        curves = [
            ("goodput", counts["succeeded"], PALETTE["succeeded"]),
            (" or ".join(fates), failed, PALETTE["failed"]),
            ("lost", counts["vanished"], PALETTE["vanished"]),
            ("load", load, PALETTE["fault"]),
        ]
        curves = [one for one in curves if one[1].any() or one[0] == "goodput"]
        marks = [
            self._curve(name, values * period.ns / self._width_ns, colour) for name, values, colour in curves
        ]
        marks[0] |= {"fill": "tozeroy", "fillcolor": faded(PALETTE["succeeded"], 0.35)}
        marks[-1]["line"]["width"] = 1.2
        names = ", ".join(named(colour, name) for name, _, colour in curves)
        return Panel(120, scale(quantity=f"per {period.name}"), marks, f"per {period.name}: {names}")

    def _refusals_ns(self, sites: list[int]) -> Times:
        """The times at which a policy, such as a breaker, failed an attempt before it was sent."""
        rows, refusal = self._trace.rows, self._trace.outcome.ledger.intern("fail")
        # A refusal is an attempt's BEGAN row that is followed at once by a policy's action "fail".
        places = np.flatnonzero((rows["what"][1:] == What.ACTED) & (rows["text"][1:] == refusal))
        began, acted = rows[places], rows[places + 1]
        is_same_attempt = (began["time_ns"] == acted["time_ns"]) & (began["item"] == acted["item"])
        return np.extract(
            (began["what"] == What.BEGAN) & np.isin(began["site"], sites) & is_same_attempt, began["time_ns"]
        )

    def queue(self) -> Panel:
        if self.has_arrivals:
            name, words, lengths = "queue length", "waiting or under way", self._open_items()
        elif self._trace.kind.is_stream:  # all its items are there from the start
            name, words, lengths = "backlog", "waiting or under way", self._backlog()
        else:
            name, words, lengths = "in flight", "begun, and not yet ended", self._open_items()
        curve = self._curve(name, lengths, PALETTE["lost"])
        curve |= {"fill": "tozeroy", "fillcolor": faded(PALETTE["lost"], 0.25)}
        return Panel(60, scale(nticks=3, quantity=name), [curve], label(f"{name}: {words}"))

    def _backlog(self) -> NDArray[np.float64]:
        """How many items have not ended at the middle of each bin."""
        counts = state_counts(self._trace, ((np.arange(self._bins) + 0.5) * self._width_ns).astype(np.int64))
        return (counts["waiting"] + counts["running"]).astype(np.float64)

    def _open_items(self) -> NDArray[np.float64]:
        """The mean number of items in each bin that have arrived and not ended."""
        begins, ends = self._arrivals_ns / self._width_ns, self._ends_ns / self._width_ns
        lengths: NDArray[np.float64] = mean_running(
            begins, np.maximum(begins, ends), np.zeros(len(ends), np.intp), 1, self._bins
        )[0].round(3)
        ledger = self._trace.outcome.ledger
        lengths *= ledger.kept / len(ends)
        if ledger.kept < ledger.items:
            lengths[int(begins.max()) :] = np.nan
        return lengths

    def latency(self) -> Panel:
        """The panel of latency, plotted against the time at which each item ended."""
        took_ns = np.maximum(self._ends_ns - self._arrivals_ns, 0)
        done, failed = (np.flatnonzero(self._claims == claim) for claim in (Claim.DONE, Claim.FAILED))
        curves = [
            ("median", self._quantile(done, took_ns, 0.5), PALETTE["succeeded"]),
            ("99th percentile", self._quantile(done, took_ns, 0.99), "#56b4e9"),
            ("time to failure", self._quantile(failed, took_ns, 0.5), PALETTE["failed"]),
        ]
        curves = [one for one in curves if not np.isnan(one[1]).all()]
        # `unit_for` picks a unit that fits three times. The peak is tripled, since here once is enough.
        unit = unit_for(max((float(np.nanmax(values)) * 3 for _, values, _ in curves), default=0))
        dots = {"mode": "lines+markers", "marker": {"size": 2.5}}  # a lone value has no line
        marks = [self._curve(name, values / unit.ns, colour) | dots for name, values, colour in curves]
        names = ", ".join(named(colour, name.removesuffix(" percentile")) for name, _, colour in curves)
        return Panel(
            70,
            scale(nticks=3, quantity=f"latency, {unit.name}"),
            marks,
            f"latency, {unit.name}: {names or 'none ended'}",
        )

    def _quantile(self, items: NDArray[np.intp], took_ns: Times, share: float) -> NDArray[np.float64]:
        """For each bin, that quantile of the latency of the `items` that ended in it, or NaN if none did."""
        bins = self._bin_of(self._ends_ns[items])
        in_order = np.append(took_ns[items][np.lexsort((took_ns[items], bins))], np.nan)
        counts = np.bincount(bins, minlength=self._bins)
        places = counts.cumsum() - counts + np.ceil(counts * share).astype(np.intp) - 1
        return in_order[np.where(counts > 0, places, -1)]
