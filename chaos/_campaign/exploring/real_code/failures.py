"""A failed run of real code, its cause, and the grouping of failures by cause."""

from dataclasses import dataclass, field
from typing import NamedTuple

from chaos._campaign.exploring.common.causes import Cause, Mark
from chaos._campaign.exploring.real_code.diagnosis import Diagnosis
from chaos._campaign.exploring.real_code.injections import Injection, Injections
from chaos._campaign.exploring.real_code.probe import Probe, RealCase
from chaos._core.kernel.clock import Ending
from chaos._engine.fault_templates import Aim
from chaos._units import SECOND_NS


class Failure(NamedTuple):
    """A run that broke a check."""

    injections: Injections
    case: RealCase
    probe: Probe
    diagnosis: Diagnosis

    @property
    def cause(self) -> Cause:
        """The key for grouping: where the code raised an error, or else its symptom and the fault's marks."""
        found, last, ending = self.diagnosis, self.injections[-1], self.probe.ending
        if found.error and ending != Ending.FINISHED:  # otherwise the error was only logged
            return Cause(f"raises {found.error} at {found.place}, from {found.root}", frozenset())
        # Whether a program that stops leaves jobs behind depends on the timing, and not on the cause.
        symptom = "stops" if ending == Ending.ABORTED else found.severity
        # A template with policies kills the command and restarts it. If the restart then stops, only its last
        # line of output can distinguish one cause from another.
        if last.template.policies and ending == Ending.ABORTED:
            symptom = f"stops {found.last_line}".strip()
        return Cause(symptom, self._marks(last))

    def _marks(self, injection: Injection) -> frozenset[Mark]:
        """The sites at which the code could see the fault, and the effect that it would see there."""
        template, at = injection.template, injection.at
        seen_as = template.seen_as or injection.effect
        if at.family and self.diagnosis.severity == "hang" and injection.effect in ("hang", "power-loss"):
            return frozenset({Mark("service", "silence")})  # the code waits for an answer that never comes
        if at.family:  # a fault on services: the family says which service it hit
            sites = {f"{injection.site} {at.family}"}
        elif injection.site in ("job", "node", "step") or (at.in_job and seen_as == "fail"):
            sites = {"job"}  # the code sees only what becomes of the job
        elif template.aim is Aim.OUTAGE:  # it shows in every command that needs the daemon meanwhile
            window = range(at.time_ns, at.time_ns + injection.length_s * SECOND_NS)
            met = {point.site for point in self.probe.points if point.time_ns in window}
            sites = {at.site, *met.intersection(template.points_at)}
        else:
            sites = {injection.site if template.aim is Aim.KILL else at.site}
        return frozenset(Mark(site, seen_as) for site in sites)

    @property
    def is_common(self) -> bool:
        """Whether even a plain `sbatch --wait` has this flaw, so that it says little about the code.

        That command has two such flaws. It stops if its submission fails, perhaps leaving a job behind. And
        if it is killed and restarted, it submits the job again.
        """
        (last, *others), found = reversed(self.injections), self.diagnosis
        if others or found.severity in ("wrong-result", "hang"):
            return False
        # A template with policies kills the command, and starts it again.
        if last.template.policies:
            return found.severity == "stray-jobs"
        has_stopped = self.probe.ending == Ending.ABORTED and "no-duplicates" not in self.probe.run.violated
        return last.at.site == "command.sbatch" and last.effect == "fail" and has_stopped and found.is_meant

    @property
    def order(self) -> tuple[bool, int, int, int]:
        """A sort key. Of the failures with one cause, the most severe and then the simplest is reported."""
        return self.is_common, self.diagnosis.rank, len(self.injections), len(self.cause.marks)

    def is_nearer_to_the_harm(self, other: "Failure") -> bool:
        """Whether it is as good an example, whose outage begins at another command during the other's.

        The other's first command then need not have failed, so the finding should not be named after it.
        """
        own, theirs = self.injections[-1], other.injections[-1]
        return (
            (self.order, own.template) == (other.order, theirs.template)
            and own.template.aim is Aim.OUTAGE
            and own.at.site != theirs.at.site
            and 0 < own.at.time_ns - theirs.at.time_ns < theirs.length_s * SECOND_NS
            and self.diagnosis.severity != "hang"  # the run may only have been cut short
            and not self.probe.is_approximate
        )


@dataclass(eq=False)
class FailureGroup:
    """The failures that have one cause. It becomes one finding."""

    cause: Cause  # the cause with the fewest marks, which explains every failure in the group
    best: Failure  # the example to report: the first by `Failure.order`
    descriptions: list[str] = field(default_factory=list)  # of each failure's last injection
    survives_s: int | None = None  # the longest that the last fault can last and do no harm; 0: not at all
    is_shrunk: bool = False
    has_used_its_runs: bool = False  # shrinking was ended by --shrink-runs

    def add(self, failure: Failure, descriptions: list[str]) -> None:
        self.descriptions += descriptions
        if failure.order < self.best.order or failure.is_nearer_to_the_harm(self.best):
            self.best, self.survives_s = failure, None
            self.is_shrunk = self.has_used_its_runs = False


def add_to_groups(groups: list[FailureGroup], failure: Failure, descriptions: list[str]) -> None:
    """Adds the failure to the group whose cause explains it.

    If there is none, it starts a new group, which absorbs the groups that its cause explains.
    """
    cause = failure.cause
    group = next((one for one in groups if one.cause.explains(cause)), None)
    if group is None:
        group = FailureGroup(cause, failure)
        for wider in [one for one in groups if cause.explains(one.cause)]:
            groups.remove(wider)
            group.add(wider.best, wider.descriptions)
        groups.append(group)
    group.add(failure, descriptions)
