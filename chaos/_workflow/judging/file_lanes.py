"""Gathers what the report's timeline shows of a run's files: when each was changed, and what it holds."""

import os
from collections.abc import Iterable
from pathlib import Path

from chaos._engine.activity import FileUse, Instant, Lane
from chaos._runtime.supervisor.layer import FileEvent
from chaos._runtime.world import World
from chaos._workflow.judging.history import History

# The most files besides the outputs, the most changes to each of those, and the most bytes to read in all.
_MOST_FILES, _MOST_CHANGES, _MOST_BYTES = 500, 200, 2**24


def file_lanes(
    world: World, record: list[FileEvent], history: History, outputs: Iterable[str], in_detail: bool
) -> tuple[list[Lane], dict[str, FileUse]]:
    """A lane for each output.

    `in_detail` adds the other files that the run wrote in its folder, and the use of each file by its name.
    """
    layer = world.layer
    names = {str(status.path): name for name in outputs if (status := layer.status(world.folder / name))}
    of_outputs = set(names)
    for event in record if in_detail else ():
        file = history.files.get(event.path)
        if event.name and file and file.has_bytes and not file.is_log:
            names.setdefault(event.path, event.name)
            if len(names) >= len(of_outputs) + _MOST_FILES:
                break
    lanes = {path: Lane(world.portable(name), [], []) for path, name in names.items()}
    uses = {path: FileUse(path in of_outputs) for path in names}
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
    left = _MOST_BYTES
    for path, use in uses.items():
        if (status := layer.status(Path(path))) and status.is_file and os.access(status.backing, os.R_OK):
            use.size = status.backing.stat().st_size
            if use.size <= left:
                left -= use.size
                content = status.backing.read_bytes()
                use.lines = None if b"\0" in content else len(content.splitlines())
    return list(lanes.values()), {lanes[path].name: use for path, use in uses.items()}
