"""Our shell against the real ones, on lines that use only `echo`, `cat`, `printenv` and their own files."""

import random
import shutil
import subprocess

import pytest

from chaos._errors import HarnessError
from chaos._program import shell

ENV = {"A": "one two", "D": "a dir", "G": "*.out", "E": "", "HOME": "/no where", "PATH": "/usr/bin:/bin"}
FILES = ("x.out", "y.out", ".hidden", "a dir/z.out", "[x].txt")
SHELLS = ["sh", "bash"]


def prepared(folder):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "a dir").mkdir(parents=True)
    for name in FILES:
        (folder / name).write_text(f"{name}\n")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def simulated(name, line, folder):
    launch = shell.Launch([name, "-c", line], "", prepared(folder), ENV)
    steps, result = shell.run(launch, frozenset({"cat"})), None
    try:
        while True:
            argv, stdin, cwd, env, _ = steps.send(result)
            if argv[0] not in ("cat", "printenv"):
                raise HarnessError(f"{argv[0]} is not simulated")
            done = subprocess.run(argv, input=stdin, cwd=cwd, env=env, capture_output=True, text=True)
            result = shell.Result(done.returncode, done.stdout, done.stderr)
    except StopIteration as end:
        return end.value.code, end.value.out, bool(end.value.err), contents(folder)


def real(name, line, folder):
    """Shells word their errors differently, so only whether there was one is compared."""
    options = {"cwd": prepared(folder), "env": ENV, "input": "", "capture_output": True, "text": True}
    done = subprocess.run([name, "-c", line], **options)
    return done.returncode, done.stdout, bool(done.stderr), contents(folder)


@pytest.mark.parametrize("name", SHELLS)
@pytest.mark.parametrize(
    "line",
    [
        """echo a  'b  $A' "c  $A" $A ${A}x \\$A "\\$A" '' ~/x $NONE # remark""",
        "false && echo no || echo $?; echo yes | cat | cat",
        "true || echo no | cat && echo yes",
        "echo a > f; echo b >> f; cat < f; echo c >&2; echo d 2>&1 >/dev/null; echo *",
        "B=3; export C=4; sh -c 'echo $C $B'; echo $B; exit 3; echo no",
        'cat <<EOF | cat\n#!/bin/sh\n"$A" it\'s \\$(x) \\" \\x\nEOF\necho after',
        "cd /usr; echo $PWD; cd ..; echo $PWD '$1' \\$1",
        "cat <<'EOF'\n$A it's `x`\nEOF",
        "cat <<-EOF\n\tindented\n\tEOF\necho '<<EOF'",
        "echo a &&\necho b \\\n c\necho x=?=y",
        'echo "$D"/*.out $G "$G" \\*.out "[x]".* [!x].out',
        "exit 3 | true; echo on; cd /usr | true; B=1 | true; echo $PWD $B",
        "B=1 C=$B printenv C; printenv B || echo unset; A=new; printenv A; export B=$D; printenv B",
        'cat x.out > x.out; echo no > absent/f || echo refused; B=~/x; echo "$B"',
        "sh -c 'echo 1 >&2; echo 2; echo 3 >&2' 2>&1 | cat; echo 4 > /dev/stderr",
    ],
)
def test_agrees_with_the_real_shell(name, line, tmp_path):
    assert simulated(name, line, tmp_path) == real(name, line, tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        *("echo $(cat)", 'echo "$(cat)"', "echo `cat`", "cat &", "(cat)", "for x in a; do cat; done"),
        *("echo ${A:-b}", 'echo "$1"', "echo $@", "set -e; cat", ". ./setup; cat", "echo $$", "echo a{1,2}"),
        *("echo $RANDOM", "echo 'a\\nb'", "echo a &> f", "echo a 3> f", "echo ~root", "echo a |", "cd -"),
        *("IFS=:; echo $A", "echo $'a'", "echo .*", "echo a | sh -c 'cat; cat'", "cat <<E\n$(cat)\nE"),
    ],
)
def test_refuses_what_it_cannot_run_exactly(line, tmp_path):
    with pytest.raises(HarnessError, match='not simulated; use kind = "workflow"'):
        simulated("sh", line, tmp_path)


PIECES = (
    *(
        "a",
        "x",
        ".out",
        "*",
        "?",
        "[xy]",
        "[",
        "]",
        "$A",
        "$D",
        "$G",
        "$E",
        "$B",
        "${B}",
        "$?",
        "$",
        "=",
        "-n",
    ),
    *('"$A"', '"$E"', '"$D"/', "'*'", "''", '"a\\$"', '"\\a"', "\\ ", "\\*", "\\\n", "#", "{", "}", ",", "!"),
)
STARTS = ("echo", "echo", "echo", "cat", "printenv B", "B=", "export B=", "B=1 echo", "cd", "exit 3", "false")
REDIRECTIONS = ("", "", "", "", " >f", " >>f", " <x.out", " <f", " 2>&1", " >&2", " 2>g", " >$B", " >no/f")


def generated(chance):
    def command():
        start = chance.choice(STARTS)
        words = ["".join(chance.choices(PIECES, k=chance.randint(1, 3))) for _ in range(chance.randint(1, 2))]
        tail = {"cd": ' "$D"', "cat": "", "exit 3": "", "printenv B": ""}.get(start)
        if tail is None:
            tail = words[0] if start.endswith("=") else " " + " ".join(words)
        return start + tail + chance.choice(REDIRECTIONS)

    return command() + "".join(chance.choice(("; ", "\n", " && ", " || ")) + command() for _ in range(2))


@pytest.mark.parametrize("name", SHELLS)
def test_a_generated_line_is_run_exactly_or_refused(name, tmp_path):
    chance, compared = random.Random(name), 0
    for line in (generated(chance) for _ in range(150)):
        try:
            ours = simulated(name, line, tmp_path)
        except HarnessError:
            continue
        assert ours == real(name, line, tmp_path), line
        compared += 1
    assert compared > 60
