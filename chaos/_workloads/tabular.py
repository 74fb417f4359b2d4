"""Tables: finds the header, or takes the user's `columns`, and tells sacct output from plain CSV."""

from collections.abc import Sequence

from chaos._errors import InputError
from chaos._workloads import header, plain, sacct
from chaos._workloads.assemble import shown
from chaos._workloads.header import Layout, Lines, fold
from chaos._workloads.table import Workload


def read(text: str, top: Lines, format: str | None, columns: Sequence[str] | None) -> Workload:
    layout = header.find(top, lambda name: sacct.knows(name) or plain.meaning(name))
    if columns:
        listed = columns if isinstance(columns, str) else ",".join(columns)  # as after `sacct --format`
        layout = _named(top, layout, [name.strip() for name in listed.split(",")])
    if layout is None:
        raise InputError(_no_header(top, format))
    if format == "sacct" or (format is None and _is_sacct(layout.names)):
        if layout.delimiter == header.SPACES:  # a step leaves some of its cells blank
            layout = header.aligned(text, layout)
        return sacct.read(text, layout)
    return plain.read(text, layout)


def _named(top: Lines, found: Layout | None, columns: list[str]) -> Layout:
    """`columns` on a file that has a header after all must agree with it."""
    if found and [fold(name) for name in found.names if name] == [fold(name) for name in columns if name]:
        return found
    if found and sum(bool(sacct.knows(name) or plain.meaning(name)) for name in found.names) > 1:
        raise InputError(f"line {found.line} is a header, and differs from `columns`: leave `columns` out")
    return header.given(top, columns)


def _is_sacct(names: list[str]) -> bool:
    """CSV may have a job id too, but then it has a column that sacct never prints."""
    if any(plain.meaning(name) in ("duration", "parents") and not sacct.knows(name) for name in names):
        return False
    folded = set(map(fold, names))
    return bool(folded & {"jobid", "jobidraw"}) or (
        "id" not in folded and bool(folded & {"jobname", "elapsedraw", "alloccpus", "exitcode"})
    )


def _no_header(top: Lines, format: str | None) -> str:
    if not top:
        return "has no items to run"
    fixes = {
        "csv": 'add one that names a duration, or set columns = ["id", "duration", ...]',
        "sacct": 'for `sacct --noheader`, set columns = ["JobID", "Submit", "Elapsed", ...]',
    }
    found = f"has no header (line {top[0][0]} is {shown(top[0][1].strip())})"
    if format:
        return f"{found}: {fixes[format]}"
    return f"is not SWF or WfFormat, and as a table it {found}: {fixes['csv']}; {fixes['sacct']}"
