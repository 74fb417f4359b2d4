"""Faults at `http`, as a plain client and server see them."""

import json

import pytest
from services import PYTHON, kept_run, write
from workflows import needs_supervisor

pytestmark = needs_supervisor
SERVER = """
    import sys, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            size = int(self.headers["Content-Length"] or 0)
            body = self.rfile.read(size)
            while self.headers["Transfer-Encoding"] and (part := int(self.rfile.readline(), 16)):
                body += self.rfile.read(part + 2)[:-2]
            self.headers["Transfer-Encoding"] and self.rfile.readline()
            print(self.command, self.path, len(body), round(time.monotonic() - 1000), flush=True)
            self.send_response(200)
            if "chunked" in self.path:
                self.send_header("Transfer-Encoding", "chunked")
                data = b"5\\r\\n01234\\r\\n5\\r\\n56789\\r\\n0\\r\\n\\r\\n"
            elif "until-close" in self.path:
                data, self.close_connection = b"0123456789", True
            else:
                self.send_header("Content-Length", "10")
                data = b"0123456789" * (self.command != "HEAD")
            self.end_headers()
            self.wfile.write(data)

        do_PUT = do_HEAD = do_GET

        def log_message(self, *words): pass

    ThreadingHTTPServer(("", 80), Handler).serve_forever()
"""
CLIENT = """
    import http.client, json, sys, time

    connection = http.client.HTTPConnection("api", timeout=30)
    for line in sys.argv[1:]:
        method, path = line.split(":")
        body = None if method != "PUT" else iter([b"ab", b"cd"]) if "chunked" in path else bytes(3_000_000)
        try:
            connection.request(method, path, body)
            answer = connection.getresponse()
            seen = [answer.status, answer.read().decode(), answer.getheader("Retry-After")]
        except (OSError, http.client.HTTPException) as error:
            seen = [type(error).__name__, getattr(error, "partial", b"").decode()]
            connection.close()
        print(json.dumps([round(time.monotonic() - 1000), *filter(None, seen)]))
    time.sleep(1)
"""
WHOLE = [0, 200, "0123456789"]


def exchange(folder, fault, *requests, client=CLIENT):
    """What the client saw, what the server saw, and the outcome."""
    write(folder, server=SERVER, client=client)
    system = {
        "run": f"{PYTHON} client.py {' '.join(requests)}",
        "folder": str(folder),
        "services": {"api": {"run": f"{PYTHON} server.py", "ready": 80}},
    }
    outcome, kept = kept_run(folder, system=system, faults={"it": {"site": "http", **fault}})
    assert outcome.ending_detail is None
    seen = [json.loads(line) for line in (kept / "stdout").read_text().splitlines()]
    served = [line for line in (kept / "services/api.log").read_text().splitlines() if line[:3].isupper()]
    return seen, served, outcome


@pytest.mark.parametrize(
    ("fault", "seen", "times_served"),
    [
        ({"effect": "fail"}, [0, 503], []),
        (
            {"effect": "fail", "status": 429, "headers": {"Retry-After": 7}, "message": "slow down"},
            [0, 429, "slow down", "7"],
            [],
        ),
        (
            {"effect": "fail", "status": 200, "message": "<Error/>", "after_effect": True},
            [0, 200, "<Error/>"],
            [0],
        ),
        ({"effect": "drop"}, [0, "RemoteDisconnected"], []),
        ({"effect": "drop", "after_effect": True}, [0, "RemoteDisconnected"], [0]),
        ({"effect": "hang"}, [30, "TimeoutError"], []),
        ({"effect": "hang", "after_effect": True}, [30, "TimeoutError"], [0]),
        ({"effect": "delay", "by": "9s"}, [9, *WHOLE[1:]], [9]),
        ({"effect": "delay", "by": "9s", "after_effect": True}, [9, *WHOLE[1:]], [0]),
        ({"effect": "truncate", "keep": 0.3}, [0, "IncompleteRead", "012"], [0]),
        ({"effect": "truncate", "keep": 0.3, "silent": True}, [0, 200, "012"], [0]),
        ({"effect": "corrupt", "value": "junk"}, [0, 200, "junk"], [0]),
        ({"effect": "duplicate"}, WHOLE, [0, 0]),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_an_effect_hits_one_request_and_spares_its_neighbours(tmp_path, fault, seen, times_served):
    aimed = {"requests": ["PUT /b*"], "nth": [2], **fault}
    answers, served, outcome = exchange(tmp_path, aimed, "PUT:/b1", "GET:/a", "PUT:/b2", "GET:/c")
    assert answers == [WHOLE, WHOLE, seen, [seen[0], *WHOLE[1:]]]
    assert [line for line in served if "/b2" in line] == [f"PUT /b2 3000000 {at}" for at in times_served]
    assert outcome.hits == {"it": 1}


def test_every_way_to_frame_a_body_is_followed(tmp_path):
    requests = "PUT:/chunked", "HEAD:/a", "GET:/until-close", "GET:/chunked", "GET:/hit"
    answers, served, _ = exchange(tmp_path, {"effect": "fail", "requests": ["/hit"]}, *requests)
    assert answers == [WHOLE, [0, 200], WHOLE, WHOLE, [0, 503]]
    assert served[0] == "PUT /chunked 4 0"


def test_a_body_without_a_length_is_cut_too(tmp_path):
    answers = exchange(tmp_path, {"effect": "truncate", "keep": 0.5}, "GET:/chunked", "GET:/until-close")[0]
    assert answers == [[0, "IncompleteRead", "01234"], [0, 200, "01234"]]


def test_a_rate_limit(tmp_path):
    fault = {"effect": "fail", "status": 429, "above": {"count": 2, "per": "1s"}}
    assert [seen[1] for seen in exchange(tmp_path, fault, *["GET:/a"] * 4)[0]] == [200, 200, 429, 429]


RAW = """
    import json, socket, sys, time

    def talk(*parts):
        with socket.create_connection(("api", 80)) as one:
            for part in parts:
                one.sendall(part), time.sleep(1)
                lines = one.recv(9999).decode().split("\\r\\n")
                print(json.dumps([line for line in lines if "HTTP/1.1 " in line]))
    %s
"""


def test_a_client_that_asks_before_it_sends_its_body(tmp_path):
    head = b"PUT /a HTTP/1.1\r\nHost: api\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    client = RAW % f"talk({head!r}, b'ab'), talk({head!r})"
    answers, served, _ = exchange(tmp_path, {"effect": "fail", "nth": [2]}, client=client)
    assert answers == [["HTTP/1.1 100 Continue"], ["HTTP/1.1 200 OK"], ["HTTP/1.1 503 Service Unavailable"]]
    assert served == ["PUT /a 2 1"]


def test_pipelined_requests_are_answered_in_order(tmp_path):
    client = RAW % ("talk(%r)" % (b"HEAD /a HTTP/1.1\r\nHost: api\r\n\r\n" * 3))
    (answers,), served, _ = exchange(tmp_path, {"effect": "fail", "nth": [2]}, client=client)
    assert ([line.split()[1] for line in answers], len(served)) == (["200", "503", "200"], 2)


@pytest.mark.parametrize(
    "greeting",
    [b"\x16\x03\x01\x02\x00", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"*1\r\n$4\r\nPING\r\n", b"PING"],
)
def test_other_protocols_pass_untouched_and_the_fault_says_why(tmp_path, greeting):
    code = f"""
        import socket
        listener = socket.create_server(("", 443))
        client, server = socket.create_connection(("login", 443)), listener.accept()[0]
        for _ in range(2):
            client.send({greeting!r}), server.send(server.recv(99))
            assert client.recv(99) == {greeting!r}
        client.close()
        assert server.recv(9) == b""
    """
    outcome = exchange(tmp_path, {"effect": "fail"}, client=code)[2]
    assert outcome.hits == {"it": 0}
    assert "from login to login:443 carried no plain HTTP/1.x" in outcome.why_idle["it"]


def test_a_pattern_that_matches_nothing_is_told_what_there_was(tmp_path):
    outcome = exchange(tmp_path, {"effect": "fail", "requests": ["POST /*"]}, "GET:/a", "GET:/b")[2]
    assert outcome.why_idle == {"it": "no request matched; there were GET /a, GET /b"}


def test_the_first_request_that_a_fault_hits_is_kept_for_its_label(tmp_path):
    outcome = exchange(tmp_path, {"effect": "fail", "requests": "GET /b*"}, "GET:/a", "GET:/b1", "GET:/b2")[2]
    assert outcome.first_targets == {"it": "GET /b1"}
