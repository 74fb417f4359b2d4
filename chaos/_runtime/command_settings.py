"""The settings for commands and drivers, which `program` and `workflow` share, and their sites."""

import contextlib
import itertools
import json
import os
import shlex
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from chaos import _code
from chaos._engine.plan import SiteSpec
from chaos._errors import unknown
from chaos._runtime.commands.command_set import SCHEDULERS, CommandSet, OwnCommand
from chaos._runtime.common_settings import WORDS_BY_NAME
from chaos._runtime.drivers.declarations import Source, declared_sites, module_source, read_declarations
from chaos._settings import ANY_TABLE, TEXT, Form, Key, Reading, Setting, Table, array, existing_file, plain


def _command(value: Any, key: Key, reading: Reading) -> str | OwnCommand | Source:
    text: str = TEXT.parse(value, key, reading)
    if text.endswith(".py"):
        return read_declarations(existing_file(text, key, reading))
    if ":" in text:
        if not callable(_code.load(text, key, reading)):
            raise ValueError(f"{text} is not a function")
        where, _, name = text.rpartition(":")
        if not where.endswith(".py"):
            return OwnCommand(name, where, None)
        path = existing_file(where, key, reading).absolute()
        return OwnCommand(name, str(path), os.fsdecode(path.read_bytes()))
    if text.lower() not in SCHEDULERS:
        raise ValueError(unknown("commands", text, [*SCHEDULERS, "file.py:function", "driver.py"]))
    return text.lower()


def _plain_data(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("expected a table")
    return json.loads(json.dumps(value, default=str))  # dates travel as text


def command_settings(*, commands: list[str]) -> tuple[Setting, ...]:
    """The shared settings, with `commands` as the default for the setting of that name."""
    form = Form('slurm | htcondor | "file.py:function" | "driver.py"', _command, TEXT.schema)
    return (
        Setting(
            "commands", array(form), commands, "the commands to simulate, and any drivers not named in `run`"
        ),
        Setting("aliases", WORDS_BY_NAME, {}, 'other names for commands, such as { "build-*.sh" = "build" }'),
        Setting(
            "settings",
            plain("table", _plain_data, ANY_TABLE.schema),
            {},
            "what a driver finds in chaos.program.settings",
        ),
    )


def drivers_in(line: str, folder: Path) -> list[Source]:
    """The drivers among the Python scripts and `-m` modules that a bash command line names."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words, sources = [], []
    with contextlib.suppress(ValueError):  # such as a lone quote in a here-document
        for word in lexer:
            words.append(word)
    for before, word in itertools.pairwise(["", *words]):
        if word.endswith(".py") and os.path.isfile(folder / word):
            sources.append(read_declarations(folder / word))
        elif before == "-m" and all(part.isidentifier() for part in word.split(".")):
            sources.append(module_source(word, folder))
    return [source for source in sources if source.calls]


def declare(
    settings: Table,
    reading: Reading,
    sources: Iterable[Source],
    *,
    runs_jobs: bool,
    own: Iterable[SiteSpec] = (),
) -> tuple[tuple[SiteSpec, ...], Mapping[str, str]]:
    """Returns all the sites of a run, and the metrics that its drivers declare.

    `own` has the sites of the kind itself, and `sources` the drivers that its commands name. As a side
    effect, the declarations of all drivers are stored in `settings["drivers"]`.
    """
    commands = CommandSet(settings, runs_jobs=runs_jobs)
    for pattern, name in commands.aliases.items():
        if name not in commands.names:
            reading.complain(("system", "aliases", pattern), f"{name!r} is not in system.commands")
    listed = [entry for entry in settings["commands"] or () if isinstance(entry, Source)]
    drivers = settings["drivers"] = reduce(Source.joined, (*sources, *listed), Source())
    sites = {site.name: site for site in (*own, *commands.sites())}
    reserved = {"command", "job", "node", *(site.name.partition(".")[0] for site in own)}
    # A driver's site may replace a site of the same name that is not reserved, such as `controller`.
    sites |= {site.name: site for site in declared_sites(drivers, reading, reserved)}
    return tuple(sites.values()), dict.fromkeys(drivers.metrics, "the driver's own")
