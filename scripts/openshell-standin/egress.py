"""A sandbox's only way out: to the ports of this host's loopback that its policy names."""

import contextlib
import ctypes
import os
import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

HOST = "host.openshell.internal"
PROXY_PORT = 3128
CLONE_NEWNET = 0x40000000


def background(work: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


def listen_beside(pid: int, port: int) -> socket.socket:
    """Listens in a process's network namespace, which only a short-lived thread enters."""

    def enter() -> socket.socket:
        with open(f"/proc/{pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(os.strerror(ctypes.get_errno()))
        return socket.create_server(("127.0.0.1", port))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(inside: socket.socket, port: int, first: bytes = b"") -> None:
    with contextlib.suppress(OSError), inside, socket.create_connection(("127.0.0.1", port)) as outside:
        for end in (inside, outside):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outside.sendall(first)
        back = background(pump, outside, inside)
        pump(inside, outside)
        back.join()


def proxy(inside: socket.socket, ports: set[int]) -> None:
    """Serves a CONNECT, or else a single plain request."""
    with contextlib.suppress(OSError), inside:
        received = b""
        while b"\r\n\r\n" not in received:
            if not (data := inside.recv(1 << 16)):
                return
            received += data
        line, rest = received.split(b"\r\n", 1)
        method, target, version = line.decode().split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if url.hostname != HOST or url.port not in ports:
            inside.sendall(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n")
        elif method == "CONNECT":
            inside.sendall(b"HTTP/1.1 200 Connection Established\r\n\r\n")
            relay(inside, url.port)
        else:
            path = re.sub(r"^http://[^/]*", "", target)
            relay(inside, url.port, f"{method} {path} {version}\r\nConnection: close\r\n".encode() + rest)


class Egress:
    """Before 0.1 a sandbox must use a proxy. Since then it dials as usual."""

    def __init__(self, pid: int, ports: set[int], proxied: bool) -> None:
        self.listeners: list[socket.socket] = []
        for port in {PROXY_PORT} if proxied else ports:
            self.listeners.append(listen_beside(pid, port))
            background(self.accept, self.listeners[-1], *((proxy, ports) if proxied else (relay, port)))

    @staticmethod
    def accept(listener: socket.socket, serve: Callable[..., None], allowed: object) -> None:
        with contextlib.suppress(OSError), listener:
            while True:
                background(serve, listener.accept()[0], allowed)

    def close(self) -> None:
        for listener in self.listeners:
            listener.shutdown(socket.SHUT_RDWR)
