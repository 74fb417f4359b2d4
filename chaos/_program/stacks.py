"""Tidies the stacks that a program reports, so that evidence is short and the same on every machine."""

import re
from pathlib import Path

OUR_CODE = Path(__file__).parent.parent
_OUR_FRAMES = re.compile(rf'(?m)^  File "(?:{re.escape(str(OUR_CODE))}/|<frozen ).*\n(?:    .*\n)*')
_FRAMES = re.compile(r"(?m)^  \S.*:\d+ in .*(?:\n  \S.*:\d+ in .*)*")


def from_dump(dump: str) -> str:
    """Converts a `faulthandler` dump to our stack format: lines of `file:line in name`, outermost first."""
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', _OUR_FRAMES.sub("", dump))
    return "\n".join(f"  {file}:{line} in {name}" for file, line, name in reversed(frames))


def without_our_frames(traceback: str, folder: Path) -> str:
    """Removes our frames from a Python traceback, and makes paths in the program's folder relative."""
    return _OUR_FRAMES.sub("", traceback).replace(f'"{folder}/', '"')


def shortened(text: str, folder: Path) -> str:
    """Shortens each stack in the text to its last five frames outside the standard library.

    Paths are made relative to site-packages or to the program's `folder`.
    """

    def shorten(stack: re.Match[str]) -> str:
        lines = stack[0].split("\n")
        theirs = [line for line in lines if not re.search(r"/lib/python3\.\w+/(?!\w+-packages/)", line)]
        prefix = rf"^  (?:.*-packages|{re.escape(str(folder))})/"
        return "\n".join(re.sub(prefix, "  ", line) for line in (theirs or lines)[-5:])

    return _FRAMES.sub(shorten, text)
