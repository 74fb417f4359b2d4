"""Downloads one file with pypdl, and fails if pypdl reports an error."""

import sys

from pypdl import Pypdl

downloader = Pypdl()
downloader.start("http://files:8080/data.bin", "data.bin", segments=2, retries=2, display=False)
sys.exit("the download failed" if downloader.failed else 0)
