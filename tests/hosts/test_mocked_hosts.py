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


SCENARIO = """
schema = 1
system = { kind = "workflow", run = "bash flow.sh", outputs = ["out.txt"] }
faults.refused = { site = "command.sbatch", effect = "fail" }
"""


def verdicts_in_docker(mock, folder, script, seeds):
    (folder / "flow.sh").write_text(script)
    (folder / "s.toml").write_text(SCENARIO)
    code = f"""
import chaos
for seed in range({seeds}):
    print(chaos.run("s.toml", seeds=[seed], jobs=1).verdict)
"""
    return set(
        subprocess.check_output([mock, "docker", sys.executable, "-c", code], cwd=folder, text=True).split()
    )


def test_a_difference_that_comes_of_addresses_is_no_violation(mock, tmp_path):
    """One random bit decides, so a run in four differs from two baselines that agree."""
    script = """
        sbatch --wait --wrap true
        stack=$(grep -F '[stack]' /proc/self/maps)
        (( 0x${stack%%-*} >> 20 & 1 )) && echo left > out.txt || echo right > out.txt
    """
    assert verdicts_in_docker(mock, tmp_path, script, 20) == {"pass", "inconclusive"}


def test_a_wrong_output_is_a_violation_though_addresses_are_random(mock, tmp_path):
    script = "sbatch --wait --wrap true && echo right > out.txt || echo wrong > out.txt"
    assert verdicts_in_docker(mock, tmp_path, script, 1) == {"fail"}
