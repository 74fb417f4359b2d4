"""Shell completion of arguments. No scenario is loaded, so none of the user's code runs."""

import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import click

from chaos._errors import InputError
from chaos._scenario.document import read_document
from chaos._scenario.find import bundled, locate

Completer = Callable[[click.Context, click.Parameter, str], list[Any]]


def names(more: Callable[[], Iterable[str]] = tuple, with_files: bool = True) -> Completer:
    """Makes a completer that offers the bundled scenarios, the words that `more` returns, and paths."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        found = [
            name for name in dict.fromkeys([*more(), *bundled(everything=True)]) if name.startswith(typed)
        ]
        if not with_files:
            return found
        # The shell's own completion of files is better, but cannot be mixed with other words.
        paths = (
            path
            for path in glob.glob(f"{glob.escape(typed)}*")
            if path.endswith(".toml") or os.path.isdir(path)
        )
        return [*found, *paths] if found else [CompletionItem(typed, type="file")]

    return complete


def variants(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Completes a variant's name, from the scenario files that are already on the command line."""
    found: list[str] = []
    # After an unfinished option, click leaves the arguments unparsed in `context.args`.
    for reference in filter(
        None, [context.params.get("reference"), *(context.params.get("references") or ()), *context.args]
    ):
        with suppress(InputError):
            written = read_document(locate(reference), reference).get("variants")
            found += written if isinstance(written, dict) else ()
    return [name for name in dict.fromkeys(found) if name.startswith(typed)]
