"""Run by test_network.py in an empty network namespace: starts servers, tries them from supervised
programs, and prints what happened as JSON."""

import fcntl
import json
import os
import select
import socket
import struct
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from supervised import events, finish, python, start, supervisor

from chaos._runtime.supervisor.events import Refused

FAR, PORT = "192.0.2.1", 7001  # an address that is reserved for examples
SIOCSIFFLAGS, SIOCSIFADDR = 0x8914, 0x8916
UDP = "socket(type=SOCK_DGRAM)"
ATTEMPTS = {
    "tcp far": f"socket().connect(('{FAR}', {PORT}))",
    "tcp far mapped": f"socket(AF_INET6).connect(('::ffff:{FAR}', {PORT}))",
    "tcp fast open": f"socket().sendto(b'x', MSG_FASTOPEN, ('{FAR}', {PORT}))",
    "tcp loopback": f"socket().connect(('127.0.0.1', {PORT}))",
    "tcp any": f"socket().connect(('0.0.0.0', {PORT}))",
    "udp far": f"{UDP}.sendto(b'x', ('{FAR}', {PORT}))",
    "udp far message": f"{UDP}.sendmsg([b'x'], [], 0, ('{FAR}', {PORT}))",
    "udp far connected": f"s = {UDP}; s.connect(('{FAR}', {PORT})); s.send(b'x')",
    "udp loopback": f"{UDP}.sendto(b'x', ('127.0.0.1', {PORT}))",
    "unix": "socket(AF_UNIX).connect('server.sock')",
}


def set_far_address(present):
    """It is added after a supervisor has started, which then does not take it for the machine's own."""
    with socket.socket() as control:
        if present:
            request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(FAR))
            fcntl.ioctl(control, SIOCSIFADDR, request)
        else:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo:1", 0))


def heard(servers):
    ready = select.select(servers, [], [], 0)[0]
    for server in ready:
        server.recv(9) if server.type == socket.SOCK_DGRAM else server.accept()[0].close()
    return bool(ready)


def try_all(folder, servers, **options):
    results = {}
    with supervisor(**options) as run:
        set_far_address(True)
        for name, line in ATTEMPTS.items():
            code = f"from _socket import *; import errno\ntry: {line}\n"
            start(run, folder, python(code + "except OSError as e: print(errno.errorcode[e.errno])"))
            refused = [event.what for event in events(run) if isinstance(event, Refused)]
            error = (folder / "main.out").read_text().strip()
            results[name] = {"error": error, "refused": refused, "heard": heard(servers)}
    set_far_address(False)
    return results


def slow_answer(folder, server):
    def answer():
        with server.accept()[0] as peer:
            time.sleep(0.2)
            peer.send(b"late")

    threading.Thread(target=answer, daemon=True).start()
    code = f"import socket; print(socket.create_connection(('127.0.0.1', {PORT}), timeout=50).recv(9))"
    run = finish(folder, python(code), network=[f"localhost:{PORT}"])
    return {"output": run.output, "intervened": run.stats.interventions > 0}


def main(folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))
    os.chdir(folder)
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", PORT))
    servers = [socket.create_server(("", PORT)), socket.create_server("server.sock", family=socket.AF_UNIX)]
    servers.append(datagrams)
    results = {
        "namespaces": try_all(folder, servers),
        "bare": try_all(folder, servers, namespaces=False),
        "allowed": try_all(folder, servers, network=[f"{FAR}:{PORT}", str(folder / "server.sock")]),
        "slow answer": slow_answer(folder, servers[0]),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
