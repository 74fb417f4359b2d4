"""The second seam. asyncio's own loop runs as ever, but where it would block, virtual time passes."""

from __future__ import annotations

import asyncio
import functools
import signal
import subprocess
import threading
from typing import Any

from . import clock, guard, threads
from .link import link
from .processes import Process

_GRACE_S = 0.02


class _Selector:
    """Wraps a loop's real selector, which still serves sockets, signals and other threads."""

    def __init__(self, real: Any, loop: Any) -> None:
        self._real = real
        self._loop = loop
        self.in_threads = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def select(self, timeout: float | None = None) -> Any:
        if timeout == 0:
            return self._real.select(0)
        if not link.is_main:
            if link.is_busy and not link.is_forked:
                link.wait(clock.deadline_ns(timeout), lambda: self._loop._ready or not link.is_busy)
                return []
            return clock.really(self._real.select, timeout)
        events = self._real.select(self._real_wait_s(timeout))
        while not events and timeout is None and not link.is_busy and threads.others():
            events = self._real.select(_GRACE_S)
        if not events:
            link.wait(clock.deadline_ns(timeout), lambda: self._loop._ready)
        return events

    def _real_wait_s(self, timeout: float | None) -> float | None:
        """How long the real world gets before the clock jumps. Work in an executor takes no virtual time."""
        has_sockets = guard.allows_network() and len(self._real.get_map()) > 1
        only_real = timeout is None and not link.is_busy
        if self.in_threads or (only_real and has_sockets):
            return None
        return 1 if only_real and threading.active_count() > 1 else _GRACE_S if has_sockets else 0


class _Pipe(asyncio.Transport):
    """One of a simulated command's three streams, for asyncio."""

    def __init__(self, owner: _Subprocess, fd: int) -> None:
        super().__init__()
        self._owner = owner
        self._fd = fd
        self._closed = False

    def write(self, data: Any) -> None:
        self._owner.process.write(data)

    def can_write_eof(self) -> bool:
        return True

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._owner.loop.call_soon(self._owner.protocol.pipe_connection_lost, self._fd, None)

    write_eof = abort = close

    def pause_reading(self) -> None:
        """All output arrives at once, so there is nothing to hold back."""

    resume_reading = pause_reading


class _Subprocess(asyncio.SubprocessTransport):
    """A simulated command, for asyncio."""

    def __init__(self, loop: Any, protocol: Any, process: Process, streams: tuple[Any, ...]) -> None:
        super().__init__()
        self.loop, self.protocol, self.process = loop, protocol, process
        self._pipes = {fd: _Pipe(self, fd) for fd, kind in enumerate(streams) if kind == subprocess.PIPE}
        self._ended = asyncio.Event()
        process.listeners.append(lambda: loop.is_closed() or loop.call_soon_threadsafe(self._deliver))
        protocol.connection_made(self)

    def _deliver(self) -> None:
        self.process.reap()
        for fd, pipe in self._pipes.items():
            if self.process.output.get(fd):
                self.protocol.pipe_data_received(fd, self.process.output[fd])
            pipe.close()
        self.loop.call_soon(self.protocol.process_exited)
        self.loop.call_soon(self.protocol.connection_lost, None)
        self._ended.set()

    async def _wait(self) -> int | None:
        await self._ended.wait()
        return self.process.code

    def get_pid(self) -> int:
        return self.process.pid

    def get_returncode(self) -> int | None:
        return self.process.code if self._ended.is_set() else None

    def get_pipe_transport(self, fd: int) -> _Pipe | None:
        return self._pipes.get(fd)

    def is_closing(self) -> bool:
        return self._ended.is_set()

    def send_signal(self, signal: int) -> None:
        if self._ended.is_set():
            raise ProcessLookupError
        self.process.signal(signal)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def close(self) -> None:
        self.process.signal(signal.SIGKILL)


async def _spawn(loop: Any, protocol: Any, args: Any, shell: bool, *streams: Any, **options: Any) -> Any:
    stdin, stdout, stderr = streams[:3]
    process = Process(args, stdin, stdout, stderr, dict(options, shell=shell))
    return _Subprocess(loop, protocol, process, streams[:3])


def install() -> None:
    loop_class: Any = asyncio.SelectorEventLoop
    real_init = loop_class.__init__

    @functools.wraps(real_init)
    def init(loop: Any, *args: Any, **options: Any) -> None:
        real_init(loop, *args, **options)
        loop._selector = _Selector(loop._selector, loop)
        loop._clock_resolution = 1e-6  # coarser than a float's steps, even after a hundred years

    def in_thread(real: Any) -> Any:
        def call(loop: Any, *args: Any, **options: Any) -> Any:
            selector = loop._selector
            future = asyncio.ensure_future(real(loop, *args, **options), loop=loop)
            selector.in_threads += 1
            future.add_done_callback(lambda _: setattr(selector, "in_threads", selector.in_threads - 1))
            return future

        return call

    loop_class.__init__ = init
    loop_class.time = lambda loop: (clock.UPTIME_NS + clock.now_ns()) / 1e9
    for name in ("run_in_executor", "shutdown_default_executor"):
        if hasattr(loop_class, name):
            setattr(loop_class, name, in_thread(getattr(loop_class, name)))
    loop_class._make_subprocess_transport = _spawn
