"""A real Prometheus that is filled with made-up samples, and a front for it that can misbehave."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

from tests.deploy.programs import succeed

_DIRECT = build_opener(ProxyHandler({}))
EMPTY = {"status": "success", "data": {"resultType": "matrix", "result": []}}


class Samples:
    """Series in the OpenMetrics format. Times are in minutes before `now`."""

    def __init__(self, now):
        self._now = int(now.timestamp())
        self._lines = {}

    def add(self, name, labels, value, since, until=0, every=60, phase=0):
        """`value` is a number, or a function of the minutes before now."""
        pairs = ",".join(f"{label}={json.dumps(text)}" for label, text in labels.items())
        lines = self._lines.setdefault(name, [])
        for ago in range(since * 60 - phase, until * 60, -every):
            lines.append(f"{name}{{{pairs}}} {value(ago / 60) if callable(value) else value} {self._now - ago}\n")

    def text(self):
        return "".join(line for lines in self._lines.values() for line in lines) + "# EOF\n"


@contextmanager
def real_prometheus(samples, folder, *flags):
    """Yields its address."""
    (folder / "samples.txt").write_text(samples.text())
    (folder / "prometheus.yml").write_text("")
    succeed("prometheus", "--version")
    create = ("tsdb", "create-blocks-from", "--max-block-duration=200h", "openmetrics")
    succeed("promtool", *create, folder / "samples.txt", folder / "data")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        *flags,
    ]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while not _is_ready(address):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            process.kill()


def _is_ready(address):
    with suppress(OSError), _DIRECT.open(f"http://{address}/-/ready"):
        return True
    return False


class Front:
    """Passes requests on to `behind`, unless `intercept` returns a status, a body and headers for one."""

    def __init__(self, behind="", tls=None):
        self.requests = []  # the fields and the headers of each
        self.intercept = lambda fields: None if behind else (200, EMPTY, {})
        front = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                fields = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
                front.requests.append((fields, self.headers))
                status, body, headers = front.intercept(fields) or _passed_on(behind + self.path)
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _passed_on(url):
    try:
        with _DIRECT.open(url) as reply:
            return reply.status, reply.read(), {}
    except HTTPError as error:
        with error:
            return error.code, error.read(), {}
