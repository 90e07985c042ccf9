"""Serves the made-up cluster on loopback, well enough for kubectl too, from a process of its own."""

import json
import multiprocessing
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import msgspec

from benchmarks.cluster import Cluster, Store

_NOT_FOUND = msgspec.json.encode({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 404})


class _Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, cluster: Store) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster = cluster
        self.lock = threading.Lock()
        self.hurried = False
        self.polls = 0
        documents = cluster.documents
        documents["/api"] = {"kind": "APIVersions", "versions": ["v1"]}
        for group in documents["/apis"]["groups"]:
            for version in group["versions"]:
                version["groupVersion"] = f"{group['name']}/{version['version']}"
        for path, body in documents.items():
            for resource in body.get("resources", []):
                body["groupVersion"] = path.split("/", 2)[2]
                resource |= {"namespaced": True, "verbs": ["get", "list", "watch"]}

    def answer(self, path: str, query: dict[str, str]) -> bytes | None:
        cluster = self.cluster
        steps = path.split("/")
        self.polls += path == "/version"
        if path == "/polls":
            return b"%d" % self.polls
        if path == "/churn":
            job = cluster.churn(int(query["changes"]))
            return msgspec.json.encode([job.team, job.name])
        if path == "/hurry":
            self.hurried = query["on"] == "True"
            return b"{}"
        if steps[-1] == "pendingworkloads":
            return msgspec.json.encode({"items": cluster.positions(steps[-2])})
        if path in cluster.lists:
            return self._page(path, query)
        if steps[-2:-1] == ["configmaps"]:
            return cluster.lists["/api/v1/configmaps"].get(f"{steps[-3]}/{steps[-1]}")
        if steps[-1] == "events":
            return b'{"items": []}'
        return msgspec.json.encode(cluster.documents[path]) if path in cluster.documents else None

    def _page(self, path: str, query: dict[str, str]) -> bytes:
        listed = self.cluster.lists[path]
        if name := query.get("fieldSelector", "").removeprefix("metadata.name="):
            listed = {name: listed[name]} if name in listed else {}
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(listed)))
        more = {"continue": str(end), "remainingItemCount": len(listed) - end} if end < len(listed) else {}
        items = [msgspec.Raw(item) for item in islice(listed.values(), start, end)]
        metadata = {"resourceVersion": str(self.cluster.version), **more}
        return msgspec.json.encode({**self.cluster.documents[path], "metadata": metadata, "items": items})

    def changes(self, path: str, since: int) -> bytes:
        events = self.cluster.events[path]
        lines = [event.line for event in events[bisect_right(events, since, key=lambda event: event.version) :]]
        bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(self.cluster.version)}}}
        return b"".join((*lines, msgspec.json.encode(bookmark), b"\n"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if "watch" in query and not self.server.hurried:
            time.sleep(int(query["timeoutSeconds"]))
        with self.server.lock:
            if "watch" in query:
                body: bytes | None = self.server.changes(url.path, int(query["resourceVersion"]))
            else:
                body = self.server.answer(url.path, query)
        with suppress(ConnectionError):
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body or _NOT_FOUND)))
            self.end_headers()
            self.wfile.write(body or _NOT_FOUND)

    def log_message(self, *_: Any) -> None:
        pass


def _run(make: Callable[[], Store], port: Connection) -> None:
    server = _Server(make())
    port.send(server.server_port)
    server.serve_forever()


@dataclass(frozen=True)
class Served:
    """A cluster to measure against. One without a `url` is real, and is only read."""

    kubeconfig: Path
    url: str = ""

    def churn(self, changes: int = 100) -> tuple[str, str]:
        """Returns the namespace and name of a job that it submitted."""
        with urlopen(f"{self.url}/churn?changes={changes}") as reply:
            namespace, name = json.load(reply)
        return namespace, name

    def polls(self) -> int:
        """How many have begun."""
        with urlopen(f"{self.url}/polls") as reply:
            return int(reply.read())

    def hurry(self, *, on: bool) -> None:
        """Whether a watch ends as soon as it has sent what has changed."""
        urlopen(f"{self.url}/hurry?on={on}").close()


def serving(workloads: int, teams_per_cohort: int, folder: Path) -> AbstractContextManager[Served]:
    return serving_made(partial(Cluster, workloads, teams_per_cohort), folder)


@contextmanager
def serving_made(make: Callable[[], Store], folder: Path) -> Iterator[Served]:
    """Serves the cluster that `make` makes in another process."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(make, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        served = Served(folder / "kubeconfig", f"http://127.0.0.1:{ours.recv()}")
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "benchmark",
            "clusters": [{"name": "benchmark", "cluster": {"server": served.url}}],
            "users": [{"name": "benchmark", "user": {"token": "unchecked"}}],
            "contexts": [{"name": "benchmark", "context": {"cluster": "benchmark", "user": "benchmark"}}],
        }
        served.kubeconfig.write_text(json.dumps(config))
        yield served
    finally:
        process.kill()
        process.join()
