"""The files that `sweep` and `explore` write. One that cannot be written does not cost the others."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from chaos._cli import common
from chaos._cli.reports import write_html
from chaos._errors import HarnessError
from chaos._output import whole_file
from chaos._report import tables


def deliver(
    results: msgspec.Struct,
    json_path: Path | None,
    html_path: Path | None,
    write_more: Callable[[], None] | None = None,
    problems: Iterable[str] = (),
) -> None:
    """Drawing comes last. Raises HarnessError with all that went wrong, `problems` included."""

    def write_json() -> None:
        if common.is_stdout(json_path):
            common.echo([tables.json_text(results).rstrip()])
        elif json_path:
            with whole_file(json_path) as file:
                file.write(tables.json_text(results))

    problems = list(problems)
    for write in (write_json, write_more, html_path and (lambda: write_html(results, html_path))):
        try:
            if write:
                write()
        except HarnessError as error:
            problems.append(str(error))
    if problems:
        raise HarnessError("\n".join(problems))
