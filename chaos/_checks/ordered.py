"""The check that, within each partition of a stream, records take effect in their original order."""

from chaos._checks.base import Baseline, Check, some
from chaos._engine.outcome import Outcome


class Ordered(Check):
    """each partition's records first take effect in their order; for kinds with partitions"""

    def applies(self, run: Outcome) -> bool:
        return run.disorder is not None

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        assert run.disorder is not None
        late, first, overtaken_by = run.disorder
        if not late:
            return None
        return (
            f"{some(late, run.item_noun)} took effect after a later one of the same partition; "
            f"first: {run.item_name(first)}, after {run.item_name(overtaken_by)}"
        )
