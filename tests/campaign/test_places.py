"""A campaign's result is the same in this process, in workers, on a cluster and from a journal."""

import json
import os
import shutil
import signal
import socket
import sys

import pytest
from support import cli, scenario
from workflows import needs_supervisor

import chaos
from chaos._campaign.executing import campaign as campaigns
from chaos._campaign.executing import dask_client
from chaos._campaign.executing.campaign import Campaign
from chaos._campaign.running.run import judged, run_rows

SEEDS = 40
SCENARIO = f"""
schema = 1
seeds = {SEEDS}
system = {{ kind = "batch", processors = 4 }}
workload.file = "jobs.csv"
faults.flaky = {{ site = "job", effect = "fail", rate = 0.2 }}
variants.built-in.policies.job = [{{ kind = "retry", attempts = 2 }}, {{ kind = "isolate" }}]
variants.mine.policies.job = [{{ kind = "policy.py:Patient" }}]
"""
POLICY = """
import chaos
from patient_pause import PAUSE_S

class Patient(chaos.Policy):
    def on_failure(self, attempt):
        return attempt.retry(after=PAUSE_S * attempt.random())
"""
DEADLY = """
import os
import chaos

class Deadly(chaos.Check):
    def judge(self, run, baseline):
        if run.seed == 5:
            os._exit(7)
"""
BUILT_IN = 'system.kind = "runner"\npolicies."build.direct" = [{ kind = "isolate" }]'


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "jobs.csv").write_text("id,duration\n" + "".join(f"{n},{n % 7 + 1}\n" for n in range(200)))
    (folder / "policy.py").write_text(POLICY)
    (folder / "patient_pause.py").write_text("PAUSE_S = 3")
    (folder / "mine.toml").write_text(SCENARIO)
    yield folder / "mine.toml"
    sys.modules.pop("patient_pause", None)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes. Everything listens on the loopback address alone."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # of its health endpoint, which is there even with no dashboard
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as started:
        yield started


def test_digests_are_equal_wherever_the_command_runs(path, cluster):
    def digests(*options):
        done = cli("run", path, "--json", "-", *options)
        assert done.returncode == 0, done.stderr
        variants = json.loads(done.stdout)["scenarios"][0]["variants"]
        return [run["digest"] for variant in variants for run in variant["runs"]]

    expected, journal = digests("--jobs", 1), path.with_name("journal")
    assert len(set(expected)) == 2 * SEEDS
    assert digests("--jobs", 2) == expected
    assert digests("--cluster", cluster.scheduler_address, "--journal", journal) == expected
    os.truncate(journal, journal.stat().st_size // 2)
    assert digests("--journal", journal) == expected


def test_an_exploration_is_the_same_everywhere(cluster, monkeypatch):
    def explored(**where):
        found = chaos.explore(scenario(BUILT_IN), runs=60, sites="build", **where)
        return found.findings, found.coverage

    expected = explored(jobs=1)
    assert expected[0]
    monkeypatch.setattr(campaigns, "SMALL_S", 0)
    assert explored(jobs=2) == expected
    assert explored(cluster=cluster.scheduler_address) == expected


def test_a_run_that_dies_on_the_cluster_costs_only_itself(tmp_path, cluster):
    (tmp_path / "deadly.py").write_text(DEADLY)
    made = scenario('system.kind = "batch"\nchecks."deadly.py:Deadly" = true', folder=tmp_path)
    runs = chaos.run(made, seeds=20, cluster=cluster.scheduler_address).runs
    assert [run["verdict"] for run in runs] == ["error" if seed == 5 else "pass" for seed in range(20)]
    assert "status 7" in runs[5]["error"]


def test_a_cluster_needs_no_shared_files_and_survives_a_killed_worker(path, cluster):
    made = chaos.load(path, {"seeds": 300})
    expected, killed = chaos.run(made, jobs=1).runs, []

    def kill_a_busy_worker(done, total):
        for nanny in cluster.workers.values():
            worker = cluster.scheduler.workers.get(nanny.worker_address)
            if not killed and total / 10 < done < total and worker and worker.processing:
                os.kill(nanny.pid, signal.SIGKILL)
                killed.append(worker.address)

    with Campaign(
        "run", made.variants, cluster=cluster.scheduler_address, progress=kill_a_busy_worker
    ) as one:
        shutil.rmtree(path.parent)  # before any worker has opened a file
        results = judged(one, [(made, variant) for variant in made.variants], [])
    assert len(killed) == 1
    assert [row for result in results for row in run_rows(result)] == expected


@needs_supervisor
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_workflows_folder_is_sent_only_to_workers_that_lack_it(tmp_path, cluster, monkeypatch, is_shared):
    folder = tmp_path / "project"
    (folder / "bin").mkdir(parents=True)
    (tmp_path / "reads").mkdir()
    (tmp_path / "reads/a").write_text("42\n")
    (folder / "data").symlink_to("../reads")
    is_at_home = f'[ "$(pwd -P | rev)" {"=" if is_shared else "!="} {str(folder)[::-1]} ]'
    (folder / "bin/step").write_text(f"#!/bin/sh\n{is_at_home} && grep 42 data/a > out\n")
    (folder / "bin/step").chmod(0o755)
    made = scenario('system = { kind = "workflow", run = "bin/step", outputs = ["out"] }', folder=folder)
    if not is_shared:
        monkeypatch.setattr(dask_client, "mark_of", lambda folder: f"machine {os.getpid()}")
    assert chaos.run(made, seeds=2, cluster=cluster.scheduler_address).verdict == "pass"
    assert sorted(os.listdir(folder)) == ["bin", "data"]


def test_an_address_at_which_nothing_listens(monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_S", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(chaos.InputError, match="no Dask scheduler answers"):
            chaos.run(scenario(BUILT_IN), cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_an_empty_address_starts_no_cluster():
    with pytest.raises(chaos.InputError, match="expected a scheduler's address"):
        chaos.run(scenario(BUILT_IN), cluster=" ")


@pytest.mark.parametrize(("small_s", "workers"), [(1000, 0), (0, 2)])
def test_workers_start_only_for_work_that_lasts(monkeypatch, small_s, workers):
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(campaigns, "SMALL_S", small_s)
    assert chaos.run(scenario(BUILT_IN), seeds=10, jobs=2).verdict == "pass"
    assert len(forks) == workers


def test_workers_do_not_read_the_workload_again(path):
    made = chaos.load(path)
    expected = chaos.run(made, jobs=1).runs
    path.with_name("jobs.csv").unlink()
    assert chaos.run(made, jobs=2).runs == expected
