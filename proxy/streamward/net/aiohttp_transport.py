"""The usual way to an upstream: HTTP/1.1 with aiohttp, which costs a fraction of the CPU of httpx."""

import asyncio
import ssl
from collections.abc import AsyncIterable
from functools import lru_cache

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from aiohttp.http_exceptions import ContentEncodingError, HttpProcessingError
from yarl import URL

from streamward.config.plan import Endpoint
from streamward.net import aiohttp_compat as compat
from streamward.net import upstream
from streamward.net.headers import client_headers
from streamward.net.upstream import GRACE, Body, Headers, Reply, Take, Transport, UpstreamError

_BODILESS = ("GET", "HEAD", "OPTIONS", "DELETE")


class AiohttpReply(Reply):
    _over: asyncio.Future[bool] | None = None
    #: The task that writes a body which comes in pieces, until it has written all of it.
    _upload: asyncio.Task[None] | None = None

    def __init__(self, connection: Connection, endpoint: Endpoint) -> None:
        self._connection, self._from = connection, endpoint
        self._protocol: compat.Protocol = connection.protocol  # type: ignore[assignment]

    async def ask(
        self, client: compat.Client, method: str, path: str, headers: Headers, body: Body, decode: bool
    ) -> None:
        """Sends the request, and reads the reply's head."""
        protocol = self._protocol
        protocol.await_reply(method == "HEAD", decode)
        client.write(protocol, method, path, headers, body if isinstance(body, bytes) else b"")
        if not isinstance(body, bytes):
            self._upload = asyncio.create_task(self._send(body, "Transfer-Encoding" in headers))
        head, self._body = await protocol.read()
        while head.code < 200 and head.code != 101:
            head, self._body = await protocol.read()
        self.status, self.headers = head.code, client_headers(head.headers, same_bytes=not decode)
        self._body.on_eof(self._let_go)

    async def feed_to(self, take: Take) -> bool:
        is_over = compat.hand_over(self._body, take)
        if is_over is None:
            is_over = await self._listen(take)
        if is_over and (error := self._body.exception()):
            raise error_for(error, self._from)
        return is_over

    def close(self, spent: bool = False) -> None:
        self._stop_listening(False)
        if self._connection.protocol is None:
            return
        if spent:
            asyncio.get_running_loop().call_later(GRACE, self._drop)
        else:
            self._drop()

    async def _listen(self, take: Take) -> bool:
        """Hands the body over from the socket's own callback, which spares a task wake-up for every event."""
        body, protocol = self._body, self._protocol
        if self._connection.protocol is None:  # it has been closed
            return False
        over: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._over = over

        def listener() -> None:
            try:
                if not over.done() and (is_over := compat.hand_over(body, take)) is not None:
                    self._stop_listening(is_over)
            except Exception as error:
                if not over.done():
                    over.set_exception(error)

        protocol.listener = listener
        try:
            return await over
        finally:
            if protocol.listener is listener:  # the connection may have gone to another request already
                protocol.listener = None

    def _stop_listening(self, is_over: bool) -> None:
        if self._over and not self._over.done():
            self._over.set_result(is_over)

    async def _send(self, body: AsyncIterable[bytes], is_chunked: bool) -> None:
        writer = StreamWriter(self._protocol, asyncio.get_running_loop())
        writer.chunked = is_chunked
        try:
            async for chunk in body:
                await writer.write(chunk)
            await writer.write_eof()
            self._upload = None
        except Exception:
            # Half a request must not look whole. A connection that is closing may still hold the upstream's answer.
            if writer.transport and not writer.transport.is_closing():
                writer.transport.abort()

    def _is_sending(self) -> bool:
        transport = self._protocol.transport
        return bool(self._upload or (transport and transport.get_write_buffer_size()))

    def _let_go(self) -> None:
        """Returns the connection to the pool when the reply has ended, unless the request is still being sent."""
        if self._is_sending():
            self._drop()
        else:
            self._connection.release()

    def _drop(self) -> None:
        if (transport := self._connection.transport) and self._is_sending():
            transport.abort()  # a close would wait until the upstream had read the rest
        if self._upload:
            self._upload.cancel()
        self._connection.close()


class AiohttpTransport(Transport):
    def __init__(self, endpoint: Endpoint, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        origin = f"{endpoint.url.scheme}://{endpoint.url.netloc}"
        self._to, self._path_starts = endpoint, len(origin)
        self._client = compat.Client(URL(origin), tls, URL(proxy) if proxy else None)

    async def send(
        self, method: str, url: str, headers: Headers, body: Body, connect_timeout: float, decode: bool = True
    ) -> Reply:
        if not isinstance(body, bytes):
            if "Content-Length" not in headers:
                headers["Transfer-Encoding"] = "chunked"
        elif body or method not in _BODILESS:
            headers.setdefault("Content-Length", str(len(body)))
        # The upstream may have just closed an idle connection. Only a request that changes nothing is sent again.
        may_repeat = method == "GET" and body == b""
        while True:
            try:
                connection = await self._client.connect(_timeout(connect_timeout))
            except (aiohttp.ClientError, OSError) as error:
                raise _not_connected(error, self._to) from error
            reply = AiohttpReply(connection, self._to)
            try:
                await reply.ask(self._client, method, url[self._path_starts :] or "/", headers, body, decode)
                return reply
            except (aiohttp.ClientError, OSError, HttpProcessingError) as error:
                reply.close()
                if not may_repeat:
                    raise error_for(error, self._to) from error
                may_repeat = False
            except BaseException:
                reply.close()
                raise

    async def close(self) -> None:
        await self._client.close()


def _not_connected(error: Exception, to: Endpoint) -> UpstreamError:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return upstream.unreachable(to, error, at_proxy=True, proxy_status=error.status)
    at_proxy = isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientResponseError)
    return upstream.unreachable(to, error, at_proxy)


def error_for(error: BaseException, to: Endpoint) -> UpstreamError:
    if isinstance(error, aiohttp.ConnectionTimeoutError | aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        return _not_connected(error, to)
    if any(isinstance(cause, ContentEncodingError) for cause in upstream.chain_of(error)):
        return upstream.damaged(to)
    is_garbled = isinstance(error, HttpProcessingError | aiohttp.ClientResponseError)
    return upstream.not_http(to) if is_garbled else upstream.broken(to)


@lru_cache(maxsize=64)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=seconds)  # name lookup, tunnel and handshake too
