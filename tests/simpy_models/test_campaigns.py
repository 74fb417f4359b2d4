"""The campaigns work on a model that has no code for them: the one that `new` prints."""

import pytest
from support import cli

import chaos
from chaos._report.export.starter import starter


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.py").write_text(starter("simpy").files["model.py"])
    (tmp_path / "mine.toml").write_text(starter("simpy").scenario)
    return tmp_path / "mine.toml"


def test_the_starter_passes(path):
    assert chaos.run(chaos.load(path), jobs=1).verdict == "pass"


def test_a_sweep_over_a_policy_and_the_models_own_setting(path):
    vary = {"policies.job.retry.attempts": [1, 2], "system.settings.servers": [2, 200]}
    scenario = chaos.load(path, {"faults.flaky.rate": 0.5})
    for point in chaos.sweep(scenario, vary, variants="resilient", seeds=4, jobs=1).points:
        share = 0.5 ** point["policies.job.retry.attempts"]
        assert point["failed"] == pytest.approx(200 * share, abs=4 * (200 * share * (1 - share) / 4) ** 0.5)
        assert (point["mean_wait_s"] == 0) == (point["system.settings.servers"] == 200)


def test_explore_finds_a_hang_and_shrinks_it_to_a_file_that_fails(path):
    scenario = chaos.load(path, {"faults.flaky": False, "checks.bounds": False, "workload.items": 60})
    found = chaos.explore(scenario, runs=12, variants="resilient", out=path.parent / "found", jobs=1)
    hang = next(finding for finding in found.findings if finding["effects"] == ["hang"])
    assert hang["items"] == 1
    assert "deadlock" in hang["evidence"]
    assert cli("run", hang["file"]).returncode == 1


def test_digests_are_the_same_in_other_processes_and_on_a_cluster(path, monkeypatch):
    import distributed

    def digests(**where):
        return [run["digest"] for run in chaos.sweep(path, variants="resilient", seeds=6, **where).runs]

    # Ordinary models draw from the `random` module, which a worker's threads share.
    model = path.with_name("model.py")
    model.write_text("import random\n" + model.read_text().replace("item.duration", "random.random()"))
    expected = digests(jobs=1)
    assert len(set(expected)) == 6
    assert digests(jobs=2) == expected
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *args, **options: "127.0.0.1")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        assert digests(cluster=cluster.scheduler_address) == expected


def test_explain_shows_what_the_model_prints(path):
    model = path.with_name("model.py")
    model.write_text(model.read_text().replace("env.done(item)", "env.done(item); print('served', item.id)"))
    assert "served " in cli("explain", path, "--variant", "resilient").stdout
