"""What a policy in users' own Python costs."""

from measure import in_turns
from support import variant

from chaos._campaign.one_run import simulate

RETRY = """
import chaos

class Retry(chaos.Policy):
    def __init__(self, attempts):
        self.attempts = attempts

    def on_failure(self, attempt):
        if attempt.number < self.attempts:
            return attempt.retry()
"""


@in_turns(15)
def test_policy_in_python(bench, tmp_path):
    (tmp_path / "retry.py").write_text(RETRY)

    def timed(side, kind):
        made = variant(
            "batch",
            workload={"items": bench.size(100_000, quick=2000)},
            faults={"flaky": {"site": "job", "effect": "fail", "rate": 0.9}},
            policies={"job": [{"kind": kind, "attempts": 1000}]},
        )
        return bench.time(side, lambda: simulate(made, 0))

    python, compiled = timed("Python", f"{tmp_path / 'retry.py'}:Retry"), timed("compiled", "retry")
    assert python.answer.digest == compiled.answer.digest
    calls = python.answer.hits["flaky"]
    bench.figure(
        "A policy in Python",
        "extra cost of a call",
        (python.seconds - compiled.seconds) / calls * 1e9,
        unit="ns",
        lower_is_better=True,
        detail=f"`retry` rewritten, against the compiled one, over {calls:,} calls",
    )
