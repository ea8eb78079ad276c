"""Requests that are not guarded go through once, unchanged, in both directions."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import httpx
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider
from streamward.net.addressing import client_headers
from streamward.net.bystander import Bystander
from streamward.net.exchange import Exchange
from streamward.net.refusals import Refusal
from streamward.net.transport import AiohttpTransport, as_httpx_error, is_socks, outbound_proxy, tls_context
from streamward.net.upstream import NETWORK_ERRORS, failure_of
from streamward.turn.client import Head
from streamward.turn.turn import Turn
from streamward.wire.failure import Failure

_HANDSHAKE = frozenset(b"sec-websocket-" + name for name in (b"key", b"accept", b"version", b"extensions", b"protocol"))
_HANDSHAKE_SECONDS = 50
_LONGEST_DECLINE = 1 << 20
_FILLS_A_BUFFER = 1 << 12
_LARGEST_MESSAGE = 128 << 20

WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class _Upload(httpx.AsyncByteStream):
    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._request.content.iter_any()


async def relay(
    exchange: Exchange,
    to: Endpoint,
    provider: Provider,
    body: bytes | None = None,
    observer: Turn | None = None,
    reworded: bool = False,
) -> web.StreamResponse:
    """`body` is given if it has been read already."""
    request, bystander = exchange.request, Bystander(observer)
    upload = _Upload(request) if body is None and request.body_exists else httpx.ByteStream(body or b"")
    without = {b"accept-encoding"} if observer else set()  # an observer must be able to read the reply
    without |= {b"content-encoding"} if reworded else set()
    url, headers = exchange.address(to, provider, frozenset(without | {b"content-length"}))
    if (length := request.content_length if body is None else len(body)) is not None:
        headers.append((b"Content-Length", b"%d" % length))
    bystander.sent()
    try:
        connect_timeout = exchange.config.settings.timeouts.connect
        response = await exchange.upstreams.send(to, request.method, url, headers, upload, connect_timeout)
    except NETWORK_ERRORS as error:
        bystander.closed(failure := failure_of(error, to))
        raise _refusal(failure) from None
    try:
        bystander.answered(response)
        write = await exchange.open(Head(response.status_code, client_headers(response.headers.raw, same_bytes=True)))
        assert exchange.stream is not None
        try:
            async for chunk in response.aiter_raw():
                bystander.received(chunk)
                is_slow = request.protocol.writing_paused
                try:
                    await write(chunk)
                finally:
                    if is_slow or len(chunk) > _FILLS_A_BUFFER:
                        bystander.waited_for_the_client()
            bystander.closed(None)
        except httpx.HTTPError as error:
            bystander.closed(failure_of(error, to))
            if request.transport:  # a broken body must not look whole
                request.transport.close()
        return exchange.stream
    finally:
        await response.aclose()


def _refusal(failure: Failure) -> Refusal:
    return Refusal(failure.http_status, failure.kind.value, failure.message, passing=not failure.final)


class _Declined(Exception):
    """The upstream answered an upgrade with an ordinary reply."""

    def __init__(self, reply: web.Response) -> None:
        self.reply = reply


async def relay_websocket(exchange: Exchange, to: Endpoint, provider: Provider) -> web.StreamResponse:
    request, proxy = exchange.request, outbound_proxy(to)
    if is_socks(proxy):  # clients that can do without WebSockets fall back on this status
        raise Refusal(426, "websocket_refused", "streamward cannot open a WebSocket through a SOCKS proxy.")
    url, headers = exchange.address(to, provider, _HANDSHAKE)
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if name.strip()]
    answered: CIMultiDict[str] = CIMultiDict()

    async def upgrade_only(sent: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Left to itself, aiohttp would follow a redirect, keys and all, and drop the body of an error."""
        reply = await send(sent)
        kept = [(name, value) for name, value in reply.raw_headers if name.lower() not in _HANDSHAKE]
        answered.extend(client_headers(kept, same_bytes=True))
        answered.update(exchange.own_headers)
        if reply.status != 101:
            raise _Declined(web.Response(status=reply.status, headers=answered, body=await _short_body(reply)))
        return reply

    # Its own session: a socket is never pooled, and the upstream's transport may be one that has no WebSockets.
    async with AiohttpTransport(tls_context(to), proxy, [upgrade_only]) as transport:
        try:
            async with asyncio.timeout(exchange.config.settings.timeouts.connect + _HANDSHAKE_SECONDS):
                upstream = await transport.session.ws_connect(
                    URL(url, encoded=True),
                    headers=[(name.decode(), value.decode(errors="replace")) for name, value in headers],
                    protocols=offered,
                    proxy=transport.proxy,
                    max_msg_size=_LARGEST_MESSAGE,
                )
        except _Declined as declined:
            return declined.reply
        except (aiohttp.ClientError, OSError) as error:
            raise _refusal(failure_of(as_httpx_error(error), to)) from None
        client = web.WebSocketResponse(
            protocols=[upstream.protocol] if upstream.protocol else (), max_msg_size=_LARGEST_MESSAGE, compress=False
        )
        client.headers.update(answered)
        async with upstream:
            await client.prepare(request)
            await asyncio.gather(_pump(client, upstream), _pump(upstream, client), return_exceptions=True)
        return client


async def _short_body(reply: aiohttp.ClientResponse) -> bytes:
    body = b""
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > _LONGEST_DECLINE:
            raise aiohttp.ClientPayloadError
    return body


async def _pump(source: WebSocket, sink: WebSocket) -> None:
    try:
        while (message := await source.receive()).type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            await (sink.send_str if isinstance(message.data, str) else sink.send_bytes)(message.data)
        if message.type is aiohttp.WSMsgType.CLOSE:
            await sink.close(code=message.data or 1000, message=(message.extra or "").encode())
    finally:
        await sink.close(code=aiohttp.WSCloseCode.INTERNAL_ERROR)
