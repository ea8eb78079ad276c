"""The forward proxy's connections to servers. What a server sends goes to the client at once, and is not parsed."""

import asyncio
import socket
import struct
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import cast
from urllib.parse import SplitResult, unquote, urlsplit

from streamward.config.binding import origin
from streamward.config.plan import Endpoint
from streamward.config.settings import Upstream
from streamward.net.transport import outbound_proxy, tls_context


class Link(asyncio.Protocol):
    """A connection to one server for one client. When the server closes or resets it, the client's is ended alike."""

    transport: asyncio.Transport

    def __init__(self, client: asyncio.StreamWriter) -> None:
        self._client: asyncio.StreamWriter | None = client
        #: Is shown each piece that the server sends.
        self.watcher: Callable[[bytes], None] | None = None
        self.closed = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._resuming: asyncio.Task[None] | None = None
        #: An outbound proxy's answer to a CONNECT, while it is incomplete and is not for the client.
        self._answer: bytes | None = None

    @classmethod
    async def to(cls, server: SplitResult, client: asyncio.StreamWriter) -> "Link":
        """Connects to a server or an outbound proxy. Only a proxy is spoken to in TLS."""
        scheme, host, port = origin(server)
        tls = tls_context(_endpoint_at(server)) if scheme == "https" else None
        return (await asyncio.get_running_loop().create_connection(lambda: cls(client), host, port, ssl=tls))[1]

    def hide_connect_answer(self) -> None:
        """Keeps the outbound proxy's answer from a client that has had one already, and ends a refused tunnel."""
        self._answer = b""
        self._writable.clear()

    async def send(self, data: bytes) -> None:
        """Writes to the server, once it has taken what came before."""
        await self._writable.wait()
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)

    async def finish(self) -> None:
        """Tells the server that the client will send no more, and waits for the rest of its reply."""
        if not self.transport.is_closing():
            self.transport.write_eof() if self.transport.can_write_eof() else self.transport.close()
        await self.closed.wait()

    def drop(self) -> None:
        """Closes this connection, and leaves the client's open."""
        self._client = None
        self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._answer is not None and not (data := self._after_answer(data)):
            return
        if (client := self._client) is None or client.is_closing():
            self.transport.abort()
            return
        client.write(data)
        if self.watcher:
            self.watcher(data)
        if client.transport.get_write_buffer_size() > client.transport.get_write_buffer_limits()[1]:
            self.transport.pause_reading()
            self._resuming = asyncio.create_task(self._resume_after(client))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        self._writable.set()
        if client := self._client:
            reset(client) if exc and not client.transport.get_write_buffer_size() else client.close()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def _resume_after(self, client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await client.drain()
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def _after_answer(self, data: bytes) -> bytes:
        self._answer = (self._answer or b"") + data
        head, is_whole, rest = self._answer.partition(b"\r\n\r\n")
        if is_whole and head[9:10] != b"2":
            self.transport.abort()
            return b""
        if is_whole:
            self._answer = None
            self._writable.set()
        return rest


def reset(client: asyncio.StreamWriter) -> None:
    """Resets a client's connection. A proxy can come no nearer to a refused one, and an error page is an answer."""
    if not client.is_closing():
        with suppress(OSError):
            client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.transport.abort()


def proxy_for(url: SplitResult) -> SplitResult | None:
    """Returns the outbound proxy that the client would have used for this URL."""
    proxy = outbound_proxy(_endpoint_at(url))
    return urlsplit(proxy) if proxy else None


def login_at(proxy: SplitResult) -> bytes:
    """Returns the header line with the credentials in a proxy's URL, if it has any."""
    credentials = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
    return b"Proxy-Authorization: Basic %b\r\n" % credentials if proxy.username else b""


def _endpoint_at(url: SplitResult) -> Endpoint:
    return Endpoint(url.netloc, url, Upstream(url.geturl()), None, True)
