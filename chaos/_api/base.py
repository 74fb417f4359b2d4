"""The base classes of the Python API's results, which print as the command line does and save reports."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import click

from chaos._api.notebook import preformatted
from chaos._campaign.executing.campaign import Place
from chaos._campaign.search_results import Stored
from chaos._errors import InputError
from chaos._output import check_writable
from chaos._report import files

Writers = Mapping[str, Callable[[Path], object]]  # by suffix


class Shown:
    """The base of all results. `print` gives the matching subcommand's output, and `save` its files."""

    def _lines(self) -> Iterable[str]:
        raise NotImplementedError

    def _writers(self) -> Writers:
        raise NotImplementedError

    def save(self, path: Place) -> None:
        """Writes a file, whole or not at all, in the format that its suffix names."""
        path, writers = Path(path).expanduser(), self._writers()
        if path.suffix.lower() not in writers:
            raise InputError(f"{path}: the suffix gives the format, and must be one of {', '.join(writers)}")
        check_writable(path)
        writers[path.suffix.lower()](path)

    def __str__(self) -> str:
        return click.unstyle("\n".join(self._lines())).strip("\n")

    def _repr_html_(self) -> str:
        return preformatted(str(self))


class Judged(Shown):
    """A result with a verdict. It is truthy only if the verdict is "pass", so that `assert` can test it."""

    def __init__(self, results: Stored) -> None:
        self._stored = results
        self.verdict: str = results.verdict

    def _writers(self) -> Writers:
        return {
            ".html": lambda path: files.write_html(self._stored, path),
            ".json": lambda path: files.write_json(self._stored, path),
            ".xml": lambda path: files.write_junit(self._stored, path),
            ".md": lambda path: files.write_markdown(self._stored, path),
        }

    def __bool__(self) -> bool:
        return self.verdict == "pass"
