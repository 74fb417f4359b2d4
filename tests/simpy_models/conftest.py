import textwrap

import pytest
from support import variant

from chaos._campaign.one_run import judge, simulate

HEADER = "import simpy\nfrom chaos.simpy import Failure, Isolated\n"


@pytest.fixture
def load_model(tmp_path):
    """A variant of the `model` in this source."""

    def load(source, **sections):
        path = tmp_path / f"model_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(HEADER + textwrap.dedent(source))
        sections["system"] = {"model": f"{path}:model", **sections.get("system", {})}
        return variant("simpy", **sections)

    return load


@pytest.fixture
def run_model(load_model):
    """Its judged run. A harness error is raised."""

    def run(source, seed=0, **sections):
        made = load_model(source, **sections)
        return judge(made, simulate(made, seed))

    return run
