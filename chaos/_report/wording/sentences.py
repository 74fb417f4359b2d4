"""Puts a step of a trace into words. The words suit every kind of system.

A step is one attempt with all that happened to it, or a single event: see chaos/_explain/steps.py. `What` in
_core/records/ledger.pxd says what a row's `detail`, `text` and `number` hold.
"""

import re
import textwrap
from collections.abc import Iterator
from functools import partial

from chaos._checks.base import quoted, subject
from chaos._core.records.ledger import Claim, Names, What
from chaos._engine.plan import LACKS_MEMORY, PREEMPTED, PolicyPlan
from chaos._explain.steps import ROUTINE_ACTIONS, Row, Step
from chaos._explain.trace import REMOTE, WATCHED, Trace
from chaos._report.wording.text import listed
from chaos._units import format_duration

_EFFECTS = {
    "fail": "makes it fail",
    "crash": "crashes {resource}",
    "delay": "slows it down",
    "hang": "makes it hang",
    "drop": "drops it",
    "corrupt": 'turns the result into "{value}"',
    "stale": "leaves an outdated result",
    "truncate": "cuts the result to {keep:.0%}",
    "duplicate": "makes it happen twice",
    "preempt": "pre-empts it",
    "out-of-memory": "makes it run out of memory",
    "warn": "makes it print a warning",
    "power-loss": "cuts the power of {resource}",
    "shift": "sets the clock of {resource} wrong",
}
# The errors that only repeat the words of the effect that causes them.
_ERROR_OF_EFFECT = {"preempt": PREEMPTED, "out-of-memory": LACKS_MEMORY}
# The words for a fault with `after_effect`, which lets the work happen and spoils only the reply.
_ON_THE_REPLY = {
    "fail": "turns the reply into an error",
    "delay": "holds up the reply",
    "hang": "keeps the reply from ever coming",
    "drop": "drops the reply",
}
# The words for each action of a policy.
_ACTIONS = {
    "retry": "tries again{later}",
    "isolate": "contains the failure, so the run goes on",
    "fail": "rejects the result",
    "accept": "takes it as really done",
    "fall_back": "carries on with {value}",
    "quarantine": "takes {resource} out of use",
    "restart": "restarts {resource}{later}",
    "inquire": "asks what really happened",
    "alarm": "keeps waiting",
    "hedge": "starts a second attempt beside it",
    "annotate": "adds its context to the error",
}
_CLAIMS = ("is owed again", "is counted as done", "is counted as failed", "is skipped")  # by Claim
# Durations under _NOTABLE_NS are not mentioned. Remarks are cut to _LONGEST_REMARK characters.
_NOTABLE_NS, _LONGEST_REMARK = 10**6, 160


def sentence(trace: Trace, step: Step, follow: bool = True) -> str:
    """The step as a sentence. With `follow`, it also says how the operation's later attempts went."""
    first, outcome = step.first, trace.outcome
    if not step.is_attempt:
        return "; ".join(dict.fromkeys(_clauses(trace, step)))
    again = f", attempt {first.attempt}" if first.attempt > 1 else ""
    view = f", as the {trace.variant.plan.kind} sees it" if _role(step) == WATCHED else ""
    site = trace.sites[first.site].name
    # A job on several nodes is said to be on the node whose crash killed it.
    failed_on = [row.resource for row in step.having(What.ERRED) if min(row.resource, first.resource) >= 0]
    head = f"{site}{subject(outcome, first.item, (failed_on or [first.resource])[0])}{again}{view}"
    head = head.removeprefix(f"{site} for ") if first.item >= 0 and site == outcome.item_noun else head
    noun = outcome.resource_noun
    head = head.replace(f" on {noun} {noun}", f" on {noun}")  # "on node001", and not "on node node001"
    clauses = [*dict.fromkeys(_clauses(trace, step)), *_later_attempts(trace, step, follow)]
    return f"{head}: {'; '.join(clauses)}"


def _role(step: Step) -> int:
    """`REMOTE` for a job in the cluster, `WATCHED` for its client's view of that job, and otherwise 0."""
    return step.first.detail if step.first.what == What.BEGAN else 0


def _clauses(trace: Trace, step: Step) -> Iterator[str]:
    outcome = trace.outcome
    killing_hit, error = _kill(trace, step)
    for place, row in enumerate(step.rows):
        if row is error:
            continue
        if error and row is killing_hit:
            yield _hit(trace, step, row) + _after(step, error)
        elif row.what == What.HIT:
            yield _hit(trace, step, row)
        elif row.what == What.TOOK_EFFECT:
            yield from _true_effect(step, row)
        elif row.what in (What.REPLIED, What.ERRED, What.STOPPED):
            yield _reply(trace, step, place)
        elif row.what == What.ACTED and not _leads_to_more(trace, step, place):
            yield _action(trace, step, place)
        elif row.what == What.REPORTED:
            yield from _report(trace, step, row)
        elif row.what == What.CLAIMED:
            why = f" ({trace.text(row.text)})" if row.detail == Claim.SKIPPED and row.text else ""
            yield f"{outcome.item_name(row.item)} {_CLAIMS[row.detail]}{why}"
        elif row.what == What.WENT_DOWN and not (place and trace.text(row.text) in ("crashed", "restarting")):
            yield f"{outcome.resource_name(row.resource)} goes down: {trace.text(row.text)}"
        elif row.what == What.CAME_UP:
            yield f"{outcome.resource_name(row.resource)} is up"
        elif row.what == What.NOTED:
            about = subject(outcome, row.item, row.resource).removeprefix(" for ").removeprefix(" on ")
            remark = textwrap.shorten(trace.text(row.text), _LONGEST_REMARK, placeholder=" ...")
            yield f"{about}: {remark}" if about else remark


def _kill(trace: Trace, step: Step) -> tuple[Row | None, Row | None]:
    """The hit that killed a job in the cluster and the job's error, if the error adds only its time."""
    for error in step.having(What.ERRED) if _role(step) == REMOTE else ():
        for hit in step.having(What.HIT):
            if _ERROR_OF_EFFECT.get(trace.faults[hit.detail].values["effect"]) == trace.text(error.text):
                return hit, error
    return None, None


def _after(step: Step, row: Row) -> str:
    """Words such as " after 17m00s" for the time from the step's start to the row, unless it is tiny."""
    took_ns = row.time_ns - step.first.time_ns
    return f" after {format_duration(took_ns)}" if took_ns >= _NOTABLE_NS else ""


def _resource(trace: Trace, step: Step, row: Row) -> str:
    """The resource's name, or just "the node" if the sentence has named it already."""
    is_new = row.resource >= 0 and not (row is not step.first and row.resource == step.first.resource)
    return trace.outcome.resource_name(row.resource) if is_new else f"the {trace.outcome.resource_noun}"


def _hit(trace: Trace, step: Step, row: Row) -> str:
    fault = trace.faults[row.detail]
    values, effect = fault.values, fault.values["effect"]
    words = _ON_THE_REPLY.get(effect, _EFFECTS[effect]) if values["after_effect"] else _EFFECTS[effect]
    if values["field"] and effect == "corrupt":
        words = 'turns {field} into "{value}"'
    silently = " silently" if values["silent"] else ""
    return f"fault {fault.name}{silently} {words.format(resource=_resource(trace, step, row), **values)}"


def _true_effect(step: Step, row: Row) -> Iterator[str]:
    """Clauses on what the work really did, where the reply to the caller does not show that."""
    if row.detail:  # the result is damaged
        if not step.having(What.HIT):
            yield "its result is damaged, as its input was"
    elif len(step.having(What.TOOK_EFFECT)) > 1:
        yield "the work takes effect more than once"
    elif step.having(What.HIT) and not step.having(What.REPLIED):
        yield "the work is really done"


def _reply(trace: Trace, step: Step, place: int) -> str:
    """The clause for how the attempt ended, from the step's row at index `place`."""
    row, before = step.rows[place], step.rows[place - 1] if place else None
    after = _after(step, row)
    told = f"the {trace.kind.caller_noun or trace.kind.name} is told"
    effects = {trace.faults[hit.detail].values["effect"] for hit in step.having(What.HIT)}
    if row.what == What.STOPPED:
        return "nobody is told" if "drop" in effects else f"it is {trace.text(row.text) or 'cut off'}{after}"
    if row.what == What.ERRED:
        cause = quoted(trace.text(row.text))
        if before and before.what == What.ACTED and trace.text(before.text) == "fail":
            return f"the error is {cause}"
        if _role(step) == REMOTE:
            return f"it fails in the cluster{after}, with {cause}"
        if trace.kind.keeps_transcript and re.fullmatch(r"\S+ failed", trace.text(row.text)):
            # "SITE failed" is the simulator's default message, which the program never saw. The transcript
            # shows the error that it really got.
            return f"the {trace.kind.name} gets an error{after}"
        return f"{told} {cause}{after}" if trace.text(row.text).strip() else f"it fails{after}, with {cause}"
    if effects <= {"delay"}:
        return f"it succeeds{after}"
    undone = "" if step.having(What.TOOK_EFFECT) else ", though nothing was done"
    return f"{told} that it succeeded{after}{undone}"


def _leads_to_more(trace: Trace, step: Step, place: int) -> bool:
    """Whether the row is a policy's wait or inquiry, which needs no clause as the policy then acts again."""
    row = step.rows[place]
    following = step.rows[place + 1 : place + 2]
    return trace.text(row.text) in ROUTINE_ACTIONS and any(
        (one.what, one.detail) == (What.ACTED, row.detail) for one in following
    )


def _substitute(policy: PolicyPlan) -> str:
    """What a policy that falls back uses in place of the result."""
    if policy.kind != "fallback" or not isinstance(policy.make, partial):
        return "a value of its own"
    constant = policy.make.keywords["value"]
    return "the last good value" if constant is None else f"the value {constant!r}"


def _action(trace: Trace, step: Step, place: int) -> str:
    row = step.rows[place]
    action, policy = trace.text(row.text), trace.policies_at(row.site)[row.detail]
    words = _ACTIONS.get(action, action)
    if action == "fail" and not any(one.what == What.REPLIED for one in step.rows[:place]):
        waited_ns = row.time_ns - step.first.time_ns
        words = f"gives up on it after {format_duration(waited_ns)}" if waited_ns else "refuses it"
    later = f" in {format_duration(row.number)}" if row.number else ""
    words = words.format(resource=_resource(trace, step, row), later=later, value=_substitute(policy))
    return f"policy {policy.kind} {words}"


def _report(trace: Trace, step: Step, row: Row) -> Iterator[str]:
    """The clauses for a failure that the user is told of. The row's `number` is 1 if it ends the run."""
    outcome, site = trace.outcome, trace.sites[row.site].name if row.site >= 0 else None
    if row.number and site and step.is_attempt:
        kinds = " or ".join(dict.fromkeys(policy.kind for policy in trace.policies_at(row.site)))
        yield f"it is not handled by {kinds}" if kinds else f"no policy is set at {site}"
    named = [
        name
        for bit, name in (
            (Names.NAMES_SITE, site and "the site"),
            (Names.NAMES_ITEM, row.item >= 0 and outcome.item_name(row.item)),
            (Names.NAMES_RESOURCE, row.resource >= 0 and _resource(trace, step, row)),
        )
        if name and row.detail & bit
    ]
    told = step.having(What.ERRED)
    cause = "the error" if told and told[-1].text == row.text else quoted(trace.text(row.text))
    naming = f"naming {listed(named)}" if named else "with nothing to say where it came from"
    yield f"{'THE RUN ENDS, and ' if row.number else ''}the user sees {cause}, {naming}"


def _later_attempts(trace: Trace, step: Step, follow: bool) -> Iterator[str]:
    """The clauses for what came after the step: that it never ended, or how the last retry went."""
    if not step.having(What.REPLIED, What.ERRED, What.STOPPED):
        yield "it is still under way when the " + ("run ends" if trace.is_whole else "trace is full")
    last = step
    while follow and last.next is not None:
        last = last.next
    if last is not step and (ends := last.having(What.REPLIED, What.ERRED)):
        at = format_duration(ends[-1].time_ns)
        if ends[-1].what == What.REPLIED:
            yield f"attempt {last.first.attempt} succeeds at {at}"
        elif last is not step.next:
            yield f"it is still failing on attempt {last.first.attempt:,}, at {at}"
