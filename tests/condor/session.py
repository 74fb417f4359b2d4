"""What the real HTCondor and ours are both given: the lines of answers.txt, and the files that they name.

answers.txt is laid out like a case in tests/slurm/, but its lines are single commands, run without a shell.
"""

import re
from pathlib import Path

from slurm.suite import Case

_WORK = "executable = work.sh\n"
_FILES = {
    "work.sh": "#!/bin/sh\nsleep 1000\n",
    "one.sub": _WORK + "arguments = a b\nlog = one.log\nqueue\n",
    "held.sub": _WORK + 'arguments = "x y"\nhold = true\nrequest_memory = 2GB\nrequest_disk = 10MB\n'
    'request_cpus = 2\n+Twice = RequestCpus * 2\n+Text = "a"\npriority = 5\nqueue\n',
    "three.sub": _WORK + "arguments = $(Process)\nrequest_cpus = 4\nrequest_memory = 512\nqueue 3\n",
    "missing.sub": "executable = nosuch.sh\nqueue\n",
    "empty.sub": "",
    "noqueue.sub": _WORK,
}
_MASKS = (
    (r"\d\+\d\d:\d\d:\d\d", "D+hh:mm:ss"),
    (r"[ \d]\d/\d[ \d] \d\d:\d\d", "MM/DD hh:mm"),
    ("(-- Schedd).*", r"\1"),
)


def read() -> Case:
    return Case.read(Path(__file__).with_name("answers.txt"))


def write_files(folder: Path) -> None:
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    (folder / "work.sh").chmod(0o755)


def answer(output: str, error: str, code: int) -> list[str]:
    """With times and the schedd's address masked, and without the usage text that follows some errors."""
    for pattern, mask in _MASKS:
        output = re.sub(pattern, mask, output)
    rows = [f"> {row}" for row in output.splitlines()]
    return (
        rows + [f"! {row}" for row in error.partition("Usage:")[0].splitlines()] + [f"? {code}"] * bool(code)
    )
