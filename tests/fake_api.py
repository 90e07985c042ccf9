"""A Kubernetes API server on loopback: paged lists, watches, the visibility API, and faults on demand."""

import json
import re
import threading
from email.message import Message
from email.utils import formatdate
from http.server import ThreadingHTTPServer
from socketserver import StreamRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

_NAMESPACED = re.compile(r"(.+)/namespaces/([^/]+)/([^/]+)(?:/([^/]+))?")


def failure(code, message):
    return {"kind": "Status", "status": "Failure", "code": code, "message": message}


class InThread:
    """Makes a server run in a thread for the length of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that hangs up is no fault of the test."""


class FakeApi(InThread, ThreadingHTTPServer):
    """Serves a builder's cluster. A watch sends what has changed and ends at once, so that no test waits.

    `intercept(path, query, headers)` may return (status, body) or (status, body, headers) in place of the real
    reply; a body of bytes is sent as it is. `requests` lists every (method, path, query).
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, builder, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.builder, self.bodies, self.changes, self.requests = builder, {}, [], []
        self.version, self.oldest_version = 0, 0
        self.intercept = lambda path, query, headers: None
        self.publish()

    def publish(self):
        """Makes the builder's present objects the cluster's, with a watch event for each difference."""
        bodies = json.loads(json.dumps(self.builder.replies()))
        for path, body in bodies.items():
            if "metadata" not in body:
                continue
            old = {item["metadata"]["uid"]: item for item in self.bodies.get(path, {}).get("items", [])}
            for item in body["items"]:
                before = old.pop(item["metadata"]["uid"], None)
                item["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"] if before else ""
                if item != before:
                    self._record(path, "MODIFIED" if before else "ADDED", item)
            for item in old.values():
                self._record(path, "DELETED", {**item, "metadata": dict(item["metadata"])})
        self.bodies = bodies

    def _record(self, path, kind, item):
        self.version += 1
        item["metadata"]["resourceVersion"] = str(self.version)
        self.changes.append((self.version, path, {"type": kind, "object": item}))

    def fail(self, suffix, status):
        """Every path that ends so gets this status."""
        self.intercept = lambda path, *_: (
            (status, failure(status, f"{suffix} refused")) if path.endswith(suffix) else None
        )

    def kubeconfig(self, path, user=None, namespace=None, **cluster):
        context = {"cluster": "fake", "user": "fake", **({"namespace": namespace} if namespace else {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "fake",
            "clusters": [{"name": "fake", "cluster": {"server": self.url, **cluster}}],
            "users": [{"name": "fake", "user": {"token": "secret"} if user is None else user}],
            "contexts": [{"name": "fake", "context": context}],
        }
        path.write_text(json.dumps(config))
        return str(path)

    def answer(self, path, query):
        parts = None if path in self.bodies else _NAMESPACED.fullmatch(path)
        body = self.bodies.get(f"{parts[1]}/{parts[3]}" if parts else path)
        if body is None:
            return 404, failure(404, f"{path} not found")
        if "items" not in body:
            return 200, body
        if "watch" in query:
            return 200, self._events(path, int(query["resourceVersion"]))
        items = [item for item in body["items"] if not parts or item["metadata"].get("namespace") == parts[2]]
        if parts and parts[4]:
            return next(
                ((200, item) for item in items if item["metadata"]["name"] == parts[4]),
                (404, failure(404, "not found")),
            )
        if "labelSelector" in query:
            key, _, value = query["labelSelector"].partition("=")
            items = [item for item in items if item["metadata"].get("labels", {}).get(key) == value]
        start = int(query.get("continue") or query.get("offset") or 0)
        end = start + int(query.get("limit") or len(items))
        more = {"continue": str(end), "remainingItemCount": len(items) - end} if end < len(items) else {}
        return 200, {**body, "items": items[start:end], "metadata": {"resourceVersion": str(self.version), **more}}

    def _events(self, path, since):
        if since < self.oldest_version:
            events = [{"type": "ERROR", "object": failure(410, "too old resource version")}]
        else:
            events = [event for version, at, event in self.changes if at == path and version > since]
            events.append({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(self.version)}}})
        return b"".join(json.dumps(event).encode() + b"\n" for event in events)


class _Handler(StreamRequestHandler):
    """Just enough of HTTP/1.1. With http.server's handler, each of the tests' many polls reads a third slower."""

    disable_nagle_algorithm = True

    def handle(self):
        while request_line := self.rfile.readline().decode("latin-1"):
            method, target, _ = request_line.split()
            sent_headers = self._reply(*self._answer(method, urlsplit(target), self._read_headers()))
            if sent_headers.get("Connection") == "close":
                return

    def _read_headers(self):
        headers = Message()
        while line := self.rfile.readline().decode("latin-1").rstrip("\r\n"):
            name, _, value = line.partition(":")
            headers.set_raw(name, value.lstrip(" "))
        return headers

    def _answer(self, method, url, headers):
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        self.server.requests.append((method, path, query))
        return self.server.intercept(path, query, headers) or self.server.answer(path, query)

    def _reply(self, status, body, more_headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data), "Date": formatdate(usegmt=True)}
        headers |= dict(more_headers)
        lines = [f"HTTP/1.1 {status} Reply", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        self.wfile.write("\r\n".join(lines).encode("latin-1") + data)
        return headers
