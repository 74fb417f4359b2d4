"""A year of the bundled training run. A failure must cost the same however many nodes the job has."""

import tomllib

import cases
from measure import in_turns

from chaos._scenario.find import locate


def training_run(times_larger, days):
    """Its first variant. A save's cost shrinks with the time between failures, so the job still gets on."""
    document = tomllib.loads(locate("training-run").read_text("utf-8"))
    document = {name: document[name] for name in ("system", "workload", "faults", "policies")}
    document["system"]["processors"] *= times_larger
    document["workload"] |= {"size": document["workload"]["size"] * times_larger, "duration": f"{days}d"}
    saving = document["policies"]["job"][0]
    saving |= {"every": 600 / times_larger, "cost": 30 / times_larger, "restore": 300 / times_larger}
    document["policies"]["job"][1]["after"] = 600 / times_larger
    return document


@in_turns(5)
def test_training_run(bench):
    days = bench.size(365, 30)
    small, large = (cases.time_run(bench, training_run(times, days), f"{times}x") for times in (1, 8))
    assert small.answer["succeeded"] == large.answer["succeeded"] == 1
    work = "a year of training on 16,384 GPUs"
    crashes = f"{small.answer['node_crashes']:,} node failures"
    bench.figure(
        work, "time for a seed", small.seconds, floor=0.2, unit="s", lower_is_better=True, detail=crashes
    )
    small_s, large_s = (side.seconds / side.answer["node_crashes"] for side in (small, large))
    bench.figure(
        work,
        "time for each failure on 8 times the nodes",
        large_s / small_s,
        floor=2,
        lower_is_better=True,
        detail=f"{large_s * 1e6:.1f} us against {small_s * 1e6:.1f} us",
    )
