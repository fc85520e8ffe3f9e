"""Listening, with uvicorn."""

import gc
import ipaddress
import signal
import socket

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from onmoe.serve.access import SHORTEST_TOKEN
from onmoe.serve.app import App
from onmoe.serve.service import Service

_MOST_HEAD_BYTES = 1 << 19  # One read may bring half of that, with other requests in it.
_GRACE_SECONDS = 5  # For the requests under way when it is told to stop.


def listen(host: str, port: int, token: str | None, token_name: str) -> socket.socket:
    """Take the port, unless that would open the model to others with no token."""
    try:
        family, *_, address = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise ValueError(f"{host} is not loopback, so it needs a token; set {token_name}")
        if token is not None and len(token) < SHORTEST_TOKEN:
            raise ValueError(f"{token_name} must have at least {SHORTEST_TOKEN} characters")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise ValueError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Protocol(HttpToolsProtocol):
    """uvicorn sets no limit to the headers that httptools reads."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # A request's scope gets its method once the headers have ended.
        is_in_head = self.scope and "method" not in self.scope
        self._head_bytes = self._head_bytes + len(data) if is_in_head else 0
        if self._head_bytes > _MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")


def new_server(service: Service, token: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        App(service, token),
        http=_Protocol,
        ws="none",
        lifespan="on",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def run(service: Service, listener: socket.socket, token: str | None) -> None:
    """Serve until a signal comes, and then save."""
    server = new_server(service, token)
    # uvicorn hands its signals on when it has stopped, and they must not cut the save short.
    for name in "SIGINT", "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.collect()
    gc.freeze()  # A search through numba's objects would hold requests up for 100 ms.
    host, port = listener.getsockname()[:2]
    service.say(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}")
    server.run([listener])
    service.close()
