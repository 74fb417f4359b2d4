"""A private, real Slurm with accounting, from Debian's packages. It needs root, on Debian 12.

It is release 24.11, unless the variable SLURM_RELEASE says 22.05.
Nothing is installed. The packages are unpacked under build/, and laid over /usr in namespaces that have
only a loopback interface. The daemons are children of the first process there, and so end with it.
"""

import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slurm.suite import USER

from chaos._schedulers.node_names import expanded

RECORDED_RELEASE = "24.11"
RELEASE = os.environ.get("SLURM_RELEASE", RECORDED_RELEASE)
UNPACKED = Path(__file__).absolute().parents[2] / "build" / f"slurm-{RELEASE}"
_SLURM = """slurmctld slurmd slurmdbd slurm-client slurm-wlm-basic-plugins slurm-wlm-mysql-plugin slurmrestd
    munge libmunge2 libhwloc15 libjson-c5 libyaml-0-2"""
_MARIADB = "mariadb-server mariadb-server-core mariadb-client-core libmariadb3 liburing2 libaio1"
# What each release needs from each of Debian's suites. slurmdbd 24.11.5 does not start on trixie's MariaDB.
_PACKAGES = {
    "22.05": {"bookworm": f"{_SLURM} {_MARIADB} liblua5.1-0"},
    "24.11": {
        "trixie": f"""{_SLURM} libc6 libstdc++6 libgcc-s1 libssl3t64 libpcre2-8-0 libsystemd0 libcap2 libzstd1
            zlib1g libreadline8t64 libtinfo6 libnuma1""",
        "bookworm": _MARIADB,
    },
}[RELEASE]
_SETTINGS = """
    ClusterName=cluster SlurmctldHost=controller(127.0.0.1) SlurmUser=root FirstJobId=1001 MailProg=/bin/true
    StateSaveLocation=/run/state SlurmdSpoolDir=/run/%n SlurmdPidFile=/run/%n.pid SelectType=select/cons_tres
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/linux
    SlurmdParameters=config_overrides ReturnToService=2 AccountingStoreFlags=job_comment
    AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1"""
_DATABASE = (
    "--no-defaults",
    "--user=root",
    "--datadir=/run/database",
    "--tmpdir=/run",
    "--innodb-log-file-size=8M",
)


def unpack(packages: dict[str, str], into: Path) -> None:
    """Downloads each suite's packages from the mirror that apt is set to use."""
    if into.exists():
        return
    uris = _run("apt-get", "indextargets", "--format", "$(REPO_URI)").split()
    mirror = next(uri for uri in uris if "security" not in uri)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists" / "partial").mkdir(parents=True)
        keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        (folder / "sources.list").write_text(
            "".join(f"deb {keys} {mirror} {suite} main\n" for suite in packages)
        )
        places = {
            "Etc::sourcelist": "sources.list",
            "Etc::sourceparts": "-",
            "State::lists": "lists",
            "Cache": "",
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / path}" for key, path in places.items())]
        _run(*apt, "update")
        wanted = [f"{package}/{suite}" for suite, names in packages.items() for package in names.split()]
        _run(*apt, "download", *wanted, cwd=folder)
        for package in folder.glob("*.deb"):
            _run("dpkg", "--extract", package, folder / "tree")
        for daemon in (folder / "tree/usr/sbin").glob("*-wlm"):
            daemon.with_name(daemon.name.removesuffix("-wlm")).symlink_to(daemon.name)
        into.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / "tree", into)


def isolate() -> None:
    """Starts this program afresh in namespaces of its own, unless it is there already."""
    if os.getpid() != 1:
        unpack(_PACKAGES, UNPACKED)
        spaces = "--net --mount --uts --ipc --pid --fork --mount-proc --kill-child"
        os.execvp("unshare", ["unshare", *spaces.split(), sys.executable, *sys.argv])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this is not a private network, so no daemon is started")


def _run(*argv, **options) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))}: {done.stderr}")
    return done.stdout


def wait_for(line: str) -> None:
    for _ in range(300):
        if subprocess.run(line, shell=True, capture_output=True, check=False).returncode == 0:
            return
        time.sleep(0.2)
    raise TimeoutError(line)


class RealSlurm:
    """Call `isolate` first, and `reset` before each use."""

    def __init__(self) -> None:
        self._daemons: dict[str, subprocess.Popen] = {}
        self._nodes: list[str] = []
        self._lay_out_files()
        _run("ip", "link", "set", "lo", "up")
        _run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or getaddrinfo finds no IPv4 at all
        socket.sethostname("controller")
        _run("mungekey", "--create", "--keyfile=/run/munge/key")
        _run("munged", "--force", *(f"--{what}-file=/run/munge/{what}" for what in ("key", "log", "seed")))
        _run("mariadb-install-db", *_DATABASE, "--skip-test-db", "--force")
        self.start("mariadbd", *_DATABASE, "--skip-networking", "--socket=/run/mysqld/mysqld.sock")
        wait_for("test -S /run/mysqld/mysqld.sock")
        self._configure(["NodeName=node[001-002]"])
        self.start("slurmdbd", "-D")
        wait_for("sacctmgr list cluster")
        for entity in ("cluster cluster", "account proj", f"user {USER} account=proj"):
            self.admin(f"sacctmgr -i add {entity}")

    def _lay_out_files(self) -> None:
        for place in ("/run", "/sys/fs/cgroup", "/mnt"):
            _run("mount", "-t", "tmpfs", "-o", "mode=755", "none", place)
        for name in ("etc/slurm", "munge", "mysqld", "database"):
            Path("/run", name).mkdir(parents=True)
        files = {
            "passwd": f"root:x:0:0::/root:/bin/sh\n{USER}:x:1000:1000::/mnt:/bin/sh\n"
            "nobody:x:65534:65534::/:/bin/sh",
            "group": f"root:x:0:\n{USER}:x:1000:\nnogroup:x:65534:",
            "hosts": "127.0.0.1 localhost controller node001 node002",
            "slurm/cgroup.conf": "CgroupPlugin=" + ("cgroup/v1" if RELEASE == "22.05" else "disabled"),
            "slurm/slurmdbd.conf": "DbdHost=localhost\nSlurmUser=root\nStorageType=accounting_storage/mysql\n"
            "StorageHost=localhost\nStorageUser=root",
        }
        for name, text in files.items():
            Path("/run/etc", name).write_text(text + "\n")
        Path("/run/etc/slurm/slurmdbd.conf").chmod(0o600)
        for name in ("slurm.conf", "gres.conf"):  # /etc is about to be read only
            Path("/run/etc/slurm", name).symlink_to(f"/run/{name}")
        for number in range(8):  # copies of /dev/null, which stand for GPUs
            os.mknod(f"/run/gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        for ours, place in ((UNPACKED / "usr", "/usr"), ("/run/etc", "/etc")):
            _run("mount", "-t", "overlay", "-o", f"lowerdir={ours}:{place}", "none", place)

    def _configure(self, site: list[str]) -> None:
        lines, gres, self._nodes = [*_SETTINGS.split()], [], []
        for line in site:
            if not (found := re.match(r"NodeName=(\S+)(.*)", line)):
                lines.append(line)
                continue
            usual = "" if "RealMemory" in line else "CPUs=32 RealMemory=128000"
            for name in expanded(found[1]):
                self._nodes.append(name)
                place = f"NodeHostname=controller NodeAddr=127.0.0.1 Port={17_000 + len(self._nodes)}"
                lines.append(f"NodeName={name} {usual} {place}{found[2]}")
                if gpus := re.search(r"gpu:(?:(\w+):)?(\d)", line):
                    kind = f"Type={gpus[1]}" if gpus[1] else ""
                    gres.append(f"NodeName={name} Name=gpu {kind} File=/run/gpu[0-{int(gpus[2]) - 1}]")
        Path("/run/slurm.conf").write_text("\n".join(lines) + "\n")
        Path("/run/gres.conf").write_text("\n".join(gres) + "\n")

    def start(self, *argv: str) -> None:
        with open("/run/daemons.log", "a") as log:
            self._daemons[argv[-1] if argv[0] == "slurmd" else argv[0]] = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, name: str) -> None:
        if daemon := self._daemons.pop(name, None):
            daemon.terminate()
            daemon.wait()

    def admin(self, line: str) -> str:
        return _run("sh", "-c", line, cwd="/run")

    def reset(self, site: list[str], submit_limit: int = -1, is_administrator: bool = False) -> None:
        """Afterwards no job is known, even to accounting, and the next has the id 1001."""
        if "slurmctld" in self._daemons:
            self.admin(f"scancel -u {USER}; scancel -u root; sleep 1; scancel --full --signal=KILL -u {USER}")
            wait_for('test -z "$(squeue -ah)"')
        for name in ("slurmctld", *self._nodes):
            self.stop(name)
        tables = (f"DELETE FROM cluster_{name}_table;" for name in ("job", "step", "suspend", "event"))
        _run(
            "mariadb",
            "--no-defaults",
            "--socket=/run/mysqld/mysqld.sock",
            "slurm_acct_db",
            input="".join(tables),
        )
        self.admin(f"sacctmgr -i modify user {USER} set MaxSubmit={submit_limit} || true")  # 1 if unchanged
        self.admin(
            f"sacctmgr -i modify user {USER} set AdminLevel={'Admin' if is_administrator else 'None'} || true"
        )
        self._configure(site)
        for name in ("state", *self._nodes):
            shutil.rmtree(Path("/run", name), ignore_errors=True)
            Path("/run", name).mkdir()
        self.start("slurmctld", "-D", "-c", "-i")
        wait_for("scontrol ping")
        for node in self._nodes:
            self.start("slurmd", "-D", "-N", node)
        wait_for('test "$(sinfo -ah -o %t)" = idle')

    def as_user(self, argv: list[str], folder: Path, **options) -> subprocess.Popen:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, 1000, 1000)
        env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "USER": USER, "LOGNAME": USER, "TZ": "UTC"}
        return subprocess.Popen(argv, cwd=folder, env=env, user=1000, group=1000, extra_groups=[], **options)
