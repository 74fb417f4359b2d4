"""A failed run of real code, and which failures have one cause."""

from dataclasses import dataclass, field
from typing import NamedTuple

from chaos._campaign.exploring.real_code.blows import Blow
from chaos._campaign.exploring.real_code.diagnosis import Diagnosis
from chaos._campaign.exploring.real_code.probe import Probe, RealCase
from chaos._core.kernel.clock import Ending
from chaos._engine.mishaps import Aim
from chaos._units import SECOND_NS

Blows = tuple[Blow, ...]


class Signature(NamedTuple):
    """Tells causes apart. With a traceback, `reaction` is where it was raised, and `signs` is empty."""

    reaction: tuple[str, ...]
    signs: frozenset[tuple[str, str]] = frozenset()  # how the fault showed to the code: a site, and a sort

    def explains(self, other: "Signature") -> bool:
        """Whether the other run ended alike, and the code saw in it all that it saw in this one."""
        return self.reaction == other.reaction and self.signs <= other.signs


class Failure(NamedTuple):
    """A run that broke a check."""

    blows: Blows
    case: RealCase
    probe: Probe
    diagnosis: Diagnosis

    @property
    def signature(self) -> Signature:
        """Where the code raised an error. Failing that: what it saw of the fault, and how it then ended."""
        found, last, ending = self.diagnosis, self.blows[-1], self.probe.ending
        if found.error and ending != Ending.FINISHED:  # else it was only logged
            return Signature((found.place, found.error, found.root))
        # Whether a program that stops leaves jobs behind depends on the moment, and not on the cause.
        reaction = ("stops", "") if ending == Ending.ABORTED else (found.severity, "")
        if last.mishap.policies and ending == Ending.ABORTED:  # only its words tell resumed runs apart
            reaction = ("stops", found.last_line)
        return Signature(reaction, self._signs(last))

    def _signs(self, blow: Blow) -> frozenset[tuple[str, str]]:
        sort = blow.mishap.sort or blow.mishap.fault["effect"]
        if blow.site in ("job", "node") or (blow.at.in_job and sort == "fail"):
            return frozenset({("job", sort)})  # the code sees only what becomes of the job
        if blow.mishap.aim is Aim.OUTAGE:  # it shows in every command that needs the daemon meanwhile
            window = range(blow.at.time_ns, blow.at.time_ns + blow.length_s * SECOND_NS)
            met = {one.site for one in self.probe.landmarks if one.time_ns in window} & set(
                blow.mishap.moments
            )
            return frozenset((site, sort) for site in (blow.at.site, *met))
        return frozenset({(blow.site if blow.mishap.aim is Aim.KILL else blow.at.site, sort)})

    @property
    def order(self) -> tuple[int, int, int]:
        """Of the failures with one cause, the gravest and then the simplest stands for it."""
        return self.diagnosis.rank, len(self.blows), len(self.signature.signs)


@dataclass(eq=False)
class Cause:
    """The failures that have one cause."""

    signature: Signature  # the narrowest of theirs
    best: Failure
    also: list[str] = field(default_factory=list)  # the story of each
    survives_s: int | None = None  # the longest that its last blow can last and do no harm; 0: not at all
    is_shrunk: bool = False

    def take(self, failure: Failure, stories: list[str]) -> None:
        self.also += stories
        if failure.order < self.best.order:
            self.best, self.survives_s, self.is_shrunk = failure, None, False


def file_under(causes: list[Cause], failure: Failure, stories: list[str]) -> None:
    """Adds the failure to the cause that explains it, or to a new one that takes in those it explains."""
    signature = failure.signature
    cause = next((one for one in causes if one.signature.explains(signature)), None)
    if cause is None:
        cause = Cause(signature, failure)
        for wider in [one for one in causes if signature.explains(one.signature)]:
            causes.remove(wider)
            cause.take(wider.best, wider.also)
        causes.append(cause)
    cause.take(failure, stories)
