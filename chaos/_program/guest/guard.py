"""Keeps a program from reaching the real cluster or the network by accident. It is no sandbox."""

from __future__ import annotations

import _posixsubprocess
import ipaddress
import os
import socket
import sys
from typing import Any

from .link import link

_LOOPBACK = "127.0.0.1"
_STARTS = {"os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKS_UP = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}
_allowed: set[tuple[str, int | None]] = set()


def install(network: list[list[Any]]) -> None:
    """`network` holds pairs of a host, or the path of a Unix socket, and a port or None for all."""
    _allowed.update((_canonical(host), port) for host, port in network)
    sys.addaudithook(_audit)
    vars(_posixsubprocess)["fork_exec"] = lambda args, *_: _refuse_start("fork_exec", args)
    for name, event in (("connect",) * 2, ("connect_ex", "connect"), ("sendto",) * 2, ("bind",) * 2):
        _check_before_lookup(name, f"socket.{event}")
    _install_lookups()


def allows_network() -> bool:
    return bool(_allowed)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _STARTS:
        _refuse_start(event, args[1] if event == "os.spawn" else args[0])
    elif event in _SENDS and args[1] is not None:
        _require("connect to", args[1])
    elif event == "socket.bind" and isinstance(args[1], tuple) and not _is_loopback(args[1][0]):
        _require("listen on", args[1])
    elif event in _LOOKS_UP:
        host = _canonical(args[0][0] if isinstance(args[0], tuple) else args[0])
        needs_no_server = event in ("socket.getaddrinfo", "socket.gethostbyname") and _address(host)
        if not needs_no_server and not _is_listed(host):
            _require("look up", (host, None))


def _refuse_start(how: str, command: Any) -> None:
    link.refuse(
        f"the program tried to start {command!r} through {how}, which is not simulated and never runs; "
        "only subprocess, asyncio, os.system and os.popen can start commands"
    )


def _require(action: str, address: Any) -> None:
    host, port = address[:2] if isinstance(address, tuple) else (address, None)
    host = _canonical(host)
    if (host, port) not in _allowed and (host, None) not in _allowed:
        place = host if not port else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        link.refuse(f"the program tried to {action} {place}; to let it, add {place!r} to system.network")


def _check_before_lookup(name: str, event: str) -> None:
    """These methods resolve a host's name before they raise their audit event."""
    real = getattr(socket.socket, name)

    def checked(self: socket.socket, *args: Any) -> Any:
        if args and isinstance(args[-1], tuple):
            _audit(event, (self, args[-1]))
            if not _address(_canonical(args[-1][0])):
                socket.getaddrinfo(*args[-1][:2])
        return real(self, *args)

    setattr(socket.socket, name, checked)


def _install_lookups() -> None:
    """This machine's own name is answered here: programs ask for it all the time, only to log it."""
    own = socket.gethostname()
    getaddrinfo, gethostbyname, gethostbyaddr = socket.getaddrinfo, socket.gethostbyname, socket.gethostbyaddr

    def local(host: Any) -> Any:
        return _LOOPBACK if host in (own, "localhost") and not _is_listed(own) else host

    def find_addresses(host: Any, *args: Any, **options: Any) -> Any:
        found = getaddrinfo(local(host), *args, **options)
        ports = [port for name, port in _allowed if name == _canonical(host)]
        _allowed.update([(_canonical(entry[4][0]), port) for entry in found for port in ports])
        return found

    def find_name(host: Any) -> Any:
        return (own, [], [_LOOPBACK]) if _is_loopback(local(host)) else gethostbyaddr(host)

    vars(socket).update(
        getaddrinfo=find_addresses,
        gethostbyname=lambda host: gethostbyname(local(host)),
        gethostbyaddr=find_name,
    )


def _is_listed(host: str) -> bool:
    return any(name == host for name, _ in _allowed)


def _canonical(host: Any) -> str:
    name = os.fsdecode(host) if isinstance(host, bytes) else str(host or "0.0.0.0")
    return _LOOPBACK if name in ("localhost", "::1") else name if "/" in name else name.lower()


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: Any) -> bool:
    address = _address(_canonical(host))
    return address is not None and address.is_loopback
