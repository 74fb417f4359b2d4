"""Does random things to the files under a folder, and prints all that it sees.

Usage: file_operations.py ROOT SEED STEPS [USER]. It starts in ROOT/project, and never leaves ROOT.
"""

import errno
import fcntl
import hashlib
import mmap
import os
import random
import socket
import stat
import subprocess
import sys

ROOT, chance = sys.argv[1], random.Random(int(sys.argv[2]))
NAMES = "abcd"
ROOT_FOLDER = os.open(ROOT, os.O_RDONLY)
PATHS = [f"{top}/{one}{two}" for top in ("project", "outside") for one in NAMES for two in ("", "/a", "/b")]
CHECKED = [(path, chance.random() < 0.5) for path in ["project", "outside", *PATHS]]
files, folders, mappings, inodes = [], [], [], {}


class Outside(Exception):
    """The path would lead out of ROOT."""


def spelled():
    start = chance.choice(["", "", "", "", "./", "../outside/", f"{ROOT}/project/", f"{ROOT}/outside/"])
    parts = [chance.choice(NAMES * 8 + ".") for _ in range(chance.choice([1, 1, 1, 2, 2, 3]))]
    if chance.random() < 0.05:
        parts.insert(chance.randrange(len(parts) + 1), "..")
    return start + "/".join(parts) + "/" * (chance.random() < 0.04)


def place(may_be_relative_to_folder=True):
    """A path, and the descriptor of the folder that it starts from, or None."""
    path = spelled()
    folder = (
        chance.choice(folders) if may_be_relative_to_folder and folders and chance.random() < 0.25 else None
    )
    whole = os.path.join(os.readlink("/proc/self/cwd" if folder is None else f"/proc/self/fd/{folder}"), path)
    for real in (os.path.realpath(whole), os.path.realpath(os.path.dirname(whole.rstrip("/")))):
        if not real.startswith((f"{ROOT}/project", f"{ROOT}/outside")) or "(deleted)" in real:
            raise Outside
    print(repr(path), folder, end=" ")
    return path, folder


def one_of(items):
    if not items:
        raise Outside
    return chance.choice(items)


def described(status):
    """What must be the same in every run."""
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    date = status.st_mtime if status.st_mtime < 10**6 else None  # only those that we have set are the same
    return oct(status.st_mode), status.st_nlink if size is not None else None, size, status.st_uid, date


def some_bytes():
    return chance.randbytes(chance.choice([1, 10, 5000]))


def digest(data):
    return len(data), hashlib.sha1(data).hexdigest()[:8]


def open_file():
    path, folder = place()
    flags = chance.choice([os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR]) | os.O_NONBLOCK
    for flag, share in ((os.O_CREAT, 0.5), (os.O_EXCL, 0.1), (os.O_APPEND, 0.2), (os.O_NOFOLLOW, 0.1)):
        flags |= flag * (chance.random() < share)
    flags |= os.O_TRUNC * (flags & os.O_ACCMODE != os.O_RDONLY and chance.random() < 0.2)
    fd = os.open(path, flags, chance.choice([0o644, 0o600, 0o444, 0o755]), dir_fd=folder)
    mode = os.fstat(fd).st_mode
    (files if stat.S_ISREG(mode) else folders if stat.S_ISDIR(mode) else []).append(fd)
    return oct(flags), described(os.fstat(fd))


def open_nameless():
    path, folder = place()
    files.append(os.open(path, os.O_TMPFILE | os.O_RDWR, 0o600, dir_fd=folder))


def open_again():
    fd = os.open(f"/proc/self/fd/{one_of(files)}", chance.choice([os.O_RDONLY, os.O_RDWR]))
    files.append(fd)


def close():
    os.close(files.pop(one_of(range(len(files)))))


def write():
    return os.write(one_of(files), some_bytes())


def read():
    return digest(os.read(one_of(files), 3000))


def read_at():
    return digest(os.pread(one_of(files), 9000, 0))


def resize():
    os.truncate(one_of(files) if chance.random() < 0.5 else place(False)[0], chance.choice([5000, 9000]))


def map_file():
    access = chance.choice([mmap.ACCESS_READ, mmap.ACCESS_WRITE])
    fd = one_of(files)
    if os.fstat(fd).st_size:
        mappings.append((mmap.mmap(fd, 1, access=access), access))


def use_mapping():
    mapping, access = one_of(mappings)
    if mapping.size() and access == mmap.ACCESS_WRITE:
        mapping[0] = chance.randrange(256)
    return mapping.size() and mapping[0]


def make_folder():
    path, folder = place()
    os.mkdir(path, dir_fd=folder)


def make_fifo():
    path, folder = place()
    os.mkfifo(path, dir_fd=folder)


def make_socket():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(path := place(False)[0])
        server.listen()
        client.connect(path)
        return server.getsockname(), client.getpeername()


def make_symlink():
    path, folder = place()
    os.symlink(spelled(), path, dir_fd=folder)


def link():
    (old, old_folder), (new, new_folder) = place(), place()
    os.link(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder, follow_symlinks=chance.random() < 0.5)


def link_descriptor():
    new, folder = place()
    os.link(f"/proc/self/fd/{one_of(files)}", new, src_dir_fd=0, dst_dir_fd=folder, follow_symlinks=True)


def rename():
    (old, old_folder), (new, new_folder) = place(), place()
    try:
        os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)
    except OSError:
        if "/" not in (old[-1], new[-1]):
            raise
        return "refused"  # if there are two reasons, releases of Linux differ in which they give


def unlink():
    path, folder = place()
    os.unlink(path, dir_fd=folder)


def remove_folder():
    path, folder = place()
    os.rmdir(path, dir_fd=folder)


def look():
    path, folder = place()
    return described(os.stat(path, dir_fd=folder, follow_symlinks=chance.random() < 0.5))


def look_at_descriptor():
    return described(os.fstat(one_of(files + folders)))


def compare():
    path, folder = place()
    return os.path.samestat(os.stat(path, dir_fd=folder), os.fstat(one_of(files + folders)))


def read_link():
    path, folder = place()
    return os.readlink(path, dir_fd=folder)


def may():
    path, folder = place()
    return os.access(path, chance.choice([os.F_OK, os.R_OK, os.W_OK, os.X_OK]), dir_fd=folder)


def listing():
    with os.scandir(one_of(folders) if chance.random() < 0.3 else place(False)[0]) as entries:
        return sorted(
            (entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()) for entry in entries
        )


def change_mode():
    mode = chance.choice([0o755, 0o755, 0o700, 0o555, 0o644])
    os.chmod(one_of(files + folders) if chance.random() < 0.5 else place(False)[0], mode)


def change_dates():
    os.utime(one_of(files) if chance.random() < 0.5 else place(False)[0], (5, chance.randrange(1000)))


def change_attribute():
    target = one_of(files) if chance.random() < 0.5 else place(False)[0]
    before = os.listxattr(target)
    os.setxattr(target, f"user.{chance.choice(NAMES)}", b"value")
    return sorted(before)


def lock():
    fcntl.flock(one_of(files), chance.choice([fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_UN]) | fcntl.LOCK_NB)


def enter():
    os.chdir(one_of(folders) if chance.random() < 0.3 else place(False)[0])
    return os.getcwd()


def go_home():
    os.chdir(f"{ROOT}/project")


def where():
    return os.getcwd()


def run_script():
    path = os.path.join(".", place(False)[0])
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
    os.write(fd, b'#!/bin/sh -e\necho "$0" "$@"; cat /proc/$$/comm\n')
    os.close(fd)
    return subprocess.run([path, "x y"], capture_output=True).stdout


def whole_status(path, **how):
    try:
        status = os.stat(path, **how)
    except OSError as error:
        return error.errno
    return status[:7], status.st_mtime_ns, status.st_ctime_ns


def check_cache():
    """Only an absolute path can be answered from the supervisor's cache, so the two ways must agree."""
    for path, follows in CHECKED:
        cached = whole_status(f"{ROOT}/{path}", follow_symlinks=follows)
        if cached != whole_status(path, follow_symlinks=follows, dir_fd=ROOT_FOLDER):
            print("stale:", path, cached)


def everything(folder):
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        try:
            status = os.lstat(path)
            inodes.setdefault(status.st_ino, len(inodes))
            print(path, described(status), inodes[status.st_ino], end=" ")
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    print(digest(file.read()))
            elif stat.S_ISDIR(status.st_mode):
                print()
                everything(path)
            else:
                print(stat.S_ISLNK(status.st_mode) and os.readlink(path))
        except OSError as error:
            print(errno.errorcode[error.errno])


STEPS = [
    *[open_file] * 6,
    *[rename, write] * 4,
    *[look, unlink, make_folder, listing, read, read_at, remove_folder, close] * 2,
    *(open_nameless, open_again, resize, map_file, use_mapping, make_fifo, make_socket, make_symlink, link),
    *(link_descriptor, look_at_descriptor, compare, read_link, may, change_mode, change_dates),
    *(change_attribute, lock, enter, go_home, where, run_script),
]

if sys.argv[4:]:
    os.setgroups([])
    os.setgid(int(sys.argv[4]))
    os.setuid(int(sys.argv[4]))
for _ in range(int(sys.argv[3])):
    step = chance.choice(STEPS)
    print(step.__name__, end=" ")
    try:
        print(step())
    except Outside:
        print("left out")
    except OSError as error:
        print(errno.errorcode[error.errno])
    check_cache()
everything(ROOT)
