"""Whatever goes wrong on the way to a cluster is said in words of ours."""

import re
import socket
import struct
import threading

import pytest

from integrations.cluster import http
from integrations.cluster.decoding import decode_object
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import Object
from integrations.observe import Target, read_cluster

PYTHONS_WORDS = re.compile(r"Error|Errno|urllib3|object at|_ssl|SSL|\(b?['\"]|IncompleteRead|malformed|`")
OK = b"HTTP/1.1 200 OK\r\n"
FAULTS = {
    "hangs up": ("http", b"", "broke"),
    "resets": ("http", None, "broke"),
    "is not HTTP": ("http", b"SSH-2.0-OpenSSH_9.2\r\n", "does not speak HTTP"),
    "stops short": ("http", OK + b"Content-Length: 99\r\n\r\n{", "broke"),
    "has a wrong chunk": ("http", OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", "broke"),
    "is not gzip": ("http", OK + b"Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnope", "cannot be unpacked"),
    "is not JSON": ("http", OK + b"Content-Length: 4\r\n\r\nnope", "not the JSON"),
    "is not TLS": ("https", b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak TLS"),
    "hangs up on TLS": ("https", b"", "failed the TLS handshake|broke"),
}


def fault_at(url, server, tmp_path):
    with pytest.raises(QueuesightError) as caught:
        read_cluster(Target(server.kubeconfig(tmp_path / "config", server=url)).connect())
    assert not PYTHONS_WORDS.search(str(caught.value))
    return str(caught.value)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_server_that(server, tmp_path, fault):
    scheme, reply, message = FAULTS[fault]

    def answer():
        with listener.accept()[0] as connection:
            connection.recv(2**16)
            if reply is None:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        assert re.search(message, fault_at(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", server, tmp_path))


def test_an_unreachable_server_is_named(server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so that nothing else can take the port
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach {url}: Connection refused" in fault_at(url, server, tmp_path)


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "https://", "https://127.0.0.1:port", "https://[::1"])
def test_a_wrong_address_is_refused(server, tmp_path, url):
    assert "is not an address" in fault_at(url, server, tmp_path)


@pytest.mark.parametrize(("stalls", "goes_on"), [("", False), ("/nodes", True)], ids=["everything", "one kind"])
def test_only_a_server_that_answers_nothing_is_spared_further_requests(server, tmp_path, monkeypatch, stalls, goes_on):
    monkeypatch.setattr(http, "REPLY_SECONDS", 0.1)
    if not goes_on:
        monkeypatch.setattr(http, "PROBE_SECONDS", 0.1)
    release = threading.Event()
    server.intercept = lambda path, *_: release.wait() and None if path.endswith(stalls) else None
    transport = Target(server.kubeconfig(tmp_path / "config")).connect()
    with pytest.raises(QueuesightError, match=f"{server.url} did not answer in time"):
        transport.get("/api/v1/nodes")
    release.set()
    monkeypatch.undo()

    if goes_on:
        assert b"gitVersion" in transport.get("/version")
    else:
        with pytest.raises(QueuesightError, match="did not answer in time"):
            transport.get("/version")


def test_an_object_that_is_not_text_is_malformed_in_plain_words():
    malformed = decode_object(b'{"metadata": {"name": "\xff"}}', Object)
    assert malformed.error.startswith("It is not valid JSON")
