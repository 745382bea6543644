"""Guards a server against clients that stall, and against web pages that pose as this machine."""

import asyncio
import ipaddress
import os
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from mlpx.errors import quoted
from mlpx.inference.server.app import Refusal

STALL_SECONDS, STALL_BYTES = 5, 500  # A client that transfers fewer bytes in that time has stalled.
OPEN_FILES = 512 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")


class DroppingStalled(H11Protocol):
    """Drops slow clients. uvicorn limits only the time between requests."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._moved, self._unsent, self.heard = 0, 0, time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(STALL_SECONDS, self._check)
        if len(self.connections) > OPEN_FILES / 2 > 0:  # Make room, or nobody new could get in.
            others = (each for each in self.connections if isinstance(each, DroppingStalled))
            waiting = (c for c in others if not (c.is_answering or c.transport.is_closing()))
            min(waiting, key=lambda each: each.heard).transport.abort()

    @property
    def is_answering(self) -> bool:
        """Whether the client has sent its request, and is waiting for the response."""
        return bool(self.cycle) and not (self.cycle.more_body or self.cycle.response_started)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._moved, self.heard = self._moved + len(data), time.monotonic()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._moved += STALL_BYTES
        super().on_response_complete()

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        moved, self._moved, self._unsent = self._moved + abs(unsent - self._unsent), 0, unsent
        if moved < STALL_BYTES and not self.is_answering:
            self.transport.abort()
        else:
            self._timer = asyncio.get_running_loop().call_later(STALL_SECONDS, self._check)


def for_loopback_names(app: ASGIApp) -> ASGIApp:
    """Refuse other Host names. By DNS rebinding, any web page could otherwise use the model."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        host = Headers(scope=scope).get("host", "localhost") if scope["type"] == "http" else None
        if host is None or _is_loopback(host):
            return await app(scope, receive, send)
        what = (
            f"this server answers to localhost and 127.0.0.1, and not to the Host {quoted(host)}."
        )
        return await Refusal(400, what)({**scope, "unread": True}, receive, send)

    return checked


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return (
            f".{name}".rstrip(".").endswith(".localhost") or ipaddress.ip_address(name).is_loopback
        )
    return False
