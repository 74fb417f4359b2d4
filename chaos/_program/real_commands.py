"""Runs the real commands that a scenario allows, and keeps them from the real scheduler."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from chaos._errors import HarnessError
from chaos._schedulers.call import Call, Reply
from chaos._signals import Keeper

_WATCH = Path(__file__).with_name("exec_watch.py")
# These start no other program, so they need no watching.
_INERT = frozenset(
    (
        *("basename", "cat", "chmod", "cp", "cut", "date", "df", "dirname", "echo", "grep", "head"),
        *("hostname", "id", "ldconfig", "ln", "ls", "mkdir", "mv", "printf", "pwd", "rm", "tail", "tee"),
        *("test", "touch", "tr", "uname", "uniq", "wc", "which", "whoami"),
    )
)
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")


def run_real(call: Call, forbidden: Collection[str], patience_s: float, is_merged: bool = False) -> Reply:
    """It runs to its end at one instant of virtual time."""
    found = shutil.which(call.path, path=call.env.get("PATH", os.defpath)) or ""
    try:
        if os.path.basename(found) in _INERT and os.path.dirname(found) in _SYSTEM_FOLDERS:
            with _ran([call.path, *call.args], call, (), patience_s, is_merged) as reply:
                return reply
        return _run_watched(call, forbidden, patience_s, is_merged)
    except (OSError, ValueError) as error:
        return Reply(code=127, error=f"{call.path}: {error}\n")


def _run_watched(call: Call, forbidden: Collection[str], patience_s: float, is_merged: bool) -> Reply:
    ours, theirs = os.pipe()
    with open(ours, "rb", buffering=0) as report:
        watch = [sys.executable, "-I", "-S", str(_WATCH), str(theirs), "/".join(sorted(forbidden))]
        with _ran([*watch, call.path, *call.args], call, (theirs,), patience_s, is_merged) as reply:
            if not select.select([report], [], [], patience_s)[0]:
                raise _too_slow(call, patience_s)
            lines = os.fsdecode(report.read(2**16) or b"").splitlines()
    news = {word: rest for word, _, rest in (line.partition(" ") for line in lines)}
    if "forbidden" in news:
        raise escape(news["forbidden"])
    if "untraced" in news or "exit" not in news:
        raise HarnessError(
            f"the real {call.name} was not run: without ptrace, which this machine does not offer, nothing "
            "could keep it from a real scheduler; simulate it with a function in system.commands"
        )
    return Reply(reply.parts, int(news["exit"]), reply.error)


@contextlib.contextmanager
def _ran(
    argv: Sequence[str], call: Call, given_fds: Sequence[int], patience_s: float, is_merged: bool
) -> Iterator[Reply]:
    """Gives what it printed, once its output has closed. What is left of it is killed after the block."""
    try:
        process = subprocess.Popen(
            argv,
            cwd=call.cwd,
            env=call.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if is_merged else subprocess.PIPE,
            pass_fds=given_fds,
            start_new_session=True,
        )
    finally:
        for fd in given_fds:
            os.close(fd)
    with process:
        keeper = Keeper(-process.pid)
        try:
            streams = process.communicate(call.stdin.encode("utf-8", "surrogateescape"), patience_s)
            out, err = ((stream or b"").decode("utf-8", "surrogateescape") for stream in streams)
            yield Reply([out], process.returncode, err)
        except subprocess.TimeoutExpired:
            raise _too_slow(call, patience_s) from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            keeper.dismiss()


def _too_slow(call: Call, patience_s: float) -> HarnessError:
    return HarnessError(f"the real {call.name} took over {patience_s:g}s; raise system.watchdog")


def escape(name: str) -> HarnessError:
    return HarnessError(
        f"a real child process tried to run {name}; it was stopped: "
        'children are not virtual in a program; use kind = "workflow"'
    )
