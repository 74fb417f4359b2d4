"""Fault templates and injection points, by which a kind that runs real code guides `explore`.

A template is a fault without a time or a target. An injection point is an operation that was recorded in a
run. `explore` applies a template to a point to get a concrete fault.
"""

import re
from collections.abc import Callable
from enum import Enum, IntEnum
from typing import NamedTuple

from chaos._engine.plan import SiteSpec
from chaos._settings import Table
from chaos._units import SECOND_NS

BETWEEN_EFFECTS = "between effects"  # the pseudo-site of a point between two side effects of running code
ONCE_NS = SECOND_NS  # the window of a fault that selects one operation by its time


def masked(text: str) -> str:
    """Replaces numbers, ids and temporary names with #, so that similar lines or paths compare equal."""
    return re.sub(r"[\w=-]{24,}|\btmp\w{6,}|[0-9a-f]*\d[0-9a-f]*", "#", text)


class JobPlace(NamedTuple):
    """A job's attempt, as a fault's `items` and `attempts` would name it."""

    number: int
    attempt: int
    start_ns: int


class InjectionPoint(NamedTuple):
    """An operation recorded in one run, at which a fault can be injected in another run."""

    time_ns: int
    site: str
    path: str | None = None  # at a file site: the file, as a fault's `paths` would name it
    is_copy: bool = False  # the write copies another file, so the program could compare the two
    # At a command: pairs of a field of its answer, and another value that the real command can print there.
    values: tuple[tuple[str, str], ...] = ()
    in_job: bool = False  # a job did it, and not the program itself
    nth: int = 0  # its number among the site's visits; 0 for a file, which is selected by its path and time
    where: str = ""  # for a description: " after it has added to total.txt"
    family: str = ""  # each family of points gets every template; each service has its own, for example
    group: str = ""  # similar points share a group; one of each group is tried before a second of any
    rank: int = 0  # points of lower rank are likelier to expose a bug
    job: JobPlace | None = None  # for a point inside a job
    # For a point between side effects: the site of the next operation, which a delay can hold up. For a point
    # at the site `network`: "network" if the data was sent at the same instant as the connection's first
    # data.
    held_at: str = ""
    node: str = ""  # the node that did the operation, unless a job did
    peer: str = ""  # the node that it sent to
    is_from_client: bool = False  # `node` opened that connection
    request: str = ""  # as a fault's `requests` or `programs` would name it


class Aim(Enum):
    """How a fault is tied to its injection point."""

    ONCE = "it strikes that operation alone"
    OUTAGE = "it begins then, and lasts for a while"
    SLOW = "it holds that operation up for a while"
    LAG = "it delays every operation at the site"
    KILL = "it crashes this site's resource during that operation"
    INSIDE = "it strikes the job that is running then"


class Priority(IntEnum):
    """How early a template is tried. It matters most for slow code, which gets only a few runs."""

    EARLY = 0  # programs often get this one wrong
    USUAL = 1
    LATE = 2  # similar to another template, so it waits until all the rest have been tried


class FaultTemplate(NamedTuple):
    """A realistic, temporary fault, without its time and its victim. `explore` fills those in."""

    # For the report, such as "the controller is down". It may hold {field}, {value} and a point's fields.
    description: str
    aim: Aim
    fault: Table  # its effect and modifiers, as in a scenario
    points_at: tuple[str, ...] = ()  # the sites, or prefixes, of its injection points; by default its own
    destroys_work: bool = False  # if so, a program that stops and reports the failure has done nothing wrong
    policies: tuple[Table, ...] = ()  # policies to add at its site, such as the restart after a kill
    copies_only: bool = False  # only for copied files, where the program could notice the damage
    spares: tuple[str, ...] = ()  # the suffixes of paths that it leaves alone
    takes_values: bool = False  # it is tried with each of the point's `values`, as `field` and `value`
    length_s: int = 600  # of an outage or a delay
    holding: Table | None = None  # for Aim.KILL: keys of a delay that holds the operation until the kill
    # A name for the symptom, by default the effect. Templates with the same one look alike to the program.
    seen_as: str = ""
    in_job: bool | None = None  # True: only at what jobs do. False: only at what the program does
    advice: str = ""  # a note for the report, if the program gives up under this fault
    tries: int = 1  # how many points it gets in the first round, since code may treat each differently
    is_chancy: bool = False  # its effect is random, so it is worth trying again at similar points
    priority: Priority = Priority.USUAL
    on_login: bool | None = None  # like `in_job`, for what is done on the command's own node
    only_if: Callable[[InjectionPoint], bool] | None = None
    victims: Callable[[InjectionPoint], Table] | None = None  # the keys that name a point's nodes or request
    ends_within_run: bool = False  # cap its length at a third of the baseline's, so that it ends mid-run
    first_at: float = 0.5  # which point is tried first: 0 for the earliest, 1 for the latest
    # Most code fails under it. An approximate run would then only have to be repeated, so none is made.
    is_seldom_survived: bool = False
    needs_resuming: bool = False  # it is tried only if the scenario says how its command is resumed


def usual_templates(site: SiteSpec) -> list[FaultTemplate]:
    """Templates for a site of which only the effects are known, such as one that a driver declares."""
    name = site.name
    return [
        FaultTemplate(f"{name} fails once", Aim.ONCE, {"effect": "fail"}),
        FaultTemplate(f"{name} keeps failing", Aim.OUTAGE, {"effect": "fail"}, priority=Priority.EARLY),
        FaultTemplate(f"{name} crashes", Aim.ONCE, {"effect": "crash"}),
        FaultTemplate(
            f"{name} does its work, but reports an error", Aim.ONCE, {"effect": "fail", "after_effect": True}
        ),
        FaultTemplate(f"{name} stalls", Aim.SLOW, {"effect": "delay"}),
        *(
            [
                FaultTemplate(f"{name} gives a value that is cut short", Aim.ONCE, {"effect": "truncate"}),
                FaultTemplate(f"{name} gives a damaged value", Aim.ONCE, {"effect": "corrupt"}),
                FaultTemplate(f"{name} gives old values", Aim.OUTAGE, {"effect": "stale"}),
            ]
            if site.has_payload
            else []
        ),
    ]
