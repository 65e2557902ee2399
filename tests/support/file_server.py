"""A loopback web server that can be told to misbehave."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        server.requests.append((name, start))
        fault = server.faults.pop(0) if server.faults else None
        if name not in server.files or isinstance(fault, int):
            self.send_error(fault if name in server.files else 404)
            return
        if fault == "hang up":
            return
        content = server.files[name]
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if not server.resumes or self.headers.get("If-Range", tag) != tag:
            start = 0
        body = content[start:][: server.most_bytes if start else None]
        self.send_response(200 if not start else 206 if body else 416)
        if start and (body or server.tells_size):
            span = f"{start}-{start + len(body) - 1}" if body else "*"
            size = len(content) if server.tells_size else "*"
            self.send_header("Content-Range", f"bytes {span}/{size}")
        for key, value in {"ETag": tag, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        if name.endswith(".gz"):  # as Apache can
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[: len(content) // 4 if fault == "cut" else None])

    def log_message(self, *_):
        pass


@contextmanager
def file_server():
    """Serves `files`, by name. Each request takes one of `faults`: a status, "cut" or "hang up"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.faults, server.requests, server.resumes = {}, [], [], True
        server.most_bytes, server.tells_size = None, True  # in the reply to a range
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
