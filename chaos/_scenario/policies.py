"""Declares the settings of each built-in policy, and reads and validates a scenario's [policies] table."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from chaos import _limits
from chaos._core import policies
from chaos._core.records.policy import Policy
from chaos._engine.plan import PolicyPlan, SiteSpec
from chaos._scenario.sites import matching
from chaos._settings import (
    BYTES,
    POSITIVE_SPAN,
    SCALAR,
    SPAN,
    SWITCH,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    Table,
    array,
    choice,
    count,
    number,
    tagged,
)
from chaos._units import format_duration


def _seconds(form: Form) -> Form:
    return form._replace(parse=lambda value, key, reading: form.parse(value, key, reading) / 1e9)


_SECONDS, _POSITIVE_SECONDS = _seconds(SPAN), _seconds(POSITIVE_SPAN)


class BuiltIn(NamedTuple):
    """The declaration of a built-in policy: how it is made, its settings, and the sites that it suits."""

    make: Callable[..., Policy]
    doc: str
    settings: tuple[Setting, ...]
    needs: Callable[[SiteSpec], bool] = lambda site: not site.is_resource

    def suits(self, site: SiteSpec) -> bool:
        return self.needs(site) and (
            site.policies is None or any(POLICIES[name] is self for name in site.policies)
        )


def _writes(site: SiteSpec) -> bool:
    """Whether work at the site has side effects. Those are the sites that allow the effect `duplicate`."""
    return "duplicate" in site.effects


POLICIES = {
    "retry": BuiltIn(
        policies.retry,
        "tries again",
        (
            Setting("attempts", count(1, _limits.ATTEMPTS), 3, "in all, counting the first try"),
            Setting("backoff", _SECONDS, 0, "the pause before the first retry"),
            Setting("factor", number(1, 1000), 2, "each pause is this many times the last"),
            Setting("max_backoff", _SECONDS, None, "the longest pause"),
            Setting(
                "jitter", choice("none", "full", "equal", "decorrelated"), "none", "how pauses are randomised"
            ),
            Setting("on", array(TEXT, 1), None, "only errors that contain one of these texts"),
            Setting("budget", count(), None, "retries allowed in the whole run"),
            Setting("refill", number(0, 1000), 0, "retries that each success gives back to the budget"),
        ),
    ),
    "timeout": BuiltIn(
        policies.Timeout,
        "frees what the attempt held, and turns it into a failure",
        (Setting("after", _POSITIVE_SECONDS, None, "how long to wait for a reply", required=True),),
    ),
    "watchdog": BuiltIn(
        policies.Watchdog,
        "fails an attempt that has stopped making progress, however long it has run",
        (Setting("after", _POSITIVE_SECONDS, None, "how long it may show no progress", required=True),),
    ),
    "isolate": BuiltIn(
        policies.Isolate,
        "fails this item alone, names it, and skips what depends on it",
        (Setting("budget", count(), None, "failures to contain; the next one is passed on"),),
    ),
    "annotate": BuiltIn(
        policies.Annotate,
        "adds site, item and resource to the error, and passes it on",
        (Setting("cause", TEXT, "failed, and the other side gave no reason", "for an error that has none"),),
    ),
    "fallback": BuiltIn(
        policies.Fallback,
        "carries on with a constant, or with the last good value",
        (
            Setting("value", SCALAR, None, "the constant; without one, the last good value"),
            Setting("max_age", _SECONDS, None, "the greatest age of the last good value"),
        ),
        lambda site: site.has_payload,
    ),
    "verify": BuiltIn(
        policies.Verify,
        "turns a silently bad result into a failure",
        (Setting("cost", _SECONDS, "1s", "the time to check a result"),),
    ),
    "atomic": BuiltIn(
        policies.Atomic,
        "writes aside and renames, so that a failed attempt leaves nothing behind",
        (Setting("cost", _SECONDS, "100ms", "added to each attempt"),),
        _writes,
    ),
    "deduplicate": BuiltIn(
        policies.Deduplicate,
        "lets the work take effect at most once",
        (Setting("cost", _SECONDS, "10ms", "added to each attempt"),),
        _writes,
    ),
    "reconcile": BuiltIn(
        policies.Reconcile,
        "asks what really happened, after a failure and while no reply comes",
        (
            Setting("every", _POSITIVE_SECONDS, "5m", "the time between inquiries while waiting"),
            Setting("cost", _SECONDS, "1s", "the time to ask"),
        ),
    ),
    "quarantine": BuiltIn(
        policies.Quarantine,
        "names a failing resource, uses it no more, and moves the work to another",
        (
            Setting("failures", count(1), 1, "on one resource that trigger it; earlier ones are passed on"),
            Setting(
                "lasts",
                _POSITIVE_SECONDS,
                None,
                "how long until the resource is used again; by default for ever",
            ),
        ),
        lambda site: site.has_resource,
    ),
    "hedge": BuiltIn(
        policies.Hedge,
        "starts a second attempt beside a slow one, and takes the first to succeed",
        (Setting("after", _SECONDS, None, "how long to wait first", required=True),),
    ),
    "breaker": BuiltIn(
        policies.Breaker,
        'after failures in a row, refuses attempts with "circuit open" until a trial succeeds',
        (
            Setting("failures", count(1), 5, "in a row that open the circuit"),
            Setting("cooldown", _POSITIVE_SECONDS, "30s", "the time before each trial"),
        ),
    ),
    "checkpoint": BuiltIn(
        policies.Checkpoint,
        "saves as it goes, so that a later attempt resumes",
        (
            Setting("every", _POSITIVE_SECONDS, None, "the work between saves", required=True),
            Setting("cost", _SECONDS, "1s", "the time to save"),
            Setting("restore", _SECONDS, 0, "added to every attempt after the first"),
            Setting("size", BYTES, 0, "what a save or a load also moves over `shared_bandwidth`"),
            Setting("background", SPAN, None, "after `cost`, a save goes on for this long beside the work"),
            Setting("fall_back", SWITCH, True, "if a checkpoint cannot be loaded, use the one before"),
        ),
        lambda site: site.main,
    ),
    "restart": BuiltIn(
        policies.Restart,
        "restarts the resource, losing all else on it, and tries again",
        (
            Setting("after", _SECONDS, "10s", "the time that a restart takes"),
            Setting("limit", count(0, _limits.ATTEMPTS), 3, "restarts of one resource"),
        ),
        lambda site: True,
    ),
}
# The policies that act only on a failure, and below those that act on a timer, set by their `after`.
_ONLY_ON_FAILURE = ("retry", "isolate", "annotate", "fallback", "quarantine", "restart")
_WAITING = ("timeout", "watchdog", "hedge")
BUILT_IN = tagged("kind", "policy", {name: policy.settings for name, policy in POLICIES.items()})


def checkpoints_in(table: Table) -> list[tuple[Key, Table]]:
    """The checkpoint policies of a table that has not been read yet, with their keys in lower case."""
    found: list[tuple[Key, Table]] = []
    for pattern, members in table.items():
        for place, member in enumerate(members if isinstance(members, list) else [members]):
            keys = {name.lower(): value for name, value in member.items()} if isinstance(member, dict) else {}
            if str(keys.get("kind")).strip().lower() == "checkpoint":
                found.append((("policies", pattern, place), keys))
    return found


def read_policies(table: Table, sites: Sequence[SiteSpec] | None, reading: Reading) -> tuple[PolicyPlan, ...]:
    """Reads the policies. If several site prefixes match a site, only the longest one's list applies."""
    plans, taken = [], set()
    for pattern in sorted(table, key=len, reverse=True):
        key: Key = ("policies", pattern)
        covered = []
        try:
            covered = matching(pattern, sites) if sites is not None else []
        except ValueError as error:
            reading.complain(key, str(error))
        members = table[pattern] if isinstance(table[pattern], list) else [table[pattern]]
        if len(members) > _limits.POLICIES:
            reading.complain(
                key, f"{len(members)} policies at one site is past the limit of {_limits.POLICIES}"
            )
        earlier: list[tuple[str, Table]] = []
        for place, member in enumerate(members):
            if (parsed := reading.value(_POLICY, member, (*key, place))) is None:
                continue
            kind, make, suits, settings = parsed
            if settings is not None:
                if why := _why_it_never_acts(kind, earlier, covered):
                    reading.complain((*key, place), f"{kind} can never act, since {why}")
                earlier.append((kind, settings))
            if covered and not any(map(suits, covered)):
                reading.complain((*key, place), _unsuited(kind, pattern, covered, sites or ()))
            if (
                kind == "quarantine"
                and "lasts" in member
                and sites
                and not any(one.is_resource for one in sites)
            ):
                reading.complain(
                    (*key, place, "lasts"), "in this kind of system, what is set aside never returns"
                )
            plans.append(
                PolicyPlan(
                    kind, tuple(site.name for site in covered if suits(site) and site.name not in taken), make
                )
            )
        if late := _outlasting(earlier):
            reading.complain(key, late)
        taken |= {site.name for site in covered}
    return tuple(plans)


def _why_it_never_acts(
    kind: str, earlier: Sequence[tuple[str, Table]], sites: Sequence[SiteSpec]
) -> str | None:
    """If an earlier policy in the list handles every failure, says why this one is useless; else None."""
    for other, settings in earlier if kind in _ONLY_ON_FAILURE else ():
        if (other == "isolate" and settings["budget"] is None) or (
            other == "fallback"
            and settings["value"] is not None
            and sites
            and all(site.has_payload and not site.inspected for site in sites)
        ):
            return f"the {other} before it ends every failure; put {other} last"
    return None


def _outlasting(policies: Sequence[tuple[str, Table]]) -> str | None:
    """A message if some policy waits longer than a timeout lets any attempt last; otherwise None."""
    waits = [
        (settings["after"], at, kind) for at, (kind, settings) in enumerate(policies) if kind in _WAITING
    ]
    first = min((wait for wait in waits if wait[2] == "timeout"), default=None)
    if first is None or (last := max(waits)) == first:
        return None
    return (
        f"the {last[2]} after {format_duration(last[0] * 1e9)} can never act, since the timeout ends every "
        f"attempt after {format_duration(first[0] * 1e9)}"
    )


def _unsuited(kind: str, pattern: str, covered: Sequence[SiteSpec], sites: Sequence[SiteSpec]) -> str:
    allowed = [name for name, policy in POLICIES.items() if any(map(policy.suits, covered))]
    if not allowed:
        return f"{pattern} takes no policies: what to do when it fails is up to the program"
    work = [site.name for site in sites if site.runs_on == covered[0].name]
    hint = f" (the work that a {pattern} takes down with it fails at {work[0]})" if work else ""
    return f"{kind} means nothing at {pattern}{hint}; allowed: {', '.join(allowed)}"


def _policy(
    value: Any, key: Key, reading: Reading
) -> tuple[str, Callable[[], Policy], Callable[[SiteSpec], bool], Table | None] | None:
    """Reads one policy: its kind, its factory, the sites that it suits, and a built-in one's settings."""
    if isinstance(value, str):
        raise ValueError(f'expected a table, such as {{ kind = "{value}" }}')
    if isinstance(value, dict) and isinstance(value.get("kind"), str) and ":" in value["kind"]:
        arguments: Table = {name: one for name, one in value.items() if name != "kind"}
        from chaos._code import constructor

        return (
            value["kind"].rpartition(":")[2],
            constructor(value["kind"], Policy, arguments, (*key, "kind"), reading),
            lambda site: site.policies != (),
            None,
        )
    if (parsed := BUILT_IN.parse(value, key, reading)) is None:
        return None
    kind, settings = parsed
    if kind == "fallback" and settings["value"] is not None and settings["max_age"] is not None:
        raise ValueError("takes a constant `value` or a `max_age` for the last good value, not both")
    if kind == "retry" and settings["refill"] and settings["budget"] is None:
        raise ValueError("`refill` needs a `budget` to refill")
    return kind, partial(POLICIES[kind].make, **settings), POLICIES[kind].suits, settings


_POLICY = BUILT_IN._replace(parse=_policy)
