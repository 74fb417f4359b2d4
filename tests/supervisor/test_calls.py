"""Call by call: the small programs in programs/ print the same natively and under the supervisor."""

import contextlib
import functools
import os
import platform
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from supervised import ENV, finish, python

SOURCES = sorted((Path(__file__).parent / "programs").glob("*.c"))
CASES = [
    (path.stem, name) for path in SOURCES for name in re.findall(r"^CASE\((\w+)", path.read_text(), re.M)
]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    @functools.cache
    def build(name):
        if built := os.environ.get("CHAOS_SIM_BUILT_CASES"):  # in an emulator, which has no compiler
            return f"{built}/{name}"
        target = tmp_path_factory.mktemp("programs") / name
        source = SOURCES[0].with_stem(name)
        subprocess.run(
            ["gcc", "-O1", "-w", "-pthread", source, "-o", target, "-lrt", "-ldl", "-lutil"], check=True
        )
        return str(target)

    return build


def has_pidfds():
    with contextlib.suppress(AttributeError, OSError):
        os.close(os.pidfd_open(os.getpid()))
        return True
    return False


def natively(argv, folder):
    with tempfile.TemporaryDirectory(dir=folder) as cwd, open(folder / "native.out", "w") as output:
        process = subprocess.Popen(argv, cwd=cwd, env=ENV, stdout=output, start_new_session=True)
        try:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the children that it has left
    assert process.wait() == 0
    return (folder / "native.out").read_text()


@pytest.mark.parametrize(("source", "case"), CASES, ids=[case for _, case in CASES])
def test_a_program_cannot_tell(source, case, program, tmp_path):
    if case == "pidfd" and not has_pidfds():
        pytest.skip("the case itself needs Linux 5.3")
    outputs = set()
    for seed, namespaces in enumerate([True, False, True, False]):
        (folder := tmp_path / str(seed)).mkdir()
        run = finish(folder, [program(source), case, "3600000"], seed=seed, namespaces=namespaces)
        assert (run.status, run.others) == (0, []), run.output
        assert run.stats.interventions == 0
        outputs.add(run.output)
    assert len(outputs) == 1, outputs
    # On a busy machine the native run is late, so it is given longer units before it is believed.
    for unit_ms in (30, 150, 700):
        native = natively([program(source), case, str(unit_ms)], tmp_path)
        if native == run.output:
            break
    assert native
    assert run.output == native


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the shortcut")
def test_a_program_is_not_stopped_for_each_of_the_systems_files(tmp_path):
    def stops(opens):
        code = f"import os\nfor _ in range({opens}): os.close(os.open('/usr/lib/.', os.O_RDONLY))"
        return finish(tmp_path, python(code)).stats.calls

    assert stops(1_000) < stops(10) + 10
