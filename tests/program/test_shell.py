"""Our shell against the real one, on lines that use only `echo`, `cat` and files of the test's own."""

import subprocess

import pytest

from chaos._errors import HarnessError
from chaos._program import shell

ENV = {"A": "one two", "HOME": "/nowhere", "PATH": "/usr/bin:/bin"}


def simulated(line, folder):
    steps, result = shell.run(shell.Launch(["sh", "-c", line], "", folder, ENV)), None
    try:
        while True:
            launch = steps.send(result)
            assert launch.argv == ["cat"]
            result = shell.Result(out=launch.stdin)
    except StopIteration as end:
        return tuple(end.value)


@pytest.mark.parametrize(
    "line",
    [
        """echo a  'b  $A' "c  $A" $A ${A}x \\$A "\\$A" '' ~/x $NONE # remark""",
        "false && echo no || echo $?; echo yes | cat | cat",
        "true || echo no | cat && echo yes",
        "echo a > f; echo b >> f; cat < f; echo c >&2; echo d 2>&1 >/dev/null; echo *",
        "B=3; export C=4; sh -c 'echo $C'; echo $B; exit 3; echo no",
        'cat <<EOF | cat\n#!/bin/sh\n"$A" it\'s \\$(x)\nEOF\necho after',
        "cd /usr; echo $PWD; cd ..; echo $PWD '$1' \\$1",
        "cat <<'EOF'\n$A it's `x`\nEOF",
        "echo a &&\necho b \\\n c\necho x=?=y",
    ],
)
def test_agrees_with_sh(line, tmp_path):
    for name in ("real", "ours"):
        (tmp_path / name).mkdir()
    real = subprocess.run(["sh", "-c", line], cwd=tmp_path / "real", env=ENV, capture_output=True, text=True)
    assert simulated(line, tmp_path / "ours") == (real.returncode, real.stdout, real.stderr)


@pytest.mark.parametrize(
    "line",
    [
        "echo $(cat)",
        'echo "$(cat)"',
        "echo `cat`",
        "cat &",
        "(cat)",
        "for x in a; do cat; done",
        "echo ${A:-b}",
        'echo "$1"',
        "echo $@",
        "set -e; cat",
        ". ./setup; cat",
    ],
)
def test_refuses_what_it_does_not_understand(line, tmp_path):
    with pytest.raises(HarnessError, match="not simulated"):
        simulated(line, tmp_path)
