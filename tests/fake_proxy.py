"""A proxy on loopback that speaks SOCKS5 and HTTP CONNECT. Whatever it is asked for, it leads to one local port."""

import base64
import select
import socket
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.fake_api import InThread


class FakeProxy(InThread, ThreadingTCPServer):
    """`login` is the "user:password" that it wants, if any. `asked` lists each "host:port" that it let through."""

    daemon_threads = True

    def __init__(self, port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.port, self.login, self.refuses, self.asked = port, "", False, []


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        target = self._socks() if self.rfile.read(1) == b"\x05" else self._connect()
        if target:
            self.server.asked.append(target)
            self._relay()

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _socks(self):
        methods = self._counted()
        if self.server.login and 2 not in methods:
            self.wfile.write(b"\x05\xff")
            return None
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            is_right = (self._counted() + b":" + self._counted()).decode() == self.server.login
            self.wfile.write(b"\x01\x00" if is_right else b"\x01\x01")
            if not is_right:
                return None
        is_name = self.rfile.read(4)[3] == 3
        host = self._counted().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(bytes([5, 2 if self.server.refuses else 0, 0, 1, 0, 0, 0, 0, 0, 0]))
        return None if self.server.refuses else f"{host}:{port}"

    def _connect(self):
        lines = list(iter(lambda: self.rfile.readline().strip(), b""))
        status = 403 if self.server.refuses else 200
        wanted = b"Basic " + base64.b64encode(self.server.login.encode())
        if self.server.login and not any(line.endswith(wanted) for line in lines):
            status = 407
        self.wfile.write(b"HTTP/1.1 %d Answer\r\n\r\n" % status)
        return lines[0].split()[1].decode() if status == 200 else None

    def _relay(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
            other = {upstream: self.connection, self.connection: upstream}
            while True:
                for side in select.select(list(other), [], [])[0]:
                    if not (data := side.recv(2**16)):
                        return
                    other[side].sendall(data)
