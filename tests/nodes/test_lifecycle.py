"""Starting, crashing, pausing and restarting services; processes; clocks; and mistakes in all of these."""

import pytest
from services import PYTHON, kept_run, write
from support import judged_run, variant
from workflows import needs_supervisor

from chaos._errors import HarnessError, InputError

pytestmark = needs_supervisor
NOW = "$(( $(date +%s) - 1735722000 ))"
TICKS = f'while :; do echo "$HOSTNAME {NOW}" >> ticks; sleep 10; done'


def lines(folder, run, services, file="ticks", **sections):
    outcome, kept = kept_run(
        folder, system={"run": run, "folder": str(folder), "services": services}, **sections
    )
    return (kept / "folder" / file).read_text().splitlines(), outcome


def test_services_start_in_order_each_on_its_node(tmp_path):
    services = {
        "db": {"run": "sleep 5; touch up; sleep infinity", "ready": "test -e up"},
        "worker": {
            "run": f'echo "$(hostname) $(hostname -i) $QUEUE {NOW}" >> ticks; sleep infinity',
            "count": 2,
        },
    }
    services["worker"] |= {"after": ["db"], "env": {"QUEUE": "fast"}}
    seen, outcome = lines(tmp_path, f'sleep 1; echo "$HOSTNAME $(hostname -i) {NOW}" >> ticks', services)
    assert sorted(seen) == ["login 127.1.0.1 6", "worker1 127.1.0.3 fast 5", "worker2 127.1.0.4 fast 5"]
    assert outcome.ending_detail is None


@pytest.mark.parametrize(
    ("fault", "policies", "times"),
    [
        ({"effect": "crash"}, [], [0, 10]),
        ({"effect": "crash", "repair": "20s"}, [], [0, 10, 35, 45]),
        ({"effect": "crash"}, [{"kind": "restart", "after": "7s"}], [0, 10, 22, 32, 42]),
        ({"effect": "hang"}, [], [0, 10, 33, 43]),
        (
            {"effect": "crash", "during": None, "into": "12s", "repair": "1s", "attempts": [1]},
            [],
            [0, 10, 13, 23, 33, 43],
        ),
    ],
)
def test_a_service_stays_down_unless_something_brings_it_back(tmp_path, fault, policies, times):
    fault = {"site": "service", "resources": ["tick"], "during": ["15s", "33s"], **fault}
    faults = {"it": {key: value for key, value in fault.items() if value}}
    services = {"tick": {"run": TICKS}, "other": {"run": "sleep infinity"}}
    seen = lines(tmp_path, "sleep 49", services, faults=faults, policies={"service": policies})[0]
    assert seen == [f"tick {time}" for time in times]


def test_a_policy_restarts_one_that_exits_and_a_daemon_is_left_alone(tmp_path):
    services = {
        "once": {"run": f"echo once {NOW} >> ticks; sleep 1; exit 3"},
        "daemon": {"run": "sleep 1h &"},
    }
    policies = {"service": [{"kind": "restart", "after": "4s", "limit": 2}]}
    assert lines(tmp_path, "sleep 60", services, policies=policies)[0] == ["once 0", "once 5", "once 10"]


def test_a_shifted_clock_moves_dates_and_what_waits_for_them(tmp_path):
    write(
        tmp_path,
        watch="""
            import ctypes, time
            def show(): print(round(time.monotonic() - 1000), round(time.time() - 1735722000), flush=True)
            time.sleep(15), show()
            ctypes.CDLL(None).clock_nanosleep(0, 1, (ctypes.c_long * 2)(1735722000 + 40, 0), None), show()
        """,
    )
    faults = {
        "it": {"site": "clock", "effect": "shift", "by": "-1m", "during": ["10s", "30s"], "resources": ["a"]}
    }
    services = {"a": {"run": f"{PYTHON} watch.py > ticks"}}
    seen = lines(tmp_path, f"sleep 20; at={NOW}; sleep 99; echo login $at >> ticks", services, faults=faults)[
        0
    ]
    assert seen == ["15 -45", "40 40", "login 20"]


def test_one_process_is_picked_by_its_command_line_and_by_seed(tmp_path):
    run = "for n in 1 2 3; do (sleep 10$n; echo $n $? >> ticks) & done; sleep 99; wait"
    faults = {"it": {"site": "process", "effect": "crash", "programs": ["sleep 10?"], "during": ["5s", "6s"]}}
    runs = [lines(tmp_path, run, {}, faults=faults, seed=seed)[0] for seed in range(6)]
    assert all([line.split()[1] for line in seen] == ["137", "0", "0"] for seen in runs)
    assert len({seen[0] for seen in runs}) > 1


def test_a_paused_process_goes_on_afterwards_and_its_parent_never_knows(tmp_path):
    faults = {"it": {"site": "process", "effect": "hang", "during": ["5s", "1m"]}}
    assert lines(tmp_path, f"set -m; sleep 10; echo $? {NOW} > ticks", {}, faults=faults)[0] == ["0 60"]


def test_a_process_fault_that_finds_none_says_what_there_was(tmp_path):
    faults = {"it": {"site": "process", "effect": "crash", "programs": ["java*"], "during": ["5s", "6s"]}}
    why = lines(tmp_path, "sleep 10; touch ticks", {}, faults=faults)[1].why_idle
    assert why == {"it": "no process without children matched; there were `sleep 10`"}


def test_accept_can_ask_a_service_and_meets_no_fault(tmp_path):
    write(
        tmp_path,
        serve="import socket\nfor _ in iter(lambda s=socket.create_server(('', 9)): s.accept(), 0): 0",
    )
    system = {"run": "sleep 9", "folder": str(tmp_path), "accept": ": < /dev/tcp/db/9"}
    system["services"] = {"db": {"run": f"{PYTHON} serve.py", "ready": 9}}
    faults = {"it": {"site": "service", "effect": "hang", "during": ["1s", "1h"]}}
    assert judged_run("workflow", system=system, faults=faults).evidence == {}


def test_evidence_names_the_node_and_what_it_waits_for(tmp_path):
    write(
        tmp_path,
        serve="import socket, time\nc = socket.create_server(('', 9)).accept()[0]\ntime.sleep(9)\nc.close()",
    )
    system = {"run": "exec cat < /dev/tcp/db/9", "folder": str(tmp_path)}
    system["services"] = {"db": {"run": f"{PYTHON} serve.py", "ready": 9}}
    faults = {"it": {"site": "service", "effect": "power-loss", "during": ["1s", "2s"]}}
    assert judged_run("workflow", system=system, faults=faults).evidence["completes"].splitlines()[1:] == [
        "  the command: `cat` waits for data from db:9",
        "  the connection from login to db:9 has been silent since 0s",
        "  service db is down: it lost power at 1s",
    ]


def test_a_jobs_traffic_fails_like_any_other(tmp_path):
    write(
        tmp_path,
        serve="import socket\nfor _ in iter(lambda s=socket.create_server(('', 9)): s.accept(), 0): 0",
    )
    job = "sbatch -W -w node00$n -o /dev/null --wrap 'bash -c \": < /dev/tcp/db/9\"'"
    run = f"for n in 1 2; do {job}; echo $? >> ticks; done"
    faults = {"it": {"site": "network", "effect": "fail", "from": ["node002"]}}
    services = {"db": {"run": f"{PYTHON} serve.py", "ready": 9}}
    assert lines(tmp_path, run, services, faults=faults)[0] == ["0", "1"]


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ({"run": "echo no such table; exit 2", "ready": 80}, "db exited with 2 before it was ready"),
        ({"run": "echo no such table; sleep 1d", "ready": 80}, "db does not listen on port 80 after 10m"),
        (
            {"run": "echo no such table; sleep 1d", "ready": "false"},
            "db is not ready after 10m00s: `false` fails",
        ),
    ],
)
def test_a_service_that_is_never_ready_is_an_error_with_its_last_words(tmp_path, service, words):
    with pytest.raises(HarnessError, match=rf"(?s){words}.*its last words:\s+\| no such table"):
        kept_run(tmp_path, system={"run": "true", "folder": str(tmp_path), "services": {"db": service}})


@pytest.mark.parametrize(
    ("services", "fault", "words"),
    [
        (
            {"a": {"after": "b"}, "b": {"after": "a"}},
            None,
            "none of these can start: a is after b is after a",
        ),
        ({"a": {"after": "c"}}, None, "services.a.after: unknown service 'c'"),
        ({"login": {}}, None, "there is a node login already"),
        ({"a": {"count": 1}, "a1": {}}, None, "there is a node a1 already"),
        ({"my db": {}}, None, "must be a host name"),
        ({"a": {"ready": 70000}}, None, "services.a.ready"),
        ({}, {"site": "service", "effect": "crash"}, "there is no service"),
        ({"redis": {}}, {"site": "network", "effect": "drop", "to": "reddis"}, "did you mean 'redis'"),
        ({"a": {}}, {"site": "service", "effect": "crash", "resources": "login"}, "unknown node 'login'"),
        ({"a": {}}, {"site": "network", "effect": "drop", "from": "a", "to": "a"}, "is the same node"),
        ({}, {"site": "network", "effect": "drop", "requests": "GET /"}, "it goes with http"),
        ({}, {"site": "http", "effect": "fail", "requests": "GET"}, "expected a method and a path"),
        ({}, {"site": "http", "effect": "fail", "headers": {"A": "b\nc"}}, "cannot be sent as a header"),
        ({}, {"site": "http", "effect": "delay", "by": "-1s"}, "must not be negative"),
        ({}, {"site": "clock", "effect": "shift"}, "must be one duration"),
    ],
)
def test_a_mistake_is_named(services, fault, words):
    system = {"run": "true", "services": {name: {"run": "true", **more} for name, more in services.items()}}
    with pytest.raises(InputError, match=words):
        variant("workflow", system=system, faults={"it": fault} if fault else {})
