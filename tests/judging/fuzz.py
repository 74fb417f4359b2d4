"""Runs generated workflows, and sets the judge's verdicts beside the model's: `make fuzz-judge`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from judging import model, parts
from support import judged_run


def trial(seed):
    """ "right", "inconclusive" or "wrong"; the model's verdict; and an account of it."""
    flow = parts.draw(seed)
    with tempfile.TemporaryDirectory() as folder:
        run = judged_run("workflow", seed, **parts.write_out(flow, Path(folder)))
    expected, found = model.violations(flow), set(run.violated)
    assert run.hits["f"], f"seed {seed}: the fault never fired in {flow}"
    is_right = "completes" in found if "completes" in expected else found == expected
    result = "inconclusive" if run.inconclusive else "right" if is_right else "wrong"
    account = (
        f"seed {seed}: {flow}\n  expected {sorted(expected)}\n  found {run.inconclusive or run.evidence}"
    )
    return result, "fail" if expected else "pass", account


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        result, verdict, account = trial(seed)
        tally[result, verdict] += 1
        if result != "right":
            print(result, account, flush=True)
    print(
        *(f"{count} {result} (should {verdict})" for (result, verdict), count in sorted(tally.items())),
        sep="\n",
    )
    results = Counter(result for result, _ in tally.elements())
    sys.exit(bool(results["wrong"] or results["inconclusive"] > 0.02 * results.total()))
