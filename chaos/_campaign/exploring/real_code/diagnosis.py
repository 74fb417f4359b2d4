"""Classifies a failure of real code by severity, and finds its source location in the program's output."""

import itertools
import re
from typing import NamedTuple

from chaos._campaign.exploring.real_code.probe import Probe
from chaos._campaign.search_results import SEVERITIES
from chaos._core.kernel.clock import Ending
from chaos._engine.fault_templates import masked
from chaos._units import format_duration

_PYTHON_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+), in (?P<name>\S+)')
_OTHER_PLACES = (
    re.compile(r"^  (?P<file>\S+):(?P<line>\d+) in (?P<name>\S+)$", re.MULTILINE),  # where a program waits
    re.compile(r"^(?P<file>\S+): line (?P<line>\d+): (?P<name>)", re.MULTILINE),  # bash
)
_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = re.compile(r"(the following exception|another exception occurred):\s*$")
_STANDARD_LIBRARY = re.compile(r"/lib/python3\.\w+/(?!\w+-packages/)|^<")
# Exception types that indicate a bug: nobody raises them on purpose to report that work has failed.
_UNINTENDED = re.compile(
    r"(Attribute|EOF|Index|JSONDecode|Key|Name|Recursion|Type|UnboundLocal|Unpickling|Value|ZeroDivision)Error"
    r"|StopIteration"
)
# The most lines to keep of a traceback, of the earlier traceback that it is chained to, and of the output
# after the line that names the exception.
_MOST_LINES, _MOST_WRAPPED, _MOST_AFTER = 30, 6, 4


class Diagnosis(NamedTuple):
    """A failure's severity, symptom and place, and the program's last output."""

    severity: str  # a key of SEVERITIES
    symptom: str
    place: str  # "file.py:12 in poll", if the program's output gives one
    error: str  # the exception's type, if there was one
    words: str  # the traceback, or the last lines
    root: str = ""  # the place and type of the exception that this one wraps

    @property
    def rank(self) -> int:
        return list(SEVERITIES).index(self.severity)

    @property
    def is_plain_stop(self) -> bool:
        """Whether the program stopped on purpose, with a message or a deliberate exception."""
        return self.severity == "gave-up" or (self.severity == "crash" and bool(self.error) and self.is_meant)

    @property
    def is_meant(self) -> bool:
        """Whether the exception, if any, may be deliberate: its type is not one that only a bug raises."""
        return not _UNINTENDED.search(self.error)

    @property
    def last_line(self) -> str:
        return masked(self.words.rpartition("\n")[2])


def diagnose(probe: Probe, baseline: Probe, was_killed: bool) -> Diagnosis:
    """Diagnoses a run that violated some check, by comparing it with its `baseline`.

    `was_killed` says that a fault killed the command and restarted it. If it then refuses to resume, the jobs
    left over from before the kill are not counted against it.
    """
    place, error, words = _traceback(probe.last_words, baseline.last_words) or _last_lines(probe)
    violated, has_finished = probe.run.violated, probe.ending == Ending.FINISHED
    if has_finished:
        ending = "exits 0"
    elif probe.ending == Ending.ABORTED:
        ending = "crashes" if error else "gives up" if words else "stops without a word"
    else:
        ending = "hangs"
    # The first match wins. `truthful` checks the code's claims of success and failure against what happened;
    # `only_underclaims` means that the only false claims were of failure.
    if "truthful" in violated and not probe.only_underclaims:
        severity, symptom = "wrong-result", "reports success, and the result is wrong or missing"
    elif has_finished and "nothing-lost" in violated and not (probe.is_detached or "truthful" in violated):
        severity, symptom = "wrong-result", "reports success, and work is lost"
    elif "no-duplicates" in violated:
        severity, symptom = "stray-jobs", "does work twice"
    elif ending == "hangs":
        severity, symptom = "hang", "never ends"
        if probe.followed_ns:
            symptom = f"is still going after {format_duration(probe.followed_ns)}"
    elif "no-leaks" in violated and not (was_killed and ending == "gives up"):
        severity, symptom = "stray-jobs", f"{ending}, and leaves jobs behind"
    elif has_finished and "truthful" in violated:
        severity, symptom = "other-check", "reports a failure for work that was done"
    elif has_finished:
        severity, symptom = "other-check", f"breaks {violated[0]}"
    else:
        severity, symptom = "gave-up" if ending == "gives up" else "crash", ending
    before = probe.last_words.rpartition(_TRACEBACK)[0]
    wrapped = _traceback(before, "") if error and _CHAINED.search(before) else None
    if wrapped:
        words = "\n".join([*wrapped[2].split("\n")[-_MOST_WRAPPED:], words])
    return Diagnosis(severity, symptom, place, error, words, " ".join(wrapped[:2]) if wrapped else "")


def _traceback(text: str, usual: str) -> tuple[str, str, str] | None:
    """The last traceback: its innermost frame outside the standard library, exception type and text.

    None if there is none, or if its last frame also appears in `usual`, the baseline's output.
    """
    _, found, rest = text.rpartition(_TRACEBACK)
    frames = list(_PYTHON_FRAME.finditer(rest))
    if not frames or (found and frames[-1][0] in usual):
        return None
    theirs = [frame for frame in frames if not _STANDARD_LIBRARY.search(frame["file"])] or frames
    error = re.search(r"(?m)^[ |]*([A-Za-z_][\w.]*)(?::.*)?$", _without_source(rest[frames[-1].end() :]))
    lines = re.sub(r'File "[^"]*(-packages|/lib(?=/python3))/', 'File "', found + rest).split("\n")
    lines = [line for line in lines if line.strip(" ^~")]
    if error:  # the message may have several lines, but a log may also go on after it
        ends = [number for number, line in enumerate(lines) if line.strip() == error[0].strip()]
        lines = lines[: ends[0] + 1 + _MOST_AFTER] if ends else lines
    # The first line and the ellipsis count as two of the `_MOST_LINES`.
    kept = lines if len(lines) <= _MOST_LINES else [lines[0], "  ...", *lines[2 - _MOST_LINES :]]
    return _place(theirs[-1]), error[1].rpartition(".")[2] if error else "error", "\n".join(kept)


def _without_source(text: str) -> str:
    """Drops the lines of code that a traceback quotes, which could pass for the exception's name."""
    return re.sub(r"(?m)^( *\| )? {4}.*$", "", text)


def _last_lines(probe: Probe) -> tuple[str, str, str]:
    """Like `_traceback`, for output without one: a place if any is named, no type, and the last lines."""
    lines = [line for line, _ in itertools.groupby(probe.last_words.split("\n")) if line.strip()]
    words = "\n".join(lines[-10:])
    places = [found for pattern in _OTHER_PLACES for found in pattern.finditer(words)]
    return _place(places[-1]) if places else "", "", words


def _place(frame: re.Match[str]) -> str:
    file = frame["file"].rpartition("-packages/")[2].removeprefix("./")
    return f"{file}:{frame['line']}" + (f" in {frame['name']}" if frame["name"] else "")
