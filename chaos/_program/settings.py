"""Declares and parses the keys of [system] for `kind = "program"`."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path, PurePath
from stat import S_ISREG
from typing import Any, NamedTuple

from chaos._runtime.command_settings import command_settings
from chaos._runtime.common_settings import (
    ENV,
    FILES,
    FOLDER,
    LOG,
    NETWORK,
    STOP_AT,
    TWICE,
    WORD,
    WRITABLE,
    word_text,
)
from chaos._runtime.drivers.declarations import Source, module_source, read_declarations
from chaos._schedulers import configuration
from chaos._settings import (
    POSITIVE_SPAN,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    array,
    existing_file,
    mode_of,
    plain,
)


class Target(NamedTuple):
    """The script or module that `system.run` names."""

    name: str  # a script's path, or a module's name
    is_module: bool
    folder: Path  # its imports and its files are found here
    source: Source  # its imports and its `chaos.program` declarations, found without running it


def module_target(module: str, folder: Path) -> Target:
    return Target(module, True, folder, module_source(module, folder))


def _target(value: Any, key: Key, reading: Reading) -> Target:
    text = word_text(TEXT.parse(value, key, reading)).strip()
    module, folder = text.removeprefix("-m ").strip(), reading.folder_of(key).absolute()
    if (
        re.fullmatch(r"\w+(\.\w+)*", module)
        and not module.endswith(".py")
        and not S_ISREG(mode_of(folder / text))
    ):
        return module_target(module, folder)
    if " " in text and not os.path.exists(folder / text):
        raise ValueError(f"there is no file {folder / text}; a program's arguments go in system.args")
    path = existing_file(text, key, reading)
    if path.suffix in (".sh", ".bash", ".sbatch", ".slurm"):
        raise ValueError(f'{path.name} is a shell script, and needs kind = "workflow"')
    return Target(str(path.absolute()), False, path.parent, read_declarations(path))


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
    # Python's -I and -E ignore PYTHONHASHSEED, and -i, -c and -m change what is run. One of them may come
    # after other one-letter flags in the same word.
    if flag := next((word for word in words[1:] if re.match(r"-[bBdOPqRsSuv]*[IEicm]", word)), None):
        raise ValueError(f"{flag} cannot be used: the hash seed must be set, and system.run says what to run")
    return (os.path.abspath(found), *words[1:])


def _allowance(value: Any) -> str:
    """Parses an entry of `allow`: a real command to permit, or a simulated one with options to ignore."""
    name, *options = word_text(value).split() or [""]
    if not PurePath(name).name or not all(re.fullmatch(r"--?\w[\w-]*=?", option) for option in options):
        raise ValueError(
            f'expected a command, "git", or one with options to ignore, "sbatch --bb=", not {value!r}'
        )
    return word_text(value)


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
    Setting("args", array(WORD), [], "the program's arguments"),
    Setting(
        "python",
        Form("interpreter, with flags", _python, array(TEXT, 1).schema),
        None,
        'another environment\'s interpreter, such as "old/bin/python -O"; by default this one',
    ),
    ENV,
    FILES,
    WRITABLE,
    *command_settings(commands=[]),
    Setting(
        "allow",
        array(plain("text", _allowance, TEXT.schema)),
        [],
        'real commands to run, such as "git", and options for simulated ones to ignore: "sbatch --bb="',
    ),
    NETWORK,
    Setting("command_time", POSITIVE_SPAN, "100ms", "the virtual time that each command takes"),
    Setting("watchdog", POSITIVE_SPAN, "10s", "processor time without a wait, after which it counts as hung"),
    STOP_AT,
    TWICE,
    LOG,
    *configuration.settings(like_slurm=False),
)
