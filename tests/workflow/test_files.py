"""A run changes nothing real, and gives away no secret."""

import json
import os
import stat
import time

import pytest
from support import cli
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError, InputError
from chaos._secrets import hider

pytestmark = needs_supervisor
FIRST_JOB_FAILS = {"f": {"site": "job", "effect": "fail", "items": [0]}}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def scenario(folder, line, more="", system=""):
    text = f"schema = 1\n{more}\n[system]\nkind = 'workflow'\nrun = '''{line} '''\n{system}\n"
    (folder / "s.toml").write_text(text)
    return folder / "s.toml"


def test_results_behind_a_link_are_judged_and_stay_as_they_were(project, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/total").write_text("1\n2\n")
    (tmp_path / "real/precious").touch()
    (project / "results").symlink_to("../real")
    script = 'rm results/*; for n in 1 2; do sbatch -W --wrap "echo $n > results/p$n"; done'
    script += "; cat results/p* > results/total"
    run, _ = run_workflow(project, script, system={"outputs": ["results/total"]}, faults=FIRST_JOB_FAILS)
    assert run.violated == ["truthful"]
    assert {path.name: path.read_text() for path in (tmp_path / "real").iterdir()} == {
        "total": "1\n2\n",
        "precious": "",
    }


def test_a_run_does_not_find_what_its_baseline_wrote_outside_the_folder(project, tmp_path):
    script = f"sbatch -W --wrap 'echo 42 > {tmp_path}/total'; cp {tmp_path}/total .; true"
    run, _ = run_workflow(project, script, system={"outputs": ["total"]}, faults=FIRST_JOB_FAILS)
    assert "truthful" in run.violated
    assert not (tmp_path / "total").exists()


def test_file_faults_strike_behind_a_link_but_not_in_an_environment(project, tmp_path):
    (tmp_path / "data").mkdir()
    (project / "env").mkdir()
    for path in (tmp_path / "data/f", project / "env/pyvenv.cfg"):
        path.write_text("text\n")
    (project / "data").symlink_to(tmp_path / "data")
    faults = {"f": {"site": "file.read", "effect": "fail", "paths": ["data", "env"]}}
    _, printed = run_workflow(project, "cat env/pyvenv.cfg data/f 2>&1; true", faults=faults)
    assert printed == "text\ncat: data/f: Input/output error\n"


def test_it_starts_at_its_folders_own_path_and_sees_the_listed_files_and_environments(project):
    for name in ("seen", "unseen", "env/pyvenv.cfg"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    _, printed = run_workflow(project, "pwd -P; ls", system={"files": ["main.sh", "seen"]})
    assert printed.split() == [str(project), "env", "main.sh", "seen"]


def test_inputs_are_older_than_the_start_and_the_digest_is_the_same_on_any_day(project, tmp_path):
    def digest_with_input_from(date):
        os.utime(tmp_path / "input", (date, date))
        script = "cp ../input out; [ out -nt ../input ]; date >> out"
        run, _ = run_workflow(project, script, system={"outputs": ["out"]})
        assert run.violated == []
        return run.digest

    (tmp_path / "input").touch()
    assert digest_with_input_from(time.time()) == digest_with_input_from(time.time() + 10**8)


@pytest.mark.parametrize(
    "start", ["2031-03-04 05:06:07", "2031-03-04T06:06:07+01:00", "4 March 2031 5:06:07 UTC"]
)
def test_the_start_sets_every_clock(project, start):
    script = "date +%FT%T; touch f; date -r f +%FT%T; sbatch -Q --wrap true; squeue -ho %V"
    _, printed = run_workflow(project, script, system={"start": start})
    assert printed.split() == ["2031-03-04T05:06:07"] * 3


@pytest.mark.parametrize(
    ("start", "words"),
    [("tomorrow", "expected a date"), ("03/04/2031", "expected a date"), ("1999-01-01", "2000 to 2099")],
)
def test_a_bad_start_is_refused(project, start, words):
    with pytest.raises(InputError, match=words):
        run_workflow(project, "true", system={"start": start})


def test_a_writable_path_may_name_a_variable_and_need_not_exist(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CACHES", str(tmp_path / "caches"))
    run_workflow(
        project, "mkdir $CACHES/tool; echo 1 > $CACHES/tool/f", system={"writable": ["$CACHES/tool"]}
    )
    assert (tmp_path / "caches/tool/f").read_text() == "1\n"


@pytest.mark.parametrize("path", ["", "$EMPTY", "./${EMPTY}", "$UNSET_VARIABLE/tool"])
def test_an_empty_variable_makes_nothing_writable(project, monkeypatch, path):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(InputError, match="is no path"):
        run_workflow(project, "true", system={"writable": [path]})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a device")
def test_a_write_that_cannot_be_private_ends_the_run(project):
    os.mknod(project / "disk", stat.S_IFBLK | 0o600, os.makedev(240, 250))  # a number that no driver has
    with pytest.raises(HarnessError, match=f"tried to change {project}/disk, which cannot be kept private"):
        run_workflow(project, "echo > disk")


def test_keep_saves_what_each_run_wrote_with_its_logs(project, tmp_path):
    (project / "untouched").touch()
    line = f"echo said; sbatch -W -o job.log --wrap 'echo logged; echo far > {tmp_path}/far'; echo h > ~/h"
    path = scenario(project, line, "variants = { a = {}, b = {} }")
    for _ in range(2):  # the second replaces the first
        assert cli("run", path, "--seeds", 2, "--keep", tmp_path / "kept", "--jobs", 1).returncode == 0
    kept = tmp_path / "kept"
    assert sorted(str(one.relative_to(kept)) for one in kept.glob("*/*")) == [
        f"{variant}/seed-{seed}" for variant in "ab" for seed in (0, 1)
    ]
    run = kept / "b/seed-1"
    assert os.listdir(run / "folder") == ["job.log"]
    texts = [(run / name).read_text() for name in ("folder/job.log", f"elsewhere{tmp_path}/far", "home/h")]
    assert texts == ["logged\n", "far\n", "h\n"]
    assert (run / "stdout").read_text().startswith("said\n")


def test_keep_replaces_no_folder_of_the_users(project, tmp_path):
    (tmp_path / "kept/default/seed-0").mkdir(parents=True)
    (tmp_path / "kept/default/seed-0/mine").touch()
    done = cli("run", scenario(project, "true"), "--keep", tmp_path / "kept")
    assert "is not ours" in " ".join(done.stdout.split())
    assert os.listdir(tmp_path / "kept/default/seed-0") == ["mine"]


def test_the_evidence_quotes_the_log_of_the_job_that_failed(project):
    run, _ = run_workflow(project, "sbatch -W -o job.log --wrap 'echo THE REASON; exit 3'")
    assert "job 1001 failed, and job.log ends:\n  | THE REASON" in run.evidence["completes"]


def test_no_secret_reaches_anything_that_we_write(project, tmp_path):
    secret = "s3cr3t/with'quote-0123456789abcdefghijklmnopqrstuvwxyz0123456789"
    line = """sbatch -J "$TOKEN" --export=ALL,T="$TOKEN" --wrap "sleep 20m; echo 1 > out"
    echo "$TOKEN" | tee token; sleep 6m
    while [ -n "$(squeue -h)" ]; do sleep 60; done; squeue > /dev/null || echo "$TOKEN" >> token"""
    fault = 'faults.f = { site = "controller", effect = "fail", during = ["5m", "10m"] }'
    path, out = scenario(project, line, fault, "outputs = ['token']"), tmp_path / "out"
    out.mkdir()
    files = [
        word
        for kind in ("html", "json", "junit", "markdown", "items", "journal")
        for word in (f"--{kind}", out / kind)
    ]
    env = os.environ | {"TOKEN": secret}
    said = [
        cli("run", path, *files, env=env).stdout,
        cli("explain", path, "--all", "--perfetto", out / "perfetto", env=env).stdout,
        cli("explore", path, "--runs", 4, "--jobs", 1, "--json", out / "explored", env=env, cwd=out).stdout,
    ]
    written = [*said, *(file.read_text() for file in out.rglob("*") if file.is_file())]
    assert [
        text[max(text.find(part) - 80, 0) :][:200]
        for text in written
        for part in ("s3cr3t", "quote-01")
        if part in text
    ] == []
    assert (
        "$TOKEN"
        in json.loads((out / "json").read_text())["scenarios"][0]["variants"][0]["runs"][0]["evidence"][
            "truthful"
        ]
    )


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("API_TOKEN", "1234", True),
        ("ANYTHING", "postgres://user:word@host/db", True),
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENG/bPxRfiCYEXAMPLE", True),
        ("KEY_FILE", "/etc/some/key.pem", False),
        ("SEARCH", "/usr/bin:/bin", False),
        ("THREADS", "1234567", False),
        ("MODE", "fast", False),
    ],
)
def test_what_counts_as_a_secret(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert hider()(f"a={value} b") == f"a={f'${name}' if is_secret else value} b"


def test_a_secret_in_an_override_is_stored_by_name_and_replays(project, tmp_path):
    env, saved = os.environ | {"TOKEN": "s3cr3t-0123"}, tmp_path / "r.json"
    path = scenario(project, "true")
    line = 'system.run=[ s3cr3t-0123 = "$TOKEN" -a "$T" = "x $TOKEN" ] && exit 7'
    done = cli("run", path, "--set", line, "--set", "system.env.T=x s3cr3t-0123", "--json", saved, env=env)
    assert "exited with 7" in done.stdout and "s3cr3t" not in done.stdout + saved.read_text()
    replay = json.loads(saved.read_text())["scenarios"][0]["variants"][0]["replay"]
    assert "exited with 7" in cli("run", *replay, env=env).stdout
    assert "needs the environment variable TOKEN" in cli("run", *replay).stderr


def test_a_secret_is_hidden_in_parts_too(monkeypatch):
    monkeypatch.setenv("PEM", "first-line-of-the-key\nsecond-line-of-the-key")
    assert hider()("| second-line-of-the-key\n| first-line-of-t...") == "| $PEM\n| $PEM..."


def test_exec_starts_now_and_leaves_real_dates_in_the_order_written(project):
    (project / "old").touch()
    line = "date +%s; for n in c a b; do echo > $n; sleep 1d; done; cp -p a copy; cp -p old older"
    done = cli("exec", "--", "bash", "-c", line, cwd=project)
    dates = {path.name: path.stat().st_mtime_ns for path in project.iterdir()}
    assert abs(int(done.stdout) - time.time()) < 60
    assert (
        dates["older"]
        == dates["old"]
        < dates["c"]
        < dates["a"]
        == dates["copy"]
        < dates["b"]
        < time.time_ns()
    )


def test_exec_repeats_random_bytes_and_the_time_only_with_a_seed(project):
    def drawn(*options):
        return cli("exec", *options, "--", "sh", "-c", "date +%F; od -N16 /dev/urandom", cwd=project).stdout

    assert drawn() != drawn()
    assert drawn("--seed", 3) == drawn("--seed", 3) != drawn("--seed", 4)
    assert drawn("--seed", 3).startswith("2025-01-01")


def test_exec_with_file_faults_damages_only_a_private_copy_and_says_so(project, tmp_path):
    (project / "data").write_text("line\n" * 100)
    path = scenario(
        tmp_path, "true", 'faults.f = { site = "file.write", effect = "truncate", silent = true }'
    )
    done = cli(
        "exec", "--scenario", path, "--keep", "../kept", "--", "sed", "-i", "s/^/x/", "data", cwd=project
    )
    assert "private" in done.stderr
    assert (project / "data").read_text() == "line\n" * 100
    assert (tmp_path / "kept/folder/data").read_text() == "xline\n" * 50
