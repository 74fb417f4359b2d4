"""Guards against false violations where address randomisation cannot be turned off (as in Docker).

There, an order that depends on addresses, such as that of a Python set of objects, may differ between any
two runs. A few runs can agree by chance. So if a run has an output that its baseline lacks, a violation
counts only if it recurs in each of several repeats.
"""

from collections.abc import Callable

from chaos._engine.outcome import Outcome
from chaos._workflow.judging.facts import Facts

# How often a run and its baseline are repeated. A false violation then needs one order in all eight runs and
# another in all eight baselines. With two equally likely orders, the chance of that is 2 * 4**-8.
REPEATS = 7


def contents(facts: Facts) -> set[tuple[str, str]]:
    """The name and digest of every output that the run has made."""
    taken = facts.outputs, facts.outputs_at_exit, *facts.once.values()
    return {pair for outputs in taken for pair in outputs.digests.items()}


def confirm(outcome: Outcome, run: Facts, baseline: Facts, judge_again: Callable[[int], Outcome]) -> None:
    """Repeats the run and its baseline, and marks as undecided each violation that does not recur."""
    if contents(run) <= contents(baseline):
        return
    judged, undecided = dict(outcome.judged), dict(outcome.undecided)
    for number in range(REPEATS):
        if not any(judged.values()):
            break
        again = judge_again(number)
        for check, evidence in judged.items():
            if evidence and not again.judged.get(check):
                judged[check] = None
                undecided[check] = (
                    f"a violation of {check} did not repeat, and this machine cannot turn address "
                    "randomisation off; sort what is written in the order of a set, or give system.accept a "
                    f"line that judges the outputs. It was: {evidence.partition(chr(10))[0]}"
                )
    outcome.judged, outcome.undecided = judged, undecided
