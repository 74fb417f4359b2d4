"""The guard, tried on servers of the test's own, in a network namespace that has nothing else."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from supervised import HOUR, bash, events, finish, python, start, supervisor

PRIVATELY = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    if subprocess.run([*PRIVATELY, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a private network namespace")
    script, folder = Path(__file__).with_name("private_network.py"), tmp_path_factory.mktemp("guard")
    return json.loads(subprocess.check_output([*PRIVATELY, sys.executable, script, folder], timeout=120))


@pytest.mark.parametrize("mode", ["namespaces", "bare"])
@pytest.mark.parametrize(
    ("attempt", "error", "refused"),
    [
        ("tcp far", "ENETUNREACH", ["192.0.2.1:7001"]),
        ("tcp far mapped", "ENETUNREACH", ["192.0.2.1:7001"]),
        ("tcp fast open", "ENETUNREACH", ["192.0.2.1:7001"]),
        ("tcp loopback", "ECONNREFUSED", []),
        ("tcp any", "ECONNREFUSED", []),
        ("udp far", "ENETUNREACH", ["192.0.2.1:7001"]),
        ("udp far message", "ENETUNREACH", ["192.0.2.1:7001"]),
        ("udp far connected", "ENETUNREACH", []),
        ("udp loopback", "", []),
        ("unix", "ECONNREFUSED", ["server.sock"]),
    ],
)
def test_outside_servers_hear_nothing(guarded, mode, attempt, error, refused):
    assert guarded[mode][attempt] == {"error": error, "refused": refused, "heard": False}


def test_what_is_allowed_is_reached(guarded):
    heard = {attempt for attempt, result in guarded["allowed"].items() if result["heard"]}
    assert heard == {attempt for attempt in guarded["allowed"] if "loopback" not in attempt} - {"tcp any"}
    assert guarded["allowed"]["tcp loopback"]["error"] == "ECONNREFUSED"


def test_an_allowed_server_is_waited_for_in_real_time(guarded):
    assert guarded["slow answer"] == {"output": "b'late'\n", "intervened": True}


SERVER = """
import socket, time
server = socket.create_server(({host!r}, 7654), family={family})
time.sleep(3600)
print(server.getsockname()[:2], server.accept()[0].recv(9))
"""


@pytest.mark.parametrize(
    ("host", "family", "target"),
    [("127.0.0.1", 2, "127.0.0.1"), ("0.0.0.0", 2, "127.0.0.1"), ("::", 10, "::1"), ("::1", 10, "::1")],
)
def test_parallel_runs_use_one_port_and_do_not_meet(tmp_path, namespaces, host, family, target):
    with supervisor(namespaces=namespaces) as one, supervisor(namespaces=namespaces) as two:
        for name, run in (("one", one), ("two", two)):
            start(run, tmp_path, python(SERVER.format(host=host, family=family)), name)
            run.run(HOUR // 2)
        for name, run in (("one", one), ("two", two)):
            start(run, tmp_path, bash(f"printf {name} > /dev/tcp/{target}/7654"), "client")
            list(events(run))
            assert (tmp_path / f"{name}.out").read_text() == f"('{host}', 7654) b'{name}'\n"


def test_a_slow_reader_sees_no_false_timeout(tmp_path, namespaces):
    code = """
import socket, threading, time
server = socket.create_server(("127.0.0.1", 0))
client, peer = socket.create_connection(server.getsockname()), server.accept()[0]
threading.Thread(target=lambda: [client.sendall(bytes(n % 3000 + 1)) for n in range(0, 700_000, 701)]).start()
time.sleep(1), peer.settimeout(0.001)
left = sum(n % 3000 + 1 for n in range(0, 700_000, 701))
while left: left -= len(peer.recv(2000))
"""
    run = finish(tmp_path, python(code), namespaces=namespaces)
    assert (run.status, run.output) == (0, "")
    assert not run.stats.interventions


def test_small_messages_are_not_held_back(tmp_path, namespaces):
    code = """
import socket, threading
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname(), timeout=1)
client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 0)
def echo(peer):
    while data := peer.recv(2, socket.MSG_WAITALL): peer.send(data)
threading.Thread(target=echo, args=[server.accept()[0]], daemon=True).start()
for _ in range(200): client.send(b"a"), client.send(b"b"), client.recv(2)
"""
    run = finish(tmp_path, python(code), namespaces=namespaces)
    assert (run.status, run.output, run.now) == (0, "", 0)
