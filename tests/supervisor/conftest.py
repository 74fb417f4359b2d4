import os

import pytest

from chaos._runtime.supervisor.client import why_unavailable


@pytest.fixture(autouse=True, scope="session")
def supervisor_is_available():
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no supervisor: {reason}")


@pytest.fixture(params=[True, False], ids=["namespaces", "bare"])
def namespaces(request):
    return request.param
