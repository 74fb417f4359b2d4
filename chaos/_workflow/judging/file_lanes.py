"""Gathers what the report's timeline shows of a run's files: when each was changed, and its length."""

import os
from collections.abc import Iterable
from pathlib import Path

from chaos._engine.activity import FileUse, Instant, Lane
from chaos._runtime.supervisor.layer import FileEvent
from chaos._runtime.world import World
from chaos._workflow.judging.history import History

_MOST_FILES = 500  # the most files that get a lane, besides the outputs
_MOST_CHANGES = 200  # the most changes that are kept for a file that is not an output
_MOST_BYTES = 2**24  # the most bytes that are read, over all the files, to count their lines


def file_lanes(
    world: World, record: list[FileEvent], history: History, outputs: Iterable[str], in_detail: bool
) -> tuple[list[Lane], dict[str, FileUse]]:
    """Returns a lane (a row of the timeline) for each output, and a `FileUse` for each file, by name.

    `record` lists the run's operations on files, in order. If `in_detail`, the other files that the run wrote
    in its folder get lanes too. Otherwise the dictionary of uses is empty.
    """
    layer = world.layer
    # Each file's name in the report, by its absolute path.
    names = {str(status.path): name for name in outputs if (status := layer.status(world.folder / name))}
    output_paths = set(names)
    for event in record if in_detail else ():
        file = history.files.get(event.path)
        # `event.name` is empty for a file outside the run's folder. A log is a job's output file.
        if event.name and file and file.has_bytes and not file.is_log:
            names.setdefault(event.path, event.name)
            if len(names) >= len(output_paths) + _MOST_FILES:
                break
    lanes = {path: Lane(world.portable(name), [], []) for path, name in names.items()}
    uses = {path: FileUse(path in output_paths) for path in names}
    for event in record:
        if event.op == "sync" or event.path not in lanes:
            continue
        use, changes = uses[event.path], lanes[event.path].instants
        if event.op == "read":
            use.readers.setdefault(event.tree, event.now)
            continue
        use.writers[event.tree] = event.now
        if use.is_output or len(changes) < _MOST_CHANGES:
            size = f" of {event.size:,} bytes" * (event.size > 0)
            changes.append(Instant(event.now, f"{event.op}{size} by {event.tree or 'the scheduler'}"))
    if not in_detail:
        return list(lanes.values()), {}
    bytes_left = _MOST_BYTES
    for path, use in uses.items():
        if (status := layer.status(Path(path))) and status.is_file and os.access(status.backing, os.R_OK):
            use.size = status.backing.stat().st_size
            if use.size <= bytes_left:
                bytes_left -= use.size
                content = status.backing.read_bytes()
                use.lines = None if b"\0" in content else len(content.splitlines())
    return list(lanes.values()), {lanes[path].name: use for path, use in uses.items()}
