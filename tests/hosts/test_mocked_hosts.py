"""Under the limits of plain Docker and of Linux 4.18. `make test-hosts` runs much more there."""

import subprocess
import sys

import pytest
from support import ROOT

CHAOS_SIM = [sys.executable, "-m", "chaos"]


@pytest.mark.parametrize(
    ("host", "tests"),
    [("docker", ["test_calls.py", "test_commands.py"]), ("rhel8", ["test_files.py", "test_outside.py"])],
)
def test_a_part_of_the_supervisors_tests(mock, tmp_path, host, tests):
    line = [
        mock,
        host,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}",
    ]
    done = subprocess.run([*line, *tests], cwd=ROOT / "tests/supervisor", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert " passed" in done.stdout


@pytest.mark.parametrize(
    ("host", "lacking"),
    [("docker", ["namespaces", "fixed addresses", "pidfd_getfd"]), ("rhel8", ["pidfd_getfd"])],
)
def test_doctor_says_what_is_lacking(mock, host, lacking):
    said = " ".join(subprocess.check_output([mock, host, *CHAOS_SIM, "doctor"], text=True).split())
    assert "real code yes" in said
    assert [name for name in lacking if f"{name} no: " not in said] == []


def test_a_process_with_no_descriptor_to_spare_still_uses_its_sockets(mock):
    code = """
import os, resource, socket
left, right = socket.socketpair()
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (right.fileno() + 1, most))
left.send(b"x")
print(right.recv(1), resource.getrlimit(resource.RLIMIT_NOFILE)[0] - right.fileno())
"""
    line = [mock, "rhel8", *CHAOS_SIM, "exec", "--", sys.executable, "-c", code]
    assert subprocess.check_output(line, text=True) == "b'x' 1\n"
