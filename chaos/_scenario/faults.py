"""Declares the keys of a fault, and reads and validates a scenario's [faults] tables."""

import errno
import re
from collections.abc import Iterator, Sequence
from typing import Any

from chaos import _limits
from chaos._core.base.draws import Shape
from chaos._engine.plan import ALL_EFFECTS, EFFECTS, FaultPlan, SiteSpec
from chaos._scenario.sites import is_about_checkpoints, matching
from chaos._settings import (
    ANY_TABLE,
    FILE,
    POSITIVE_SPAN,
    SCALAR,
    SHARE,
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
    or_word,
    plain,
    shown,
    table_schema,
)
from chaos._units import parse_duration
from chaos._workloads.distributions import RANDOM_SPAN, Dist

_TRIGGER = (
    Setting("after", TEXT, None, "a site; each success there opens the window", required=True),
    Setting("lasts", POSITIVE_SPAN, None, "how long it then stays open", required=True),
)


def _window(value: Any, key: Key, reading: Reading) -> tuple[int, int] | Table:
    if isinstance(value, dict):
        return reading.table(_TRIGGER, value, key)
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError('expected a start and an end, ["10m", "12m"], or { after = "SITE", lasts = "5s" }')
    start_ns, end_ns = map(parse_duration, value)
    if start_ns >= end_ns:
        raise ValueError(
            f"the window must end after it starts, not run from {shown(value[0])} to {shown(value[1])}"
        )
    return start_ns, end_ns


def _id(value: Any) -> int | str:
    if isinstance(value, bool) or not isinstance(value, int | str) or (isinstance(value, int) and value < 0):
        raise ValueError(f"expected an id, which is a name or a whole number from 0, not {shown(value)}")
    return value


def _errno_name(value: Any) -> str:
    name = str(value).strip().upper()
    if not name.startswith("E") or not hasattr(errno, name):
        raise ValueError(
            f'expected the name of an errno, such as "ENOSPC", "EDQUOT" or "EIO", not {shown(value)}'
        )
    return name


def _lifetime(value: Any, key: Key, reading: Reading) -> Dist | None:
    """Reads a time between failures. A plain duration stands for an exponential with that mean."""
    dist: Dist | None = RANDOM_SPAN.parse(value, key, reading)
    return Dist(Shape.EXPONENTIAL, dist.a) if dist and dist.shape == Shape.CONSTANT else dist


def _repair(value: Any, key: Key, reading: Reading) -> Dist | None:
    is_never = isinstance(value, str) and value.lower() == "never"
    # "never" becomes a time that outlasts the longest possible run.
    return Dist(Shape.CONSTANT, 2 * _limits.TIME_NS) if is_never else RANDOM_SPAN.parse(value, key, reading)


def _by(value: Any, key: Key, reading: Reading) -> Dist | None:
    """Reads `by`, a duration that may be negative, since a clock can be shifted back."""
    if isinstance(value, str | int | float) and str(value).strip().startswith("-"):
        back_ns = parse_duration(value.strip()[1:] if isinstance(value, str) else -value)
        return Dist(Shape.CONSTANT, -back_ns)
    dist: Dist | None = RANDOM_SPAN.parse(value, key, reading)
    return dist


def _headers(value: Any, key: Key, reading: Reading) -> dict[str, str]:
    headers = {}
    for name, given in ANY_TABLE.parse(value, key, reading).items():
        text = headers[name] = str(reading.value(SCALAR, given, (*key, name))).strip()
        if not re.fullmatch(r"[-!#$%&'*+.^`|~\w]+", name, re.ASCII) or not text.isprintable():
            reading.complain((*key, name), "cannot be sent as a header of HTTP")
    return headers


_LIMIT = (
    Setting("count", count(1, 10**7), None, "the attempts that are let through", required=True),
    Setting("per", POSITIVE_SPAN, None, "in any period of this length", required=True),
)
_ABOVE = Form(
    "{ count, per }", lambda value, key, reading: reading.table(_LIMIT, value, key), table_schema(_LIMIT)
)
_HEADERS = Form("table of text", _headers, {"type": "object", "additionalProperties": SCALAR.schema})
_IDS = array(plain("id", _id, {"type": ["integer", "string"]}))
_WINDOW = Form(
    "[start, end], or { after, lasts }",
    _window,
    {
        "anyOf": [
            {"type": "array", "items": SPAN.schema, "minItems": 2, "maxItems": 2},
            table_schema(_TRIGGER),
        ]
    },
)
SETTINGS = (
    Setting("site", TEXT, None, "where it strikes; a prefix covers all the sites below it", required=True),
    Setting(
        "effect", choice(*ALL_EFFECTS, what="effect"), None, f"one of {', '.join(ALL_EFFECTS)}", required=True
    ),
    Setting(
        "message", TEXT, None, "the error's text, which may be empty; it makes damaged data show as an error"
    ),
    Setting(
        "by",
        RANDOM_SPAN._replace(parse=_by, schema={"anyOf": [RANDOM_SPAN.schema, {"type": "number"}]}),
        None,
        "for delay: the time added. For shift: how far the clock is off, which may be negative",
    ),
    Setting("status", count(200, 599), None, "for fail, at http: the answer's status; by default 503"),
    Setting("headers", _HEADERS, None, "for fail, at http: the answer's headers"),
    Setting("value", SCALAR, None, "for corrupt: what arrives in place of the true value"),
    Setting(
        "field",
        SCALAR._replace(parse=lambda value, key, reading: str(SCALAR.parse(value, key, reading))),
        None,
        "for corrupt, at a command: the one field of its output that is hit, by name or number",
    ),
    Setting("jobs", _IDS, None, "for corrupt, drop and stale, at a command: only what it says of these jobs"),
    Setting(
        "error",
        plain("errno name", _errno_name, TEXT.schema),
        None,
        "for fail and truncate, at a file site: by default ENOSPC for a write, and otherwise EIO",
    ),
    Setting("keep", SHARE, 0.5, "for truncate: the share that arrives"),
    Setting(
        "into",
        SPAN,
        None,
        "how far into the work it strikes; by default fail at the end, crash at random, hang at once",
    ),
    Setting("silent", SWITCH, False, "the reply says success"),
    Setting("after_effect", SWITCH, False, "the work took place, and only the reply is hit"),
    Setting("optional", SWITCH, False, "its never firing does not make the variant inconclusive"),
    Setting("sticky", SWITCH, False, "a resource that is hit stays broken until it is restarted"),
    Setting("rate", SHARE, 1, "the chance of a hit; 0 turns the fault off"),
    Setting("per", choice("attempt", "item", "resource"), "attempt", "what the rate is drawn for"),
    Setting("items", _IDS, None, "only these items"),
    Setting("resources", _IDS, None, "only these resources"),
    Setting("paths", array(TEXT, 1), None, 'at a file site: only these files, such as ["*.txt"]'),
    Setting("from", array(TEXT, 1), None, "at network and http: only between these nodes and those in `to`"),
    Setting("to", array(TEXT, 1), None, "the other end; each is every node by default"),
    Setting("one_way", SWITCH, False, "only from `from` to `to`, and not the other way"),
    Setting("requests", array(TEXT, 1), None, 'at http: only these requests, such as ["GET /item/*"]'),
    Setting("programs", array(TEXT, 1), None, "at process: only these command lines, as patterns"),
    Setting("above", _ABOVE, None, "only the attempts beyond so many in a sliding window: a rate limit"),
    Setting("attempts", array(count(1, _limits.ATTEMPTS)), None, "only these attempts, from 1"),
    Setting("nth", array(count(1)), None, "only these visits to the site, from 1"),
    Setting("every", RANDOM_SPAN, None, "the time between hits"),
    Setting("during", _WINDOW, None, "only in this window"),
    Setting(
        "mtbf",
        RANDOM_SPAN._replace(parse=_lifetime),
        None,
        "the mean time between failures of each resource, which counts while it is up",
    ),
    Setting(
        "group", count(1, _limits.RESOURCES), 1, "this many neighbouring resources fail together: a rack"
    ),
    Setting(
        "repair",
        or_word(RANDOM_SPAN, "never")._replace(parse=_repair),
        None,
        "for crash: how long a resource stays down, in place of the system's repair",
    ),
    Setting("outages", FILE, None, "a file of recorded outages to replay"),
    Setting(
        "announced", SWITCH, False, "the scheduler starts nothing that would overlap the window or outages"
    ),
)
OWN_KEYS = ("from", "to", "one_way", "requests", "status", "headers", "programs")  # see `SiteSpec.own_keys`
# The keys that make a fault fire on a schedule of its own. A fault may have at most one of them.
CLOCKS = ("every", "mtbf", "outages")
# Keys that mean something with these effects only.
ONLY_FOR = {
    "message": ("fail", "crash", "corrupt", "stale", "truncate", "warn"),
    "by": ("delay", "shift"),
    "status": ("fail",),
    "headers": ("fail",),
    "value": ("corrupt",),
    "field": ("corrupt",),
    "error": ("fail", "truncate"),
    "keep": ("truncate",),
    "into": ("fail", "preempt", "out-of-memory", "crash", "hang", "power-loss"),
    "repair": ("crash", "power-loss"),
    "silent": ("fail", "crash", "drop", "corrupt", "stale", "truncate", "duplicate"),
    "after_effect": tuple(effect for effect in EFFECTS if effect != "duplicate"),
    "jobs": ("corrupt", "drop", "stale"),
}


def read_faults(tables: Table, sites: Sequence[SiteSpec] | None, reading: Reading) -> tuple[FaultPlan, ...]:
    """Reads the faults, and sorts them by name so that their order in the file does not matter.

    `sites` is None if mistakes elsewhere have left the system's sites unknown; sites are then not checked.
    """
    if len(tables) > _limits.FAULTS:
        reading.complain(("faults",), f"{len(tables):,} faults is past the limit of {_limits.FAULTS:,}")
        return ()
    plans = []
    for name, table in tables.items():
        key, problems_before = ("faults", name), len(reading.problems)
        if table is False:
            continue
        values = reading.table(SETTINGS, table, key)
        if not isinstance(table, dict):
            # Keep only "expected a table", and drop the complaints about missing keys that follow from it.
            del reading.problems[problems_before + 1 :]
            continue
        for part, problem in _contradictions(values, table):
            reading.complain((*key, part), problem)
        if values["effect"] == "corrupt" and "value" not in table:
            values["value"] = "garbage"
        if values["optional"] and sites is not None and _lacks_checkpoints(values["site"], sites):
            continue
        places = _places(values, sites, key, reading) if sites is not None else ((), ())
        if len(reading.problems) == problems_before:
            plans.append(FaultPlan(name, *places, values))
    return tuple(sorted(plans, key=lambda plan: plan.name))


def _lacks_checkpoints(pattern: str | None, sites: Sequence[SiteSpec]) -> bool:
    """Whether a fault aims at checkpoints that this variant does not take. It is then left out."""
    return is_about_checkpoints(pattern or "") and not any(is_about_checkpoints(site.name) for site in sites)


def _contradictions(values: Table, table: Table) -> Iterator[tuple[str, str]]:
    effect = values["effect"]
    if effect is None:
        return
    for name in ("silent", "after_effect", "jobs"):
        if values[name] and effect not in ONLY_FOR[name]:
            yield name, f"means nothing with {effect}; it goes with {', '.join(ONLY_FOR[name])}"
    if effect == "warn" and "message" not in table:
        yield "message", "is required: the warning that the command prints"
    if effect == "delay" and "by" not in table:
        yield "by", "is required: the time that a delay adds"
    if effect == "shift" and ("by" not in table or isinstance(table["by"], dict)):
        yield "by", 'must be one duration: how far the clock is off, such as "5m" or "-5m"'
    if effect != "shift" and values["by"] is not None and values["by"].mean < 0:
        yield "by", "must not be negative"
    if values["silent"] and values["after_effect"] and effect == "fail":
        yield (
            "silent",
            "with after_effect, the work is done and the reply says so: nothing is left of the fault",
        )
    yield from _clock_contradictions(values)
    if values["silent"]:
        values["message"] = None


def _clock_contradictions(values: Table) -> Iterator[tuple[str, str]]:
    clocks = [name for name in CLOCKS if values[name] is not None]
    for name in ("every", "mtbf"):
        # The slice is the distribution's parameters, without its shape.
        if values[name] is not None and max(values[name][1:]) <= 0:
            yield name, "must be longer than 0"
    if len(clocks) > 1:
        yield clocks[1], f"cannot go with `{clocks[0]}`: each says when the fault strikes"
    for name in ("nth", "above"):
        if values[name] is not None and clocks and clocks[-1] != "every":
            yield name, f"cannot go with `{clocks[-1]}`, which strikes by the clock"
    if values["group"] not in (None, 1) and clocks[:1] not in (["every"], ["mtbf"]):
        yield "group", "needs `mtbf` or `every`, the clock that the group shares"
    if values["announced"] and clocks != ["outages"] and (clocks or not isinstance(values["during"], tuple)):
        yield (
            "announced",
            "needs a window that is known beforehand: `during = [start, end]` alone, or `outages`",
        )
    if values["outages"] is not None:
        if values["effect"] not in ("crash", "power-loss"):
            yield "effect", "must be crash, since `outages` takes resources down"
        for name in ("repair", "resources", "items", "attempts", "silent", "after_effect"):
            if values[name]:
                yield name, "cannot go with `outages`, which says what goes down and for how long"


def unused_keys(effect: str, table: Table) -> list[str]:
    """The table's keys that are meaningless with this effect, except three that `_contradictions` checks."""
    names = (name for name in ONLY_FOR if name not in ("silent", "after_effect", "jobs"))
    return [name for name in names if name in table and effect not in ONLY_FOR[name]]


def idle_keys(tables: Any) -> Iterator[tuple[Key, str]]:
    """Yields each key that is meaningless with its fault's effect, and an error message for it.

    `tables` is the raw [faults] table, which has not been validated yet.
    """
    for name, table in tables.items() if isinstance(tables, dict) else ():
        effect = str(table.get("effect")).strip().lower() if isinstance(table, dict) else ""
        for key in unused_keys(effect, table) if effect in ALL_EFFECTS else ():
            yield (
                ("faults", name, key),
                f"means nothing with {effect}; it goes with {', '.join(ONLY_FOR[key])}",
            )


def _places(
    values: Table, sites: Sequence[SiteSpec], key: Key, reading: Reading
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sites where the fault fires, and the sites that open its window."""

    def sites_named(pattern: str | None, *where: str) -> list[SiteSpec]:
        try:
            return [] if pattern is None else matching(pattern, sites)
        except ValueError as error:
            reading.complain((*key, *where), str(error))
            return []

    found, effect = sites_named(values["site"], "site"), values["effect"]
    needs = {
        "effect": lambda site: effect is None or effect in site.effects,
        "items": lambda site: site.has_item or values["items"] is None,
        "resources": lambda site: site.has_resource or values["resources"] is None,
        "paths": lambda site: site.has_path or values["paths"] is None,
        "error": lambda site: site.has_path or values["error"] is None,
        "jobs": lambda site: site.lists_jobs or values["jobs"] is None,
        "field": lambda site: (
            site.name.startswith("command.") or values["field"] is None or effect != "corrupt"
        ),
        "sticky": lambda site: site.has_resource or not values["sticky"],
        "per": lambda site: {"item": site.has_item, "resource": site.has_resource}.get(values["per"], True),
    }
    for name, test in needs.items():
        if found and not any(map(test, found)):
            allowed = ", ".join(one for one in ALL_EFFECTS if any(one in site.effects for site in found))
            lacks = "item" if "item" in name or (name == "per" and values["per"] == "item") else "resource"
            lacks = "file" if name in ("paths", "error") else "list of jobs" if name == "jobs" else lacks
            lacks = "fields" if name == "field" else lacks
            problem = f"{effect} means nothing at {values['site']}; allowed: {allowed}"
            reading.complain(
                (*key, name), problem if name == "effect" else f"work at {values['site']} has no {lacks}"
            )
        found = list(filter(test, found))
    for name in OWN_KEYS:
        if values[name] and found and not (found := [site for site in found if name in site.own_keys]):
            names = " and ".join(site.name for site in sites if name in site.own_keys)
            where = f"it goes with {names}" if names else "it is for a workflow's nodes"
            reading.complain((*key, name), f"means nothing at {values['site']}; {where}")
    for name in ("mtbf", "outages", "group", "announced"):
        if values[name] in (None, 1 if name == "group" else False) or not found:
            continue
        usable = [site for site in sites if site.is_resource and (site.is_scheduled or name != "announced")]
        found = [site for site in found if site in usable]
        if not found:
            whose = "resources that a scheduler chooses" if name == "announced" else "resources"
            names = ", ".join(site.name for site in usable) or "this system has none"
            reading.complain((*key, name), f"is for the site of {whose} ({names}), not {values['site']}")
    opening = (
        sites_named(values["during"]["after"], "during", "after")
        if isinstance(values["during"], dict)
        else []
    )
    if opening and all(site.is_resource for site in opening):
        reading.complain(
            (*key, "during", "after"),
            f"no operation succeeds at {opening[0].name}; name the site of its work",
        )
    return tuple(site.name for site in found), tuple(site.name for site in opening)
