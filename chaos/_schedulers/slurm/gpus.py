"""The options that ask for GPUs and other generic resources, and which GPUs each task is bound to."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chaos._schedulers.call import Call, Failed
from chaos._schedulers.slurm_conf import parse_generic_resources

INVALID = "Invalid generic resource (gres) specification"
OPTIONS = ("gres", "gpus-per-node", "gpus", "gpus-per-task")


class Asked(NamedTuple):
    """The GPUs and other generic resources that a job requests. A count is 0 if its option is not given."""

    per_node: int = 0
    in_all: int = 0
    per_task: int = 0
    kinds: frozenset[str] = frozenset()  # the types of GPU
    others: tuple[tuple[str, int], ...] = ()  # the other resources, on each node

    @property
    def has_gpus(self) -> bool:
        return bool(self.per_node or self.in_all or self.per_task)


def asked(call: Call, options: Mapping[str, str]) -> Asked:
    """Parses `OPTIONS`. On a strict cluster, fails if they name a resource that no node has."""
    config, counts, kinds, others = call.queue.config, dict.fromkeys(OPTIONS, 0), set(), []
    for option in OPTIONS:
        for text in options.get(option, "").split(","):
            if text.lower() in ("", "none"):
                continue
            try:
                (name, kind, count), *_ = parse_generic_resources(text if option == "gres" else f"gpu:{text}")
            except ValueError:
                raise Failed(f"{call.name}: error: {INVALID}") from None
            if name == "gpu":
                counts[option] += count
                kinds |= {kind.lower()} - {""}
            else:
                others.append((name, count))
    found = Asked(
        counts["gres"] + counts["gpus-per-node"],
        counts["gpus"],
        counts["gpus-per-task"],
        frozenset(kinds),
        (*others,),
    )
    known = {name for node in config.node_types for name, _ in node.other_resources}
    needs_gpus = found.has_gpus or bool({"mem-per-gpu", "cpus-per-gpu"} & set(options))
    lacking = ["GPUs"] * (needs_gpus and not config.has_gpus) + [
        name for name, _ in others if name not in known
    ]
    if lacking and config.is_strict:
        key = config.key_for("gpus" if lacking[0] == "GPUs" else "slurm_conf")
        call.queue.note(
            f"{call.name} refused a job, since no node has {lacking[0]}; {key} says what they have"
        )
        raise Failed(f"{call.name}: error: {INVALID}")
    return found


def binding(call: Call, options: Mapping[str, str]) -> str:
    """The GPU binding: from --gpu-bind or --tres-bind, or implied by --ntasks-per-gpu or --gpus-per-task."""
    other_way = re.search(r"gres/gpu:([^+]*)", options.get("tres-bind", ""))
    text = re.sub("^verbose,?", "", options.get("gpu-bind") or (other_way[1] if other_way else ""))
    if not re.fullmatch(
        r"|none|closest|(single|per_task):[1-9]\d*|(map|mask)_gpu:(,?(0x)?[\da-fA-F]+(\*\d{1,4})?)+", text
    ):
        raise Failed(f"{call.name}: error: Invalid --gpu-bind argument: {text}", 255)
    if not text and "ntasks-per-gpu" in options:
        return f"single:{options['ntasks-per-gpu']}"
    each = asked(call, options).per_task
    return text or f"per_task:{each}" * bool(each)


def of_task(gpus: Sequence[int], place: int, how: str) -> Sequence[int]:
    """The GPUs that a task sees, among its step's on the node. `place` is the task's number on the node.

    `how` is what `binding` returns. With `map_gpu` and `mask_gpu`, the tasks take the list's entries in turn:
    each is a GPU's position or a bit mask of positions, and `*N` repeats it.
    """
    kind, _, value = how.partition(":")
    if not gpus or not value:
        return gpus
    if kind == "single":
        return [gpus[place // int(value) % len(gpus)]]
    if kind == "per_task":
        return [gpus[(place * int(value) + own) % len(gpus)] for own in range(min(int(value), len(gpus)))]
    entries = [
        int(number, 16 if kind == "mask_gpu" or not number.isdecimal() else 10)
        for number, _, times in (entry.partition("*") for entry in value.strip(",").split(","))
        for _ in range(max(int(times or 1), 1))
    ]
    # A node has at most 1,000 GPUs, so the cap only keeps a wild position from making a huge number.
    mask = (
        entries[place % len(entries)] if kind == "mask_gpu" else 1 << min(entries[place % len(entries)], 1000)
    )
    return [gpu for own, gpu in enumerate(gpus) if mask >> own & 1] or gpus[:1]
