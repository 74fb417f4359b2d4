"""The private layer of files: a run sees what it would natively, and the real files stay as they are."""

import contextlib
import fcntl
import os
import platform
import py_compile
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from supervised import ENV, SECOND, bash, events, python, supervisor

from chaos._runtime.supervisor.client import File, Files
from chaos._runtime.supervisor.events import Exited, Refused
from chaos._runtime.supervisor.layer import OWN_FOLDER

OPERATIONS = Path(__file__).parent / "programs" / "file_operations.py"
SEEDS = range(300 if os.environ.get("CHAOS_SIM_FUZZ") == "long" else 6)
TELLING_SEEDS = (103, 271)  # fchdir after a chmod; creating a name with a slash through a dangling link
NOBODY = 65534


def run_in(run, folder, argv):
    """What the command prints, with anything that was refused."""
    output = File(str(OWN_FOLDER / "output"))
    run.spawn(f"tree {run.stats().calls}", argv, env=ENV, cwd=str(folder), stdout=output, stderr=output)
    happened = list(events(run))
    assert any(isinstance(event, Exited) for event in happened), run.waits()
    refused = "".join(f"refused: {event.what}\n" for event in happened if isinstance(event, Refused))
    return run.layer.locate(OWN_FOLDER / "output").read_text() + refused


def layered(folder, argv, namespaces=True, **files):
    with supervisor(files=Files(folder, **{"writable": ()} | files), namespaces=namespaces) as run:
        return run_in(run, folder, argv)


def snapshot(root):
    """Every byte, mode, owner and date, but that of the last reading."""
    found = {}
    for path in [root, *root.rglob("*")]:
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else path.is_symlink() and path.readlink()
        attributes = os.listxattr(path, follow_symlinks=False)
        found[path] = status[:7], status.st_mtime_ns, status.st_ctime_ns, content, attributes
    return found


def may_trace_other_users():
    """Root has CAP_SYS_PTRACE, except in Docker."""
    held = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
    return os.geteuid() == 0 and int(held, 16) >> 19 & 1


def plant(root, user):
    """A project with links into a folder beside it."""
    for name in ("project/a/b", "project/a/c/d", "outside/a/a", "outside/b"):
        (root / name).mkdir(parents=True)
    for name in ("project/b", "project/a/a", "project/a/b/c", "outside/c", "outside/a/b", "outside/b/d"):
        (root / name).write_text(name * 500)
    (root / "project/c").symlink_to("../outside/a")
    (root / "project/a/d").symlink_to(root / "outside/c")
    (root / "outside/d").hardlink_to(root / "project/b")
    (root / "outside/a/b").chmod(0o444)
    os.mkfifo(root / "outside/b/a")
    for path in root.rglob("*") if user else ():
        os.lchown(path, user, user)


@pytest.fixture
def root():
    """Unlike tmp_path, other users can enter it."""
    folder = Path(tempfile.mkdtemp()).resolve()
    folder.chmod(0o755)
    yield folder
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
    shutil.rmtree(folder)


@pytest.mark.parametrize("seed", sorted({*SEEDS, *TELLING_SEEDS}))
def test_random_operations_see_what_they_would_natively(root, seed, request):
    if seed == 26:
        request.applymarker(
            pytest.mark.xfail(reason="a late store through a mapping can leave a file's date")
        )
    user = NOBODY if seed % 2 and may_trace_other_users() else None  # root passes every check of a mode
    plant(root, user)
    before = snapshot(root)
    argv = [sys.executable, "-S", str(OPERATIONS), str(root), str(seed), "500", *[str(user)] * bool(user)]
    seen = [layered(root / "project", argv, namespaces) for namespaces in (True, False)]
    assert snapshot(root) == before
    native = subprocess.run(argv, cwd=root / "project", env=ENV, capture_output=True, text=True, check=True)
    with contextlib.suppress(PermissionError):  # which also shows a change: all could be read before
        assert snapshot(root) != before
    for output in seen:
        assert output.splitlines() == native.stdout.splitlines()


def test_the_record_has_who_did_what_and_when(root):
    (root / "input").write_text("12345")
    line = """cat input > t; echo bc >> t; sleep 5; sync t; mv t f; ln f g; rm f; truncate -s 2 g; read < g"""
    with supervisor(files=Files(root, writable=(), log=True)) as run:
        run.spawn("main", bash(line), env=ENV, cwd=str(root))
        list(events(run))
        record, whole = run.layer.record(), run.layer.record(whole=True)
    made = [event for event in record if event.name != "input"]
    assert [
        (e.now // SECOND, e.op, e.name, e.offset, e.size, Path(e.source).name) for e in made if e.op != "read"
    ] == [
        (0, "create", "t", 0, 0, ""),
        (0, "write", "t", 0, 5, ""),
        (0, "append", "t", 5, 3, ""),
        (5, "sync", "t", 0, 0, ""),
        (5, "rename", "f", 0, 8, "t"),
        (5, "link", "g", 0, 8, "f"),
        (5, "remove", "f", 0, 0, ""),
        (5, "truncate", "g", 2, 0, ""),
    ]
    assert {(event.tree, event.file) for event in made} == {("main", made[0].file)}
    assert {event.name: event.size for event in record if event.op == "read" and event.size} == {
        "input": 5,
        "g": 2,
    }
    assert os.path.realpath(shutil.which("truncate")) in {event.path for event in whole}


def test_the_inputs_are_what_was_looked_for(root):
    for name in ("read", "unread"):
        (root / name).touch()
    (root / "folder").mkdir()
    with supervisor(files=Files(root, writable=())) as run:
        run_in(run, root, bash("cat read absent; ls folder"))
        inputs = {
            (kind, Path(path).name) for kind, path, _ in run.layer.inputs() if path.startswith(f"{root}/")
        }
    assert inputs - {("absent", "pyvenv.cfg"), ("absent", "conda-meta")} == {
        ("found", "read"),
        ("absent", "absent"),
        ("found", "folder"),
        ("listed", "folder"),
    }


def test_writable_paths_really_change_and_nothing_beside_them(root):
    (root / "cache").mkdir()
    (root / "kept").write_text("real")
    (root / "cache/out").symlink_to("../kept")
    line = "mkdir cache/a; echo 1 > cache/a/f; mv cache/a cache/b; echo 2 > cache/out"
    line += "; echo 3 > new; echo 4 > ledger; mv new cache/b/; cat cache/b/* kept; ls"
    output = layered(root, bash(line), writable=[root / "cache", root / "ledger"])
    assert output.split() == ["1", "3", "2", "cache", "kept", "ledger"]
    real = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
    assert real == {
        "cache/b/f": "1\n",
        "cache/b/new": "3\n",
        "cache/out": "real",
        "kept": "real",
        "ledger": "4\n",
    }


def test_only_the_chosen_files_are_seen(root):
    for name in ("a/x", "a/y", "b/z", "c"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    output = layered(root, bash(f"find . -type f; test -e {root}/c || echo no c"), visible=["a/x", "b"])
    assert output.splitlines() == ["./a/x", "./b/z", "no c"]


def test_a_folder_that_its_user_cannot_write_to_can_be_worked_in(root):
    (root / "f").write_text("old\n")
    (root / "f").chmod(0o444)
    root.chmod(0o555)
    assert layered(root, bash("test -w f && echo new >> f && cp f g && cat g")) == "old\nnew\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a device")
def test_a_write_that_cannot_be_private_is_refused_by_name(root):
    os.mknod(root / "disk", stat.S_IFBLK | 0o600, os.makedev(240, 250))  # a number that no driver has
    os.mknod(root / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    line = "PATH+=:/usr/sbin; { echo > disk; echo > null; chmod 0 null; chroot . true; } 2> /dev/null"
    output = layered(root, bash(line))
    assert output.splitlines() == [f"refused: {root}/disk", f"refused: {root}/null", "refused: chroot"]
    assert stat.S_IMODE((root / "null").stat().st_mode) & 0o400


def test_a_crash_leaves_no_core_file(root):
    before = snapshot(root)
    assert layered(root, bash("ulimit -c unlimited; (kill -SEGV $BASHPID) 2>&1; ulimit -c")).endswith("\n0\n")
    assert snapshot(root) == before


def test_shared_memory_is_private():
    name = f"/dev/shm/chaos-sim-test-{os.getpid()}"
    assert layered(Path("/"), bash(f"echo 1 > {name}; cat {name}"), writable=[Path("/")]) == "1\n"
    assert not os.path.exists(name)


def test_a_lock_on_a_real_file_holds_only_within_the_run(root):
    (root / "lock").touch()
    with (root / "lock").open() as ours:
        fcntl.flock(ours, fcntl.LOCK_EX)
        line = "flock lock sleep 1h & sleep 1; flock -n lock true || echo held; wait; flock lock echo free"
        assert layered(root, bash(line)).split() == ["held", "free"]


def test_programs_that_the_run_makes_can_be_started(root):
    line = """mkdir bin; cp /bin/sh bin/shell; mv bin tools
    printf '#!%s\\necho $0 $# $(readlink /proc/$$/exe)\\n' $PWD/tools/shell > inner
    printf '#!./inner -x\\n' > outer
    chmod +x inner outer; ./inner $(seq 5000); ./outer"""
    assert layered(root, bash(line)).splitlines() == [
        f"./inner 5000 {root}/tools/shell",
        f"./inner 2 {root}/tools/shell",
    ]


WATCHER = """
import ctypes, os, struct
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b".", 0x3CA)  # all changes to contents and names
os.system("echo 1 > new; echo 2 >> old; mv new moved; mkdir d; mv moved d; mv d/moved back; rm old")
data = os.read(fd, 9999)
while data:
    _, mask, _, size = struct.unpack_from("iIII", data)
    print(hex(mask), data[16 : 16 + size].strip(b"\\0"))
    data = data[16 + size :]
"""


def test_inotify_reports_changes_to_a_folder(root):
    (root / "old").touch()
    seen = layered(root, python(WATCHER)).splitlines()
    native = subprocess.run(python(WATCHER), cwd=root, capture_output=True, text=True, check=True)
    assert list(dict.fromkeys(seen)) == list(dict.fromkeys(native.stdout.splitlines()))


YEARS = [1971, 1985, 2019, 2021, 2024, 2026, 2040, 2050, 2090]


@pytest.mark.parametrize("start_year", [2000, 2025, 2060])
def test_real_files_seem_older_than_the_start_and_keep_their_order(root, start_year):
    names = [f"{year}-{second}" for year in YEARS for second in (0, 1)]
    for name in names:
        (root / name).touch()
        date = datetime(int(name[:4]), 1, 1, 0, 0, int(name[5:]), tzinfo=UTC).timestamp()
        os.utime(root / name, (date, date))
    epoch_ns = int(datetime(start_year, 1, 1, tzinfo=UTC).timestamp()) * SECOND
    code = f"import os\nfor n in {names}: print(os.stat(n).st_mtime_ns, os.fstat(os.open(n, 0)).st_mtime_ns)"
    with supervisor(epoch_ns=epoch_ns, files=Files(root, writable=())) as run:
        pairs = [line.split() for line in run_in(run, root, python(code)).splitlines()]
    dates = [int(by_path) for by_path, by_descriptor in pairs if by_path == by_descriptor]
    assert dates == sorted(set(dates))
    assert len(dates) == len(names)
    assert dates[-1] < epoch_ns


@pytest.mark.parametrize("stats", [0, 100])  # after many, a gate reads the .pyc
def test_compiled_modules_stay_valid_and_keep_their_bytes(root, stats):
    (root / "module.py").write_text("print('from the pyc')")
    compiled = Path(py_compile.compile(root / "module.py"))
    date_ns = (root / "module.py").stat().st_mtime_ns
    (root / "module.py").write_text("print('from source!')")  # of the same size
    os.utime(root / "module.py", ns=(date_ns, date_ns))
    code = f"import os; [os.stat('.') for _ in range({stats})]; import module"
    output = layered(root, python(f"{code}; print(open({str(compiled)!r}, 'rb').read().hex())"))
    assert output.splitlines() == ["from the pyc", compiled.read_bytes().hex()]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the shortcut")
def test_an_import_is_not_stopped_for_the_status_or_contents_of_its_compiled_module(root):
    for number in range(110):
        (source := root / f"module{number}.py").touch()
        py_compile.compile(source)

    def stops(count):
        code = f"""import os
for number in range({count}):
    module = __import__(f"module{{number}}")
os.utime(module.__cached__, (7, 7))
print(os.fstat(os.open(module.__cached__, os.O_RDONLY)).st_mtime)"""
        with supervisor(files=Files(root, writable=())) as run:
            assert run_in(run, root, python(code)) == "7.0\n"
            return run.stats().calls

    # Each import counts a getcwd, three stats and an open, but not its two fstats and two reads.
    assert stops(110) - stops(20) < 90 * 6


def test_a_large_sparse_file_is_changed_without_filling_the_disk(root):
    with (root / "large").open("wb") as file:
        file.truncate(50 * 2**30)
    with supervisor(files=Files(root, writable=())) as run:
        assert run_in(run, root, bash("echo end >> large; stat -c %s large")) == f"{50 * 2**30 + 4}\n"
        assert run.layer.locate(root / "large").stat().st_blocks < 1000


CLIENT = """
import sys, time
from chaos._runtime.supervisor.client import Supervisor
run = Supervisor(seed=0, epoch_ns=0)
print(flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("with_supervisor", [False, True])
def test_no_store_outlasts_a_kill(root, with_supervisor, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    env = os.environ | {"TMPDIR": str(root)}
    with subprocess.Popen(
        [sys.executable, "-c", CLIENT], stdout=subprocess.PIPE, env=env, process_group=0
    ) as client:
        client.stdout.readline()
        supervisor().close()
        assert len(os.listdir(root)) == 1  # a store that is in use is left alone
        (os.killpg if with_supervisor else os.kill)(client.pid, signal.SIGKILL)
        client.stdout.read()  # the supervisor has it open until it ends
    if with_supervisor:
        supervisor().close()
    assert os.listdir(root) == []


FILLER = """
import sys
from pathlib import Path
from chaos._runtime.supervisor.client import *
with Supervisor(seed=0, epoch_ns=0, files=Files(Path.cwd(), writable=())) as run:
    run.spawn("main", ["sh", "-c", sys.argv[1]], env={"PATH": "/usr/bin:/bin"}, cwd=".")
    print(run.run(None))
"""
MAPS = "import mmap; f = open('f', 'w+b'); f.truncate(9**7); mmap.mmap(f.fileno(), 0).write(bytes(9**7))"


@pytest.mark.parametrize(
    "line", ["head -c 3M /dev/zero > f", "echo >> large", f'{sys.executable} -c "{MAPS}"']
)
def test_a_full_real_disk_is_an_error_of_the_harness(root, line):
    (root / "small").mkdir()
    (root / "large").write_bytes(b"x" * 3 * 2**20)
    within = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c"]
    mount = "mount -t tmpfs -o size=1M none small"
    if subprocess.run([*within, mount], cwd=root, capture_output=True, check=False).returncode:
        pytest.skip("no file system can be mounted here")
    argv = [*within, f'{mount} && TMPDIR=$PWD/small "$@"', "-", sys.executable, "-c", FILLER, line]
    done = subprocess.run(argv, cwd=root, capture_output=True, text=True, check=False)
    assert (done.stdout, "have filled the real disk" in done.stderr) == ("", True), done.stderr
