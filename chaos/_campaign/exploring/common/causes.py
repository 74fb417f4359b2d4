"""Describes why a run failed, so that a search can group failures and name the policies that they defeat."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from chaos._campaign.exploring.common.case import Case, Trial
from chaos._campaign.exploring.common.fault_keys import MODIFIERS, effect_of
from chaos._engine.plan import DATA_EFFECTS, Plan, SiteSpec
from chaos._scenario.policies import POLICIES
from chaos._settings import Table

# For each way in which a fault can appear to the system, the built-in policies that defend against it.
# "blank" is an error with an empty message, "silence" a late or missing reply, and "damage" wrong data. Other
# policies do not count: a hang at a site with only `isolate` is reported as unprotected. A user's own policy
# is assumed to defend against everything.
MEANT_FOR = {
    "error": {"retry", "isolate", "fallback", "reconcile", "quarantine", "breaker", "checkpoint", "restart"},
    "blank": {"annotate"},
    "silence": {"timeout", "watchdog", "hedge", "reconcile"},
    "damage": {"verify", "atomic"},
    "duplicate": {"deduplicate"},
}
_MODIFIER_WORDS = {"after_effect": "reply-only", "own": "the scenario's"}


class Mark(NamedTuple):
    """One feature of a fault that fired: its site and effect, alone or with one modifier.

    A silent failure leaves two marks, one plain and one "silent". So its marks include a plain failure's.
    """

    site: str
    effect: str
    modifier: str = ""  # such as "silent"


class Cause(NamedTuple):
    """A failure's symptom, and the marks of the faults that fired. Searches group failures by this."""

    symptom: str
    marks: frozenset[Mark]

    def explains(self, other: "Cause") -> bool:
        """Whether the other failure has the same symptom, and at least these marks."""
        return self.symptom == other.symptom and self.marks <= other.marks

    def faults_by_site(self) -> list[tuple[str, str]]:
        """Each site, with the fault that fired there in words, such as "silent fail"."""
        words: dict[tuple[str, str], list[str]] = {}
        for site, effect, modifier in sorted(self.marks):
            words.setdefault((site, effect), []).extend(
                [_MODIFIER_WORDS.get(modifier, modifier)] if modifier else []
            )
        return [(site, " ".join([*modifiers, effect])) for (site, effect), modifiers in words.items()]

    def symptom_text(self) -> str:
        """The symptom, without its site if all the faults are at that site."""
        sites = {site for site, *_ in self.marks}
        return self.symptom.removesuffix(f" at {sites.pop()}") if len(sites) == 1 else self.symptom

    def __str__(self) -> str:
        faults = " with ".join(f"{what} at {site}" for site, what in self.faults_by_site())
        return f"{faults} {self.symptom_text()}"


def cause_of(case: Case, trial: Trial, own: Container[str]) -> Cause:
    """The trial's cause. `own` names the scenario's own faults, which get the modifier "own"."""

    def marks(name: str, site: str) -> Iterator[Mark]:
        fault = case.faults[name]
        modifiers = [
            "",
            *(key for key in MODIFIERS if fault.get(key)),
            *["blank"] * (fault.get("message") == ""),
        ]
        return (
            Mark(site, effect_of(fault), modifier) for modifier in (["own"] if name in own else modifiers)
        )

    return Cause(trial.symptom or "", frozenset(mark for pair in trial.struck for mark in marks(*pair)))


def beaten(plan: Plan, case: Case, trial: Trial) -> list[str]:
    """The policies that should have stopped these faults and did not, such as "retry at job".

    The list is empty if any fault that fired, other than a delay, has no policy meant for it. The failure is
    then "unprotected". Delays are exempt because a delay alone needs no defence.
    """
    # Each fault with the sites that it affected: where it fired, and those that run on a resource that it
    # hit.
    places = [
        (name, site)
        for name, struck in trial.struck
        for site in plan.sites
        if struck in (site.name, site.runs_on)
    ]
    present = [(kind, site.name) for _, site in places for kind in plan.policy_kinds_at(site.name)]
    found = []
    for name, fault in case.faults.items():
        ways = {way for struck_by, site in places if struck_by == name for way in _shows_as(fault, site)}
        meant = {kind for way in ways for kind in MEANT_FOR[way]}
        against = [f"{kind} at {site}" for kind, site in present if kind in meant or kind not in POLICIES]
        if ways and not against and effect_of(fault) != "delay":
            return []
        found += against
    return list(dict.fromkeys(found))


def _shows_as(fault: Table, site: SiteSpec) -> list[str]:
    """The ways in which the fault shows at this site, as keys of `MEANT_FOR`."""
    effect = effect_of(fault)
    # At an `inspected` site the system examines the data, so damage may also surface as an error.
    if fault.get("silent") or (effect in DATA_EFFECTS and "message" not in fault):
        return ["damage", "error"] if site.inspected else ["damage"]
    if fault.get("message") == "":
        return ["blank"]
    if effect in ("delay", "hang", "drop"):
        return ["silence"]
    return ["duplicate"] if effect == "duplicate" else ["error"]
