"""The forms and settings that the kinds which start real processes have in common."""

import os
import re
from pathlib import Path, PurePath
from typing import Any

from chaos._secrets import resolved
from chaos._settings import (
    ANY_TABLE,
    POSITIVE_SPAN,
    SCALAR,
    SWITCH,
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


def _folder(value: Any, key: Key, reading: Reading) -> Path:
    path = existing_file(TEXT.parse(value, key, reading), key, reading)
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    return path


def word_text(value: Any) -> str:
    """A scalar setting as text for a process, such as an argument or the value of a variable."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, dict | list) or "\0" in text:
        raise ValueError("expected text or a number")
    return resolved(text)


def _words_by_name(value: Any, key: Key, reading: Reading) -> dict[str, str]:
    return {
        name: reading.value(WORD, word, (*key, name))
        for name, word in ANY_TABLE.parse(value, key, reading).items()
    }


def _place(value: Any) -> tuple[str, int | None]:
    """Parses an entry of `network` into a host, or the path of a socket, and an optional port."""
    text = word_text(value).strip()
    if "://" in text or not text:
        raise ValueError(f'expected "host", "host:port" or the path of a socket, not {value!r}')
    found = re.fullmatch(r"(?:\[(.*)\]|([^:/]*))(?::([0-9]{1,5}))?", text)
    return (found[1] or found[2], int(found[3]) if found[3] else None) if found else (text, None)


def _pattern(value: Any) -> str:
    path = PurePath(word_text(value))
    if (
        path.is_absolute()
        or ".." in path.parts
        or not path.parts
        or any("**" in part != "**" for part in path.parts)  # "**" must be a whole part
    ):
        raise ValueError(
            f'expected a name or pattern inside the program\'s folder, such as "jobs/*.sh", not {value!r}'
        )
    return str(path)


def _writable(value: Any, key: Key, reading: Reading) -> Path:
    typed = TEXT.parse(value, key, reading)
    text = os.path.expandvars(os.path.expanduser(typed))
    # If $X were empty, "$X" would make the whole folder writable, and "$X/cache" would become "/cache".
    is_empty = not text.strip() or not all(map(os.environ.get, re.findall(r"\$\{?(\w+)", typed)))
    if is_empty or "$" in text or "\0" in text:
        raise ValueError(f"{value!r} is no path, or names a variable that is empty or not set")
    path = Path(reading.folder_of(key), text).absolute()
    if not os.path.isabs(text):
        reading.written[key] = path  # so that a stored result replays with the same path from any folder
    return path


def _log(value: Any, key: Key, reading: Reading) -> Path:
    path = (reading.folder_of(key) / word_text(value)).absolute()
    if path.is_dir() or not os.access(path if mode_of(path) else path.parent, os.W_OK):
        raise ValueError(f"cannot write {path}")
    return path


def _line(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError('expected a line for bash, such as "python flow.py"')
    return word_text(value).replace("\r\n", "\n")


LINE = plain("line for bash", _line, TEXT.schema)
WORD = plain("text", word_text, SCALAR.schema)
WORDS_BY_NAME = Form(
    "table of text", _words_by_name, {"type": "object", "additionalProperties": SCALAR.schema}
)
FOLDER = Form("folder", _folder, TEXT.schema)
PATTERNS = array(plain("pattern", _pattern, TEXT.schema))

FILES = Setting("files", PATTERNS, None, "the files in its folder that a run sees; by default all")
WRITABLE = Setting(
    "writable",
    array(Form("path", _writable, TEXT.schema)),
    [],
    "paths where a run's changes reach the real disk, such as a cache",
)
ENV = Setting("env", WORDS_BY_NAME, {}, "environment variables to set")
NETWORK = Setting(
    "network", array(plain("host[:port]", _place, TEXT.schema)), [], "outside addresses that a run may reach"
)
STOP_AT = Setting("stop_at", POSITIVE_SPAN, None, "for a daemon: a program still running then has completed")
TWICE = Setting("twice", SWITCH, False, "run each seed twice, and show the first event that differs")
LOG = Setting("log", Form("file", _log, TEXT.schema), None, "a file to append the program's output to")
