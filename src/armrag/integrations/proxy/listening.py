"""Bind the port, and serve until told to stop."""

import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from armrag.core.errors import InputError
from armrag.models.address import Address

_log = logging.getLogger(__name__)

_FINISH_SECONDS = 120
_IDLE_SECONDS = 75
"""Longer than clients keep a connection, so that the server never closes one as it is reused."""


def bind(host: str, port: int, *, has_tokens: bool) -> socket.socket:
    """A listening socket. Only loopback may go without a token."""
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not (has_tokens or ipaddress.ip_address(place[0]).is_loopback):
            raise InputError(
                f"Other machines could reach {place[0]}, so the server needs a token. Set "
                "ARMRAG_TOKEN, or give --tokens FILE."
            )
        listener = socket.create_server(place, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port} ({cause}). Give another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def refuse_own_address(listener: socket.socket, upstream: Address) -> None:
    """OPENAI_BASE_URL is often set for the application, in the very shell that starts the proxy."""
    own, port = listener.getsockname()[:2]
    url = upstream.url
    if (url.port or {"http": 80, "https": 443}[url.scheme]) != port:
        return
    with suppress(OSError):
        for family, *_, place in socket.getaddrinfo(url.host, port, type=socket.SOCK_STREAM):
            is_any = ipaddress.ip_address(own).is_unspecified and _is_here(family, str(place[0]))
            if is_any or place[0] == own or ipaddress.ip_address(place[0]).is_unspecified:
                raise InputError(
                    f"The upstream, {upstream.shown}, is this proxy itself. Give {upstream.option} "
                    "the model's server; OPENAI_BASE_URL may be meant for your application."
                )


def url_of(listener: socket.socket) -> str:
    """Where this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = "localhost" if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _AnnouncingServer(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        if self.should_exit and sig == signal.SIGINT:  # all that was acknowledged is on disk
            os._exit(130)
        if self.server_state.tasks:
            _log.info("Finishing the open requests. To stop at once, press Ctrl-C again.")
        self.should_exit = True


def serve(app: ASGIApp, listener: socket.socket, on_start: Callable[[], None]) -> None:
    """Return after SIGINT or SIGTERM, once the open requests are finished."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        use_colors=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_FINISH_SECONDS,
    )
    server = _AnnouncingServer(config)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    on_start()
    server.run([listener])
    for stop in (signal.SIGINT, signal.SIGTERM):  # in case a user's verifier never returns
        signal.signal(stop, signal.SIG_DFL)


def _is_here(family: int, address: str) -> bool:
    with socket.socket(family) as probe, suppress(OSError):
        probe.bind((address, 0))
        return True
    return False
