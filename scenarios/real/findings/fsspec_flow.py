"""Reads a file through fsspec's cache, and tries again on any error."""

import sys
from pathlib import Path

import fsspec

for _ in range(3):
    try:
        with fsspec.open(
            "simplecache::http://files:8080/data.bin", simplecache={"cache_storage": "cache"}
        ) as file:
            Path("data.bin").write_bytes(file.read())
        break
    except Exception as error:
        print(repr(error))
else:
    sys.exit("gave up")
