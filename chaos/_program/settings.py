"""The [system] table of a program."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from chaos import _code
from chaos._errors import unknown
from chaos._hosting.settings import (
    ENV,
    FOLDER,
    LOG,
    NETWORK,
    PATTERNS,
    STOP_AT,
    TWICE,
    WORD,
    WORDS_BY_NAME,
    word_text,
)
from chaos._program.command_set import FAMILIES, users_command
from chaos._program.declarations import Findings, read_declarations
from chaos._schedulers import configuration
from chaos._schedulers.call import Command
from chaos._settings import (
    ANY_TABLE,
    POSITIVE_SPAN,
    SHARE,
    SPAN,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    array,
    existing_file,
    plain,
)


class Target(NamedTuple):
    """What `system.run` names."""

    name: str  # a script's path, or a module's name
    is_module: bool
    folder: Path  # its imports and its files are found here
    findings: Findings


def module_target(module: str, folder: Path) -> Target:
    beside = folder.joinpath(*module.split("."))
    own = next((path for path in (beside.with_suffix(".py"), beside / "__main__.py") if path.is_file()), None)
    return Target(
        module, True, folder, read_declarations(own) if own else Findings(imports=(module.partition(".")[0],))
    )


def _target(value: Any, key: Key, reading: Reading) -> Target:
    text = TEXT.parse(value, key, reading).strip()
    module, folder = text.removeprefix("-m ").strip(), reading.folder_of(key).absolute()
    if re.fullmatch(r"\w+(\.\w+)*", module) and not module.endswith(".py") and not (folder / text).is_file():
        return module_target(module, folder)
    if " " in text and not os.path.exists(folder / text):
        raise ValueError(f"there is no file {folder / text}; a program's arguments go in system.args")
    path = existing_file(text, key, reading)
    if path.suffix in (".sh", ".bash", ".sbatch", ".slurm"):
        raise ValueError(f"{path.name} is a shell script, and only Python programs run on virtual time")
    return Target(str(path), False, path.parent, read_declarations(path))


def _python(value: Any, key: Key, reading: Reading) -> tuple[str, ...]:
    if isinstance(value, str):
        path, *flags = re.split(r"\s+(?=-)", value.strip())
        words = [path, *(word for flag in flags for word in shlex.split(flag))]
    else:
        words, key = list(array(TEXT, 1).parse(value, key, reading) or [sys.executable]), (*key, 0)
    if words[0].startswith("-"):
        words.insert(0, sys.executable)
    elif os.sep in words[0]:
        words[0] = str(existing_file(words[0], key, reading))
    if not (found := shutil.which(words[0])):
        raise ValueError(
            f"{words[0]!r} is not a program that can be run; name an interpreter, such as .venv/bin/python"
        )
    if flag := next((word for word in words[1:] if re.match(r"-[bBdOPqRsSuv]*[IEicm]", word)), None):
        raise ValueError(f"{flag} cannot be used: the hash seed must be set, and system.run says what to run")
    return (os.path.abspath(found), *words[1:])


def _commands(value: Any, key: Key, reading: Reading) -> dict[str, Command]:
    text = TEXT.parse(value, key, reading)
    if ":" in text:
        function = _code.load(text, key, reading)
        if not callable(function):
            raise ValueError(f"{text} is not a function")
        return {text.rpartition(":")[2]: users_command(function)}
    if text.lower() not in FAMILIES:
        raise ValueError(unknown("commands", text, [*FAMILIES, "file.py:function"]))
    return FAMILIES[text.lower()]


def _allowance(value: Any) -> str:
    name, *options = word_text(value).split() or [""]
    if not PurePath(name).name or not all(re.fullmatch(r"--?\w[\w-]*=?", option) for option in options):
        raise ValueError(
            f'expected a command, "git", or one with options to ignore, "sbatch --bb=", not {value!r}'
        )
    return word_text(value)


def _plain_data(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("expected a table")
    return json.loads(json.dumps(value, default=str))  # dates travel as text


SETTINGS = (
    Setting(
        "run",
        Form("file or module", _target, TEXT.schema),
        None,
        "the script or module to run",
        required=True,
    ),
    Setting(
        "folder",
        FOLDER,
        None,
        "where a module's imports and files are found; by default beside the scenario",
    ),
    Setting("args", array(WORD), [], "its arguments"),
    Setting(
        "python",
        Form("interpreter, with flags", _python, array(TEXT, 1).schema),
        None,
        'another environment\'s interpreter, such as "old/bin/python -O"; by default this one',
    ),
    Setting(
        "settings",
        plain("table", _plain_data, ANY_TABLE.schema),
        {},
        "what a driver finds in chaos.program.settings",
    ),
    ENV,
    Setting(
        "files",
        PATTERNS,
        None,
        "what to copy from its folder to the one it runs in; by default the files of up to 1 MiB",
    ),
    Setting(
        "commands",
        array(Form('slurm | htcondor | "file.py:function"', _commands, TEXT.schema)),
        [],
        "the commands to simulate",
    ),
    Setting("aliases", WORDS_BY_NAME, {}, 'other names for them, such as { "build-*.sh" = "build" }'),
    Setting(
        "allow",
        array(plain("text", _allowance, TEXT.schema)),
        [],
        "real commands to run, and options to ignore",
    ),
    NETWORK,
    Setting("command_time", POSITIVE_SPAN, "100ms", "the virtual time that each command takes"),
    Setting("watchdog", POSITIVE_SPAN, "10s", "processor time without a wait, after which it counts as hung"),
    STOP_AT,
    TWICE,
    LOG,
    *configuration.settings(like_slurm=False),
    Setting("retirement", SPAN, "10m", "how long HTCondor's jobs may go on after a graceful drain"),
    Setting(
        "pilot_load", SHARE, None, "makes HTCondor jobs pilots: each joins the pool, with this share busy"
    ),
)
