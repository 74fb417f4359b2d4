"""Fingerprints the files and environment that a run of real code used, to detect later changes."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

# How a run used a path: it found something there, it found nothing, or it listed the folder.
Use = Literal["found", "absent", "listed"]
# A use of a path, with the mode, size, mtime and ctime that the run found there.
Look = tuple[Use, str, tuple[int, int, int, int]]
# The prefix of the scratch folders that hold runs' private files. It must match _core/supervisor/fs/layer.h.
LAYER_PREFIX = "chaos-sim-layer-"
_ABSENT = "absent"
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
    fingerprint: str  # made from its metadata or its listing, and never from its contents

    def has_changed(self) -> bool:
        try:
            if self.is_listed:
                return self.fingerprint != _of_listing(self.path)
            now = os.lstat(self.path)
        except OSError:
            return self.fingerprint != _ABSENT
        return self.fingerprint != _of_status(now.st_mode, now.st_size, now.st_mtime_ns, now.st_ctime_ns)


def inputs_of(looks: Iterable[Look]) -> frozenset[Input]:
    """Fingerprints the paths that a run used. Call it just after the run, since it lists folders again."""
    inputs = []
    for use, path, status in looks:
        if use != "listed":
            inputs.append(Input(path, False, _of_status(*status) if use == "found" else _ABSENT))
            continue
        with suppress(OSError):  # the folder has gone, which its own input shows
            inputs.append(Input(path, True, _of_listing(path)))
    return frozenset(inputs)


def _of_status(mode: int, size: int, mtime_ns: int, ctime_ns: int) -> str:
    return f"{size} {mtime_ns} {ctime_ns}" if stat.S_ISREG(mode) or stat.S_ISLNK(mode) else f"{mode:o}"


def _of_listing(folder: str) -> str:
    return _hash(sorted(name for name in os.listdir(folder) if not name.startswith(LAYER_PREFIX)))


def of_environment() -> str:
    return _hash(sorted(pair for pair in os.environ.items() if not _VOLATILE.fullmatch(pair[0])))


def _hash(value: object) -> str:
    import hashlib  # it loads OpenSSL, which a model's run does not need

    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
