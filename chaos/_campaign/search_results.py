"""The result types of `sweep` and `explore`, which are also their JSON format.

In a stored file, the key `command` says whether it came from `run`, `sweep` or `explore`.
"""

from typing import Any

import msgspec

import chaos
from chaos._campaign.results import SCHEMA, Results, RunResult, VariantResult

# The ways in which real code can fail, most severe first. Each has the phrase that reports put after a number
# of findings, as in "2 with a hang".
SEVERITIES = {
    "wrong-result": "with a wrong result",
    "stray-jobs": "with duplicated or orphaned jobs",
    "hang": "with a hang",
    "crash": "with a crash",
    "other-check": "with another check broken",
    "gave-up": "where it gives up",
}


class Estimate(msgspec.Struct):
    """A mean over `count` seeds, with its 95% confidence interval. With one seed, a metric has none."""

    mean: float
    low: float | None
    high: float | None
    count: int


class Point(msgspec.Struct, kw_only=True):
    """The results of one variant at one point of the grid."""

    values: dict[str, Any]  # by varied key, as they were typed
    variant: VariantResult  # judged as by `run`; its `replay` includes the values
    pass_rate: Estimate | None  # of runs that violate no check; None if every run ended in an error
    metrics: dict[str, Estimate]


class Difference(msgspec.Struct, kw_only=True):
    """`variant` minus `against`, seed by seed, at one point of the grid."""

    values: dict[str, Any]
    variant: str
    against: str
    pass_rate: Estimate
    metrics: dict[str, Estimate]


class BreakingPoint(msgspec.Struct, kw_only=True):
    """The value of one setting at which a variant goes from passing on every seed to not doing so."""

    variant: str
    key: str  # the key that was searched
    values: dict[str, Any]  # the values of the other varied keys
    holds_at: Any = None  # the last value at which every seed holds; None if it breaks from the start
    breaks_at: Any = None  # the next value; None if it holds to the end
    violated: list[str] = []  # the checks violated at `breaks_at`
    errored: bool = False  # the harness failed at `breaks_at`, so the search ended there


class SweepResults(msgspec.Struct, kw_only=True, tag_field="command", tag="sweep"):
    """The whole result of `sweep`."""

    schema: int = SCHEMA
    verdict: str  # the worst of the points'
    version: str = chaos.__version__
    name: str
    title: str | None = None
    source: str | None = None
    keys: list[str]  # the varied keys; the key of a breaking-point search is last
    show: list[str]  # the metrics that matter most
    points: list[Point]  # in the grid's order, then the variants'
    differences: list[Difference] = []
    breaking_points: list[BreakingPoint] = []


class Coverage(msgspec.Struct, kw_only=True):
    """How often one effect was tried at one site. Effects that a site does not support have no entry."""

    site: str
    effect: str
    tried: int = 0  # runs that included such a fault
    fired: int = 0  # of those, the runs in which it fired at this site
    failed: int = 0  # runs whose failure was traced to it


class Finding(msgspec.Struct, kw_only=True):
    """Failures with one cause, and the smallest scenario found that has it."""

    name: str  # unique, and usable as a file name
    variant: str
    cause: str  # in a few words: "fail at build.recovery aborts the run"
    symptom: str = ""  # the last part of `cause`: "aborts the run"
    sites: list[str]  # where the faults fired
    effects: list[str]
    blows: list[str] = []  # each fault in words, with its modifiers: "silent fail"
    beaten: list[str]  # the policies that should have stopped it, as "retry at job"; empty if unprotected
    count: int  # how many runs failed in this way
    faults: dict[str, dict[str, Any]]  # the faults left after shrinking, as in a scenario file
    run: RunResult  # of the shrunk scenario: seed, violated checks, evidence, metrics
    scenario: dict[str, Any]  # shrunk, with absolute paths
    file: str | None = None  # where it was written
    # The rest is for real code only.
    severity: str = ""  # a key of SEVERITIES
    is_common: bool = False  # a plain `sbatch --wait` has the same flaw, so it says little about the code
    place: str = ""  # in the code: "file.py:12 in poll"
    last_words: str = ""  # the program's traceback, or the end of its output
    # For an outage or a delay: the longest duration tried that did no harm, or 0 if even one second did harm.
    # None if this was not measured.
    survives_s: int | None = None
    also_when: list[str] = []  # other faults that have the same cause
    replay: list[str] = []  # arguments for `chaos-sim run` that reproduce it without `file`


class Explored(msgspec.Struct, kw_only=True):
    """What the search of one variant covered."""

    name: str  # of the variant
    runs: int  # spent on the search
    shrinking_runs: int = 0
    failed: int = 0
    already_violated: list[str] = []  # checks violated with no faults at all, which are not judged
    notes: list[str] = []
    origin: str = "model"  # or "real code", and which version
    policies: dict[str, list[str]] = {}  # by site, for every site explored
    coverage: list[Coverage] = []
    errors: int = 0  # runs in which the harness failed
    first_error: str | None = None
    survived: list[str] = []  # for real code: the faults that did no harm, whenever they were tried
    stopped: list[str] = []  # the faults that destroyed work, after which the code stopped with an error


class ExploreResults(msgspec.Struct, kw_only=True, tag_field="command", tag="explore"):
    """The whole result of `explore`."""

    schema: int = SCHEMA
    # "fail" if something was found. "inconclusive" if no added fault fired, some run could not be judged, the
    # search was interrupted, or a variant fails with no fault added.
    verdict: str
    version: str = chaos.__version__
    name: str
    title: str | None = None
    source: str | None = None
    seed: int = 0  # of the search
    variants: list[Explored]
    findings: list[Finding]  # the most severe first; for a model, those that beat a policy come first


Stored = Results | SweepResults | ExploreResults
