"""A variant's faults and policies in words."""

from collections.abc import Iterator, Mapping

import numpy as np

from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._core.records.ledger import What
from chaos._engine.plan import FaultPlan
from chaos._explain.differences import policy_text
from chaos._explain.trace import Trace
from chaos._settings import Table
from chaos._units import format_duration

_MOST_IDS = 6  # the most items, resources or attempts that a fault's description lists


def setup(trace: Trace) -> Iterator[tuple[str, str]]:
    """The lines that open a story, as pairs of a label and a text: each fault, and then the policies."""
    for fault in trace.faults:
        yield "fault", _fault(trace, fault)
    lists = trace.variant.table.get("policies", {})
    phrases = [
        f"at {site}: {', then '.join(map(policy_text, members))}"
        for site, members in lists.items()
        if members
    ]
    yield "policies", "; ".join(phrases) or "none"


def acting(trace: Trace) -> set[str]:
    """The kinds of the policies that did something in this run."""
    acts = trace.rows[trace.rows["what"] == What.ACTED]
    # `detail` is the policy's index in its site's list. It is packed with the site into one number, so that
    # `np.unique` finds the distinct pairs.
    places = np.unique(acts["site"].astype(np.int64) << 8 | acts["detail"]).tolist()
    return {trace.policies_at(place >> 8)[place & 255].kind for place in places}


def _fault(trace: Trace, fault: FaultPlan) -> str:
    table, outcome = trace.variant.table["faults"][fault.name], trace.outcome
    nouns = {"attempt": "attempt", "item": outcome.item_noun, "resource": outcome.resource_noun}
    where = f"{'silent ' * fault.values['silent']}{fault.values['effect']} at {table['site']}"
    hits = some(outcome.hits[fault.name], "hit")
    return f"{fault.name}: {', '.join([where, *_selectors(fault.values, table, nouns)])} ({hits})"


def _selectors(values: Table, table: Table, nouns: Mapping[str, str]) -> Iterator[str]:
    """A phrase for each key that selects what a fault hits.

    `values` has the fault's parsed keys, and `table` has them as they were typed.
    """
    if not values["rate"]:
        yield "turned off"
    elif values["rate"] < 1:
        yield f"for {values['rate'] * 100:g}% of {nouns[values['per']]}s"
    lists = {
        "items": f"for {nouns['item']}",
        "resources": f"on {nouns['resource']}",
        "attempts": "on attempt",
        "nth": "on visit",
    }
    for key, words in lists.items():
        if ids := values[key]:
            more = f" and {len(ids) - _MOST_IDS:,} more" if len(ids) > _MOST_IDS else ""
            yield f"{words}{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:_MOST_IDS]))}{more}"
    if values["every"] is not None:
        yield f"every {value_text(table['every'])}"
    if values["mtbf"] is not None:
        whose = "group" if values["group"] > 1 else nouns["resource"]
        yield f"on each {whose} after {format_duration(values['mtbf'].mean)} on average"
    if values["group"] > 1:
        yield f"{values['group']:,} {nouns['resource']}s at a time"
    if values["outages"] is not None:
        yield f"as {values['outages'].name} records"
    if values["announced"]:
        yield "announced"
    if limit := values["above"]:
        yield f"beyond {limit['count']:,} in {format_duration(limit['per'])}"
    for key in ("repair", "paths", "from", "to", "one_way", "requests", "status", "programs"):
        if key in table:
            yield f"{key} = {value_text(table[key])}"
    if isinstance(window := values["during"], dict):
        yield f"for {format_duration(window['lasts'])} after each {window['after']} succeeds"
    elif window:
        yield f"from {format_duration(window[0])} to {format_duration(window[1])}"
    if values["sticky"]:
        yield f"until the {nouns['resource']} is restarted"
