"""A client uploads three objects to a store."""

import os
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Store(BaseHTTPRequestHandler):
    def do_PUT(self) -> None:
        Path("stored").mkdir(exist_ok=True)
        Path(f"stored{self.path}").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


def is_uploaded(name: str) -> bool:
    time.sleep(1)
    connection = HTTPConnection("store", 9000)
    connection.request("PUT", f"/{name}", f"the contents of {name}\n")
    answer = connection.getresponse()
    return answer.status == 200 and not (os.environ.get("READS_BODY") and b"<Error>" in answer.read())


if sys.argv[1] == "server":
    HTTPServer(("", 9000), Store).serve_forever()
for name in ("a", "b", "c"):
    if not any(is_uploaded(name) for _ in range(5)):
        sys.exit(f"cannot upload {name}")
