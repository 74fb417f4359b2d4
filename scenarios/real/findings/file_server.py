"""Serves files of known contents, with ranges."""

import random
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        data = random.Random(self.path).randbytes(40_000)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        first, last = (
            (int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1))
            if wanted
            else (0, len(data) - 1)
        )
        if first >= len(data):
            self.send_response(416)
            self.send_header("Content-Range", f"bytes */{len(data)}")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return b""
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(last + 1 - first))
        self.end_headers()
        return data[first : last + 1]

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


ThreadingHTTPServer(("", 8080), Handler).serve_forever()
