"""`chaos.program`: sites around functions and iterators, claims and metrics."""

import pytest
from programs import fault, passes, run_program
from support import cli

import chaos.program
from chaos._errors import HarnessError, InputError

DOWNLOADS = """
    from chaos import program
    fetch = program.site("fetch", main=True)
    calls = []
    def download(name):
        calls.append(name)
        time.sleep(10)
        if name == "b" and calls.count("b") == 1:
            raise OSError("reset")
    download = fetch.wrap(download, item=lambda name: name, raises=OSError)
    program.owe(*"abc")
    program.metric("calls", lambda: len(calls))
    for name in "abc":
        try:
            download(name)
            program.done(name)
        except OSError as error:
            eval(program.settings.get("handler", "None"))
"""


@pytest.mark.parametrize(
    ("handler", "violated"),
    [
        ("None", ["nothing-lost"]),
        ("program.done(name)", ["truthful"]),
        ("program.failed(name, 'oops')", ["attributed"]),
        ("program.failed(name, f'fetch: {error}')", []),
        ("download('a'), download(name), program.done(name)", ["no-duplicates"]),
    ],
)
def test_each_claim_is_judged(tmp_path, handler, violated):
    run, _ = run_program(tmp_path, DOWNLOADS, system={"settings": {"handler": handler}})
    assert (run.violated, run.not_judged) == (violated, ["no-leaks"])


def test_a_policy_retries_real_exceptions_and_injected_ones(tmp_path):
    faults = {"f": fault("fetch", "fail", items=["c"], attempts=[1])}
    run = passes(tmp_path, DOWNLOADS, faults=faults, policies={"fetch": [{"kind": "retry", "backoff": 5}]})
    assert [run.metrics[name] for name in ("attempts", "calls", "succeeded")] == [5, 4, 3]
    assert run.metrics["makespan_s"] == pytest.approx(4 * 10 + 2 * 5, abs=0.01)


def test_an_iterators_values_are_damaged(tmp_path):
    source = """
        import chaos.program as p
        print(list(p.site("read", payload=True).iterate(["aa", "bb", "cc", "dd"])))
    """
    faults = {
        "old": fault("read", "stale", nth=[2]),
        "cut": fault("read", "truncate", nth=[3]),
        "bad": fault("read", "corrupt", value=0, nth=[4, 5]),
    }
    assert run_program(tmp_path, source, faults=faults)[1] == "['aa', 'aa', 'c', 0]\n"


def test_async_work_overlaps_times_out_and_dies_with_its_resource(tmp_path):
    source = """
        import asyncio
        from chaos.program import site
        step = site("step", on="worker")
        async def main():
            steps = [step.wait(60, resource=name) for name in ("w1", "w1", "w2")]
            steps.append(asyncio.wait_for(step.wait(600, resource="w3"), 90))
            print([type(end).__name__ for end in await asyncio.gather(*steps, return_exceptions=True)])
        asyncio.run(main())
    """
    run, printed = run_program(
        tmp_path, source, faults={"f": fault("worker", "crash", resources=["w1"], during=[30, 31])}
    )
    assert printed == "['Failure', 'Failure', 'NoneType', 'TimeoutError']\n"
    assert run.metrics["makespan_s"] == pytest.approx(90, abs=0.01)


def test_a_job_named_like_an_item_gives_the_facts(tmp_path):
    source = """
        from chaos import program
        program.owe("align")
        sh("sbatch --wait -J align --wrap x")
        program.done("align")
    """
    passes(tmp_path, source)
    assert run_program(tmp_path, source, faults={"f": fault("job", "fail")})[0].violated == ["truthful"]


@pytest.mark.parametrize(
    ("message", "violated"), [("bad", ["completes", "attributed"]), ("bad s1", ["completes"])]
)
def test_a_crash_is_attributed_by_what_it_says(tmp_path, message, violated):
    source = f"""
        from chaos import program
        assert program.site("open", payload=True, on="source")(lambda: 5, resource="s1") == 5, "{message}"
    """
    assert run_program(tmp_path, source, faults={"f": fault("open", "corrupt")})[0].violated == violated


def test_a_spin_has_a_stable_digest(tmp_path):
    source = "from chaos import program\nstep = program.site('step')\ntime.sleep(5)\nwhile True: step()"
    first, second = (run_program(tmp_path, source, system={"watchdog": limit})[0] for limit in (0.2, 0.3))
    assert first.violated == ["completes"]
    assert first.digest == second.digest


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("program.site('a' * 2)", InputError, "line 7: site.. is read before the program runs"),
        ("program.site('job')", InputError, "belongs to the cluster"),
        ("program.metric('items', 1)", InputError, "every run has a metric"),
        ("getattr(program, 'site')('x')", HarnessError, "was not found when the scenario was loaded"),
        ("program.done('x')", HarnessError, "was never owed"),
    ],
)
def test_a_drivers_mistakes_are_named(tmp_path, line, error, words):
    with pytest.raises(error, match=words):
        run_program(tmp_path, f"from chaos import program\n{line}")


def test_policies_on_jobs_are_refused_since_only_the_program_can_resubmit(tmp_path):
    with pytest.raises(InputError, match="up to the program"):
        run_program(tmp_path, "", policies={"job": [{"kind": "retry"}]})


def test_outside_a_run_a_driver_stops_at_once():
    with pytest.raises(RuntimeError, match="only in a program"):
        chaos.program.site("x")


def test_the_starter_passes(tmp_path):
    (tmp_path / "new.toml").write_text(cli("new", "program").stdout)
    (tmp_path / "submit.py").write_text(cli("new", "program", "--code").stdout)
    assert cli("run", tmp_path / "new.toml", "--jobs", 1).returncode == 0
