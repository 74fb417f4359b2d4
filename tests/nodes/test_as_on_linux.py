"""The programs in programs.py see under chaos-sim what they saw on real sockets, and at the same times."""

import json
import sys
from pathlib import Path

import pytest
from nodes.programs import CASES
from services import kept_run
from workflows import needs_supervisor

pytestmark = needs_supervisor
HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())
START = 1_735_722_000  # the default of system.start


@pytest.mark.parametrize("name", CASES)
def test_a_program_cannot_tell(name, tmp_path):
    _, lasts, fault = CASES[name]
    line = f"exec {sys.executable} -S programs.py {name} %s server {START}"
    system = {"run": line % "client", "folder": str(HERE), "services": {"server": {"run": line % "server"}}}
    faults = {"it": {"site": "network", **fault, "during": list(fault["during"])}} if fault else {}
    kept = kept_run(tmp_path, system=system, faults=faults)[1]
    assert (kept / "stderr").read_text() == ""
    for role, log in (("client", "stdout"), ("server", "services/server.log")):
        ours = [
            one
            for line in (kept / log).read_text().splitlines()
            if (one := json.loads(line))[0] < lasts - 0.1
        ]
        real = ANSWERS[name][role]
        assert [one[1:] for one in ours] == [one[1:] for one in real], role
        # The kernel's timers are coarse: a long one may be up to an eighth late, and each sets the next.
        assert [one[0] for one in ours] == [pytest.approx(one[0], abs=0.25, rel=0.05) for one in real], role
