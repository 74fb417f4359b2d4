"""Fingerprints the files and environment that a run of real code used, to detect later changes."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable
from typing import Literal, NamedTuple

# How a run used a path: it found something there, it found nothing, or it listed the folder.
Use = Literal["found", "absent", "listed"]
# The prefix of the scratch folders that hold runs' private files. It must match _core/supervisor/fs/layer.h.
LAYER_PREFIX = "chaos-sim-layer-"
_ABSENT, _UNKNOWN = "absent", "changed during the run"
# Environment variables that a shell, a terminal or a login sets anew each time, and that are therefore
# ignored. So are those of a real Slurm job, which a run never sees.
_VOLATILE = re.compile(
    r"_|SHLVL|PWD|OLDPWD|TERM|COLORTERM|COLUMNS|LINES|DISPLAY|WINDOW|WINDOWID|STY|GPG_TTY|XAUTHORITY|KRB5CCNAME"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|SESSION_MANAGER|SECURITYSESSIONID|MAKEFLAGS|MAKELEVEL|MFLAGS"
    r"|(SSH|TERM|TMUX|XDG|DBUS|WAYLAND|GNOME_TERMINAL|KONSOLE|KITTY|ALACRITTY|WEZTERM|ITERM|WT|VSCODE|ZELLIJ"
    r"|STARSHIP|ATUIN|DESKTOP_STARTUP|MAKE|PYTEST|SLURM)(_\w+)?"
)


class Input(NamedTuple):
    """A real path that a run has used, and what was there."""

    path: str
    is_listed: bool  # the run listed this folder, so the fingerprint is of the names in it
    fingerprint: str

    def has_changed(self) -> bool:
        return self.fingerprint != _fingerprint(self.path, self.is_listed)[0]


def inputs_of(uses: Iterable[tuple[Use, str]], began_ns: int) -> frozenset[Input]:
    """Fingerprints the paths that a run used. Call it just after the run, which began at `began_ns`.

    A file that has changed since the run began gets a fingerprint that will never match.
    """
    inputs = set()
    for use, path in uses:
        fingerprint, changed_ns = _fingerprint(path, use == "listed")
        is_as_seen = changed_ns < began_ns and (fingerprint == _ABSENT) == (use == "absent")
        inputs.add(Input(path, use == "listed", fingerprint if is_as_seen else _UNKNOWN))
    return frozenset(inputs)


def _fingerprint(path: str, is_listed: bool) -> tuple[str, int]:
    """A fingerprint of the path, made from its metadata or its listing but never its contents, and its ctime.

    The ctime is in nanoseconds, and is 0 unless the path is a regular file or a symbolic link.
    """
    try:
        if is_listed:
            names = sorted(name for name in os.listdir(path) if not name.startswith(LAYER_PREFIX))
            return _hash(names), 0
        status = os.lstat(path)
    except OSError:
        return _ABSENT, 0
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        return f"{status.st_mode:o}", 0
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", status.st_ctime_ns


def of_environment() -> str:
    return _hash(sorted(pair for pair in os.environ.items() if not _VOLATILE.fullmatch(pair[0])))


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
