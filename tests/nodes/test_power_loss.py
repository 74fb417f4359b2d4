"""What a loss of power does to files. CHAOS_SIM_POWER sets the number of instants that are tried."""

import json
import os
import random

import pytest
from services import PYTHON, kept_run, write
from support import judged_run
from workflows import needs_supervisor

pytestmark = needs_supervisor
INSTANTS = int(os.environ.get("CHAOS_SIM_POWER", 12))

# Each block is one byte repeated, which tells the write that it comes from. Standard output is never lost.
WRITER = """
    import json, os, random, sys, time
    draw = random.Random(int(sys.argv[1]))
    for step in range(1, 250):
        name = f"f{draw.randrange(4)}"
        what = draw.choices(["write", "sync", "rename", "remove"], [12, 3, 1, 1])[0]
        block, other = draw.randrange(6), f"f{draw.randrange(4)}"
        if what == "write":
            fd = os.open(name, os.O_WRONLY | os.O_CREAT)
            os.pwrite(fd, bytes([step]) * 4096, block * 4096), os.close(fd)
        elif not os.path.exists(name) or name == other:
            continue
        elif what == "sync":
            os.fsync(fd := os.open(name, os.O_RDONLY)), os.close(fd)
        else:
            os.rename(name, other) if what == "rename" else os.remove(name)
        print(json.dumps([step, what, name, block, other]), flush=True)
        time.sleep(0.01)
"""


def cut_power(folder, run, at_s, seed, site="main", **system):
    faults = {"it": {"site": site, "effect": "power-loss", "during": [at_s, at_s + 1]}}
    return kept_run(folder, seed, system={"run": run, "folder": str(folder), **system}, faults=faults)[1]


def possible_states(steps):
    """An independent model: each set of names since the last sync, with the writes that a block may show."""
    names, history = {}, [{}]
    for step, what, name, block, other in steps:
        if what == "write":
            names.setdefault(name, {}).setdefault(block, [0]).append(step)
        elif what == "sync":
            names[name].update({block: writes[-1:] for block, writes in names[name].items()})
            history.clear()
        elif what == "rename":
            names[other] = names.pop(name)
        else:
            del names[name]
        history.append(dict(names))
    return history


def could_hold(blocks, data):
    padded = data.ljust(6 * 4096, b"\0")
    return all(set(padded[n * 4096 : (n + 1) * 4096]) <= set(blocks.get(n, [0])) for n in range(6))


def test_synced_data_is_never_lost_and_the_rest_sometimes_is(tmp_path):
    write(tmp_path, writer=WRITER)
    harmed = 0
    for seed in range(INSTANTS):
        kept = cut_power(tmp_path, f"{PYTHON} writer.py {seed}", random.Random(seed).uniform(0.2, 1.8), seed)
        states = possible_states(map(json.loads, (kept / "stdout").read_text().splitlines()))
        found = {path.name: path.read_bytes() for path in (kept / "folder").glob("f?")}
        assert any(
            state.keys() == found.keys() and all(could_hold(state[name], found[name]) for name in found)
            for state in states
        ), seed
        latest = {name: {n: all[-1:] for n, all in blocks.items()} for name, blocks in states[-1].items()}
        harmed += latest.keys() != found.keys() or not all(
            could_hold(latest[one], found[one]) for one in found
        )
    assert harmed >= INSTANTS // 2


def outcomes(folder, run, at_s, name="out", seeds=12, **more):
    paths = (cut_power(folder, run, at_s, seed, **more) / "folder" / name for seed in range(seeds))
    return {path.read_text() if path.exists() else None for path in paths}


def test_a_rename_may_outlast_the_contents(tmp_path):
    (tmp_path / "out").write_text("old\n")
    run = "echo old > out; sync out; echo new > part; mv part out; sleep 99"
    assert outcomes(tmp_path, run, 1, seeds=64) == {"old\n", "", "new\n"}  # the last has a chance of 1 in 16
    assert (tmp_path / "out").read_text() == "old\n"


@pytest.mark.parametrize(
    ("run", "at_s", "more"),
    [
        ("echo new > out", 36, {}),
        ("echo new > out; sync", 1, {}),
        ("echo new | dd of=out oflag=dsync", 1, {}),
        ("echo new > out", 1, {"once": ["out"]}),
        ("sbatch --wrap 'echo new > out; sleep 99'", 9, {"site": "node"}),
    ],
    ids=["written back", "sync", "O_DSYNC", "a once file", "closed on a Slurm node"],
)
def test_what_makes_data_safe(tmp_path, run, at_s, more):
    assert outcomes(tmp_path, f"{run}; sleep 99", at_s, **more) == {"new\n"}


def test_a_file_that_is_open_on_a_slurm_node_loses_its_end(tmp_path):
    run = "sbatch --no-requeue --wrap 'exec 3> out; echo new >&3; sleep 99'; sleep 99"
    assert outcomes(tmp_path, run, 9, seeds=32, site="node") == {"", "new\n"}


SQLITE = """
    import sqlite3, sys, time
    db = sqlite3.connect("data.db", isolation_level=None)
    db.executescript(f"pragma journal_mode = {sys.argv[1]}; pragma synchronous = {sys.argv[2]}")
    db.execute("create table if not exists rows (n integer primary key, filler blob)")
    assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
    have = db.execute("select count(*) from rows").fetchone()[0]
    assert have >= len(open("told").readlines()), "a commit was lost"
    for n in range(have, 30):
        db.execute("insert into rows values (?, randomblob(3000))", [n])
        with open("told", "a") as told: told.write("done\\n")
"""


def sqlite_survives(folder, seed, journal, synchronous):
    """Writes and syncs are made slow, so that the power fails between any two of them."""
    write(folder, fill=SQLITE)
    system = {
        "run": f"touch told; {PYTHON} fill.py {journal} {synchronous}",
        "folder": str(folder),
        "once": ["told"],
    }
    at_s = random.Random(seed).uniform(0.01, 0.18)
    faults = {
        "power": {"site": "main", "effect": "power-loss", "during": [at_s, at_s + 1], "repair": "1s"},
        "slow": {"site": "file", "effect": "delay", "by": "1ms", "paths": ["data.db*"]},
    }
    outcome = kept_run(folder, seed, system=system, faults=faults)[0]
    assert outcome.hits["power"] == outcome.metrics["restarts"] == 1
    return outcome.ending_detail is None


@pytest.mark.parametrize(("journal", "synchronous"), [("delete", "extra"), ("wal", "full")])
def test_sqlite_survives(tmp_path, journal, synchronous):
    assert all(sqlite_survives(tmp_path, seed, journal, synchronous) for seed in range(INSTANTS // 2))


def test_sqlite_does_not_without_its_syncs(tmp_path):
    assert not all(sqlite_survives(tmp_path, seed, "delete", "off") for seed in range(12))


def test_a_sync_can_fail(tmp_path):
    faults = {"it": {"site": "file.sync", "effect": "fail", "paths": ["out"]}}
    system = {"run": "echo new > out; sync out", "folder": str(tmp_path)}
    assert "Input/output error" in judged_run("workflow", system=system, faults=faults).evidence["completes"]


def test_the_same_is_lost_wherever_the_folder_lies(tmp_path):
    run = "for n in $(seq 20); do echo new > f$n; done; sleep 99"
    kept = []
    for name in ("here", "and/there"):
        (folder := tmp_path / name).mkdir(parents=True)
        files = (cut_power(folder, run, 9, 0) / "folder").iterdir()
        kept.append({file.name for file in files if file.read_text()})
    assert kept[0] == kept[1] and 0 < len(kept[0]) < 20
