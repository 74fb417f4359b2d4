"""The dates of what a run writes, and the watch on its folder."""

import errno
import os
import shlex

import pytest
from supervised import EPOCH, HOUR, SECOND, bash, events, finish, python, start, supervisor

from chaos._runtime.supervisor.client import Files
from chaos._runtime.supervisor.events import Exited, FileOperation, Idle

TEXT = "0123456789"
PRELUDE = "import ctypes, mmap, os, shutil; source = os.open('source', os.O_RDONLY); data = b'0123456789'\n"
OPEN = "fd = os.open('data/f', os.O_RDWR | os.O_CREAT); "
WRITES = {
    "write": OPEN + "os.write(fd, data)",
    "pwrite": OPEN + "os.pwrite(fd, data, 0)",
    "writev": OPEN + "os.writev(fd, [data[:3], data[3:]])",
    "pwritev": OPEN + "os.pwritev(fd, [data[:3], data[3:]], 0)",
    "sendfile": OPEN + "os.sendfile(fd, source, 0, 99)",
    # A Python that was built for an old C library, as conda's is, lacks os.copy_file_range.
    "copy_file_range": OPEN + "libc = ctypes.CDLL(None, use_errno=True)\n"
    "if libc.copy_file_range(source, None, fd, None, 99, 0) < 0:\n"
    "    raise SystemExit(os.strerror(ctypes.get_errno()))",
    "shutil": "shutil.copyfile('source', 'data/f')",
    "cp": "os.execlp('cp', 'cp', 'source', 'data/f')",
    "cat": "os.execlp('sh', 'sh', '-c', 'cat source > data/f')",
    "a link": "os.symlink('data', 'link'); f = open('link/f', 'wb'); f.write(data); f.close()",
}
GROWTHS = {
    "ftruncate": OPEN + "os.ftruncate(fd, 10)",
    "truncate": OPEN + "os.truncate('data/f', 10)",
    "fallocate": OPEN + "os.posix_fallocate(fd, 0, 10)",
}
READS = {
    "read": "os.read(fd, 9)",
    "pread": "os.pread(fd, 9, 1)",
    "readv": "os.readv(fd, [bytearray(9)])",
    "preadv": "os.preadv(fd, [bytearray(9)], 0)",
    "mmap": "mmap.mmap(fd, 0, prot=mmap.PROT_READ)",
    "sendfile": "os.sendfile(1, fd, 0, 9)",
    "cp": "os.execlp('cp', 'cp', 'data/f', 'copy')",
    "cat": "os.execlp('sh', 'sh', '-c', 'cat data/f | cat')",
}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "source").write_text(TEXT)
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def watched(data, code, op, answer):
    return finish(data.parent, python(PRELUDE + code), answer, files=Files(data, ask=frozenset([op])))


@pytest.mark.parametrize("way", WRITES | GROWTHS)
def test_writing_stamps_the_virtual_time(data, way):
    line = 'sleep 1h; "$@"; sleep 1h; stat -c %Y data/f'
    run = finish(data.parent, [*bash(line), "-", *python(PRELUDE + (WRITES | GROWTHS)[way])])
    assert int(run.output) == (EPOCH + HOUR) // SECOND


def test_creating_and_touching_stamp_it(tmp_path):
    line = "touch a b; echo > c; sleep 10; touch b; : > c; mkdir d e; touch -d @5 f; sleep 10; mv a e"
    dates = finish(tmp_path, bash(f"{line}; stat -c %Y e/a b c d e f")).output.split()
    assert list(map(int, dates)) == [*(EPOCH // SECOND + seconds for seconds in (0, 10, 10, 10, 20)), 5]


@pytest.mark.parametrize("way", WRITES | GROWTHS)
def test_a_full_disk_stops_every_way_to_write(data, way):
    run = watched(data, (WRITES | GROWTHS)[way], "write", lambda run, event: run.fail(event.id, errno.ENOSPC))
    assert run.status == 1
    assert os.strerror(errno.ENOSPC) in run.output
    assert (data / "f").read_text() == ""
    assert (run.others[0].path, run.others[0].offset, run.others[0].size) == ("f", 0, 10)


@pytest.mark.parametrize("way", WRITES)
def test_every_way_to_write_can_silently_stop_short(data, way):
    run = watched(data, WRITES[way], "write", lambda run, event: run.shorten(event.id, 4, silent=True))
    assert (run.status, run.output, (data / "f").read_text()) == (0, "", "0123")


def test_a_short_write_can_say_so(data):
    run = watched(
        data, OPEN + "print(os.write(fd, data))", "write", lambda run, event: run.shorten(event.id, 4)
    )
    assert (run.output, (data / "f").read_text()) == ("4\n", "0123")


def test_stores_to_a_mapping_can_be_lost(data):
    (data / "f").write_text("." * 8192)
    code = OPEN + "mmap.mmap(fd, 0)[:] = b'x' * 8192"
    watched(data, code, "write", lambda run, event: run.shorten(event.id, 5000, silent=True))
    assert (data / "f").read_text() == "x" * 4096 + "." * 4096


@pytest.mark.parametrize("way", READS)
def test_every_way_to_read_can_fail(data, way):
    (data / "f").write_text(TEXT)
    run = watched(data, OPEN + READS[way], "read", lambda run, event: run.fail(event.id, errno.EIO))
    assert os.strerror(errno.EIO) in run.output
    assert "123" not in run.output


def test_a_delay_and_a_hang(data):
    with supervisor(files=Files(data, ask=frozenset(["write"]))) as run:
        start(
            run, data.parent, bash("trap 'echo caught' USR1; echo a > data/f; echo bc >> data/f"), node="n1"
        )
        first = run.run(None)
        run.signal("main", 10)
        run.run(HOUR)
        assert (data / "f").read_text() == (data.parent / "main.out").read_text() == ""
        run.proceed(first.id)
        second = run.run(None)
        assert second == FileOperation(HOUR, second.id, "main", "n1", "write", "f", 2, 3)
        assert run.run(None) == Idle(HOUR)
        assert [wait.waits_for for wait in run.waits()] == ["the file system"]
        run.signal("main", 15)
        assert run.run(None) == Exited(HOUR, "main", -15)
        run.proceed(second.id)
    assert (data / "f").read_text() == "a\n"


LOOKS = """
for look in 'test -e data/f' 'cat data/f' 'stat data/f' 'test -r data/f' \
    'ls data | grep f' 'cd data; ls f*' 'realpath -e data/f' \
    'find data | grep /f' 'ln -sf data/f link; cat link' 'chmod u+r data/f' 'cp data/f copy'
do (eval "$look") >/dev/null 2>&1 && printf y || printf n; done; echo
"""


@pytest.mark.parametrize(
    ("op", "line"),
    [
        ("create", "echo > data/f"),
        ("rename", "echo > x; mv x data/f"),
        ("create", "echo > data/x; mv data/x data/f"),
    ],
)
def test_a_new_file_appears_late_on_other_nodes(data, op, line):
    with supervisor(files=Files(data, ask=frozenset([op]))) as run:
        start(run, data.parent, bash(line), "writer", node="n1")
        start(run, data.parent, bash("sleep 1" + LOOKS), "same", node="n1")
        start(run, data.parent, bash(f"sleep 59 {LOOKS} sleep 1 {LOOKS}"), "other", node="n2")
        for event in events(run):
            if isinstance(event, FileOperation):
                run.proceed(event.id, hide_until=60 * SECOND)
    assert (data.parent / "same.out").read_text().split() == ["y" * 11]
    assert (data.parent / "other.out").read_text().split() == ["n" * 11, "y" * 11]


FOLDER_LOOKS = """
for look in 'test -d data/d' 'ls data | grep d' 'cd data/d' 'cat data/d/e/f' "ls $PWD/data/d/e"
do (eval "$look") >/dev/null 2>&1 && printf y || printf n; done; echo
"""


@pytest.mark.parametrize(
    "line", ["mkdir data/d/ data/d/e; echo > data/d/e/f", "mkdir -p x/e; echo > x/e/f; mv x data/d"]
)
def test_a_new_folder_appears_late_with_all_that_is_in_it(data, line):
    lookers = {
        "other": (f"sleep 59 {FOLDER_LOOKS} sleep 1 {FOLDER_LOOKS}", "nnnnn yyyyy"),
        "maker": (f"sleep 1; mkdir -p data/d/e || echo failed {FOLDER_LOOKS}", "yyyyy"),
        "writer": (f"sleep 1; echo > data/d/g {FOLDER_LOOKS}", "yyyyy"),
    }
    with supervisor(files=Files(data, ask=frozenset(["create", "rename"]))) as run:
        start(run, data.parent, bash(line), node="n1")
        for name, (looks, _) in lookers.items():
            start(run, data.parent, bash(looks), name, node=name)
        for event in events(run):
            if isinstance(event, FileOperation):
                run.proceed(event.id, hide_until=60 * SECOND if event.path == "d" else None)
    for name, (_, seen) in lookers.items():
        assert (data.parent / f"{name}.out").read_text().split() == seen.split(), name


def test_a_watch_that_permits_everything_changes_nothing(data):
    line = "rm -f data/*; for n in 1 2 3 4 5 6; do (echo $n > data/$n; cat data/$n; echo $n) & done; wait"
    everything = Files(data, ask=frozenset(["read", "write", "create", "rename"]), log=True)
    plain = finish(data.parent, bash(line))
    asked = finish(data.parent, bash(line), lambda run, event: run.proceed(event.id), files=everything)
    assert len(asked.others) >= 18
    assert (asked.output, asked.stats.digest) == (plain.output, plain.stats.digest)


def test_a_locale_file_has_one_date_however_it_is_asked_for(tmp_path):
    """After the first of them, a gate in the program answers fstat for the others."""
    code = """
import glob, os
for path in sorted(glob.glob("/usr/lib/locale/*/LC_*")) + ["/etc/passwd", "/usr"]:
    opened, named = os.fstat(os.open(path, 0)), os.stat(path)
    assert (opened.st_mtime_ns, opened[:7]) == (named.st_mtime_ns, named[:7]) and named.st_mtime < 1.7e9, path
"""
    run = finish(tmp_path, python(code))
    assert (run.status, run.output) == (0, "")


LISTER = """
import os
for _ in range(100): os.stat("folder"), os.listdir("folder")
folder = os.open("folder", os.O_RDONLY)
print(os.fstat(folder) == os.stat("folder"), os.fstat(folder).st_mtime_ns == os.stat("folder").st_mtime_ns)
folder = os.open("folder", os.O_RDONLY)
open("folder/new", "w").close()
print(os.fstat(folder).st_mtime_ns // 10**9, *os.listdir(folder), *os.listdir(folder))
for n in range(3000): open(f"folder/{n:040}", "w").close()
print(len(os.listdir("folder")))
"""


def test_a_program_that_lists_many_folders_sees_them_as_they_are(tmp_path):
    """By then gates answer the fstat of an opened folder, and the last call of a listing."""
    (tmp_path / "folder").mkdir()
    run = finish(tmp_path, python(LISTER), files=Files(tmp_path, writable=[tmp_path / "main.out"]))
    assert run.output.split() == ["True", "True", str(EPOCH // SECOND), "new", "new", "3001"]


# It makes enough stats to be given the cache of fs/cache.c, and the gates for a file that it has just opened.
WITH_GATES = "import os, time\nfor _ in range(100): os.stat('/usr')\nhere = os.getcwd()\n"


def test_a_program_that_waits_for_a_file_sees_it_as_soon_as_another_has_made_it(tmp_path):
    waits = f"{WITH_GATES}while not os.path.exists(here + '/made'): time.sleep(1)\nprint(time.time())"
    (tmp_path / "waits.py").write_text(waits)
    line = f"{shlex.join(python('import waits'))} & sleep 99.5; touch made; wait"
    run = finish(tmp_path, bash(line), files=Files(tmp_path, writable=[tmp_path / "main.out"]))
    assert round(float(run.output)) == EPOCH // SECOND + 100


def test_a_busy_wait_for_a_cached_name_lets_time_pass(tmp_path):
    code = f"{WITH_GATES}for _ in range(20_000): os.path.exists('/usr/absent')\nprint(time.time_ns())"
    cached = finish(tmp_path, python(code), files=Files(tmp_path, writable=[tmp_path / "main.out"]))
    stopped = finish(tmp_path, python(code))  # a writable path is not cached
    assert int(cached.output) == int(stopped.output) > EPOCH + SECOND


def test_the_gates_answer_for_nothing_but_what_they_were_told_of(tmp_path):
    (tmp_path / "data").write_text("contents")
    code = f"""{WITH_GATES}
print(os.path.exists(""), os.path.exists("/usr/"), os.path.exists("/usr/."), os.path.exists("usr"))
print(open("data").read(), os.fstat(os.open("data", os.O_RDONLY)) == os.stat("data"))
reading, writing = os.pipe()
if not os.fork(): time.sleep(60), os.write(writing, b"piped"), os._exit(0)
os.dup2(reading, fd := os.open("data", os.O_RDONLY))
print(os.read(fd, 99).decode())
"""
    run = finish(tmp_path, python(code), files=Files(tmp_path, writable=[tmp_path / "main.out"]))
    assert run.output.split() == ["False", "True", "True", "False", "contents", "True", "piped"]
