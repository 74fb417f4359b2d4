"""Small pieces of text: users' words made safe to print, commands to paste, and lists."""

import shlex
from collections.abc import Sequence


def harmless(text: object) -> str:
    """The text with control characters shown as escapes, since they could move the cursor or fake a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def command(*arguments: object) -> str:
    """A line that a POSIX shell reads back as these arguments."""
    return " ".join(["chaos-sim", *(_quoted(str(argument)) for argument in arguments)])


def _quoted(argument: str) -> str:
    """Quotes an argument for a shell. One with control characters gets the form `$'...'`, with escapes."""
    if argument.isprintable():
        return shlex.quote(argument)
    data = argument.encode("utf-8", "surrogateescape")
    return (
        "$'"
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in data)
        + "'"
    )


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
