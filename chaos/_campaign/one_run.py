"""Makes one run: simulates a variant on a seed, and applies its checks to the outcome."""

import gc
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from chaos._campaign import saved_outcomes
from chaos._campaign.results import RunResult
from chaos._checks.base import Baseline, UsersCheck
from chaos._engine import kind_named
from chaos._engine.outcome import Outcome
from chaos._engine.plan import UNWATCHED, Watch
from chaos._errors import HarnessError, InputError
from chaos._scenario.load import from_document
from chaos._scenario.scenario import Variant
from chaos._secrets import hider
from chaos._settings import Table


def variant_of(table: Table) -> Variant:
    """Builds a variant from a scenario table that describes only that variant. Raises InputError."""
    return from_document(table, Path("scenario.toml")).variants[0]


def simulate(variant: Variant, seed: int, watch: Watch = UNWATCHED) -> Outcome:
    kind = kind_named(variant.plan.kind)
    # A saved outcome must serve any later report, so record every detail. A run that traces only one item
    # (`traced_item` is not -1) is incomplete, and is not saved.
    if is_saved := saved_outcomes.is_wanted(variant) and watch.traced_item < 0:
        watch = watch._replace(trace=True, times=True, whole_rows=None, measures_files=True)
    outcome = kind.simulate(variant.plan, seed, _for_checks(variant, watch))
    if kind.runs_users_code:
        _hide_secrets(outcome)
    if is_saved:
        saved_outcomes.save(variant, outcome)
    return outcome


def _hide_secrets(outcome: Outcome) -> None:
    """Redacts secrets in all of the outcome's text that may come from users' code."""
    hide, texts = hider(), outcome.ledger.texts
    texts[:] = [hide(text) if isinstance(text, str) else text for text in texts]
    outcome.origin, outcome.last_words = hide(outcome.origin), hide(outcome.last_words)
    outcome.ending_detail = outcome.ending_detail and hide(outcome.ending_detail)
    outcome.no_verdict = outcome.no_verdict and hide(outcome.no_verdict)
    outcome.undecided = {name: hide(why) for name, why in outcome.undecided.items()}
    outcome.judged = {name: found and hide(found) for name, found in outcome.judged.items()}
    outcome.blamed_files = {
        check: {hide(name): line for name, line in files.items()}
        for check, files in outcome.blamed_files.items()
    }
    outcome.first_targets = {name: hide(target) for name, target in outcome.first_targets.items()}
    outcome.reports = [report._replace(cause=hide(report.cause)) for report in outcome.reports]
    # Faults select paths and requests by glob, so in those a secret becomes `*`, which still matches.
    outcome.injection_points = [
        one._replace(
            path=one.path and hide(one.path, "*"),
            where=hide(one.where),
            request=hide(one.request, "*"),
            group=hide(one.group),
            family=hide(one.family),
        )
        for one in outcome.injection_points
    ]


def _for_checks(variant: Variant, watch: Watch) -> Watch:
    """Records each item's start and end times if the variant has a user's check, which may read them."""
    return watch._replace(times=True) if UsersCheck in map(type, variant.checks.values()) else watch


def judge(variant: Variant, outcome: Outcome) -> RunResult:
    """Applies the variant's checks to the outcome."""
    kind = kind_named(variant.plan.kind)
    # A run in which no fault fired is its own baseline. Otherwise the baseline is simulated on first use.
    baseline: Baseline = lambda: outcome  # noqa: E731
    if any(outcome.hits.values()):
        baseline = cache(
            lambda: kind.simulate(
                variant.plan.without_faults(), outcome.seed, _for_checks(variant, UNWATCHED)
            )
        )
    # `shares` holds the samples that each source of a stream delivered. Some metrics compare those with the
    # baseline's.
    if outcome.shares is not None:
        outcome.metrics |= kind.compare(outcome, baseline())
    evidence, not_judged, metrics = {}, [], outcome.metrics
    inconclusive = outcome.no_verdict
    for name, check in variant.checks.items():
        if outcome.no_verdict or name in outcome.undecided:
            not_judged.append(name)
            inconclusive = inconclusive or outcome.undecided[name]
        elif name in outcome.judged:  # the kind of system has judged this check itself
            if (found := outcome.judged[name]) is not None:
                evidence[name] = found
        elif name in outcome.unjudged or not check.applies(outcome):
            not_judged.append(name)
        elif (found := check.judge(outcome, baseline)) is not None:
            if not isinstance(found, str) or not found:
                raise HarnessError(
                    f"{name}.judge returned {found!r}; it must return the evidence as text, or None"
                )
            evidence[name] = (
                hider()(found) if isinstance(check, UsersCheck) or kind.runs_users_code else found
            )
    measured: dict[str, Any] = metrics
    # JSON cannot hold NaN or infinity, so they become None. Speed: one test of the sum covers all metrics.
    if not math.isfinite(sum(metrics.values())):
        measured = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    return RunResult(
        seed=outcome.seed,
        digest=outcome.digest,
        violated=list(evidence),
        hits=outcome.hits,
        why_idle=outcome.why_idle,
        metrics=measured,
        evidence=evidence,
        not_judged=not_judged,
        origin=outcome.origin,
        inconclusive=inconclusive,
    )


def run_once(variant: Variant, seed: int, watch: Watch = UNWATCHED) -> RunResult:
    """Simulates and judges one seed. A failure of the harness, or of a user's code, is the run's `error`.

    KeyboardInterrupt is not caught.
    """
    try:
        return judge(variant, simulate(variant, seed, watch))
    except (Exception, SystemExit) as error:
        return RunResult(seed=seed, error=error_text(error))


def run_together(variant: Variant, seeds: Sequence[int], watch: Watch) -> list[RunResult]:
    """A faster equivalent of `run_once` on each seed, for a variant that runs no user code."""
    was_collecting = gc.isenabled()
    # Speed: allocating this many objects would trigger the garbage collector, though none is in a cycle.
    gc.disable()
    try:
        outcomes = kind_named(variant.plan.kind).simulate_together(variant.plan, seeds, watch)
        return [judge(variant, outcomes.pop(0)) for _ in seeds]
    except Exception:  # perhaps only one seed failed, so run each separately
        return [run_once(variant, seed, watch) for seed in seeds]
    finally:
        if was_collecting:
            gc.enable()


def run_and_keep(variant: Variant, seed_and_folder: tuple[int, str], watch: Watch) -> RunResult:
    """As `run_once`, but saves the files that the run writes in the folder, for `--keep`."""
    seed, folder = seed_and_folder
    return run_once(variant, seed, watch._replace(keep=Path(folder)))


def error_text(error: BaseException) -> str:
    if isinstance(error, HarnessError | InputError):
        return hider()(str(error))
    if isinstance(error, MemoryError):
        return "out of memory; use fewer items or resources, or fewer --jobs"
    import traceback

    return hider()("".join(traceback.format_exception(error)).rstrip())


def replay(variant: Variant, run: RunResult, watch: Watch = UNWATCHED) -> Outcome:
    """Runs the seed again to get the detail that a result does not keep."""
    saved = saved_outcomes.load(variant, run.seed) if watch.traced_item < 0 else None
    if saved and saved.digest == run.digest:
        return saved
    outcome = simulate(variant, run.seed, watch._replace(times=True))
    if outcome.digest != run.digest:
        raise HarnessError(
            f"variant {variant.name}, seed {run.seed}: the replay differs from the run. "
            "A file has changed, or the code uses something that the seed does not fix"
        )
    return outcome
