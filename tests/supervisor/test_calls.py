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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the shortcut")
@pytest.mark.parametrize("kind", ["poll", "epoll"])
def test_an_event_loop_is_stopped_only_when_it_waits(tmp_path, kind):
    def stops(rounds):
        code = (
            f"import select\nloop = select.{kind}()\n"
            f"for _ in range({rounds}): loop.poll(0), loop.poll(0), loop.poll(1)"
        )
        return finish(tmp_path, python(code)).stats.calls

    assert stops(1_010) - stops(10) == 1_000


def test_a_read_that_was_found_ready_is_made_before_another_reader_runs(tmp_path):
    """Two readers want one byte. If the loser blocked in the kernel, it would have to be interrupted, and
    its read would be counted twice. After some number of earlier calls, the read ends the reader's turn."""
    code = """
import os, sys, time
reading, writing = os.pipe()
for calls in map(int, sys.argv[1:]):
    os.write(writing, b"x")
    for _ in range(2):
        if not os.fork():
            time.sleep(1), [os.urandom(1) for _ in range(calls)], os.read(reading, 1), os._exit(0)
    time.sleep(2), os.write(writing, b"x"), os.wait(), os.wait()
"""

    def stops(counts):
        return finish(tmp_path, [*python(code), *map(str, counts)]).stats.calls

    around_a_turn = [997, 998, 999, 1000] * 3
    assert stops(around_a_turn) - stops([0] * 12) == 2 * sum(around_a_turn)
