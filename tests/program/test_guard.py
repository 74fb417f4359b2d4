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


def test_a_real_child_does_not_reach_the_command_that_is_being_simulated(tmp_path, tool):
    tool.rename(tmp_path / "sbatch")
    system = {"allow": ["sh"], "env": {"PATH": f"{tmp_path}:/usr/bin:/bin"}}
    with pytest.raises(HarnessError, match="child process tried to run sbatch"):
        run_program(tmp_path, "sh('for x in 1; do sbatch; done')", system=system)
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-l", "-c", "(sbatch)"],
        ["bash", "-c", "(env -i ~/sbatch) || true"],
        ["bash", "-c", "(bash ~/sbatch)"],
        ["bash", "-c", "ln -s ~/sbatch other; (./other)"],
        ["bash", "-c", "(setsid ~/sbatch & wait)"],
        ["env", "python3", "-c", "import os; os.system('~/sba' + 'tch')"],
    ],
)
def test_nor_does_it_by_any_other_way(tmp_path, tool, argv):
    tool.rename(tmp_path / "sbatch")
    (tmp_path / ".bash_profile").write_text(f"PATH={tmp_path}:$PATH\n")
    system = {"allow": ["bash", "env"], "env": {"HOME": str(tmp_path)}}
    with pytest.raises(HarnessError, match="child process tried to run sbatch"):
        run_program(tmp_path, f"subprocess.run({argv})", system=system)
    assert not (tmp_path / "trace").exists()


def test_a_watched_child_behaves_as_it_would_alone(tmp_path):
    source = """
        line = "(echo a >&2; yes | head -1; (sleep 0.1; echo sbatch) & exit 3)"
        done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert (done.returncode, done.stdout) == (3, b"a\\ny\\nsbatch\\n"), done
        assert sh("kill -9 $$").returncode == -9
        assert subprocess.check_output(["env"], env={"A": "1"}) == b"A=1\\n"
    """
    passes(tmp_path, source, system={"allow": ["sh", "env"]})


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
    with pytest.raises(HarnessError, match=f"add '127.0.0.1:{address[1]}' to system.network"):
        run_program(tmp_path, f"ADDRESS = {address}\n" + catching(statement))
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()


def test_a_datagram_is_refused(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        source = (
            f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {receiver.getsockname()})"
        )
        with pytest.raises(HarnessError, match=r"system\.network"):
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
