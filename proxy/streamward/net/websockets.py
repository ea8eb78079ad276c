"""WebSockets go through unguarded, a message at a time."""

import asyncio

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from streamward.config.plan import Endpoint
from streamward.net.aiohttp_compat import websocket_session
from streamward.net.aiohttp_transport import error_for
from streamward.net.exchange import Exchange
from streamward.net.headers import KEY_SUBPROTOCOL, client_headers, subprotocols
from streamward.net.held_keys import without_keys
from streamward.net.passthrough import refusal_for
from streamward.net.refusals import Refusal
from streamward.net.transport import is_socks, outbound_proxy, tls_context

_HANDSHAKE = frozenset(f"sec-websocket-{name}" for name in ("key", "accept", "version", "extensions", "protocol"))
_HANDSHAKE_SECONDS = 50
_LONGEST_DECLINE = 1 << 20
_LARGEST_MESSAGE = 128 << 20

WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class _Declined(Exception):
    """The upstream answered an upgrade with an ordinary reply."""

    def __init__(self, reply: web.Response) -> None:
        self.reply = reply


async def relay(exchange: Exchange, to: Endpoint) -> web.StreamResponse:
    request, proxy = exchange.request, outbound_proxy(to)
    if is_socks(proxy):  # clients that can do without WebSockets fall back on this status
        raise Refusal(426, "websocket_refused", "streamward cannot open a WebSocket through a SOCKS proxy.")
    url, headers = exchange.address(to, exchange.config.providers[to], _HANDSHAKE)
    offered = subprotocols(request.headers)
    if not to.needs_client_key:
        offered = [name for name in offered if not name.startswith(KEY_SUBPROTOCOL)]
    answered: CIMultiDict[str] = CIMultiDict()

    async def upgrade_only(sent: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Stops at any answer but an upgrade. aiohttp would follow a redirect with the keys, and drop an error."""
        reply = await send(sent)
        kept = client_headers(reply.headers, same_bytes=True)
        answered.extend([(name, value) for name, value in kept.items() if name.lower() not in _HANDSHAKE])
        answered.update(exchange.own_headers)
        if reply.status != 101:
            body = without_keys(await _short_body(reply), [to])
            raise _Declined(web.Response(status=reply.status, headers=answered, body=body))
        return reply

    # Its own session: a socket is never pooled, and the upstream's transport may be one that has no WebSockets.
    async with websocket_session(tls_context(to), upgrade_only) as session:
        try:
            async with asyncio.timeout(exchange.config.settings.timeouts.connect + _HANDSHAKE_SECONDS):
                upstream = await session.ws_connect(
                    URL(url, encoded=True),
                    headers=headers,
                    protocols=offered,
                    proxy=proxy,
                    max_msg_size=_LARGEST_MESSAGE,
                )
        except _Declined as declined:
            return declined.reply
        except (aiohttp.ClientError, OSError) as error:
            raise refusal_for(error_for(error, to).failure) from None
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
