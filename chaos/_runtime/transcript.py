"""What the command prints: kept for the evidence, and passed on to the log and the trace."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from chaos._runtime.quoting import LONGEST_LINE, TAIL_BYTES, last_lines, lines_of, quoted
from chaos._runtime.supervisor.layer import STDERR, STDOUT
from chaos._runtime.world import World

_BLOCK_BYTES = 2**16
# Once the trace has _MOST_LINES of output, each call of `follow` adds only a stream's last _LATEST_LINES.
_MOST_LINES, _LATEST_LINES = 50_000, 20


class Transcript:
    """Follows the two files that take the main command's standard output and error. It must be closed.

    New output is appended to the file `log`. `note(time_ns, line)` adds a line to the run's trace.
    """

    def __init__(self, world: World, log: Path | None, note: Callable[[int, str], object] | None) -> None:
        self._world, self._log, self._note = world, log, note
        for path in (STDOUT, STDERR):
            world.layer.write(path)
        # They are held open, since the run may remove them.
        self._stdout, self._stderr = (os.open(world.layer.locate(one) or "", 0) for one in (STDOUT, STDERR))
        self._descriptors = {os.path.realpath(STDOUT): self._stdout, os.path.realpath(STDERR): self._stderr}
        self._read = {self._stdout: 0, self._stderr: 0}  # by descriptor: the bytes passed on so far
        self._noted = 0  # the lines passed to `note`

    def close(self) -> None:
        self.follow(to_the_end=True)
        for descriptor in self._read:
            os.close(descriptor)

    def follow(self, to_the_end: bool = False) -> None:
        """Passes on the new lines, each with its time. With `to_the_end`, an unfinished line is included."""
        if not (self._log or self._note):
            return
        sizes = {descriptor: os.fstat(descriptor).st_size for descriptor in self._read}
        time_ns = self._world.kernel.now_ns
        # If the supervisor's clock is ahead of the kernel's, the lines may have been written at any time in
        # between. `Layer.record` has the time of each write.
        if self._note and sizes != self._read and time_ns < self._world.supervisor.now:
            for write in self._world.layer.record(since_ns=time_ns):
                if write.op == "append" and (descriptor := self._descriptors.get(write.path)):
                    time_ns = write.now
                    if self._noted < _MOST_LINES:
                        self._follow(descriptor, write.offset + write.size, time_ns, False)
        for descriptor, size in sizes.items():
            self._follow(descriptor, size, time_ns, to_the_end)

    def _follow(self, descriptor: int, end: int, time_ns: int, to_the_end: bool) -> None:
        latest: list[str] = []  # the last lines of the new output, once the trace has _MOST_LINES
        left_out = 0
        for block in _blocks(descriptor, self._read[descriptor], end, to_the_end):
            self._read[descriptor] += len(block)
            if self._log:
                with self._log.open("ab") as log:
                    log.write(block)
            if self._note and self._noted < _MOST_LINES:
                self._pass_on(time_ns, self._lines(block))
            elif self._note:
                left_out += block.count(b"\n") + (not block.endswith(b"\n"))
                # If the block was cut, its first line is only a part, and is dropped.
                latest = self._lines(block[-TAIL_BYTES:])[len(block) > TAIL_BYTES :][-_LATEST_LINES:]
        if self._note and left_out > len(latest):
            self._note(time_ns, f"({left_out - len(latest):,} lines of output are left out)")
        self._pass_on(time_ns, latest)

    def _pass_on(self, time_ns: int, lines: list[str]) -> None:
        self._noted += len(lines)
        if self._note:
            for line in lines:
                self._note(time_ns, f"| {line[:LONGEST_LINE]}")

    def last_lines(self, count: int) -> list[str]:
        """The last lines of its standard error; or, if that is empty, of its standard output."""
        return (self._tail(self._stderr) or self._tail(self._stdout))[-count:]

    def quoted(self) -> str:
        """The command's last lines, to append to evidence."""
        return quoted(self.last_lines(6))

    def _tail(self, descriptor: int) -> list[str]:
        return last_lines(descriptor, self._world.portable)

    def _lines(self, data: bytes) -> list[str]:
        return lines_of(data, self._world.portable)


def _blocks(descriptor: int, offset: int, end: int, to_the_end: bool) -> Iterator[bytes]:
    """Yields the bytes from `offset` to `end`, in blocks of whole lines unless a line fills a block."""
    while block := os.pread(descriptor, max(min(end - offset, _BLOCK_BYTES), 0), offset):
        is_last = offset + len(block) == end
        if not (is_last and to_the_end):
            # An unfinished line waits for its end, unless it fills a block that more data follows.
            block = block[: block.rfind(b"\n") + 1] or block * (not is_last)
        if not block:
            return
        offset += len(block)
        yield block
