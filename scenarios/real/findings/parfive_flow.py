"""Downloads one file with parfive, and fails if parfive reports an error."""

import sys

from parfive import Downloader

results = Downloader.simple_download(["http://files:8080/data.bin"])
sys.exit(str(results) if results.errors else 0)
