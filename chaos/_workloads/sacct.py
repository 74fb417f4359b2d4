"""The output of Slurm's `sacct`: parsable, with any delimiter, or of fixed width."""

import re
from collections import Counter

import numpy as np

from chaos._errors import InputError
from chaos._workloads import dates, sheet
from chaos._workloads.assemble import Floats, Mask, assemble, keep, nanoseconds, sizes
from chaos._workloads.header import Layout, fold
from chaos._workloads.numbers import Numbers, clock_seconds
from chaos._workloads.sheet import Column, Mend
from chaos._workloads.table import Workload

COMMAND = "sacct --allusers --parsable2 --format=JobID,Submit,Elapsed,Timelimit,NCPUS,State"
# For each thing that we need, the columns that can give it, best first.
_SOURCES = {
    "id": "jobid jobidraw",
    "duration": "elapsedraw elapsed",
    "submit": "submit eligible start",
    "start": "start",
    "end": "end",
    "limit": "timelimitraw timelimitr timelimit",  # fixed width cuts the name
    "allocated": "ncpus alloccpus alloctres",
    "requested": "reqcpus reqtres",
    "nodes": "nnodes allocnodes reqnodes",
    "state": "state",
    "cluster": "cluster",
    "owner": "partition user",
    "name": "jobname",
}
_KNOWN = frozenset(" ".join(_SOURCES.values()).split()) | {"account", "exitcode"}
_FREE_TEXT = {
    "jobname",
    "comment",
    "admincomment",
    "systemcomment",
    "submitline",
    "workdir",
    "constraints",
    "extra",
}
_ID = re.compile(
    r"[0-9]+(?:[_+][0-9]+|_\[[-0-9,%:]*(?:\.\.\.)?\]?)?(?:\..*)?|[0-9]+_?\+|[0-9]+_[-0-9,%:\[]+\+"
)
_TIME = r"[0-9].*|\w{3}\W.*[0-9]|Unknown|None|"
_SPAN = r"[-0-9:.,]*|UNLIMITED|Partition_Limit|INVALID"
_COUNT = r"[0-9.,]*[KM]?|.*=.*"
_SHAPES = {"id": _ID.pattern, "state": r"[A-Z_]+( by [0-9]+)?"} | {
    name: shape
    for names, shape in (
        ("submit start end", _TIME),
        ("duration limit", _SPAN),
        ("allocated requested nodes", _COUNT),
    )
    for name in names.split()
}
_STATES = {
    state: reason
    for states, reason in (
        ("completed cancelled failed timeout node_fail out_of_memory preempted boot_fail deadline", ""),
        ("cd ca f to nf oom pr bf dl canceled completing requeued special_exit", ""),
        ("pending pd revoked rv requeue_hold", "never started"),
        ("running r suspended s resizing rs configuring stopped", "still running"),
    )
    for state in states.split()
}
_UNKNOWN_STATE = "in an unknown state"
_NO_LIMIT = ("unlimited", "partition_limit", "invalid", "infinite")
_ADVICE = "a value holds the delimiter: leave out the columns of free text, or pick another with --delimiter"


def knows(name: str) -> bool:
    return fold(name) in _KNOWN


def read(text: str, layout: Layout) -> Workload:
    wanted = _positions(layout)
    left_out: dict[str, int] = {}
    _refuse_cut_state(text, layout, wanted)
    columns = _jobs(sheet.read(text, layout, wanted, _rejoin(layout, wanted), _ADVICE), left_out)
    ids = _ids(columns)
    numeric = [columns[name] for name in ("duration", "limit", "allocated", "requested") if name in columns]
    numbers = Numbers((column for column in numeric if "tres" not in fold(column.name)), layout.delimiter)
    timed: list[str] = [name for name in ("submit", "start", "end") if name in columns]
    times_us = dict(zip(timed, dates.microseconds([columns[name] for name in timed]), strict=True))
    if "duration" in columns:
        runtime = _spans(columns["duration"], numbers, unit_s=1)
    else:
        runtime = (times_us["end"] - times_us["start"]) / 1e6
    size, submit_us = _size(columns, numbers), times_us.get("submit", np.zeros(len(ids)))
    last_row = {name: row for row, name in enumerate(ids)}
    kept = keep(
        {
            "a job that has a later row": ~np.isin(np.arange(len(ids)), list(last_row.values())),
            "a range of array tasks, not one job": np.array(["[" in name for name in ids], bool),
            **_unfinished(columns, times_us),
            "no positive runtime": ~(runtime > 0),
            "no positive size": ~(size > 0),
            "no submit time": np.isnan(submit_us),
        },
        left_out,
    )

    def place(item: int) -> str:
        return columns["id"].place(kept[item])

    limit = np.zeros(len(ids))
    if "limit" in columns:  # a bare number is minutes, as everywhere in Slurm
        limit = np.fmax(_spans(columns["limit"], numbers, unit_s=60), 0)
    return assemble(
        place,
        [ids[row] for row in kept.tolist()],
        nanoseconds(runtime[kept], "the elapsed time", place),
        submit_ns=nanoseconds(
            (submit_us[kept] - submit_us[kept].min()) / 1e6, "the time since the first submit", place
        ),
        size=sizes(size[kept], place),
        estimate_ns=nanoseconds(limit[kept], "the time limit", place),
        left_out=left_out,
    )


def _positions(layout: Layout) -> dict[str, int]:
    names = [fold(name) for name in layout.names]
    wanted = {}
    for thing, sources in _SOURCES.items():
        if present := [source for source in sources.split() if source in names]:
            wanted[thing] = names.index(present[0])
    where = f"line {layout.line - bool(layout.spans)}" if layout.in_file else "`columns`"
    if "id" not in wanted:
        raise InputError(f"{where}: there is no JobID column; get one with: {COMMAND}")
    if "duration" not in wanted and not ("start" in wanted and "end" in wanted):
        raise InputError(f"{where}: there is no Elapsed column, nor Start and End; get one with: {COMMAND}")
    if layout.delimiter.strip():  # only fixed width cuts the ids of steps
        wanted.pop("owner", None)
        wanted.pop("name", None)
    if "allocated" in wanted or "requested" in wanted:
        wanted.pop("nodes", None)
    return wanted


def _refuse_cut_state(text: str, layout: Layout, wanted: dict[str, int]) -> None:
    """Half a state would pass for an unknown one."""
    line = text[text.rfind("\n") + 1 :]
    if wanted.get("state") == len(layout.names) - 1 and layout.delimiter and layout.delimiter in line:
        word = line.rpartition(layout.delimiter)[2].lower()
        if word and word not in _STATES and any(state.startswith(word) for state in _STATES):
            raise sheet.cut_off(text.count("\n") + 1, line)


def _rejoin(layout: Layout, wanted: dict[str, int]) -> Mend:
    """sacct does not escape the delimiter in a job's name. The surplus goes to the free text that it fits."""
    free = [position for position, name in enumerate(layout.names) if fold(name) in _FREE_TEXT]
    shapes = {
        position: re.compile(_SHAPES.get(thing, ".*"), re.IGNORECASE) for thing, position in wanted.items()
    }

    def rejoin(row: list[str]) -> list[str] | None:
        surplus = len(row) - len(layout.names)
        readings = {}
        for position in free if surplus > 0 else ():
            mended = row[: position + 1] + row[position + 1 + surplus :]
            if all(shape.fullmatch(mended[at].strip()[:100]) for at, shape in shapes.items()):
                readings[tuple(mended[at] for at in shapes)] = mended
        return next(iter(readings.values())) if len(readings) == 1 else None

    return rejoin


def _jobs(columns: dict[str, Column], left_out: dict[str, int]) -> dict[str, Column]:
    """The rows that are not steps."""
    ids = columns["id"]
    for row, name in enumerate(ids.cells):
        if not _ID.fullmatch(name):
            raise ids.error(row, 'not a Slurm job id such as 123_4; for plain CSV, set format = "csv"')
    jobs: list[int] = []
    for row, name in enumerate(ids.cells):
        if "[" in name or not ("." in name or name.endswith("+")):
            jobs.append(row)
        # Fixed width cuts 12345678_10.batch to 12345678_10+, and 12345678_1000 to just the same.
        elif "." not in name and not (
            jobs and ids.cells[jobs[-1]].startswith(name[:-1]) and _is_step(columns, row)
        ):
            raise ids.error(
                row, "cut short by sacct: use --parsable2, or widen it with --format=JobID%30,..."
            )
    if len(jobs) == len(ids.cells):
        return columns
    left_out["a step of a job, not a job"] = len(ids.cells) - len(jobs)
    return {thing: column.only(jobs) for thing, column in columns.items()}


def _is_step(columns: dict[str, Column], row: int) -> bool:
    """What tells a step when its id does not: it has no partition or user, or one of Slurm's own names."""
    if "owner" in columns:
        return not columns["owner"].cells[row]
    return "name" in columns and columns["name"].cells[row] in ("batch", "extern")


def _ids(columns: dict[str, Column]) -> list[str]:
    """Job ids, with their cluster's name in front where two clusters share one."""
    ids = columns["id"].cells
    if "cluster" not in columns:
        return ids
    pairs = list(zip(columns["cluster"].cells, ids, strict=True))
    clusters = Counter(name for _, name in set(pairs))
    return [f"{cluster}:{name}" if clusters[name] > 1 else name for cluster, name in pairs]


def _unfinished(columns: dict[str, Column], times_us: dict[str, Floats]) -> dict[str, Mask]:
    if "state" not in columns:
        absent = {"never started": "start", "still running": "end"}
        return {reason: np.isnan(times_us[time]) for reason, time in absent.items() if time in times_us}
    states = columns["state"].cells
    reason_for = {state: _reason(state) for state in dict.fromkeys(states)}
    return {
        reason: np.array([reason_for[state] == reason for state in states], bool)
        for reason in dict.fromkeys(filter(None, reason_for.values()))
    }


def _reason(state: str) -> str:
    """Why a job in this state is left out, or "" if it ran and ended."""
    word = state.lower().partition(" ")[0]
    if word.endswith("+"):  # cut by the column's width
        reasons = {reason for known, reason in _STATES.items() if known.startswith(word[:-1])}
        return reasons.pop() if len(reasons) == 1 else _UNKNOWN_STATE
    return _STATES.get(word, _UNKNOWN_STATE)


def _size(columns: dict[str, Column], numbers: Numbers) -> Floats:
    size = None
    for thing in ("nodes", "requested", "allocated"):
        if thing in columns:
            counts = numbers.read(columns[thing], _count)
            size = counts if size is None else np.where(counts > 0, counts, size)
    return np.ones(len(columns["id"].cells)) if size is None else size


def _count(cell: str) -> float:
    """The processors in "1.50K" or "billing=8,cpu=8,mem=4G". Slurm's K is 1,024."""
    _refuse_cut(cell)
    if "=" in cell:
        cpus = re.search(r"(?:^|,)cpu=([^,]*)", cell, re.IGNORECASE)
        cell = cpus[1] if cpus else "0"
    count = re.fullmatch(r"([0-9]{1,12}(?:[.,][0-9]+)?)([km]?)", cell.lower())
    if not count:
        raise ValueError("not a number of processors")
    return float(round(float(count[1].replace(",", ".")) * 1024 ** ["", "k", "m"].index(count[2])))


def _spans(column: Column, numbers: Numbers, unit_s: int) -> Floats:
    for row, cell in enumerate(column.cells):
        if ":" not in cell and re.fullmatch(r"[0-9]+[.,](?![0-9]{3}$)0*[1-9][0-9]*", cell):
            raise column.error(row, "which sacct never prints; a spreadsheet may have made it days")
    return numbers.read(column, _span_seconds, unit_s)


def _span_seconds(cell: str) -> float:
    word = cell.lower()
    if word in _NO_LIMIT or (
        word[1:].endswith("+") and any(each.startswith(word[:-1]) for each in _NO_LIMIT)
    ):
        return np.nan
    _refuse_cut(cell)
    seconds = clock_seconds(cell)
    if seconds is None or re.fullmatch(
        "[0-9]:[0-9]{2}", cell
    ):  # 1:30 is a spreadsheet's, in hours or minutes
        raise ValueError("not a time span such as 1-02:03:04, 02:03:04 or 03:04.500")
    return seconds


def _refuse_cut(cell: str) -> None:
    if cell.endswith("+"):
        raise ValueError(
            "cut short by sacct: use --parsable2, or widen the column, as in --format=Elapsed%20"
        )
