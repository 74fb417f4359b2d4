"""Runs a real command, and stops it before it or any process below it becomes a forbidden program.

Run as a script: `python exec_watch.py REPORT_FD NAMES COMMAND...`, with the names joined by "/". It traces
nothing but the start of programs, so no path, login shell or cleared environment gets past it. It writes
lines to REPORT_FD: "exit CODE" when the command ends, "forbidden NAME", or "untraced" if it cannot watch.
"""

import ctypes
import os
import re
import signal
import sys

_TRACEME, _CONT, _SETOPTIONS = 0, 7, 0x4200
_OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x100000  # follow fork, vfork and clone; stop at exec; die with us
_EVENT_EXEC, _ALL_THREADS = 4, 0x40000000
_NAME_BYTES = 15  # that the kernel keeps of a program's name
_INTERPRETER = re.compile(r"(ba|da|z|k|t?c)?sh|(python|perl|ruby)[\d.]*|ld-.*\.so.*")
_REMOTE = ("ssh", "rsh", "pdsh", "clush", "sudo", "su", "at", "systemd-run")  # these run it out of our sight


def _ptrace(request: int, pid: int, data: int) -> bool:
    arguments = map(ctypes.c_long, (request, pid, 0, data))
    return sys.platform == "linux" and bool(ctypes.CDLL(None).ptrace(*arguments) == 0)


def _read(pid: int | str, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read()).rstrip("\n").split("\0")


def _forbidden(pid: int, names: list[str]) -> str | None:
    """The process has just started a program, and has not run an instruction of it."""
    try:
        (started,), (_, *arguments) = _read(pid, "comm"), _read(pid, "cmdline")
        program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except (OSError, ValueError):
        return None if not os.path.exists(f"/proc/{pid}") else "a program that could not be told"
    runs = {program}
    if _INTERPRETER.fullmatch(program):
        script = next((word for word in arguments if not word.startswith("-")), "")
        runs.add(os.path.basename(os.path.realpath(os.path.join(f"/proc/{pid}/cwd", script))))
        runs.add(os.path.basename(script))
    if started in _REMOTE:
        runs.update(re.findall(r"[\w.-]+", " ".join(arguments)))
    return next((name for name in names if name in runs or name[:_NAME_BYTES] == started), None)


def _become(command: list[str], report: int) -> None:
    if not _ptrace(_TRACEME, 0, 0):
        os.write(report, b"untraced\n")
        os._exit(1)
    os.kill(os.getpid(), signal.SIGSTOP)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    # As it was given, without what Python has added since.
    environment = dict(entry.split("=", 1) for entry in _read("self", "environ") if "=" in entry[1:])
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _follow(root: int, names: list[str], report: int) -> None:
    known = set()
    while True:
        pid, status = os.waitpid(-1, _ALL_THREADS)
        if not os.WIFSTOPPED(status):
            known.discard(pid)
            if pid == root:
                os.write(report, f"exit {os.waitstatus_to_exitcode(status)}\n".encode())
            continue
        event, number = status >> 16, os.WSTOPSIG(status)
        if event == _EVENT_EXEC and (name := _forbidden(pid, names)):
            os.write(report, os.fsencode(f"forbidden {name}\n"))
            os._exit(1)
        is_new = number == signal.SIGSTOP and pid not in known  # each begins with a stop that is for us
        if is_new:
            known.add(pid)
            _ptrace(_SETOPTIONS, pid, _OPTIONS)
        _ptrace(_CONT, pid, 0 if event or is_new else number)


if __name__ == "__main__":
    report_fd = int(sys.argv[1])
    os.set_inheritable(report_fd, False)
    if os.fork():  # the caller waits for this process, but must not wait for a daemon that the command leaves
        os._exit(0)
    if not (first := os.fork()):
        _become(sys.argv[3:], report_fd)
    os.closerange(0, 3)
    try:
        _follow(first, sys.argv[2].split("/"), report_fd)
    except ChildProcessError:
        os._exit(0)
