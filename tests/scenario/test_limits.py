"""Past a limit comes a quick refusal, before memory is taken. Within them, memory may still run out."""

import gzip
import os
import resource
import sys
import time
import tracemalloc
from contextlib import contextmanager

import pytest
from support import cli, judged_run
from terminal import call

from chaos import _limits as limits

BATCH = 'schema = 1\nsystem.kind = "batch"\n'
CENTURY_S = 100 * 365 * 86_400
needs_address_limit = pytest.mark.skipif(
    sys.platform != "linux" or os.environ.get("CHAOS_SIM_SANITIZE") == "1",
    reason="needs a limit on the address space",
)


@contextmanager
def cheaply(most_bytes=2**22):
    started = time.process_time()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("kind", "key", "limit"),
    [
        ("batch", "workload.items", limits.ITEMS),
        ("stream", "workload.items", limits.SAMPLES),
        ("batch", "system.processors", limits.RESOURCES),
        ("batch", "workload.size", limits.RESOURCES),
        ("runner", "system.max_jobs", limits.RESOURCES),
        ("scheduler", "system.workers", limits.RESOURCES),
        ("stream", "system.sources", limits.RESOURCES),
        ("pipeline", "system.max_nodes", limits.RESOURCES),
        ("batch", "seeds", limits.RUNS),
    ],
)
def test_a_count_loads_at_its_limit_and_not_past_it(load, refused, kind, key, limit):
    text = f'schema = 1\n{key} = {{}}\nsystem.kind = "{kind}"'
    load(text.format(1))
    with cheaply():
        load(text.format(limit))
        assert refused(text.format(limit + 1)) == [f"{key}: {limit + 1} is past the limit of {limit:,}"]


@pytest.mark.parametrize(
    ("kind", "lines", "limit"),
    [
        ("scheduler", "system.workers = 1e7\nsystem.threads = 2", limits.RESOURCES),
        ("pool", "system.pilots = 1e7", limits.RESOURCES),
        ("pipeline", "system.min_nodes = 1e7\nsystem.slots = 2", limits.RESOURCES),
        ("batch", 'workload = { items = 1e8, graph = { shape = "layers", parents = 6 } }', limits.EDGES),
        ("batch", "seeds = 6e6\nvariants = { a = {}, b = {} }", limits.RUNS),
        ("batch", 'policies.job = [{ kind = "retry", attempts = 1_000_001 }]', limits.ATTEMPTS),
        ("batch", "policies.job = [" + '{ kind = "retry" },' * 9 + "]", limits.POLICIES),
        ("batch", "[variants]\n" + "".join(f"v{n} = {{}}\n" for n in range(1001)), limits.VARIANTS),
        ("batch", "[faults]\n" + "".join(f"f{n} = {{}}\n" for n in range(10_001)), limits.FAULTS),
    ],
    ids=["threads", "pilots", "slots", "edges", "runs", "attempts", "policies", "variants", "faults"],
)
def test_totals(refused, kind, lines, limit):
    (problem,) = refused(f'schema = 1\nsystem.kind = "{kind}"\n{lines}')
    assert f"past the limit of {limit:,}" in problem


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--seeds", limits.RUNS),
        ("sweep", "--seeds", 10**6, "--vary", "workload.items=1,2,3,4,5,6"),
        ("sweep", *(f"--vary=faults.f{n}.rate=0,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9" for n in range(9))),
    ],
)
def test_the_runs_of_a_campaign(tmp_path, arguments):
    faults = "".join(f'faults.f{n} = {{ site = "job", effect = "fail" }}\n' for n in range(9))
    (tmp_path / "s.toml").write_text(BATCH + faults + "variants = { a = {}, b = {} }")
    with cheaply(2**25):
        called = call(arguments[0], tmp_path / "s.toml", *arguments[1:])
    assert called.code == 2 and "past the limit of" in called.err


@pytest.mark.parametrize(
    "line",
    [
        "a = " + "[" * 40 + "]" * 40,
        "a = " + "[" * 100_000,
        "a = " + "{ a = " * 100_000,
        "a" + ".a" * 200_000 + " = 1",
        "[a" + ' . "a"' * 200_000 + "]",
    ],
    ids=["arrays", "unclosed arrays", "tables", "a dotted key", "a header"],
)
def test_nesting(refused, line):
    with cheaply(2**24):
        assert refused(BATCH + line) == [f"is nested past the limit of {limits.NESTING} levels"]


@pytest.mark.parametrize("key", ["schema", "seeds", "workload", "checks.bounds", "system.settings.n"])
@pytest.mark.parametrize("digits", ["0x" + "f" * 5000, "9" * 5000, str(2**64)], ids=["hex", "nines", "2^64"])
def test_a_whole_number_past_64_bits(refused, key, digits):
    (problem,) = refused(f"{key} = {digits}")
    assert "past the limit of 64 bits" in problem


def test_lines_that_look_like_prompts(refused):
    with cheaply():
        (problem,) = refused(("$ cat " * 30 + "\n") * 40)
    assert "is not valid TOML" in problem


def test_the_size_of_a_scenario(tmp_path, refused):
    with (tmp_path / "large.toml").open("wb") as file:
        file.truncate(limits.SCENARIO_BYTES + 1)
    call("validate", "error-ratio")
    with cheaply():
        called = call("validate", tmp_path / "large.toml")
    assert called.code == 2 and f"larger than the limit of {limits.SCENARIO_BYTES:,} bytes" in called.err
    packed = gzip.compress(b"#" * 2**20) * 1000
    with cheaply(2 * limits.SCENARIO_BYTES):
        assert refused(packed) == [
            f"is larger than the limit of {limits.SCENARIO_BYTES:,} bytes when unpacked"
        ]


def test_the_size_of_a_workload(tmp_path, load, refused):
    (tmp_path / "small.csv").write_text("id,duration\n1,5\n")
    load(BATCH + 'workload.file = "small.csv"')
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with cheaply():
        (problem,) = refused(BATCH + 'workload.file = "large.csv"')
    assert f"larger than the limit of {limits.TABLE_BYTES:,} bytes" in problem


@pytest.mark.parametrize("duration", [CENTURY_S + 1, '"36501d"', '"1e999s"', 1e308])
def test_a_duration(refused, duration):
    (problem,) = refused(BATCH + f"workload.duration = {duration}")
    assert "past the limit of 100 years" in problem


@pytest.mark.parametrize(
    ("kind", "site"),
    [
        ("batch", "job"),
        ("runner", "job"),
        ("scheduler", "task"),
        ("stream", "read"),
        ("pool", "job"),
        ("pipeline", "step"),
    ],
)
@pytest.mark.parametrize(
    "policy",
    [
        {"kind": "retry", "attempts": 1000, "backoff": CENTURY_S / 3, "factor": 1000},
        {"kind": "checkpoint", "every": "1ns", "cost": CENTURY_S, "restore": CENTURY_S},
        {"kind": "restart", "after": CENTURY_S, "limit": 1000},
    ],
    ids=lambda policy: policy["kind"],
)
def test_work_that_would_take_centuries_stops_at_the_first(kind, site, policy):
    """Three centuries of nanoseconds are past 63 bits."""
    slow = {
        "runner": {"poll_every": "1000d"},
        "pool": dict.fromkeys(("heartbeat", "status_every", "control_every"), "1000d"),
    }
    run = judged_run(
        kind,
        system=slow.get(kind, {}),
        workload={"items": 5, "duration": CENTURY_S / 10},
        faults={"always": {"site": site, "effect": "fail"}},
        policies={site: [policy]},
    )
    assert run.metrics["makespan_s"] == CENTURY_S and "time limit" in run.evidence["completes"]
    assert min(value for value in run.metrics.values() if value is not None) >= 0


@needs_address_limit
@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("batch", "workload.items = 1e8"),
        ("scheduler", "workload.items = 2e7"),
        ("pool", "system = { pilots = 1e7, max_pilots = 1e7, slots = 1 }"),
    ],
)
def test_running_out_of_memory_is_a_message(tmp_path, kind, line):
    (tmp_path / "s.toml").write_text(f"schema = 1\n{line}")
    done = cli(
        *("run", tmp_path / "s.toml", "--set", f"system.kind={kind}"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2),
    )
    assert done.returncode == 4
    assert "out of memory" in done.stdout + done.stderr and "Traceback" not in done.stdout + done.stderr


@pytest.mark.parametrize("key", ["run", "log"])
def test_a_name_too_long_for_the_file_system(refused, tmp_path, key):
    (tmp_path / "main.py").touch()
    text = 'schema = 1\nsystem = { kind = "program", run = "main.py" }'
    (problem,) = refused(text, {f"system.{key}": "x" * 5000})
    assert f"system.{key}: " in problem and "too long" in problem
