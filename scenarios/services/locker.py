"""Waits until no lock file is there, takes the lock, and writes its result."""

import errno
import os
import time
from pathlib import Path


def is_locked() -> bool:
    try:
        return bool(os.stat("work.lock"))
    except FileNotFoundError:
        return False
    except OSError as error:
        if error.errno == errno.ESTALE and os.environ.get("LOOKS_AGAIN"):
            return True
        raise


while is_locked():
    time.sleep(1)
with open("work.lock", "x"):
    Path("result.txt").write_text("42\n")
os.remove("work.lock")
