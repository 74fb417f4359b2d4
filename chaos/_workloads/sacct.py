"""Reads the text output of Slurm's `sacct`: either --parsable with any delimiter, or fixed width."""

import re
from collections.abc import Mapping

import numpy as np

from chaos._errors import InputError
from chaos._workloads import header, rows, totals
from chaos._workloads.column import Column, Mask
from chaos._workloads.header import Layout, fold
from chaos._workloads.ids import without_point_zero
from chaos._workloads.job_log import ROLES, SPELLINGS, JobLog
from chaos._workloads.roles import Table, choose
from chaos._workloads.source import Source

COMMAND = "sacct --allusers --parsable2 --format=JobID,Submit,Elapsed,Timelimit,NCPUS,State"
_ID = r"[0-9]+(?:[_+][0-9]+|_\[[-0-9,%:]*(?:\.\.\.)?\]?)?(?:\..*)?|[0-9]+_?\+|[0-9]+_[-0-9,%:\[]+\+"
_FREE_TEXT = "jobname comment admincomment systemcomment submitline workdir constraints container extra"
_FREE_TEXT += " stdin stdout stderr wckey"
# What each field can hold. This tells where the fields are in a row whose free text holds the delimiter.
_PATTERNS = {
    name: re.compile(pattern, re.IGNORECASE)
    for names, pattern in (
        ("jobid jobidraw", _ID),
        ("state", r"[A-Z_]+( by [0-9]+)?"),
        (
            "submit eligible start end",
            r"[0-9]{4}-.*|[0-9]{8}.*|[0-9]+[-/. ]\w+[-/. ].*|\w{3}\W.*[0-9]|Unknown|None|",
        ),
        ("elapsed elapsedraw cputime cputimeraw totalcpu usercpu systemcpu suspended", r"[-0-9:.,]*|INVALID"),
        (
            "timelimit timelimitraw timelimitr planned reserved",
            r"[-0-9:.,]*|UNLIMITED|Partition_Limit|INVALID",
        ),
        (
            "ncpus alloccpus reqcpus nnodes allocnodes reqnodes ntasks priority uid gid associd",
            r"[0-9.,]*[KM]?",
        ),
        ("consumedenergy consumedenergyraw dbindex qosraw wckeyid restarts", r"[0-9.,]*[KMG]?"),
        ("alloctres reqtres", r"|.*=.*"),
        ("exitcode derivedexitcode", r"|[0-9]+:[0-9]+"),
        ("reqmem maxrss averss maxvmsize avevmsize maxdiskread maxdiskwrite", r"[0-9.]*[KMGTP]?[nc?]?"),
        ("account cluster partition qos user group nodelist failednode allocgres reqgres reservation", r".*"),
    )
    for name in names.split()
}
FIELDS = frozenset([*_PATTERNS, *_FREE_TEXT.split()])
_ADVICE = "a value holds the delimiter: leave out the columns of free text, or pick another with --delimiter"


def read(source: Source, layout: Layout, named: Mapping[str, str]) -> JobLog:
    if layout.delimiter == header.SPACES:  # a step leaves some of its cells blank
        layout = header.aligned(source.whole(), layout)
    wanted, units = choose(layout, ROLES, named, repeats=True)
    _refuse_missing(layout, wanted)
    names = [fold(name) for name in layout.names]
    # Fixed width may truncate a step's id so that it looks like a job's. One of these columns then tells
    # steps from jobs; see `_steps`.
    telling = (
        []
        if layout.delimiter.strip()
        else [name for name in ("partition", "user", "jobname") if name in names]
    )
    positions = wanted | ({"step": names.index(telling[0])} if telling else {})
    columns = rows.read(source, layout, positions, dialect(layout, wanted))
    ids = columns["id"] = without_point_zero(columns["id"])
    sums = ids.shaped(totals.label)
    reasons = {
        "a step of a job, not a job": _steps(ids, columns.pop("step", None), sums),
        totals.REASON: sums,
    }
    left_out = {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}
    table = Table("sacct output", ROLES, columns, layout.names, units, layout.delimiter)
    return JobLog(table.only(~np.logical_or(*reasons.values())) if left_out else table, left_out)


def dialect(layout: Layout, wanted: Mapping[str, int]) -> rows.Dialect:
    def is_cut(row: list[str]) -> bool:
        """Whether the row ends in a truncated state, which would otherwise pass for an unknown one."""
        word = row[-1].upper() if wanted.get("state") == len(row) - 1 else ""
        return bool(word) and word not in SPELLINGS and any(state.startswith(word) for state in SPELLINGS)

    names = [fold(name) for name in layout.names]
    free = [at for at, name in enumerate(names) if name in _FREE_TEXT.split() and layout.delimiter.strip()]

    def may_go_on(row: list[str]) -> bool:
        """Whether the row may continue on the next line, because a free-text cell holds a line break.

        Free text may hold the delimiter too, so a row of full length is complete only if its last fields are
        valid.
        """
        if not free or len(row) < len(names):
            return any(at < len(row) for at in free)
        last = zip(names[: free[-1] : -1], reversed(row), strict=False)
        return not all(_PATTERNS[name].fullmatch(cell.strip()) for name, cell in last if name in _PATTERNS)

    def begins_row(row: list[str]) -> bool:
        at = wanted.get("id", 0)
        return len(row) > max(at, 1) and bool(re.fullmatch(_ID, row[at].strip()))

    def ends_last_cell(row: list[str]) -> bool:
        return len(names) - 1 in free and not begins_row(row)

    return rows.Dialect(_rejoin(names, wanted), _ADVICE, is_cut, may_go_on, begins_row, ends_last_cell)


def _refuse_missing(layout: Layout, wanted: Mapping[str, int]) -> None:
    missing = ["no JobID column"] * ("id" not in wanted)
    if "duration" not in wanted and not ("start" in wanted and "end" in wanted):
        missing.append("no Elapsed column, nor Start and End")
    if missing:
        raise InputError(
            f"{layout.place}: this is sacct output, but it has {', and '.join(missing)}; use: {COMMAND}"
        )


def _rejoin(names: list[str], wanted: Mapping[str, int]) -> rows.Mend:
    """Returns a function that repairs a row with too many cells, caused by a delimiter inside free text.

    It gives the surplus cells to free-text fields so that every other field matches its pattern.
    """
    free, needed = set(_FREE_TEXT.split()), set(wanted.values())

    def rejoin(row: list[str]) -> list[str] | None:
        surplus = len(row) - len(names)
        # A reading is one way to assign the cells so far to fields: how many surplus cells it has given to
        # free text, and the cells of the needed fields. The limits here and below only bound the work on
        # garbage.
        readings: set[tuple[int, tuple[str, ...]]] = {(0, ())} if 0 < surplus < 200 else set()
        for at, name in enumerate(names):
            if pattern := _PATTERNS.get(name):
                readings = {one for one in readings if pattern.fullmatch(row[at + one[0]].strip()[:100])}
            if at in needed:
                readings = {(used, (*cells, row[at + used])) for used, cells in readings}
            if name in free and len(readings) < 1000:
                readings = {(more, cells) for used, cells in readings for more in range(used, surplus + 1)}
        whole = [dict(zip(sorted(needed), cells, strict=True)) for used, cells in readings if used == surplus]
        ids = {cells[wanted["id"]] for cells in whole}
        if len(whole) == 1 or (len(ids) == 1 and "." in min(ids)):  # for a step, only the id matters
            return [whole[0].get(at, "") for at in range(len(names))]
        return None

    return rejoin


def _steps(ids: Column, telling: Column | None, sums: Mask) -> Mask:
    """A mask of the rows that are job steps, not jobs.

    Normally the id shows it. For a truncated id, the column `telling` decides: a step has a blank partition
    or user, or the name "batch" or "extern". `sums` marks the rows of totals, which have no id.
    """
    is_id = ids.shaped(lambda shape: re.fullmatch(_ID, shape.replace("\0", "0")))
    ids.refuse(~is_id & ~sums, 'not a Slurm job id such as 123_4; for plain CSV, set format = "csv"')
    steps = ids.shaped(lambda shape: "[" not in shape and ("." in shape or shape.endswith("+")))
    # Fixed width cuts 12345678_10.batch to 12345678_10+, and 12345678_1000 to just the same.
    if (doubtful := np.flatnonzero(steps & ids.shaped(lambda shape: "." not in shape))).size:
        above = np.maximum.accumulate(np.where(steps, -1, np.arange(len(ids))))[doubtful]
        cut, marks = (
            ids.only(doubtful),
            ("batch", "extern") if telling and fold(telling.name) == "jobname" else ("",),
        )
        sure = (above >= 0) & (
            telling.only(doubtful).labels().where(marks.__contains__) if telling else False
        )
        sure &= [
            job.startswith(step[:-1]) for job, step in zip(ids.only(above).cells(), cut.cells(), strict=True)
        ]
        cut.refuse(~sure, "cut short by sacct: use --parsable2, or widen it with --format=JobID%30,...")
    return steps
