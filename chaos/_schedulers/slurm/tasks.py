"""Assigns the tasks of one `srun` to nodes, and reads their commands from a `--multi-prog` file."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from chaos._schedulers.call import Call, Failed
from chaos._schedulers.slurm.notation import parse_range


def nodes_of_tasks(counts: Mapping[int, int], distribution: str) -> list[int]:
    """The node of each task, given the number of tasks on each node and the value of --distribution.

    Tasks are dealt to the nodes in turn: all of a node's at once for `block`, one at a time for `cyclic`, and
    N at a time for `plane=N`.
    """
    found = re.match(r"cyclic|plane=(\d+)", distribution.lower())
    turn = max(int(found[1] or 1), 1) if found else max(counts.values())
    return [
        node
        for dealt in range(0, max(counts.values()), turn)
        for node, count in counts.items()
        for _ in range(min(count - dealt, turn))
    ]


def in_planes(
    counts: dict[int, int], distribution: str, cpus: Mapping[int, int], cpus_per_task: int
) -> dict[int, int]:
    """Recomputes the number of tasks on each node for `--distribution=plane=N`, dealing N at a time.

    `counts` is returned unchanged for other distributions, or if a node would get no task or too many.
    """
    if not (found := re.match(r"plane=([1-9]\d*)", distribution.lower())):
        return counts
    nodes = list(counts)
    dealt = Counter(nodes[task // int(found[1]) % len(nodes)] for task in range(sum(counts.values())))
    return dict(dealt) if all(0 < dealt[node] * cpus_per_task <= cpus[node] for node in nodes) else counts


def programs(call: Call, argv: Sequence[str], count: int) -> list[list[str]]:
    """Each task's command line, from the file that `argv` begins with. The first line to name a task wins."""
    if (text := call.read(argv[0])) is None:
        raise Failed(f"srun: error: Could not open multi_prog config file {argv[0]}")
    found: dict[int, list[str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if not (words := shlex.split(line, comments=True)):
                continue
            tasks = range(count) if words[0] == "*" else parse_range(words[0], count)
            if not words[1:]:
                raise ValueError(line)
        except ValueError:
            raise Failed(f"srun: error: Line {number} of configuration file {argv[0]} invalid") from None
        for offset, task in enumerate(tasks):
            own = (word.replace("%t", str(task)).replace("%o", str(offset)) for word in words[1:])
            found.setdefault(task, [*own, *argv[1:]])
    missing = next(task for task in itertools.count() if task not in found)
    if missing < count:
        raise Failed(f"srun: error: Configuration file {argv[0]} invalid, no record for task id {missing}")
    return [found[task] for task in range(count)]
