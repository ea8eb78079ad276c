"""Every use of aiohttp's private API. `verify` refuses a version that this file was not written for.

It mends three ways in which the client loses the end of a reply, and one in which the server misses that a client has
gone. It also spares the fixed cost of `ClientSession`, and lets a body be read in its socket's own callback.
"""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_writer import _serialize_headers
from aiohttp.streams import EMPTY_PAYLOAD
from multidict import CIMultiDict
from yarl import URL

from streamward.config.document import ConfigError

# Keep in step with the bound in pyproject.toml.
SERIES = "3.14."
_LONGEST_HEADER = 1 << 16
_WORTH_A_COPY = 1 << 14
_AUTOMATIC_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def verify() -> None:
    """Raises ConfigError if the installed aiohttp will not do. It needs a running loop."""
    protocol = ResponseHandler(asyncio.get_running_loop())
    needed = {
        protocol: ("_payload", "_reading_paused", "resume_reading"),
        aiohttp.StreamReader: ("_buffer", "_size", "_eof", "_exception", "_http_chunk_splits"),
        web.RequestHandler: ("_task_handler", "_request_in_progress", "_request_count"),
    }
    missing = [name for owner, names in needed.items() for name in names if not hasattr(owner, name)]
    if missing or not aiohttp.__version__.startswith(SERIES):
        lacks = f", which lacks {', '.join(missing)}" if missing else ""
        raise ConfigError(
            f"streamward needs aiohttp {SERIES}x and found {aiohttp.__version__}{lacks}. "
            f"Run: pip install 'aiohttp=={SERIES}*'"
        )


class Protocol(ResponseHandler):
    """One connection to an upstream. It calls a listener as the body arrives, and loses none of a body that breaks."""

    #: Called whenever the body has more, has ended or has broken.
    listener: Callable[[], None] | None = None

    def await_reply(self, is_head_only: bool, decode: bool) -> None:
        """Prepares the parser for the next reply."""
        self.set_response_params(
            skip_payload=is_head_only,
            read_until_eof=True,
            auto_decompress=decode,
            read_bufsize=1 << 16,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    def data_received(self, data: bytes) -> None:
        ResponseHandler.data_received(self, data)
        if data and self.listener:  # with no data, this is aiohttp resuming its parser in the middle of a read
            self.listener()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # uvloop drops what it has not decrypted when a socket ends. So it must stop reading while it holds any.
        if transport.get_extra_info("sslcontext"):
            transport.set_read_buffer_limits(high=1, low=0)  # type: ignore[attr-defined]

    def connection_lost(self, exc: BaseException | None) -> None:
        # TLS reports a close even while a slow reader has paused the parser, which would drop what it has not parsed.
        parsed = -1
        while (body := self._open_body()) is not None and body._size > parsed:
            parsed = body._size
            self.data_received(b"")
        super().connection_lost(exc)
        if self.listener:
            self.listener()

    def set_exception(self, exc: BaseException, *cause: Any, **named: Any) -> None:
        # On broken chunk framing the connection is closed, but the body's reader would be left waiting for ever.
        super().set_exception(exc, *cause, **named)
        if (body := self._open_body()) is not None:
            body.set_exception(aiohttp.ClientPayloadError(type(exc).__name__))

    def _open_body(self) -> aiohttp.StreamReader | None:
        body = self._payload  # a queue of messages, once the connection is a WebSocket
        return body if isinstance(body, aiohttp.StreamReader) and not body.is_eof() else None


class Connector(aiohttp.TCPConnector):
    """An unlimited pool whose connections use `Protocol`."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__(limit=0, ssl=tls or True)
        self._factory = partial(Protocol, loop=self._loop)  # type: ignore[assignment]


def websocket_session(tls: ssl.SSLContext | None, middleware: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    """Returns a session that adds nothing to a request, and keeps nothing from a reply."""
    return aiohttp.ClientSession(
        connector=Connector(tls),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        middlewares=[middleware],
        skip_auto_headers=_AUTOMATIC_HEADERS,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


class Client:
    """aiohttp's pool, writer and parser for one origin, without the cookies, redirects and timers of a session."""

    def __init__(self, origin: URL, tls: ssl.SSLContext | None, proxy: URL | None) -> None:
        self._connector, loop = Connector(tls), asyncio.get_running_loop()
        # The pool takes a request to say where to connect. Its headers are Host,
        # and a proxy's password once the pool has put that there.
        self._way = aiohttp.ClientRequest("GET", origin, proxy=proxy, skip_auto_headers=_AUTOMATIC_HEADERS, loop=loop)
        self._prefix = str(origin) if proxy and origin.scheme == "http" else ""

    def connect(self, timeout: aiohttp.ClientTimeout) -> Awaitable[Connection]:
        return self._connector.connect(self._way, [], timeout)

    def close(self) -> Awaitable[None]:
        return self._connector.close()

    def write(self, protocol: Protocol, method: str, path: str, headers: CIMultiDict[str], body: bytes) -> None:
        """Sends a request, and does not wait for it to leave: the upstream may answer before it has read it all."""
        if (transport := protocol.transport) is None or transport.is_closing():
            raise aiohttp.ClientConnectionResetError
        fields = self._way.headers.copy()
        fields.update(headers)
        head = _serialize_headers(f"{method} {self._prefix}{path} HTTP/1.1", fields)
        if len(body) <= _WORTH_A_COPY:
            transport.write(head + body)
        else:
            transport.writelines((head, body))


def hand_over(body: aiohttp.StreamReader, take: Callable[[bytes], bool]) -> bool | None:
    """Gives `take` what has arrived. False once it wants no more, True if the body has ended or broken, or else None.

    aiohttp's own reads raise a connection's error ahead of these bytes, and cost several calls for each HTTP chunk.
    """
    if body is EMPTY_PAYLOAD:
        return True
    buffer, protocol = body._buffer, body._protocol
    while True:
        if buffer:
            chunk = b"".join(buffer)
            buffer.clear()
            body._size = 0
            if body._http_chunk_splits:
                body._http_chunk_splits.clear()
            if not take(chunk):
                return False
        if body._eof or not protocol._reading_paused:
            return True if body._eof or body._exception else None
        protocol.resume_reading()


def is_reused(request: web.BaseRequest) -> bool:
    """Whether the request's connection has carried a request before."""
    return request.protocol._request_count > 1


async def ask_for_body(request: web.BaseRequest) -> None:
    """Sends 100 Continue, if the client is waiting for it."""
    if "Expect" in request.headers:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp would take the answer for begun


class _Connection(web.RequestHandler):
    __slots__ = ()

    def eof_received(self) -> None:
        # The close that follows waits for unsent bytes, which a client that has stopped reading never takes.
        if self._request_in_progress and self._task_handler:
            self._task_handler.cancel()


class HttpServer(web.Server):
    """A server that cancels a request whose client has left, and logs nothing."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler, handler_cancellation=True)
        # aiohttp's own log would quote malformed requests, keys and all.
        self._silent = logging.Logger("aiohttp", logging.CRITICAL + 1)

    def __call__(self) -> web.RequestHandler:
        return _Connection(
            self,
            loop=self._loop,
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            logger=self._silent,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
