"""Variants side by side: which metrics to show, their labels and units, and their means with intervals."""

import math
from collections.abc import Sequence

from chaos._campaign.results import VariantResult
from chaos._campaign.search_results import Estimate
from chaos._campaign.sweeping.estimates import mean_of
from chaos._engine.metrics import Metric, Metrics
from chaos._report.wording.summary import kinds_of
from chaos._units import format_metric


def estimate(variant: VariantResult, metric: str) -> Estimate | None:
    values = [value for run in variant.runs if (value := run.metrics.get(metric)) is not None]
    return mean_of(values) if values else None


def mean(variant: VariantResult, metric: str) -> float:
    """The metric's mean over the runs, or 0 if no run has it."""
    found = estimate(variant, metric)
    return found.mean if found else 0.0


def percent(share: float) -> str:
    """A share as a percentage. It shows as 0% or 100% only if it is exactly that."""
    for digits in range(3, 10):
        if (text := f"{share * 100:.{digits}g}") != "100" or share == 1:
            break
    return f"{share:,.0%}" if "e+" in text else f"{text}%"


def tenths(share: float) -> str:
    """A share as a percentage with one decimal, so that a column of them lines up."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


class Comparison:
    """The metrics of some variants, as the kinds declared them."""

    def __init__(self, variants: Sequence[VariantResult], metrics: Metrics | None = None) -> None:
        """`metrics` adds declarations, for a caller that has a plan but no results."""
        self.variants = variants
        self._declared = {name: metric for one in variants for name, metric in one.declared.items()}
        self._declared |= {name: one for name, one in (metrics or {}).items() if isinstance(one, Metric)}

    def declared(self, name: str) -> Metric:
        return self._declared.get(name) or Metric("")

    def shown(self) -> list[str]:
        """The metrics to show: those in the variants' `show`.

        If the scenario does not set `show`, metrics that are declared as `compared` are added where the
        variants differ in them.
        """
        names = [name for variant in self.variants for name in variant.show]
        if not any("show" in variant.scenario for variant in self.variants):
            names = [name for name in names if name != "succeeded" or self.has_items()]
            names += [
                name for name, metric in self._declared.items() if metric.compared and self.differs(name)
            ]
        return list(dict.fromkeys(names))

    def has_items(self) -> bool:
        """Whether any run has items. A workflow may have no jobs."""
        return any(run.metrics.get("items", 1) for variant in self.variants for run in variant.runs)

    def differs(self, name: str) -> bool:
        return len({mean(variant, name) for variant in self.variants}) > 1

    def wholes(self) -> dict[str, list[str]]:
        """The totals to draw as stacked bars, such as "core-hours", each with the metrics that are its parts.

        A part that is 0 in every variant is left out, and so is a total with fewer than two parts left.
        """
        wholes = dict.fromkeys(filter(None, (metric.part_of for metric in self._declared.values())))
        parts = {
            whole: [name for name in self.parts_of(whole) if any(mean(one, name) for one in self.variants)]
            for whole in wholes
        }
        return {whole: names for whole, names in parts.items() if len(names) > 1}

    def parts_of(self, whole: str | None) -> list[str]:
        return [name for name, metric in self._declared.items() if metric.part_of == whole]

    @staticmethod
    def shares(variant: VariantResult, parts: Sequence[str]) -> list[float]:
        means = [mean(variant, name) for name in parts]
        return [each / (sum(means) or 1) for each in means]

    def is_share(self, name: str) -> bool:
        return self.declared(name).share or name.endswith("_share")

    @staticmethod
    def is_time(name: str) -> bool:
        return name.endswith("_s") and not name.endswith("_per_s")

    def label(self, name: str) -> str:
        """A metric's heading. A time loses its `_s`, since its values are shown with units."""
        if name == "succeeded":  # beside a verdict, a bare count would be read as a count of runs
            kinds = kinds_of(variant.scenario for variant in self.variants)
            return f"{kinds[0].item_noun if len(kinds) == 1 else 'item'}s succeeded"
        return (name.removesuffix("_s") if self.is_time(name) else name).replace("_", " ")

    @staticmethod
    def part_label(name: str) -> str:
        """The heading of a part of a sum, without the unit, which the sum's heading shows."""
        if name == "redone_hours":  # it also counts failed work that nothing ran again
            return "wasted"
        return (name.rpartition("_")[0] or name).replace("_", " ")

    def value(self, name: str, value: float) -> str:
        return percent(value) if self.is_share(name) else format_metric(name, value)

    def margin(self, name: str, found: Estimate | None) -> str:
        """Half the width of the 95% interval, as "±2m10s"; empty if there is none."""
        half = found.high - found.mean if found and found.high is not None else 0
        return f"±{self.value(name, float(f'{half:.2g}'))}" if half else ""

    def centre(self, name: str, found: Estimate | None) -> str:
        """The mean, without the digits that its interval makes meaningless."""
        if found is None:
            return "-"
        half = found.high - found.mean if found.high is not None else 0
        # Round to the place of the second significant digit of the interval's half-width.
        digits = 1 - math.floor(math.log10(half)) if 0 < half < math.inf and not self.is_time(name) else None
        return self.value(name, found.mean if digits is None else round(found.mean, digits))

    def change(self, name: str, found: Estimate | None) -> str:
        """A difference between two variants, as text."""
        return "+" * bool(found and found.mean > 0) + self.text(name, found)

    def text(self, name: str, found: Estimate | None) -> str:
        return f"{self.centre(name, found)} {self.margin(name, found)}".strip()
