"""The reports that are written after the verdict and the JSON are out, so that they cannot lose either."""

from pathlib import Path

import msgspec

from chaos._errors import HarnessError
from chaos._output import whole_file


def write_html(result: msgspec.Struct, path: Path, may_run_code: bool = True) -> None:
    """For the result of `run`, `sweep` or `explore`. Raises HarnessError if the page cannot be made."""
    try:
        from chaos._report.html import page

        text = page(result, may_run_code)
    except Exception as error:
        raise HarnessError(
            f"{path}: the report could not be drawn, but the verdict stands: {type(error).__name__}: {error}"
        ) from error
    with whole_file(path) as file:
        file.write(text)
