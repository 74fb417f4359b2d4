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
from chaos._engine.kind import with_defaults
from chaos._errors import unknown
from chaos._models import cluster
from chaos._program.command_set import FAMILIES, users_command
from chaos._program.declarations import Findings, scan
from chaos._schedulers.call import Command
from chaos._settings import (
    ANY_TABLE,
    POSITIVE_SPAN,
    SCALAR,
    SHARE,
    SWITCH,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    array,
    count,
    existing_file,
    plain,
)


class Target(NamedTuple):
    name: str  # a script's path, or a module's name
    is_module: bool
    folder: Path  # its imports and its files are found here
    findings: Findings


def module_target(module: str, folder: Path) -> Target:
    beside = folder.joinpath(*module.split("."))
    own = next((path for path in (beside.with_suffix(".py"), beside / "__main__.py") if path.is_file()), None)
    return Target(module, True, folder, scan(own) if own else Findings(imports=(module.partition(".")[0],)))


def _folder(value: Any, key: Key, reading: Reading) -> Path:
    path = existing_file(TEXT.parse(value, key, reading), key, reading)
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    return path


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
    return Target(str(path), False, path.parent, scan(path))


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


def _word(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, dict | list) or "\0" in text:
        raise ValueError("expected text or a number")
    return text


def _words_by_name(value: Any, key: Key, reading: Reading) -> dict[str, str]:
    return {
        name: reading.value(_WORD, word, (*key, name))
        for name, word in ANY_TABLE.parse(value, key, reading).items()
    }


def _allowance(value: Any) -> str:
    name, *options = _word(value).split() or [""]
    if not PurePath(name).name or not all(re.fullmatch(r"--?\w[\w-]*=?", option) for option in options):
        raise ValueError(
            f'expected a command, "git", or one with options to ignore, "sbatch --bb=", not {value!r}'
        )
    return _word(value)


def _place(value: Any) -> tuple[str, int | None]:
    text = _word(value).strip()
    if "://" in text or not text:
        raise ValueError(f'expected "host", "host:port" or the path of a socket, not {value!r}')
    found = re.fullmatch(r"(?:\[(.*)\]|([^:/]*))(?::([0-9]{1,5}))?", text)
    return (found[1] or found[2], int(found[3]) if found[3] else None) if found else (text, None)


def _pattern(value: Any) -> str:
    path = PurePath(_word(value))
    if (
        path.is_absolute()
        or ".." in path.parts
        or not path.parts
        or any("**" in part != "**" for part in path.parts)
    ):
        raise ValueError(
            f'expected a name or pattern inside the program\'s folder, such as "jobs/*.sh", not {value!r}'
        )
    return str(path)


def _plain_data(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("expected a table")
    return json.loads(json.dumps(value, default=str))  # dates travel as text


def _log(value: Any, key: Key, reading: Reading) -> Path:
    path = (reading.folder_of(key) / _word(value)).absolute()
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write {path}")
    return path


_WORD = plain("text", _word, SCALAR.schema)
_WORDS_BY_NAME = Form(
    "table of text", _words_by_name, {"type": "object", "additionalProperties": SCALAR.schema}
)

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
        Form("folder", _folder, TEXT.schema),
        None,
        "where a module's imports and files are found; by default beside the scenario",
    ),
    Setting("args", array(_WORD), [], "its arguments"),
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
    Setting("env", _WORDS_BY_NAME, {}, "environment variables to set"),
    Setting(
        "files",
        array(plain("pattern", _pattern, TEXT.schema)),
        None,
        "what to copy from its folder to the one it runs in; by default the files of up to 1 MiB",
    ),
    Setting(
        "commands",
        array(Form('slurm | htcondor | "file.py:function"', _commands, TEXT.schema)),
        [],
        "the commands to simulate",
    ),
    Setting("aliases", _WORDS_BY_NAME, {}, 'other names for them, such as { "build-*.sh" = "build" }'),
    Setting(
        "allow",
        array(plain("text", _allowance, TEXT.schema)),
        [],
        "real commands to run, and options to ignore",
    ),
    Setting("network", array(plain("host[:port]", _place, TEXT.schema)), [], "where it may really connect"),
    Setting("command_time", POSITIVE_SPAN, "100ms", "the virtual time that each command takes"),
    Setting("watchdog", POSITIVE_SPAN, "10s", "processor time without a wait, after which it counts as hung"),
    Setting("stop_at", POSITIVE_SPAN, None, "for a daemon: a program still running then has completed"),
    Setting("twice", SWITCH, False, "run each seed twice, and show the first event that differs"),
    Setting("log", Form("file", _log, TEXT.schema), None, "a file to append the program's output to"),
    Setting("nodes", count(1, 10_000), 16, "in the cluster"),
    Setting("cores", count(1, 10_000), 32, "in a node"),
    *with_defaults(cluster.SETTINGS, without=("processors", "node_size")),
    Setting(
        "pilot_load", SHARE, None, "makes HTCondor jobs pilots: each joins the pool, with this share busy"
    ),
)
