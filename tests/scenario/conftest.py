import re

import pytest

import chaos


@pytest.fixture
def load(tmp_path):
    """Saves text or bytes as tmp_path/s.toml, and loads that."""

    def load(content, overrides=None):
        path = tmp_path / "s.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return chaos.load(path, overrides)

    return load


@pytest.fixture
def refused(load, tmp_path):
    """The problems with such a file. Each must begin with the file's name, cut off with its line."""

    def refused(content, overrides=None):
        with pytest.raises(chaos.InputError) as caught:
            load(content, overrides)
        name = f"{tmp_path / 's.toml'}: "
        problems = [re.sub(r"(?<=s\.toml):\d+", "", problem, count=1) for problem in caught.value.problems]
        assert all(problem.startswith((name, "--set ")) for problem in problems)
        return [problem.removeprefix(name) for problem in problems]

    return refused
