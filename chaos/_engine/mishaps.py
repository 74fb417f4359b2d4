"""What a kind that runs real code tells `explore`: what really goes wrong, and when it could strike."""

from enum import Enum, IntEnum
from typing import NamedTuple

from chaos._engine.plan import SiteSpec
from chaos._settings import Table


class Moment(NamedTuple):
    """Something that a run did at a site."""

    time_ns: int
    site: str
    path: str | None = None  # at a file site: the file, as a fault's `paths` would name it
    is_copy: bool = False  # the write copies another file, so the program could compare the two
    # At a command: pairs of a field of its answer, and another value that the real one can print there.
    values: tuple[tuple[str, str], ...] = ()
    in_job: bool = False  # a job did it, and not the program itself


class Aim(Enum):
    """How a mishap is tied to a moment."""

    ONCE = "it strikes that operation alone"
    OUTAGE = "it begins then, and lasts for a while"
    SLOW = "it holds that operation up for a while"
    LAG = "it delays every operation at the site"
    KILL = "it strikes this site's resource just after that moment"


class Turn(IntEnum):
    """When a mishap is tried. It matters most for slow code, where there is time for only a few runs."""

    EARLY = 0  # programs often get this one wrong
    USUAL = 1
    LATE = 2  # it is much like another, and waits until each of the rest has been tried


class Mishap(NamedTuple):
    """A fault that real systems have, and that passes."""

    story: str  # for the report: "the controller is down". It may hold {path}, {field} and {value}
    aim: Aim
    fault: Table  # its effect and manner; `explore` adds the site, and whom or when it strikes
    moments: tuple[str, ...] = ()  # the sites, or prefixes, whose moments it aims at; by default its own
    destroys_work: bool = False  # so a program that stops and says so has done nothing wrong
    policies: tuple[Table, ...] = ()  # that are added at its site, such as the restart after a kill
    copies_only: bool = False  # no program could notice it in a file that is no copy
    spares: tuple[str, ...] = ()  # the endings of paths that it is not aimed at
    takes_values: bool = False  # it is tried with each of the moment's `values`, as `field` and `value`
    length_s: int = 600  # of an outage or a delay
    holding: Table | None = None  # for a kill: the manner of a delay that holds the moment's operation open
    sort: str = ""  # mishaps of one sort look alike to the program; by default, those of one effect
    in_job: bool | None = None  # it aims only at what jobs do, or only at what the program does
    advice: str = ""  # a note for the report, if the program gives up under it
    tries: int = 1  # the moments that it gets in the first round, where code may treat each differently
    turn: Turn = Turn.USUAL


def usual_mishaps(site: SiteSpec) -> list[Mishap]:
    """For a site of which nothing is known but its effects, such as one that a driver declares."""
    name = site.name
    return [
        Mishap(f"{name} fails once", Aim.ONCE, {"effect": "fail"}),
        Mishap(f"{name} keeps failing", Aim.OUTAGE, {"effect": "fail"}, turn=Turn.EARLY),
        Mishap(f"{name} crashes", Aim.ONCE, {"effect": "crash"}),
        Mishap(
            f"{name} does its work, but reports an error", Aim.ONCE, {"effect": "fail", "after_effect": True}
        ),
        Mishap(f"{name} stalls", Aim.SLOW, {"effect": "delay"}),
        *(
            [
                Mishap(f"{name} gives a value that is cut short", Aim.ONCE, {"effect": "truncate"}),
                Mishap(f"{name} gives a damaged value", Aim.ONCE, {"effect": "corrupt"}),
                Mishap(f"{name} gives old values", Aim.OUTAGE, {"effect": "stale"}),
            ]
            if site.has_payload
            else []
        ),
    ]
