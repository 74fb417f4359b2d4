"""Words for the failure rates that `fit` finds, shared by its terminal output and the scenario it writes."""

from chaos._checks.base import some
from chaos._failures.fit import ENOUGH, Fit
from chaos._units import SECOND_NS, format_duration


def span(seconds: float) -> str:
    return format_duration(seconds * SECOND_NS)


def amount(value: float) -> str:
    """A number with three significant digits, or as a whole number from 1,000 up."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def headline(fit: Fit) -> str:
    return (
        f"{some(fit.node_failures, 'node failure')} in {amount(fit.node_days)} node-days, "
        f"on {some(fit.nodes, 'node')} over {amount(fit.days)} days."
    )


def too_few(fit: Fit) -> str:
    """The warning for a fit that rests on too few failures."""
    if fit.mtbf_high_s is None:
        return (
            "With no failure there is no rate, only a bound: a node's mean time between failures is "
            f"probably more than {span(fit.mtbf_low_s)}."
        )
    return (
        f"That is too few failures to plan on: the interval spans a factor of "
        f"{amount(fit.mtbf_high_s / fit.mtbf_low_s)}. Fit a longer period, with {ENOUGH} or more."
    )
