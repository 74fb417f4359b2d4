import os
import subprocess
from pathlib import Path

import pytest

from chaos._runtime.supervisor.client import why_unavailable


@pytest.fixture(autouse=True, scope="session")
def supervisor_is_available():
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no supervisor: {reason}")


@pytest.fixture(scope="session")
def mock(tmp_path_factory):
    """The program that runs a command with the limits of `docker` or `rhel8`."""
    target = tmp_path_factory.mktemp("mock") / "mock"
    subprocess.run(["gcc", Path(__file__).with_name("mock.c"), "-o", target], check=True)
    return str(target)
