"""Adapts a tape to a job that does the same work with another job id, node or set of random names."""

import os
import re
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from chaos._runtime.replay import tapes as tp
from chaos._runtime.supervisor import client as sv

Renamer = Callable[[str], str]


def renamer(tape: tp.Tape, start: tp.Start) -> Renamer | None:
    """A function that replaces the tape's ids and names (`Start.accidents`) in a text by those of `start`.

    It is `str` if none differs. Returns None if an old name maps to two new ones.
    """
    pairs = set(zip(tape.start.accidents, start.accidents, strict=True))
    if len(dict(pairs)) < len(pairs):
        return None
    names = {old: new for old, new in pairs if old != new}
    if not names:
        return str
    # A name must not be part of a longer number, though zeros may pad it.
    pattern = re.compile("|".join(rf"(?<![1-9]){re.escape(old)}(?!\d)" for old in names))
    return partial(pattern.sub, lambda found: names[found[0]])


def _in_bytes(text: Renamer, old: bytes) -> bytes:
    return os.fsencode(text(os.fsdecode(old)))


def renamed_answer(answer: tp.Answer, text: Renamer) -> tp.Answer:
    return answer._replace(stdout=_in_bytes(text, answer.stdout), stderr=_in_bytes(text, answer.stderr))


def renamed(tape: tp.Tape, text: Renamer) -> list[tp.Step] | None:
    """Returns the tape's steps, with each text in them renamed.

    Returns None if the tree wrote a replaced name into a file, other than by appending to its own standard
    output or error.
    """
    if text is str:
        return tape.steps
    steps, data = [], partial(_in_bytes, text)
    for step in tape.steps:
        match action := step.action:
            case tp.Look():
                action = action._replace(path=text(action.path))
            case tp.Deed():
                written, is_append = data(action.data), action.numbers[0] == tp.Effect.APPEND
                if written != action.data and not (is_append and action.path in tape.logs):
                    return None
                action = action._replace(
                    path=text(action.path), source=text(action.source), data=written, name=text(action.name)
                )
            case tp.Answer():
                action = renamed_answer(action, text)
            case tp.Call():
                action = replace(
                    action,
                    argv=list(map(text, action.argv)),
                    cwd=text(action.cwd),
                    input_from=text(action.input_from),
                    env={name: text(value) for name, value in action.env.items()},
                    streams=tuple(
                        sv.File(text(one.path), True) if isinstance(one, sv.File) else one
                        for one in action.streams
                    ),
                    input=list(map(data, action.input)),
                )
        steps.append(step._replace(action=action))
    return steps
