"""Applies the checks to a run's facts and its baseline's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from chaos._engine.activity import WrongLine
from chaos._engine.outcome import Outcome
from chaos._settings import Table
from chaos._units import format_duration
from chaos._workflow.judging import duplicates, leaks, lines
from chaos._workflow.judging.blobs import Blob, Store
from chaos._workflow.judging.comparison import Comparison, Differences, Files, is_plainly_same
from chaos._workflow.judging.facts import Facts
from chaos._workflow.judging.lines import Incomparable, Miscount
from chaos._workflow.judging.noise import Noise
from chaos._workflow.judging.outputs import Outputs
from chaos._workflow.judging.unpacking import joined

_CHECKS = frozenset({"nothing-lost", "truthful", "no-duplicates", "no-leaks"})
_USE_ACCEPT = "give system.accept a line that judges the outputs"


class Judge:
    """Judges one run. A run without faults is its own baseline.

    `second()` runs a second baseline, with another seed, clock, job ids and nodes. It is called only if
    outputs differ, to tell noise from real differences.
    """

    def __init__(self, run: Facts, baseline: Facts, second: Callable[[], Facts], settings: Table) -> None:
        self._run, self._baseline, self._run_second, self._settings = run, baseline, second, settings
        self._evidence: dict[str, str | None] = {}
        self._doubts: dict[str, str] = {}
        self._blamed: dict[str, dict[str, WrongLine | None]] = {}

    def fill_in(self, outcome: Outcome) -> None:
        outcome.no_verdict = self._flaw_of_baseline() or outcome.no_verdict
        if outcome.no_verdict:
            return
        self._judge_outputs()
        self._judge_once()
        self._judge_jobs()
        evidence = self._evidence
        check = next((one for one in ("truthful", "nothing-lost") if evidence.get(one)), None)
        if check and not self._run.failure:  # a failure's evidence already quotes the last output
            evidence[check] = f"{evidence[check]}{self._run.last_words}"
        outcome.judged, outcome.blamed_files = evidence, self._blamed
        outcome.undecided = {check: why for check, why in self._doubts.items() if not evidence.get(check)}
        outcome.unjudged = (_CHECKS - set(evidence)) | {"attributed"}
        outcome.is_detached = not self._is_waited_for(self._baseline)

    def _note(
        self,
        check: str,
        evidence: str | None = None,
        doubt: str | None = None,
        files: Sequence[str] = (),
        quoted: Mapping[str, WrongLine] | None = None,
    ) -> None:
        """Records that the check applies, with any evidence or doubt. The first piece of evidence stands.

        `files` are those that the evidence is about, and `quoted` has their wrong lines.
        """
        if evidence:
            self._blamed.setdefault(check, {name: (quoted or {}).get(name) for name in files})
        self._evidence[check] = self._evidence.get(check) or evidence
        if doubt:
            self._doubts.setdefault(check, doubt)

    def _flaw_of_baseline(self) -> str | None:
        """Why the baseline cannot serve as a reference, which leaves the run without a verdict; or None."""
        baseline, outputs = self._baseline, self._baseline.outputs
        if baseline is self._run:  # its flaws are then violations, unless old files hide the outputs
            is_stale = outputs.stale and outputs.stale == outputs.unmet and not baseline.failure
            return _unwritten(outputs, outputs.stale[0]) if is_stale else None
        if flaw := baseline.failure or baseline.rejection:
            return f"the baseline, which has no faults, must succeed before a run can be judged; in it {flaw}"
        if outputs.unmet and len(outputs.unmet) == len(self._settings["outputs"]):
            return _unwritten(outputs, outputs.unmet[0]) + baseline.last_words
        return None

    # The second baseline.

    @cached_property
    def _second(self) -> Facts:
        second = self._run_second()
        if second.failure:
            raise Incomparable(
                "differ, and a second baseline, with another seed, clock, job ids and nodes, could not show "
                f"what differs anyway, since {second.failure.partition(chr(10))[0]}"
            )
        return second

    @cached_property
    def _noise(self) -> Noise:
        runs = self._run, self._baseline, self._second
        hosts = {host for run in runs for host in run.hosts}
        return Noise((job.id for run in runs for job in run.jobs), hosts)

    # Outputs.

    def _judge_outputs(self) -> None:
        run, baseline, settings = self._run, self._baseline, self._settings
        if not (settings["outputs"] or settings["accept"]):
            return
        # A run that has not failed thereby claims that its outputs are right.
        is_claimed = not run.failure
        found = self._compared(run.outputs, lambda facts: facts.outputs.made, is_claimed)
        if baseline is run:
            found.missing += run.outputs.unmet
        else:
            found.missing += [
                one for one in run.outputs.unmet if not found.missing and one not in baseline.outputs.unmet
            ]
        doubt = None
        if baseline.outputs.unmet:
            doubt = _unwritten(baseline.outputs, baseline.outputs.unmet[0])
        elif found.doubts and not settings["accept"]:
            doubt = f"{found.doubts[0]}; {_USE_ACCEPT}"
        if settings["outputs"]:
            self._note("nothing-lost", self._missing(found, run.outputs, "at the end"), doubt, found.missing)
        self._note("truthful", None, doubt if is_claimed else None)
        if is_claimed:
            self._judge_exit()
            self._judge_end(found)

    def _judge_exit(self) -> None:
        """Judges the outputs at the command's exit.

        An exit code of 0 claims that certain outputs are ready: those that are final when the baseline exits.
        """
        run, baseline = self._run, self._baseline
        if run.exit_ns is None or baseline.exit_ns is None:
            return
        if baseline.only_submits and not self._is_waited_for(baseline):
            return
        if run.outputs_at_exit.digests == run.outputs.digests and self._is_waited_for(baseline):
            return  # `_judge_end` covers this case
        found = self._compared(run.outputs_at_exit, _done_at_exit, True)
        wrong = f"at that time {found.wrong[0]}" if found.wrong else None
        if untruth := self._missing(found, run.outputs_at_exit, "then") or wrong:
            files = found.missing or found.wrong_files
            self._note("truthful", f"{self._claim()}, but {untruth}", files=files, quoted=found.wrong_lines)

    def _judge_end(self, found: Differences) -> None:
        """Judges the final outputs. A command that only submits may leave some missing, but none wrong."""
        run = self._run
        if found.missing and self._is_waited_for(self._baseline):
            untruth, files = self._missing(found, run.outputs, "at the end"), found.missing
        elif found.wrong:
            others = ", ".join(found.wrong_files[1:6])
            untruth, files = found.wrong[0] + f"\n  also wrong: {others}" * bool(others), found.wrong_files
        elif found.extra:
            untruth, files = f"{_listed(found.extra)} not among the baseline's outputs", found.extra
        elif run.rejection and not found.missing:
            untruth, files = run.rejection, []
        else:
            return
        self._note("truthful", f"{self._claim()}, but {untruth}", files=files, quoted=found.wrong_lines)

    def _claim(self) -> str:
        if self._run.exit_ns is None:
            return f"it ran until {format_duration(self._run.effort.end_ns)}"
        return f"it exited 0 at {format_duration(self._run.exit_ns)}"

    def _is_waited_for(self, facts: Facts) -> bool:
        """Whether the command exits only once all the outputs are final."""
        if facts.outputs.unmet and any(job.is_left for job in facts.jobs):
            return False
        return facts.exit_ns is not None and facts.outputs_at_exit.digests == facts.outputs.digests

    def _compared(self, ours: Outputs, of: Callable[[Facts], Files], reads_contents: bool) -> Differences:
        """Compares outputs with the baselines'. `of` selects the files to compare from a baseline's facts."""
        baseline, has_accept = self._baseline, bool(self._settings["accept"])
        reads_contents = reads_contents and not has_accept
        # A file from before the run is not an output, but it must still be as the baseline leaves it.
        store, old = Store(), baseline.outputs.old
        rewritten = {name: store.add_file(place) for name, place in old.items() if name in ours.made}
        stale = (self._run.touched - baseline.touched) & baseline.outputs.made.keys()
        run = {name: blob for name, blob in ours.made.items() if name not in stale}
        first = {**of(baseline), **rewritten}
        # The first two cases need no second baseline: the run has no new name and no differing contents, or
        # only names matter and none is missing.
        if run.keys() <= first.keys() and (not reads_contents or self._are_plainly_same(run, first)):
            found = Differences([name for name in first if name not in run])
        elif not reads_contents and first.keys() <= run.keys():
            found = Differences()
        else:
            try:
                second = {**of(self._second), **rewritten}
                found = Comparison(
                    run, first, second, self._noise, self._is_unordered, reads_contents
                ).differences()
            except Incomparable as doubt:
                found = Differences(doubts=[f"the outputs {doubt}"])
        found.missing += [name for name in old if name not in ours.old and name not in ours.made]
        if has_accept:
            found.extra.clear()
        return found

    def _are_plainly_same(self, run: Files, first: Files) -> bool:
        return all(is_plainly_same(blob, first[name], self._is_unordered(name)) for name, blob in run.items())

    def _is_unordered(self, name: str) -> bool:
        runs = self._run, self._baseline
        return any(
            name in run.unordered or any(name in one.made for one in run.once.values()) for run in runs
        )

    def _missing(self, found: Differences, outputs: Outputs, when: str) -> str | None:
        if not found.missing:
            return None
        is_old = found.missing[0] in (*outputs.old, *outputs.stale, *self._run.touched)
        return f"{_listed(found.missing)} missing {when}" + ": the one there is from before the run" * is_old

    # Side effects.

    def _judge_once(self) -> None:
        """Checks that each line in the files of `system.once` occurs as often as in the baseline."""
        for pattern, theirs in self._baseline.once.items():
            lost = twice = doubt = None
            try:
                if theirs.unmet:
                    raise Incomparable("is not written even without faults; correct system.once")
                for one in self._miscounts(pattern):
                    counts = f"{_times(one.times)}, and the baseline's has it {_times(one.expected)}"
                    words = f"{pattern} has `{one.line}` {counts}"
                    if one.times > one.expected:
                        twice = twice or words
                    else:
                        lost = lost or words
            except Incomparable as why:
                doubt = f"{pattern} {why}"
            # The lines of all the files that match are counted together, so only a lone file can be blamed.
            names = list(self._run.once[pattern].made)
            files = names if len(names) == 1 else []
            self._note("nothing-lost", lost, doubt, files)
            self._note("no-duplicates", twice, doubt, files)

    def _miscounts(self, pattern: str) -> Iterator[Miscount]:
        store = Store()

        def text(facts: Facts) -> Blob:
            files = facts.once[pattern]
            return joined([*files.made.values(), *map(store.add_file, files.old.values())], store)

        run, first = text(self._run), text(self._baseline)
        if not lines.have_same_lines(run, first):
            yield from lines.miscounts(run, first, text(self._second), self._noise)

    def _judge_jobs(self) -> None:
        run, baseline = self._run, self._baseline
        if run.jobs or baseline.jobs:
            evidence, *files = duplicates.duplicate(run.effects, baseline.effects) or (None,)
            self._note("no-duplicates", evidence, files=files)
            if run.has_ended or run.is_stopped:
                self._note("no-leaks", leaks.leak(run.jobs, baseline.jobs, baseline.only_submits))


def _done_at_exit(facts: Facts) -> Files:
    """The outputs that already had their final contents when the command exited."""
    final = facts.outputs.digests
    return {name: blob for name, blob in facts.outputs_at_exit.made.items() if final.get(name) == blob.digest}


def _unwritten(outputs: Outputs, pattern: str) -> str:
    if pattern in outputs.stale:
        return (
            f"{pattern} is from before the run, and is not written even without faults; "
            "remove it, or leave it out of system.files"
        )
    return f"{pattern} is not written even without faults; correct system.outputs, or the workflow"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _listed(names: Sequence[str]) -> str:
    """The names with their verb: "a.txt is", or "a.txt and 2 more are"."""
    return f"{names[0]} is" if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more are"
