"""The judge agrees with an independent model on generated workflows. `make fuzz-judge` runs 2,000."""

import pytest
from judging.fuzz import trial
from workflows import needs_supervisor

pytestmark = needs_supervisor


@pytest.mark.parametrize("seed", range(100))
def test_the_verdict_is_the_models(seed):
    result, _, account = trial(seed)
    assert result == "right", account
