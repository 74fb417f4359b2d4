"""What services cost: beside the same programs on real sockets, when idle, and on many nodes."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from measure import in_turns
from support import ROOT, variant

import chaos
from chaos._campaign.one_run import simulate
from chaos._runtime.supervisor.client import why_unavailable

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=why_unavailable() or "")

SYSTEMS = sorted((ROOT.parent / "shared" / "services").glob("*/scenario.toml"))
RELEASE = os.environ.get("CHAOS_SIM_RELEASE")  # the chaos-sim command of a release to compare with
PYTHON = f"{sys.executable} -S"
# Real sockets are used only in a network of their own.
PRIVATELY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
BULK = """
import socket, sys, time
if sys.argv[1] == "receive":
    one, room = socket.create_server(("", 7000)).accept()[0], bytearray(2**20)
    one.sendall(b"%d" % sum(iter(lambda: one.recv_into(room), 0)))
else:
    while (one := socket.socket()).connect_ex((sys.argv[1], 7000)):
        time.sleep(0.005)
    for _ in range(int(sys.argv[2])):
        one.sendall(bytes(2**16))
    one.shutdown(socket.SHUT_WR)
    assert int(one.recv(99)) == int(sys.argv[2]) * 2**16
"""
# Each node serves, and asks the next one something every second.
RING = """
import os, select, socket, sys, time
listener, number = socket.create_server(("", 7000)), int(os.environ["HOSTNAME"].removeprefix("peer"))
time.sleep(1)
right, left = socket.create_connection((f"peer{number % int(sys.argv[1]) + 1}", 7000)), listener.accept()[0]
while True:
    right.send(b"?"), left.send(left.recv(1)), right.recv(1), time.sleep(1)
"""
IDLE = {"redis-sentinel": "Sentinel", "dask": "Dask"}


def run(made):
    outcome = simulate(made, 0)
    assert outcome.ending_detail is None


def natively(line, folder):
    subprocess.run([*PRIVATELY, "bash", "-c", line], cwd=folder, check=True, capture_output=True)


def has_packages(scenario):
    names = [
        line.split("==")[0].split("[")[0]
        for line in scenario.with_name("requirements.txt").read_text().split()
    ]
    probe = "import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))"
    return not subprocess.run(["python", "-c", probe, *names], capture_output=True, check=False).returncode


@in_turns(5)
def test_a_bulk_transfer(bench, tmp_path):
    work, blocks = "1 GB through one connection", bench.size(10**9, 10**7) // 2**16
    (tmp_path / "bulk.py").write_text(BULK)
    services = {"sink": {"run": f"{PYTHON} bulk.py receive", "ready": 7000}}
    system = {"run": f"{PYTHON} bulk.py sink {blocks}", "folder": str(tmp_path), "services": services}
    ours = bench.time("chaos-sim", run, setup=lambda: variant("workflow", system=system))
    if not shutil.which("ip") or subprocess.run([*PRIVATELY, "true"], check=False).returncode:
        return bench.absent(work, "real sockets", "no private network")
    line = f"{PYTHON} bulk.py receive & {PYTHON} bulk.py 127.0.0.1 {blocks} && wait"
    real = bench.time("native", lambda: natively(line, tmp_path))
    detail = f"{ours.seconds:.2f} s against {real.seconds:.2f} s"
    ratio = ours.seconds / real.seconds
    return bench.figure(
        work, "time against real sockets", ratio, floor=3, lower_is_better=True, detail=detail
    )


@in_turns(3)
def test_many_nodes(bench, tmp_path):
    (tmp_path / "ring.py").write_text(RING)

    def timed(count):
        services = {"peer": {"run": f"exec {PYTHON} ring.py {count}", "count": count, "ready": 7000}}
        system = {"run": "sleep 60", "folder": str(tmp_path), "services": services}
        return bench.time(f"{count} nodes", run, setup=lambda: variant("workflow", system=system)).seconds

    ratio = timed(bench.size(100, 20)) / timed(bench.size(10, 2))
    bench.figure("100 nodes that talk in a ring", "time against 10", ratio, floor=12, lower_is_better=True)


@in_turns(3)
@pytest.mark.parametrize("scenario", SYSTEMS, ids=lambda path: path.parent.name)
def test_a_system_against_itself_natively(bench, scenario: Path):
    """Its packages and servers must be on PATH."""
    if bench.quick or not has_packages(scenario):
        return
    (made,) = [one for one in chaos.load(scenario).variants if one.name == "no-fault"]
    env = " ".join(
        f"{name}={value}" for name, value in made.plan.settings["env"].items() if "HOST" not in name
    )
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(scenario.parent, Path(folder, "copy"))
        real = bench.time("native", lambda: natively(f"{env} bash all.sh", copy))
    ours = bench.time("chaos-sim", lambda: run(made))
    bench.figure(
        f"the system {scenario.parent.name}",
        "CPU time against native",
        ours.seconds / real.seconds,
        floor=1.5,
        goal=1.2,
        lower_is_better=True,
        detail=f"{ours.seconds:.2f} s against {real.seconds:.2f} s",
    )


@in_turns(3)
@pytest.mark.parametrize("name", IDLE)
def test_an_idle_minute(bench, name):
    """Its own script starts it, with a sleep in place of its client, so that a release can run it too."""
    folder = ROOT.parent / "shared" / "services" / name
    if bench.quick or not RELEASE or not folder.is_dir() or not has_packages(folder / "scenario.toml"):
        return

    def minute_s(side, program):
        def timed(seconds):
            with tempfile.TemporaryDirectory() as scratch:
                copy = shutil.copytree(folder, Path(scratch, "copy"))
                (copy / "client.py").write_text(f"import time; time.sleep({seconds})")
                line = [*program, "exec", "--", "bash", "all.sh"]
                label = f"{side}, {seconds} s"
                return bench.time(label, lambda: subprocess.run(line, cwd=copy, check=True)).seconds

        return (timed(130) - timed(10)) / 2

    ours, theirs = minute_s("chaos-sim", [sys.executable, "-m", "chaos"]), minute_s("release", [RELEASE])
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    work = f"an idle minute of {IDLE[name]}"
    bench.figure(
        work, "time against the release", ours / theirs, floor=0.5, lower_is_better=True, detail=detail
    )
