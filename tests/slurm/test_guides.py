"""Job scripts in the manner of different sites' guides run right on a cluster that nobody has described.

In guides/, the lines that begin with `#> ` are what a script must print after `= `, in any order.
"""

import re
from pathlib import Path

import pytest
from workflows import needs_supervisor, run_workflow

SCRIPTS = sorted((Path(__file__).parent / "guides").glob("*.sh"))
_SUBMIT = """sbatch -QW job.sh; while [ "$(squeue -h)" ]; do sleep 60; done
    find . -name '*.out' -o -name '*.log' | xargs cat"""


@needs_supervisor
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_from_a_guide_runs_right_with_no_setting(script, tmp_path):
    (tmp_path / "job.sh").write_text(text := script.read_text())
    _, printed = run_workflow(tmp_path, _SUBMIT)
    assert sorted(re.findall("(?m)^= (.*)", printed)) == sorted(re.findall("(?m)^#> (.*)", text)), printed
