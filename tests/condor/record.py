"""Runs the lines of answers.txt on a private, real HTCondor 23.9, and rewrites their answers.

It is `make record-condor`, and needs root on Debian 12. As for Slurm, Debian's packages are unpacked under
build/, and laid over /usr in namespaces that have only a loopback interface.
"""

import shlex
import socket
import subprocess
import sys
from pathlib import Path

from condor import session
from slurm import real_slurm

_UNPACKED = real_slurm.UNPACKED.with_name("condor")
_PACKAGES = "condor libgomp1 libscitokens0t64 libsqlite3-0 libvomsapi1t64"
_CONFIGURATION = """RELEASE_DIR=/usr
LIBEXEC=/usr/libexec/condor
CONDOR_HOST=127.0.0.1
NETWORK_INTERFACE=127.0.0.1
BIND_ALL_INTERFACES=False
ENABLE_IPV6=False
DAEMON_LIST=MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
SEC_DEFAULT_AUTHENTICATION_METHODS=FS
BASE_CGROUP=
NUM_CPUS=4
MEMORY=16384
NEGOTIATOR_INTERVAL=2
RUNBENCHMARKS=false
LOCAL_DIR=/mnt
"""
_PLACES = ("log", "spool", "execute", "lock", "run")
_RIGHTS = ("READ", "WRITE", "ADMINISTRATOR", "DAEMON", "NEGOTIATOR")
_HOME = Path("/mnt/home")


def _set_up() -> None:
    socket.sethostname("submit")
    subprocess.run("ip link set lo up && mount -t tmpfs none /mnt", shell=True, check=True)
    for name in (*_PLACES, "home", "etc/condor"):
        Path("/mnt", name).mkdir(parents=True)
    settings = [f"{name.upper()}=/mnt/{name}" for name in _PLACES] + [f"ALLOW_{one}=*" for one in _RIGHTS]
    files = {
        "condor/condor_config": _CONFIGURATION + "\n".join(settings),
        "passwd": f"root:x:0:0::/root:/bin/sh\nada:x:1000:1000::{_HOME}:/bin/sh\nnobody:x:65534:65534::/:",
        "hosts": "127.0.0.1 localhost submit",
    }
    for name, text in files.items():
        Path("/mnt/etc", name).write_text(text + "\n")
    session.write_files(_HOME)
    subprocess.run(["chown", "-R", "1000:1000", "/mnt"], check=True)
    libraries = real_slurm.UNPACKED / "usr"  # which has trixie's C library
    for layers, place in ((f"{_UNPACKED}/usr:{libraries}", "/usr"), ("/mnt/etc", "/etc")):
        subprocess.run(
            ["mount", "-t", "overlay", "-o", f"lowerdir={layers}:{place}", "none", place], check=True
        )


def _as_user(argv: list[str], **options) -> subprocess.CompletedProcess:
    env = {"PATH": "/usr/bin:/usr/sbin:/bin", "HOME": str(_HOME)}
    return subprocess.run(argv, cwd=_HOME, env=env, user=1000, group=1000, check=False, **options)


if __name__ == "__main__":
    real_slurm.unpack({"trixie": _PACKAGES}, _UNPACKED)
    real_slurm.isolate()
    _set_up()
    _as_user(["sh", "-c", "condor_master && sleep 8"], stdout=sys.stderr)
    case, answers = session.read(), []
    for line in case.lines:
        done = _as_user(shlex.split(line.text), capture_output=True, text=True, stdin=subprocess.DEVNULL)
        answers.append(session.answer(done.stdout, done.stderr, done.returncode))
    case.write(answers)
