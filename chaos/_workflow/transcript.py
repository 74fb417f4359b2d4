"""What the command prints: kept for the evidence, and passed on to the log and the trace."""

from collections.abc import Callable
from pathlib import Path

from chaos._workflow.folder import Scratch

_TAIL_BYTES = 16_000
_LONGEST_NOTE = 300


class Transcript:
    """Follows the two files that take the command's standard output and error."""

    def __init__(self, scratch: Scratch, log: Path | None, note: Callable[[str], object] | None) -> None:
        self._scratch, self._log, self._note = scratch, log, note
        self._read = {scratch.stdout: 0, scratch.stderr: 0}

    def follow(self, to_the_end: bool = False) -> None:
        """Passes on the lines that are new."""
        for path, offset in self._read.items() if self._log or self._note else ():
            if path.stat().st_size <= offset:
                continue
            with path.open("rb") as file:
                file.seek(offset)
                new = file.read()
            new = new if to_the_end else new[: new.rfind(b"\n") + 1]
            self._read[path] += len(new)
            if self._log:
                with self._log.open("ab") as log:
                    log.write(new)
            if self._note:
                for line in self._lines(new):
                    self._note(f"| {line[:_LONGEST_NOTE]}")

    def last_lines(self, count: int) -> list[str]:
        """Of its standard error; or, if that is empty, of its standard output."""
        for path in (self._scratch.stderr, self._scratch.stdout):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
                if lines := self._lines(file.read()):
                    return lines[-count:]
        return []

    def _lines(self, data: bytes) -> list[str]:
        text = self._scratch.portable(data.decode("utf-8", "replace"))
        return [line.rstrip() for line in text.splitlines() if line.strip()]
