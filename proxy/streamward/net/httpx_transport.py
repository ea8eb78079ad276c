"""The way to an upstream that needs HTTP/2 or SOCKS.

httpx never resets an HTTP/2 stream that it gives up, so the provider would go on generating. Hence each request has
a connection to itself, which is closed if the reply is left unread and used again otherwise.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
from multidict import CIMultiDict

from streamward.config.plan import Endpoint
from streamward.net import upstream
from streamward.net.headers import client_headers
from streamward.net.upstream import GRACE, Body, Headers, Reply, Take, Transport, UpstreamError

_MOST_IDLE = 64
_closing: set[asyncio.Task[None]] = set()


class HttpxReply(Reply):
    def __init__(
        self, response: httpx.Response, endpoint: Endpoint, decoded: bool, release: Callable[[bool], Awaitable[None]]
    ) -> None:
        self.status = response.status_code
        self.headers = client_headers(CIMultiDict(response.headers.multi_items()), same_bytes=not decoded)
        self._chunks = response.aiter_bytes() if decoded else response.aiter_raw()
        self._from, self._release = endpoint, release
        self._is_whole = self._is_closed = self._is_broken = False

    async def feed_to(self, take: Take) -> bool:
        while not self._is_closed:
            chunk = await self._read()
            if self._is_closed:
                break
            if not chunk:
                return True
            if not take(chunk):
                break
        return False

    def close(self, spent: bool = False) -> None:
        if not self._is_closed:
            self._is_closed = True
            _closing.add(task := asyncio.create_task(self._close(spent)))
            task.add_done_callback(_closing.discard)

    async def _read(self) -> bytes:
        if self._is_broken:  # or cancelled in a read, after which the iterator would look finished
            raise upstream.broken(self._from)
        self._is_broken = True
        try:
            chunk = await anext(self._chunks, b"")
        except httpx.DecodingError as error:
            raise upstream.damaged(self._from) from error
        except Exception as error:  # those of h2 and ssl come through httpx as they are
            raise upstream.broken(self._from) from error
        self._is_broken, self._is_whole = False, not chunk
        return chunk

    async def _close(self, spent: bool) -> None:
        with suppress(TimeoutError, UpstreamError):
            async with asyncio.timeout(GRACE):
                while spent and await self._read():
                    await asyncio.sleep(0)
        await self._release(self._is_whole)


class HttpxTransport(Transport):
    def __init__(self, endpoint: Endpoint, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self._to, self._proxy = endpoint, proxy
        # Given no context, httpx would load the root certificates for each connection.
        self._tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._is_closed = False

    async def send(
        self, method: str, url: str, headers: Headers, body: Body, connect_timeout: float, decode: bool = True
    ) -> Reply:
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        request = httpx.Request(method, url, headers=encoded, content=body)
        line = self._idle.pop() if self._idle else self._new_line()
        try:
            response = await self._send(line, request, connect_timeout)
        except BaseException:
            await line.aclose()
            raise
        return HttpxReply(response, self._to, decode, partial(self._release, line))

    async def close(self) -> None:
        self._is_closed = True
        while self._idle:
            await self._idle.pop().aclose()

    def _new_line(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self._tls, http2=self._to.settings.http2, proxy=self._proxy)

    async def _release(self, line: httpx.AsyncHTTPTransport, reusable: bool) -> None:
        if reusable and not self._is_closed and len(self._idle) < _MOST_IDLE:
            self._idle.append(line)
        else:
            await line.aclose()

    async def _send(self, line: httpx.AsyncHTTPTransport, request: httpx.Request, seconds: float) -> httpx.Response:
        """Sends a request. httpx gives a proxy's handshake no deadline, and leaks its socket, so this traces it."""
        connecting, half_open = asyncio.timeout(seconds), []

        async def trace(event: str, details: dict[str, Any]) -> None:
            if event.endswith("connect_tcp.complete"):
                half_open.append(details["return_value"])
            elif event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
                connecting.reschedule(None)
                half_open.clear()

        request.extensions = {"trace": trace}
        try:
            async with connecting:
                return await line.handle_async_request(request)
        except Exception as error:
            if connecting.when() is None:
                raise upstream.broken(self._to) from error
            raise upstream.unreachable(self._to, error, at_proxy=self._proxy is not None) from error
        finally:
            for stream in half_open:
                await stream.aclose()
