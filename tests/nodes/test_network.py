"""Whom the faults at `network` pick, delays, and what the recorded programs cannot show."""

import re

import pytest
from services import PYTHON, kept_run, write
from workflows import needs_supervisor

pytestmark = needs_supervisor
ECHO = """
    import socket, threading
    def serve(one):
        while data := one.recv(1 << 20): one.sendall(data)
    listener = socket.create_server(("", 7))
    while True: threading.Thread(target=serve, args=[listener.accept()[0]]).start()
"""
PRELUDE = """
    import socket, time
    def now(): return round(time.monotonic() - 1000, 2)
    def ping(one):
        try: return one.send(b"a") and one.recv(1) and now()
        except OSError as error: return type(error).__name__
    def connect(host): return socket.create_connection((host, 7), timeout=5)
"""


def printed(folder, code, seed=0, **faults):
    write(folder, echo=ECHO, client=f"{PRELUDE}    {code}")
    services = {"echo": {"run": f"{PYTHON} echo.py", "count": 2, "ready": 7}}
    system = {"run": f"{PYTHON} client.py", "folder": str(folder), "services": services}
    faults = {name: {"site": "network", **fault} for name, fault in faults.items()}
    outcome, kept = kept_run(folder, seed, system=system, faults=faults)
    assert (outcome.ending_detail, outcome.metrics["interventions"]) == (None, 0)
    return (kept / "stdout").read_text().strip(), outcome


@pytest.mark.parametrize(
    ("ends", "round_trip_s"),
    [
        ({"to": ["echo1"]}, 0.8),
        ({"from": ["echo"], "to": ["login"]}, 0.8),
        ({"from": ["login"], "one_way": True}, 0.4),
        ({"from": ["echo1"], "to": ["echo2"]}, 0),
    ],
)
def test_a_delay_adds_to_the_handshake_and_to_each_message(tmp_path, ends, round_trip_s):
    fault = {"effect": "delay", "by": "400ms", **ends}
    seen = printed(tmp_path, "one = connect('echo1'); print(now(), ping(one))", it=fault)[0]
    assert list(map(float, seen.split())) == [round_trip_s, 2 * round_trip_s]


def test_selectors_count_connections(tmp_path):
    code = "print([socket.socket().connect_ex(('echo1', 7)) for _ in range(4)])"
    assert printed(tmp_path, code, it={"effect": "fail", "nth": [2, 3]})[0] == "[0, 111, 111, 0]"


def test_every_resets_one_connection_at_a_time(tmp_path):
    code = "all = [connect('echo1') for _ in range(5)]; time.sleep(25); print(*map(ping, all))"
    seen, outcome = printed(tmp_path, code, it={"effect": "fail", "every": "10s"})
    assert (sorted(seen.split()), outcome.hits) == (["25.0"] * 3 + ["ConnectionResetError"] * 2, {"it": 2})


def test_a_fault_that_meets_no_connection_says_so(tmp_path):
    fault = {"effect": "drop", "during": ["1m", "2m"]}
    why = printed(tmp_path, "connect('echo1').close(); time.sleep(200)", it=fault)[1].why_idle["it"]
    assert re.match("no connection between those nodes was open in its window; the first came at 0s", why)


def test_the_default_keepalive_gives_up_after_two_hours_and_nine_probes(tmp_path):
    code = """one = connect('echo1'); one.settimeout(None)
    one.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    try: one.recv(1)
    except TimeoutError: print(now())"""
    seen = printed(tmp_path, code, it={"effect": "hang", "during": ["5h", "6h"]})[0]
    assert float(seen) == 3 * 7200 + 9 * 75  # the probes at two and four hours were answered


def test_a_bulk_transfer_is_whole_and_repeats_under_faults(tmp_path):
    code = """import hashlib, random, threading
    data, one = random.Random(1).randbytes(30_000_000), connect('echo2'); one.settimeout(None)
    threading.Thread(target=one.sendall, args=[data]).start()
    print(one.recv(len(data), socket.MSG_WAITALL) == data, now())"""
    faults = {"slow": {"effect": "delay", "by": "10ms"}, "cut": {"effect": "drop", "during": ["0.1s", "3s"]}}
    (seen, first), (again, second) = (printed(tmp_path, code, **faults) for _ in range(2))
    assert seen.startswith("True 3.")
    assert (seen, first.digest) == (again, second.digest)


def test_the_resolver_can_sort_addresses_of_both_families(tmp_path):
    """glibc connects one UDP socket to each in turn, and asserts that its own address follows."""
    code = "print(sorted({one[4][0] for one in socket.getaddrinfo(None, 7)}))"
    assert printed(tmp_path, code)[0] == "['127.0.0.1', '::1']"


def test_programs_that_list_sockets_find_ours(tmp_path):
    code = "one = connect('echo1'); print([line.split()[1:4] for line in open('/proc/net/tcp')][1:])"
    assert printed(tmp_path, code)[0] == "[['0100017F:8000', '0200017F:0007', '01']]"
