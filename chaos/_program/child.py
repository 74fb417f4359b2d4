"""The program's process, from outside: its scratch folder, its environment, and the pipes to it."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chaos._errors import HarnessError
from chaos._program.real_commands import escape
from chaos._signals import Keeper

_BOOT = Path(__file__).with_name("guest") / "boot.py"
_SMALL_BYTES = 2**20
_NOT_INHERITED = ("SBATCH_", "SACCT_", "SQUEUE_", "SINFO_", "SLURM_", "PYTHONOPTIMIZE", "PYTHONINSPECT")
_FEWEST_TICKS_A_SECOND = 1  # of a hundred; a process that uses less is blocked
_PATIENCE_S = 10  # for an interpreter to start, however short the watchdog's time is


def files_to_copy(home: Path, patterns: Sequence[str] | None) -> list[Path]:
    """What `system.files` names, folders included; without it, the small files beside the program."""
    if patterns is not None:
        return [path for pattern in patterns for path in home.glob(pattern)]
    small = []
    for path in home.iterdir():
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size <= _SMALL_BYTES and os.access(path, os.R_OK):
                small.append(path)
    return small


class Scratch:
    """A run's own folder. The program works in `work`, so what it writes there never meets another run."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.work, self.bin, self.tmp = root / "work", root / "bin", root / "tmp"
        self.output, self.stack, self.escapes = root / "output", root / "stack", root / "escapes"
        for folder in (self.work, self.bin, self.tmp):
            folder.mkdir()

    def copy_in(self, home: Path, patterns: Sequence[str] | None) -> None:
        for path in files_to_copy(home, patterns):
            target = self.work / path.relative_to(home)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copytree(path, target, dirs_exist_ok=True) if path.is_dir() else shutil.copy(path, target)

    def add_decoys(self, names: Iterable[str]) -> None:
        """Scripts first on the PATH: `which` finds them, and a real child that runs one is found out."""
        for name in names:
            script = f"#!/bin/sh\necho {shlex.quote(name)} >> {shlex.quote(str(self.escapes))}\nexit 127\n"
            (self.bin / name).write_text(script)
            (self.bin / name).chmod(0o755)

    def check_decoys(self) -> None:
        if self.escapes.exists():
            raise escape(self.escapes.read_text().partition("\n")[0])

    def last_words(self, count: int = 80) -> str:
        """The last lines that it printed."""
        with self.output.open("rb") as file:
            file.seek(max(self.output.stat().st_size - 300 * count, 0))
            lines = [line for line in file.read().decode("utf-8", "replace").splitlines() if line.strip()]
        return "\n".join(lines[-count:])

    def last_output(self) -> str:
        """A few of them, set off as a quotation."""
        return textwrap.indent(self.last_words(6), "  | ")

    def threads(self) -> list[str]:
        """The stacks that the watchdog wrote, outermost frame first, and the main thread's first."""
        blocks = self.stack.read_text(errors="replace").strip().split("\n\n") if self.stack.exists() else []
        stacks = []
        for block in reversed(blocks):
            frames = re.findall(r'File "(?!<frozen)(.*)", line (\d+) in (.*)', block)
            theirs = [frame for frame in frames if not frame[0].startswith(str(_BOOT.parent))]
            stacks.append("\n".join(f"  {file}:{line} in {name}" for file, line, name in reversed(theirs)))
        return stacks


class Child:
    """The running program, and the messages to and from it."""

    def __init__(
        self, python: Sequence[str], env: Mapping[str, str], scratch: Scratch, seed: int, stall_s: float
    ) -> None:
        self.stalled = False
        self._stall_s = stall_s
        self._buffer = b""
        self._heard = False
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        env = inherited | {"TZ": "UTC", "TMPDIR": str(scratch.tmp), "PYTHONUNBUFFERED": "1"} | dict(env)
        env |= {
            "PWD": str(scratch.work),
            "PYTHONHASHSEED": str(seed % 2**32),
            "PATH": f"{scratch.bin}{os.pathsep}{env.get('PATH', os.defpath)}",
        }
        (their_read, self._write_fd), (self._read_fd, their_write) = os.pipe(), os.pipe()
        try:
            with scratch.output.open("ab") as output:
                self._process = subprocess.Popen(
                    [*python, str(_BOOT), str(their_read), str(their_write)],
                    cwd=scratch.work,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=(their_read, their_write),
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            self._close_pipes()
            raise HarnessError(f"system.python: cannot start {python[0]}: {error}") from None
        finally:
            os.close(their_read)
            os.close(their_write)
        self._keeper = Keeper(-self._process.pid, scratch.root)

    def send(self, message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._write_fd, data) :]

    def receive(self) -> list[Any] | None:
        """The next message, or None once the process has ended."""
        while b"\n" not in (buffered := self._buffer.lstrip(b"\n")):
            chunk = self._read()
            if not chunk:
                return None
            self._buffer = buffered + chunk
        line, _, self._buffer = buffered.partition(b"\n")
        message: list[Any] = json.loads(line)
        return message

    def _read(self) -> bytes:
        deadline = time.monotonic() + (self._stall_s if self._heard else max(self._stall_s, _PATIENCE_S))
        ticks: int | None = None  # its processor time, when it first kept us waiting
        watch = select.poll()
        watch.register(self._read_fd, select.POLLIN)
        while not watch.poll(100):
            if self._process.poll() is not None:  # a process that it forked may hold the pipe open
                return b""
            ticks = self._processor_ticks() if ticks is None else ticks
            if time.monotonic() > deadline:
                if self._processor_ticks() - ticks < _FEWEST_TICKS_A_SECOND * self._stall_s:
                    self._interrupt()
                    return b""
                # It is not blocked, only slow on a busy machine. Its own watchdog will end a spin.
                deadline, ticks = time.monotonic() + self._stall_s, None
        self._heard = True
        return os.read(self._read_fd, 2**16)

    def _processor_ticks(self) -> int:
        """0 where the system does not tell."""
        try:
            fields = Path(f"/proc/{self._process.pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return 0
        return int(fields[11]) + int(fields[12])

    def _interrupt(self) -> None:
        """Have it write its stacks and die, as its own watchdog would."""
        self.stalled = True
        self._process.send_signal(signal.SIGPROF)

    def exit_code(self) -> int:
        try:
            return self._process.wait(self._stall_s)
        except subprocess.TimeoutExpired:
            self.stalled = True
            return -signal.SIGKILL

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._keeper.dismiss()
        self._close_pipes()

    def _close_pipes(self) -> None:
        os.close(self._read_fd)
        os.close(self._write_fd)
