"""Detects a workload file's format from its content, and for a table also finds its header and delimiter."""

import re
from collections.abc import Mapping, Sequence

from chaos._errors import InputError
from chaos._workloads import header, job_log, nextflow, pbs, plain, sacct
from chaos._workloads.column import shown
from chaos._workloads.header import Layout, fold
from chaos._workloads.roles import role_of
from chaos._workloads.source import Lines, Source

_JSON = re.compile(r"""\s*(?:\{\s*(?:["'}/]|$)|\[\s*(?:[\[{]|$))""")
_SWF = re.compile(
    r"(?i)\s*(?:;\s*(?:version|computer|max\w+)\s*:|(?:[-\N{MINUS SIGN}]?[0-9][0-9.,]*+\s++){16}\S)"
)
_AS_CSV = "as CSV with the columns id, submit, duration and size"
# Formats that we recognise by one of their lines but do not read, each with advice.
_UNREAD = (
    (
        r'"(?:JOB_FINISH2?|JOB_NEW|JOB_START|EVENT_ADRSV_FINISH)" "[0-9]',
        "an LSF log (lsb.acct or lsb.events)",
        f"save the finished jobs {_AS_CSV}; `bjobs -a -o` and `bacct -l` give those",
    ),
    (
        r"(?:[^:|,]*:){5}[0-9]+:[^:]*:-?[0-9]+(?::[0-9]{1,13}){3}(?::[^:]*){20}|qname {3,}\S+$",
        "Grid Engine's accounting",
        f"save job_number, submission_time, ru_wallclock and slots {_AS_CSV}",
    ),
    (
        r"(?:ClusterId|GlobalJobId|RemoteWallClockTime) = |000 \([0-9.]+\) .* Job submitted",
        "HTCondor's history or job log",
        "use `condor_history -af:t GlobalJobId QDate RemoteWallClockTime RequestCpus`, "
        'with columns = ["id", "submit", "duration", "size"]',
    ),
    (r"JobId=[0-9]+ \w+=", "Slurm's job completion log, or the output of scontrol", f"use: {sacct.COMMAND}"),
    (
        r"\s*JOBID +PARTITION +NAME +USER +ST",
        "the output of squeue, without past jobs",
        f"use: {sacct.COMMAND}",
    ),
)
# A header with one of these and no id is sacct's, even if it could be read as plain CSV.
_ONLY_SACCTS = {"jobname", "elapsedraw", "alloccpus", "exitcode", "cputimeraw", "reqcpus", "alloctres"}
# More of sacct's column names. They help to find the header line, but plain CSV often has them too.
_ALSO_SACCTS = {"account", "cluster", "partition", "state", "start", "end", "user", "eligible", "nnodes"}


class NoHeader(InputError):
    """The file is in no format that we know, and has no header to say what it holds."""


def recognise(
    source: Source, format: str | None, columns: Sequence[str] | Mapping[str, str] | None
) -> tuple[str, Layout | None]:
    """The file's format, which is detected unless `format` is given, and its layout if it is a table."""
    by_shape = _by_shape(source)
    is_json = by_shape == "wfformat" or by_shape == "sacct"
    if format in ("swf", "wfformat", "pbs") or (format == "sacct" and is_json):
        by_shape = format
    elif format or (columns and not isinstance(columns, Mapping)):
        by_shape = None
    if by_shape and columns:
        raise InputError(f"`columns` is for tables, such as sacct's text and CSV; {by_shape} has its own")
    if by_shape:
        return by_shape, None
    if not format and not columns:
        _refuse_unread(source.top)
    layout = _layout(source.top, format, columns)
    if format or nextflow.is_trace(layout.names):
        return format or "nextflow", layout
    return "sacct" if _is_sacct(layout.names) else "csv", layout


def _by_shape(source: Source) -> str | None:
    """Detects the formats that have no header row."""
    for _, line in source.top:
        if _JSON.match(line):  # WfFormat 1.2 has "jobs" too, but within its "workflow"
            key = re.search(r'(?i)"(workflow|jobs)"\s*:', source.start)
            return "sacct" if key and key[1].lower() == "jobs" else "wfformat"
        if _SWF.match(line):
            return "swf"
        if pbs.RECORD.match(line):
            return "pbs"
    return None


def _refuse_unread(top: Lines) -> None:
    for pattern, name, advice in _UNREAD:
        if any(re.match(pattern, line) for _, line in top):
            raise InputError(f"is {name}, which chaos-sim does not read: {advice}")


def _is_known(name: str) -> bool:
    if (folded := fold(name))[:1].isdigit():
        return False
    is_saccts = folded in _ONLY_SACCTS or folded in _ALSO_SACCTS or role_of(name, job_log.ROLES)
    return bool(is_saccts or folded == "realtime" or role_of(name, plain.ROLES))


def _layout(top: Lines, format: str | None, columns: Sequence[str] | Mapping[str, str] | None) -> Layout:
    named = set(map(fold, filter(None, columns.values()))) if isinstance(columns, Mapping) else set()
    found = header.find(top, lambda name: fold(name) in named or _is_known(name))
    if columns and not isinstance(columns, Mapping):
        # `columns` may be one string, as for `sacct --format`.
        listed = columns if isinstance(columns, str) else ",".join(columns)
        return _given(top, found, [name.strip() for name in listed.split(",")])
    if layout := found or header.unknown(top):
        return layout
    raise NoHeader(_no_header(top, format))


def _given(top: Lines, found: Layout | None, columns: list[str]) -> Layout:
    """The layout for a list of `columns`. If the file has a header after all, the two must agree."""
    if found and [fold(name) for name in found.names if name] == [fold(name) for name in columns if name]:
        return found
    if found and sum(map(_is_known, found.names)) > 1:
        raise InputError(
            f"line {found.line} is a header, and differs from `columns`: leave `columns` out, "
            'or give it roles, as in columns = { duration = "wall" }'
        )
    return header.given(top, columns)


def _is_sacct(names: list[str]) -> bool:
    """Whether a header is sacct's. Names peculiar to sacct are counted against those of plain CSV."""
    saccts = {fold(name) for name in names if fold(name) in sacct.FIELDS and not re.search(r"\w[ _]\w", name)}
    plains = [role for name in names if fold(name) not in saccts and (role := role_of(name, plain.ROLES))]
    if "duration" in plains or "parents" in plains:
        return False
    if {"jobid", "jobidraw"} & set(map(fold, names)):
        # `JobID` counts for sacct even though plain CSV may have it too. sacct wins a tie.
        return sum(not role_of(name, plain.ROLES) for name in saccts) + ("jobid" in saccts) >= len(plains)
    return "id" not in plains and bool(saccts & _ONLY_SACCTS)


def _no_header(top: Lines, format: str | None) -> str:
    if not top:
        return "has no items to run"
    fixes = {
        "csv": 'add one that names a duration, or set columns = ["id", "duration", ...]',
        "sacct": 'for `sacct --noheader`, set columns = ["JobID", "Submit", "Elapsed", ...]',
    }
    number, line = top[0]
    found = f"has no header (line {number} is {shown(line.strip())})"
    if format in (None, "sacct") and re.match(r"[0-9][^|]*\|.*\b[A-Z_]{6,}\b", line):
        width = line.rstrip("|").count("|") + 1
        return f"looks like sacct output, but {found}: {fixes['sacct']}, naming all {width} as --format did"
    if format:
        return f"{found}: {fixes.get(format, fixes['csv'])}"
    return f"is not SWF or WfFormat, and as a table it {found}: {fixes['csv']}; {fixes['sacct']}"
