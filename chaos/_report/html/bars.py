"""The bars that a page draws in plain HTML: a mean with its interval, and the parts of a whole."""

from collections.abc import Sequence
from typing import NamedTuple

from chaos._campaign.results import VariantResult
from chaos._report.html.figures import PALETTE
from chaos._report.wording.comparison import Comparison, estimate, mean, tenths

# Pairs of a fill colour and a text colour. The first is for the desirable part, such as useful hours.
_PART_COLOURS = (
    ("#0072b2", "white"),
    ("#d55e00", "white"),
    ("#f0c05a", "#1f2937"),
    ("#cc79a7", "#1f2937"),
    ("#4b5563", "white"),
    ("#dfe3e8", "#1f2937"),
    ("#56b4e9", "#1f2937"),
)
_MOST_COLUMNS = 6  # of metrics, in one table
_FATES = ("succeeded", "failed", "skipped", "lost")


class Gauge(NamedTuple):
    """A mean and its interval, as text and in percent of the column's width."""

    centre: str  # the mean
    margin: str  # half the interval, such as "±2m10s"
    length: float = 0  # of the bar, which ends at the mean
    low: float = 0  # where the interval starts
    high: float = 0  # where it ends


def tables(comparison: Comparison) -> list[tuple[list[str], list[tuple[VariantResult, list[Gauge]]]]]:
    """The metrics, a few to a table so that each fits the page, with each variant's gauges.

    Metrics that add up to another, such as useful and idle hours, are left out: `stacks` draws them.
    """
    stacked = {part for parts in comparison.wholes().values() for part in parts}
    shown = [name for name in comparison.shown() if name not in stacked]
    groups = [shown[start : start + _MOST_COLUMNS] for start in range(0, len(shown) or 1, _MOST_COLUMNS)]
    tables = []
    for names in groups:
        rows = zip(comparison.variants, *(_gauges(comparison, name) for name in names), strict=True)
        tables.append((names, [(variant, list(gauges)) for variant, *gauges in rows]))
    return tables


def _gauges(comparison: Comparison, name: str) -> list[Gauge]:
    """A gauge for each variant, on one scale from 0. A constant or negative metric has no bars."""
    found = [estimate(variant, name) for variant in comparison.variants]
    means = [one.mean for one in found if one]
    is_drawn = len(set(means)) > 1 and min(means) >= 0
    # The scale ends at the highest interval, but at no more than twice the highest mean.
    top = max((min(one.high or one.mean, 2 * max(means)) for one in found if one), default=0)

    def percent_of_scale(value: float | None, otherwise: float) -> float:
        return round(min(max((otherwise if value is None else value) / top, 0), 1) * 100, 1)

    return [
        Gauge(
            comparison.centre(name, one),
            comparison.margin(name, one),
            *(
                (percent_of_scale(value, one.mean) for value in (one.mean, one.low, one.high))
                if one and is_drawn
                else ()
            ),
        )
        for one in found
    ]


class Segment(NamedTuple):
    """One part of a stacked bar, with the texts that go with it."""

    label: str
    amount: str
    share: str
    width: float  # in percent of the longest bar
    colour: str
    ink: str = ""  # the colour of its text


def stacks(comparison: Comparison, parts: Sequence[str]) -> list[tuple[list[Segment], str]]:
    """For each variant, its segments and their total. All are on one scale, so a longer bar costs more."""
    totals = [sum(mean(variant, part) for part in parts) for variant in comparison.variants]
    all_parts = comparison.parts_of(comparison.declared(parts[0]).part_of)  # so that a part keeps its colour

    def segment(variant: VariantResult, part: str, total: float) -> Segment:
        amount = mean(variant, part)
        return Segment(
            comparison.part_label(part),
            comparison.text(part, estimate(variant, part)),
            tenths(amount / (total or 1)),
            round(100 * amount / (max(totals) or 1), 3),
            *_PART_COLOURS[all_parts.index(part) % len(_PART_COLOURS)],
        )

    return [
        ([segment(variant, part, total) for part in parts], comparison.value(parts[0], total))
        for variant, total in zip(comparison.variants, totals, strict=True)
    ]


def fates(variant: VariantResult) -> list[Segment]:
    """A stacked bar of how the items ended: succeeded, failed and so on."""
    comparison, total = Comparison([variant]), sum(mean(variant, fate) for fate in _FATES)
    return [
        Segment(
            fate,
            comparison.text(fate, estimate(variant, fate)),
            "",
            round(100 * count / total, 3),
            PALETTE[fate],
        )
        for fate in _FATES
        if (count := mean(variant, fate))
    ]
