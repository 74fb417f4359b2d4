"""Says how a run's files differ from its baseline's, and finds the files that led to a wrong output.

A file is "blamed" if a violated check's evidence is about it. A "tree" is a process with all that it starts.
"""

from chaos._checks.base import some
from chaos._engine.activity import Activity, FileUse, Lane, WrongLine
from chaos._explain.trace import Trace

_MOST_CAUSES = 3  # the most upstream files to draw
_MOST_TRACED = 8  # the most blamed files whose upstream files are looked for
_LONGEST_VALUE = 20  # in characters: the longest wrong line that a label quotes
_OTHER_CONTENTS = "other contents"


def flaws(trace: Trace, run: Activity, baseline: Activity) -> dict[str, str]:
    """A label for each wrong file, by name: first the upstream files, and then the blamed ones."""
    blamed = {
        name: check
        for check in reversed(trace.run.violated)
        for name in trace.outcome.blamed_files.get(check, ())
    }
    sources = {name: _sources(name, run, baseline) for name in list(blamed)[:_MOST_TRACED]}
    causes = dict.fromkeys(cause for own in sources.values() for cause in own if cause not in blamed)
    found = {}
    for name in reversed(list(causes)[:_MOST_CAUSES]):
        in_run, in_baseline = run.file_uses[name], baseline.file_uses[name]
        again = "written before and after a rerun: " * _is_rewritten(in_run, in_baseline)
        found[name] = again + _difference(in_run, in_baseline)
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
                if how == _OTHER_CONTENTS and (line := trace.outcome.blamed_files[check][lane.name]):
                    how = _quoted(line, run.file_uses[lane.name]) or how
                words += f": {how}" * bool(how)
                words += "".join(f", after reading {name}" for name in sources.get(lane.name, [])[:1])
            found[lane.name] = words
    return found


def _is_late(file: Lane, run: Activity) -> bool:
    """Whether the file was last changed after the main command had exited."""
    exit_ns = run.command.periods[-1].end_ns if run.command.periods else None
    return exit_ns is not None and bool(file.instants) and file.instants[-1].time_ns > exit_ns


def _sources(name: str, run: Activity, baseline: Activity) -> list[str]:
    """The upstream files that may have made the named file wrong, the nearest first.

    A file counts if its size differs from the baseline's, and a writer of the named file, or of another file
    that counts, had read it.
    """
    uses, usual = run.file_uses, baseline.file_uses
    resized = [one for one, use in uses.items() if one in usual and _is_resized(use, usual[one])]
    found = [name] * (name in uses)
    for made in found:  # the list grows as it is read
        found += [one for one in resized if one not in found and _feeds(uses[one], uses[made])]
        if len(found) > _MOST_CAUSES:
            break
    return found[1:]


def _feeds(source: FileUse, made: FileUse) -> bool:
    """Whether some tree read the first file, and then wrote to the second."""
    return any(made.writers.get(tree, -1) >= read_ns for tree, read_ns in source.readers.items())


def _is_resized(in_run: FileUse, in_baseline: FileUse) -> bool:
    return None not in (in_run.size, in_baseline.size) and in_run.size != in_baseline.size


def _is_rewritten(in_run: FileUse, in_baseline: FileUse) -> bool:
    """Whether the file was written by more reruns, of a job or the command, than in the baseline."""

    def reruns(use: FileUse) -> int:
        # A job's first tree is named "job 1001", and its later ones "job 1001 #2" and so on.
        return len(use.writers) - len({tree.partition(" #")[0] for tree in use.writers})

    return reruns(in_run) > reruns(in_baseline)


def _difference(in_run: FileUse | None, in_baseline: FileUse | None) -> str:
    """How a file differs from the baseline's. Text is measured in lines, and any other file in bytes."""
    if in_run is None or in_baseline is None or in_run.size is None or in_baseline.size is None:
        return ""
    if in_run.size == 0 < in_baseline.size:
        return "empty"
    more, noun = in_run.size - in_baseline.size, "byte"
    if in_run.lines is not None and in_baseline.lines is not None:
        more, noun = in_run.lines - in_baseline.lines, "line"
    return f"{some(abs(more), noun)} {'too many' if more > 0 else 'too few'}" if more else _OTHER_CONTENTS


def _quoted(line: WrongLine, use: FileUse) -> str:
    """Words such as '"820", not "5050"', if both values are short."""
    is_short = all(0 < len(value) <= _LONGEST_VALUE for value in (line.usual, line.actual))
    if not is_short or line.usual == line.actual:  # two secrets may be hidden under one name
        return ""
    return f"line {line.number:,} is " * (use.lines != 1) + f'"{line.actual}", not "{line.usual}"'
