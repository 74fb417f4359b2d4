"""Maps a slow function over six shards, with two worker processes."""

import os
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

SHARDS, CONTEXT = range(6), get_context("fork")


def work(shard: int) -> str:
    time.sleep(30)
    return f"shard {shard}\n"


def mapped(tries: int = 3) -> list[str]:
    if not os.environ.get("NOTICES"):
        with CONTEXT.Pool(2) as pool:
            return pool.map(work, SHARDS)
    try:
        with ProcessPoolExecutor(2, CONTEXT) as executor:
            return list(executor.map(work, SHARDS))
    except BrokenExecutor:
        if tries == 1:
            raise
        return mapped(tries - 1)


Path("mapped.txt").write_text("".join(mapped()))
