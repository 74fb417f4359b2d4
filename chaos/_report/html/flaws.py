"""Says how a run's files differ from its baseline's, and finds the files that led to a wrong output."""

import re

from chaos._checks.base import some
from chaos._engine.activity import Activity, FileUse, Lane
from chaos._explain.trace import Trace

_MOST_CAUSES = 3  # the most upstream files to draw
_MOST_TRACED = 8  # the most blamed files whose upstream files are looked for
_LONGEST_VALUE = 20  # in characters: the longest wrong line that a label quotes
_OTHER_CONTENTS = "other contents"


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
                how = _difference(run.file_uses.get(lane.name), baseline.file_uses.get(lane.name))
                if how == _OTHER_CONTENTS:
                    evidence = trace.run.evidence.get(check, "")
                    how = _wrong_line(lane.name, run.file_uses[lane.name], evidence) or how
                words += f": {how}" * bool(how)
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
    """How a file differs from the baseline's. Text is measured in lines, and any other file in bytes."""
    if ours is None or theirs is None or ours.size is None or theirs.size is None:
        return ""
    if ours.size == 0 < theirs.size:
        return "empty"
    more, noun = ours.size - theirs.size, "byte"
    if ours.lines is not None and theirs.lines is not None:
        more, noun = ours.lines - theirs.lines, "line"
    return f"{some(abs(more), noun)} {'too many' if more > 0 else 'too few'}" if more else _OTHER_CONTENTS


def _wrong_line(name: str, use: FileUse, evidence: str) -> str:
    """Words such as '"820", not "5050"', if the evidence shows that one short line of the file has changed.

    The values come from the evidence and not from the file, since secrets are already hidden there.
    """
    value = f"(.{{1,{_LONGEST_VALUE}}})"
    heading = rf"(?<!\S){re.escape(name)} differs from the baseline's at line ([\d,]+):"
    if not (found := re.search(rf"{heading}\n *- {value}\n *\+ {value}$", evidence, re.MULTILINE)):
        return ""
    number, usual, actual = found.groups()
    if usual == actual:  # two secrets are hidden under one name
        return ""
    return f"line {number} is " * (use.lines != 1) + f'"{actual}", not "{usual}"'
