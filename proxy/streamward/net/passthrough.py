"""Passes a request that is not guarded through once, unchanged in both directions."""

from collections.abc import AsyncIterator
from contextlib import closing, suppress

from aiohttp import web

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider
from streamward.net import held_keys, reading
from streamward.net.exchange import NOT_WHEN_REWORDED, Exchange
from streamward.net.refusals import Refusal
from streamward.net.upstream import Body, Reply, UpstreamError
from streamward.observe.observer import Observer
from streamward.observe.passed import MOST_KEPT, PassedRequest
from streamward.turn.commands import Head
from streamward.wire.failure import Failure


async def relay(
    exchange: Exchange, observer: Observer, to: Endpoint, provider: Provider, body: bytes | None = None
) -> web.StreamResponse:
    """Relays a request. `body` is given if it has been read. If it is `exchange.body`, the client's own bytes go."""
    record = _record(exchange, to)
    return await _pass_on(exchange, await _send(exchange, record, provider, body), record, observer)


async def fetch(exchange: Exchange, observer: Observer, holders: list[Endpoint]) -> web.StreamResponse:
    """Relays a request with no body to whichever of `holders` has what it names. If none does, the first answers."""
    first, *others = (_record(exchange, holder) for holder in holders)
    providers = exchange.config.providers
    with closing(reply := await _send(exchange, first, providers[first.to])):
        for other in others if reply.status == 404 else ():
            with suppress(Refusal), closing(await _send(exchange, other, providers[other.to])) as found:
                if found.status < 300:
                    return await _pass_on(exchange, found, other, observer)
        return await _pass_on(exchange, reply, first, observer)


def _record(exchange: Exchange, to: Endpoint) -> PassedRequest:
    request = exchange.request
    return PassedRequest(exchange.id, request.method, exchange.path, request.headers, to, exchange.body)


async def _send(exchange: Exchange, record: PassedRequest, provider: Provider, body: bytes | None = None) -> Reply:
    request, to, reworded = exchange.request, record.to, body is not None and body is not exchange.body
    url, headers = exchange.address(to, provider, NOT_WHEN_REWORDED if reworded else frozenset())
    upload: Body = body if body and reworded else exchange.body_as_sent
    if body is None and request.body_exists:
        upload = _noted(request.content.iter_any(), record)
    try:
        connect_timeout = exchange.config.settings.timeouts.connect
        reply = await exchange.upstreams[to].send(request.method, url, headers, upload, connect_timeout, decode=False)
    except UpstreamError as error:
        raise refusal_for(error.failure) from None
    return held_keys.masked(reply, to)


async def _noted(chunks: AsyncIterator[bytes], record: PassedRequest) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        if not record.is_partial:
            record.sent += chunk
            record.is_partial = len(record.sent) > MOST_KEPT
        yield chunk


async def _pass_on(exchange: Exchange, reply: Reply, record: PassedRequest, observer: Observer) -> web.StreamResponse:
    head, is_error = Head(reply.status, reply.headers), reply.status >= 400
    unsent: list[bytes] = []
    error = bytearray()

    def take(chunk: bytes) -> bool:
        if is_error and len(error) < MOST_KEPT:
            error.extend(chunk)
        if not stream.write_at_once(chunk):
            unsent.append(chunk)
        return not unsent

    with closing(reply):
        try:
            stream = await exchange.open(head)
            while not await reply.feed_to(take):
                await stream.write(unsent.pop())
        except UpstreamError:
            await exchange.break_off(head, b"")
        finally:
            observer.passed(record, reply.status, reading.error_text(bytes(error), reply.headers) if error else b"")
    return stream


class Unreachable(Refusal):
    """The answer to a request that was sent on, and got no reply from the upstream."""


def refusal_for(failure: Failure) -> Unreachable:
    return Unreachable(failure.http_status, failure.kind.value, failure.message, retryable=not failure.final)
