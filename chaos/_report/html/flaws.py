"""Says how a run's files differ from its baseline's, and finds the files that led to a wrong output."""

from chaos._checks.base import some
from chaos._engine.activity import Activity, FileUse, Lane
from chaos._explain.trace import Trace

_MOST_CAUSES, _MOST_TRACED = 3, 8  # files that led to blamed ones, and blamed ones whose causes are sought


def flaws(trace: Trace, run: Activity, baseline: Activity) -> dict[str, str]:
    """A few words for each file at fault: first those that led to a blamed file, and then the blamed ones."""
    blamed = {
        name: check
        for check in reversed(trace.run.violated)
        for name in trace.outcome.blamed_files.get(check, ())
    }
    sources = {name: _sources(name, run, baseline) for name in list(blamed)[:_MOST_TRACED]}
    causes = dict.fromkeys(cause for own in sources.values() for cause in own if cause not in blamed)
    found = {}
    for name in reversed(list(causes)[:_MOST_CAUSES]):
        ours, theirs = run.file_uses[name], baseline.file_uses[name]
        again = "written before and after a rerun: " * _is_rewritten(ours, theirs)
        found[name] = again + _difference(ours, theirs)
    usual = {lane.name for lane in baseline.files}
    for lane in run.files:
        if check := blamed.get(lane.name):
            if lane.name not in usual:
                words = "not in the baseline"
            elif _is_late(lane, run):
                words = "written after the exit"
            else:
                words = {"no-duplicates": "duplicates", "nothing-lost": "incomplete"}.get(check, "wrong")
                if how := _difference(run.file_uses.get(lane.name), baseline.file_uses.get(lane.name)):
                    words += f": {how}"
                words += "".join(f", after reading {name}" for name in sources.get(lane.name, [])[:1])
            found[lane.name] = words
    return found


def _is_late(file: Lane, run: Activity) -> bool:
    exit_ns = run.command.periods[-1].end_ns if run.command.periods else None
    return exit_ns is not None and bool(file.instants) and file.instants[-1].time_ns > exit_ns


def _sources(name: str, run: Activity, baseline: Activity) -> list[str]:
    """The files that the writers of this one read and whose size is not the baseline's, and so on upstream.

    The nearest come first.
    """
    uses, usual = run.file_uses, baseline.file_uses
    odd = [one for one, use in uses.items() if one in usual and _is_resized(use, usual[one])]
    found = [name] * (name in uses)
    for made in found:  # the list grows as it is read
        found += [one for one in odd if one not in found and _feeds(uses[one], uses[made])]
        if len(found) > _MOST_CAUSES:
            break
    return found[1:]


def _feeds(source: FileUse, made: FileUse) -> bool:
    """Whether some tree read the first file, and then wrote to the second."""
    return any(made.writers.get(tree, -1) >= read_ns for tree, read_ns in source.readers.items())


def _is_resized(ours: FileUse, theirs: FileUse) -> bool:
    return None not in (ours.size, theirs.size) and ours.size != theirs.size


def _is_rewritten(ours: FileUse, theirs: FileUse) -> bool:
    """Whether two runs of one job, or of the command, wrote the file, as they did not in the baseline."""

    def reruns(use: FileUse) -> int:
        # A job's first tree is named "job 1001", and its later ones "job 1001 #2" and so on.
        return len(use.writers) - len({tree.partition(" #")[0] for tree in use.writers})

    return reruns(ours) > reruns(theirs)


def _difference(ours: FileUse | None, theirs: FileUse | None) -> str:
    """How a file's length differs from the baseline's: in lines if that tells, or else in bytes."""
    if ours is None or theirs is None or ours.size is None or theirs.size is None:
        return ""
    if ours.size == 0 < theirs.size:
        return "empty"
    more, noun = ours.size - theirs.size, "byte"
    if ours.lines is not None and theirs.lines is not None and ours.lines != theirs.lines:
        more, noun = ours.lines - theirs.lines, "line"
    return f"{some(abs(more), noun)} {'too many' if more > 0 else 'too few'}" if more else "other contents"
