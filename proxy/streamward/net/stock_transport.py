"""httpx's own transport, for upstreams that need HTTP/2 or SOCKS.

httpx never resets an HTTP/2 stream that it gives up, so the provider would go on generating. Hence each request has
a connection to itself, which is closed if the reply is left unread and used again otherwise.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx

_MOST_IDLE = 64


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, release: Callable[[bool], Awaitable[None]]) -> None:
        self._response, self._release = response, release
        self._whole = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.aiter_raw():
                yield chunk
        except Exception as error:  # those of h2 and ssl come through httpx as they are
            raise httpx.ReadError(type(error).__name__) from error
        self._whole = True

    async def aclose(self) -> None:
        await self._release(self._whole)


class StockTransport(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None, http2: bool) -> None:
        # Given no context, httpx would load the root certificates for each connection.
        self._tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._proxy, self._http2 = proxy, http2
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._closed = False

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        line = self._idle.pop() if self._idle else self._new_line()

        async def release(reusable: bool) -> None:
            if reusable and not self._closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(line)
            else:
                await line.aclose()

        try:
            response = await self._send(line, request)
        except BaseException:
            await release(False)
            raise
        return httpx.Response(response.status_code, headers=response.headers, stream=_Body(response, release))

    async def aclose(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().aclose()

    def _new_line(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self._tls, http2=self._http2, proxy=self._proxy)

    async def _send(self, line: httpx.AsyncHTTPTransport, request: httpx.Request) -> httpx.Response:
        """httpx gives a proxy's handshake no deadline, and leaves its socket open if it fails. Its trace shows both."""
        connecting, half_open = asyncio.timeout(request.extensions["timeout"]["connect"]), []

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
        except TimeoutError as error:
            raise httpx.ConnectTimeout("no answer") from error
        except Exception as error:
            if self._proxy and connecting.when() is not None:
                raise httpx.ProxyError(type(error).__name__) from error
            kind = httpx.ReadError if connecting.when() is None else httpx.ConnectError
            raise kind(type(error).__name__) from error
        finally:
            for stream in half_open:
                await stream.aclose()
