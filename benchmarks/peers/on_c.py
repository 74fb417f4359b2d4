"""Bare loops in C, each written for one model alone. They show what the machine allows."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

NAME = "bare C"


@cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("bare.c"), Path(folder, "bare.so")
        subprocess.run(["cc", "-O3", "-Wall", "-shared", "-fPIC", "-o", built, source], check=True)
        return ctypes.CDLL(str(built))


def _loop(name, outputs, work, capacity, *arrays):
    function, answer = getattr(_library(), name), np.zeros(len(outputs))

    def loop():
        sizes = map(ctypes.c_int64, (len(work.duration), capacity))
        function(*sizes, *(array.ctypes for array in (*arrays, answer)))
        return dict(zip(outputs, answer, strict=True))

    return loop


def queue(work, servers):
    return _loop("queue", ("mean_wait_s", "makespan_s"), work, servers, work.submit, work.duration)


def graph(work, workers):
    edges = (array.astype(np.int32) for array in (work.child_offsets, work.children, work.parent_counts))
    ready = np.ones(len(work.duration) + 1, np.int32)
    return _loop("graph", ("succeeded", "makespan_s"), work, workers, work.duration, *edges, ready)
