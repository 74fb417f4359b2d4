"""Nothing runs and nothing connects unless the scenario says so. All targets here are the test's own."""

import socket
import threading

import pytest
from programs import passes, run_program

from chaos._errors import HarnessError


@pytest.fixture
def tool(tmp_path):
    """A harmless command that leaves a trace when it runs."""
    path = tmp_path / "leave-trace"
    path.write_text(f'#!/bin/sh\necho ran > "{tmp_path}/trace"\ncat\nexit ${{1:-0}}\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def catching(statement):
    return f"try:\n    {statement}\nexcept BaseException:\n    pass\n"


@pytest.mark.parametrize(
    "statement",
    [
        "subprocess.run([TOOL])",
        "os.system('squeue && ' + TOOL)",
        "os.system('echo $(' + TOOL + ')')",
        "os.execv(TOOL, [TOOL])",
        "os.waitpid(os.posix_spawn(TOOL, [TOOL], {}), 0)",
        "os.spawnv(os.P_WAIT, TOOL, [TOOL])",
        "import asyncio; asyncio.run(asyncio.create_subprocess_exec(TOOL)); time.sleep(1)",
    ],
)
def test_an_unknown_command_never_runs_and_cannot_be_caught(tmp_path, tool, statement):
    with pytest.raises(HarnessError, match="leave-trace"):
        run_program(tmp_path, f"TOOL = {str(tool)!r}\n" + catching(statement))
    assert not (tmp_path / "trace").exists()


def test_an_unknown_option_cannot_be_caught_but_can_be_allowed(tmp_path):
    source = catching("sh('sbatch --wait --bb x --wrap y')")
    with pytest.raises(HarnessError, match="the option --bb is not simulated"):
        run_program(tmp_path, source)
    assert passes(tmp_path, source, system={"allow": ["sbatch --bb="]}).metrics["jobs"] == 1


def test_an_allowed_command_really_runs_and_is_a_site(tmp_path, tool):
    source = f"""
        done = sh("sinfo -h -o %D | {tool} 3")
        assert (done.returncode, done.stdout) == (3, "16\\n")
        assert sh("{tool}").stderr == "no\\n"
    """
    faults = {"second": {"site": "command.leave-trace", "effect": "fail", "nth": [2], "message": "no"}}
    passes(tmp_path, source, system={"allow": ["leave-trace"]}, faults=faults)
    assert (tmp_path / "trace").exists()


def test_a_fault_can_cut_a_real_commands_output(tmp_path, tool):
    faults = {"cut": {"site": "command.leave-trace", "effect": "truncate", "keep": 0.5}}
    source = f"assert sh('{tool}', input='12345678').stdout == '1234'"
    passes(tmp_path, source, system={"allow": ["leave-trace"]}, faults=faults)


def test_an_allowed_command_may_start_any_program_but_a_schedulers(tmp_path):
    (tmp_path / "tool").write_text('#!/bin/sh\n"$@"\n')
    (tmp_path / "tool").chmod(0o755)
    passes(tmp_path, "assert out('./tool od -An -c /dev/null') == ''", system={"allow": ["tool"]})
    with pytest.raises(HarnessError, match="tried to run qsub"):
        run_program(tmp_path, "assert sh('./tool ./qsub').returncode == 0", system={"allow": ["tool"]})


def test_a_refusal_says_what_to_add(tmp_path):
    with pytest.raises(HarnessError, match=r"condor_q, .* add 'htcondor' to system\.commands"):
        run_program(tmp_path, "subprocess.run('condor_q')")
    with pytest.raises(HarnessError, match=r"the program tried to run od, .* add 'od' to system\.allow"):
        run_program(tmp_path, "subprocess.run('od')")


def test_the_standard_library_does_without_the_tools_that_it_looks_for(tmp_path):
    source = """
        import ctypes.util, platform
        assert ctypes.util.find_library("absent") is None and platform.architecture()[0] == "64bit"
    """
    passes(tmp_path, source)


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-l", "-c", "(sbatch)"],
        ["bash", "-c", "(env -i ~/sbatch) || true"],
        ["bash", "-c", "ln -s ~/sbatch other; (./other)"],
        ["bash", "-c", "(setsid ~/sbatch & wait)"],
        ["env", "python3", "-c", "import os; os.system('~/sba' + 'tch')"],
    ],
)
def test_a_real_child_reaches_only_the_simulated_command(tmp_path, tool, argv):
    tool.rename(tmp_path / "sbatch")
    (tmp_path / ".bash_profile").write_text(f"PATH={tmp_path}:$PATH\n")
    system = {"allow": ["bash", "env"], "env": {"HOME": str(tmp_path)}}
    assert passes(tmp_path, f"subprocess.run({argv})", system=system).metrics["commands"] == 2
    assert not (tmp_path / "trace").exists()


def test_a_child_behaves_as_it_would_alone(tmp_path):
    source = """
        line = "(echo a >&2; yes | head -1; (sleep 0.1; echo sbatch) & exit 3)"
        done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert (done.returncode, done.stdout) == (3, b"a\\ny\\nsbatch\\n"), done
        assert sh("kill -9 $$").returncode == -9
        assert subprocess.check_output(["env"], env={"A": "1"}) == b"A=1\\n"
    """
    passes(tmp_path, source)


@pytest.mark.parametrize(
    "statement",
    [
        "import socket; socket.create_connection(ADDRESS)",
        "import _socket; _socket.socket().connect(ADDRESS)",
        "import asyncio; asyncio.run(asyncio.open_connection(*ADDRESS))",
    ],
)
def test_a_connection_is_refused(tmp_path, server, statement):
    address = server.getsockname()
    run, _ = run_program(tmp_path, f"ADDRESS = {address}\n{statement}")
    assert "ConnectionRefusedError" in run.evidence["completes"]
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()


def test_a_socket_outside_the_run_cannot_be_reached_and_that_cannot_be_caught(tmp_path):
    path = str(tmp_path / "socket")
    with (
        socket.create_server(path, family=socket.AF_UNIX),
        pytest.raises(HarnessError, match=r"system\.network"),
    ):
        run_program(tmp_path, catching(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"))


def test_a_datagram_is_refused(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        source = (
            f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {receiver.getsockname()})"
        )
        run_program(tmp_path, source)
        with pytest.raises(BlockingIOError):
            receiver.recv(1, socket.MSG_DONTWAIT)


def test_an_allowed_connection_is_real(tmp_path, server):
    def greet():
        with server.accept()[0] as client:
            client.sendall(b"hello")

    server.settimeout(30)
    port, thread = server.getsockname()[1], threading.Thread(target=greet)
    thread.start()
    source = f"""
        import asyncio
        async def main():
            reader, writer = await asyncio.open_connection("localhost", {port})
            assert await reader.read() == b"hello"
        asyncio.run(main())
    """
    passes(tmp_path, source, system={"network": [f"localhost:{port}"]})
    thread.join()
