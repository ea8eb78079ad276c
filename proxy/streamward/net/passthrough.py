"""Requests that are not guarded go through once, unchanged, in both directions."""

from contextlib import closing, suppress

from aiohttp import web

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider
from streamward.net.exchange import NOT_WHEN_REWORDED, Exchange
from streamward.net.refusals import Refusal
from streamward.net.upstream import Body, Reply, UpstreamError
from streamward.turn.commands import Head
from streamward.wire.failure import Failure


async def relay(exchange: Exchange, to: Endpoint, provider: Provider, body: bytes | None = None) -> web.StreamResponse:
    """`body` is given if it has been read already. Given `exchange.body` itself, it sends the client's own bytes."""
    return await _pass_on(exchange, await _send(exchange, to, provider, body))


async def fetch(exchange: Exchange, holders: list[Endpoint]) -> web.StreamResponse:
    """Relays a request with no body to whichever of `holders` has what it names. If none does, the first answers."""
    first, *others = holders
    providers = exchange.config.providers
    with closing(reply := await _send(exchange, first, providers[first])):
        for other in others if reply.status == 404 else ():
            with suppress(Refusal), closing(await _send(exchange, other, providers[other])) as found:
                if found.status < 300:
                    return await _pass_on(exchange, found)
        return await _pass_on(exchange, reply)


async def _send(exchange: Exchange, to: Endpoint, provider: Provider, body: bytes | None = None) -> Reply:
    request, reworded = exchange.request, body is not None and body is not exchange.body
    url, headers = exchange.address(to, provider, NOT_WHEN_REWORDED if reworded else frozenset())
    upload: Body = body if body and reworded else exchange.body_as_sent
    if body is None and request.body_exists:
        upload = request.content.iter_any()
    try:
        connect_timeout = exchange.config.settings.timeouts.connect
        return await exchange.upstreams[to].send(request.method, url, headers, upload, connect_timeout, decode=False)
    except UpstreamError as error:
        raise refusal_for(error.failure) from None


async def _pass_on(exchange: Exchange, reply: Reply) -> web.StreamResponse:
    head = Head(reply.status, reply.headers)
    unsent: list[bytes] = []

    def take(chunk: bytes) -> bool:
        if not stream.write_at_once(chunk):
            unsent.append(chunk)
        return not unsent

    with closing(reply):
        stream = await exchange.open(head)
        try:
            while not await reply.feed_to(take):
                await stream.write(unsent.pop())
        except UpstreamError:
            await exchange.break_off(head, b"")
    return stream


def refusal_for(failure: Failure) -> Refusal:
    return Refusal(failure.http_status, failure.kind.value, failure.message, retryable=not failure.final)
