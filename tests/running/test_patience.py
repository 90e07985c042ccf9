"""`--server` waits when it is told to, and follows a run to its end."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dashboard.cli import remote
from integrations.cluster.errors import QueuesightError

BUSY = {"detail": "The server is busy."}


@pytest.fixture
def pauses(monkeypatch):
    seconds = []
    monkeypatch.setenv("QUEUESIGHT_TOKEN", "qs_any")
    monkeypatch.setattr(remote, "sleep", seconds.append)
    return seconds


@contextmanager
def server_that_replies(*replies):
    """Each is a status, its Retry-After and its document. Yields the address, and the requests that have come."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, retry_after, document = replies[len(requests)]
            requests.append(f"{self.command} {self.path}")
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_it_asks_again_after_overload_and_then_polls_the_run(pauses):
    running = (202, "2", {"run": "7"})
    replies = ((429, "3", BUSY), running, (503, "5", BUSY), running, (200, "", {"forecasts": []}))
    with server_that_replies(*replies) as (url, requests):
        assert remote.ask(url, "lint", body={"manifests": ""}) == {"forecasts": []}

    assert requests == ["POST /api/v1/lint"] * 2 + ["GET /api/v1/lint/7"] * 3
    assert pauses == [3, 2, 5, 2]


@pytest.mark.parametrize(("retry_after", "waits"), [("25", [25, 25]), ("", []), ("soon", []), ("86400", [])])
def test_it_gives_up_with_the_servers_words(pauses, retry_after, waits):
    replies = [(503, retry_after, BUSY)] * 3
    with server_that_replies(*replies) as (url, _), pytest.raises(QueuesightError, match="is busy"):
        remote.ask(url, "why")

    assert pauses == waits
