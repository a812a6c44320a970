"""A caption page on loopback, for OBS's browser source or a projector."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Self
from urllib.parse import urlsplit

from simulst.errors import SimulstError
from simulst.outputs.captions import Lines

_HEARTBEAT_S = 10  # writing is the only way to notice that a page has gone
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Overlay(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would let a second server share the port

    def __init__(self, port: int) -> None:
        self._lines: Lines | None = ()  # None once closed
        self._changed = threading.Condition()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SimulstError(
                f"Cannot serve captions on port {port}: {error.strerror}. Choose another with --overlay-port."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.show(None)
        self.shutdown()
        self.server_close()

    def show(self, lines: Lines | None) -> None:
        with self._changed:
            self._lines = lines
            self._changed.notify_all()

    def follow(self) -> Iterator[Lines]:
        """The present lines, then each change. A slow page skips states and holds nobody up."""
        while (lines := self._lines) is not None:
            yield lines
            with self._changed:
                if self._lines is lines:
                    self._changed.wait(_HEARTBEAT_S)


class _Handler(BaseHTTPRequestHandler):
    server: Overlay
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # OBS closes and reloads its pages at will
            super().handle()

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        # Another site can point its own name at 127.0.0.1; its requests then carry that name.
        if self.headers.get("Host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif path == "/":
            self._begin("text/html; charset=utf-8")
            self.wfile.write(files("simulst.outputs").joinpath("overlay.html").read_bytes())
        elif path != "/captions":
            self.send_error(HTTPStatus.NOT_FOUND)
        elif self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            self.send_error(HTTPStatus.FORBIDDEN)
        else:
            self._begin("text/event-stream")
            for lines in self.server.follow():
                self.wfile.write(f"retry: 500\ndata: {json.dumps(lines)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        """The terminal belongs to the transcript."""

    def _begin(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {"Content-Type": content_type, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
