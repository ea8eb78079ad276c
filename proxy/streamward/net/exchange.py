"""One client request in hand: how it is sent on, and how it is answered."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import httpx
from aiohttp import HttpVersion11, web
from multidict import CIMultiDict

from streamward.config.plan import Config, Endpoint
from streamward.config.rules import Provider
from streamward.net.addressing import RawHeaders, upstream_headers, upstream_url
from streamward.net.upstream import Upstreams
from streamward.turn.client import Head
from streamward.turn.turn import Call

Write = Callable[[bytes], Awaitable[None]]

_SET_PER_CALL = frozenset((b"content-length", b"accept-encoding", b"last-event-id"))
_SET_WHEN_REWORDED = _SET_PER_CALL | {b"content-encoding", b"content-md5", b"content-digest", b"idempotency-key"}


@dataclass(slots=True)
class Exchange:
    request: web.BaseRequest
    id: str
    config: Config
    upstreams: Upstreams
    #: Headers for every answer: the request id, and CORS.
    own_headers: dict[str, str]
    #: The answer, once it has begun as a stream.
    stream: web.StreamResponse | None = None

    def address(
        self, to: Endpoint, provider: Provider, without: frozenset[bytes], base_path: str | None = None
    ) -> tuple[str, RawHeaders]:
        request, config = self.request, self.config
        # Not `raw_path`: a request line may hold a whole URL, whose host must play no part.
        path = request.rel_url.raw_path_qs
        adds_version = "anthropic-version" in request.headers or "/v1/messages" in path
        url = upstream_url(path, config.endpoints[0], to, base_path, adds_version)
        return url, upstream_headers(request.raw_headers, to, provider, config.token, without)

    def send(self, call: Call, as_sent: bytes | None, connect_timeout: float) -> Awaitable[httpx.Response]:
        """`as_sent` is the client's own bytes, perhaps compressed, if the call's body is the client's."""
        target, body = call.target, as_sent or call.body
        without = _SET_PER_CALL if as_sent else _SET_WHEN_REWORDED
        url, headers = self.address(target.endpoint, target.provider, without, call.base_path)
        headers += [(b"Accept-Encoding", b"identity"), (b"Content-Length", b"%d" % len(body))]
        return self.upstreams.send(target.endpoint, "POST", url, headers, httpx.ByteStream(body), connect_timeout)

    async def open(self, head: Head) -> Write:
        stream = web.StreamResponse(status=head.status, headers=self._headers(head))
        if self.request.version < HttpVersion11:  # it has no chunks, so only the close can end the body
            stream.force_close()
        writer = await stream.prepare(self.request)
        assert writer is not None
        self.stream = stream
        return writer.write

    def write_at_once(self, data: bytes) -> bool:
        """Write to the open stream with no await. False, with nothing written, if the client is not keeping up."""
        request = self.request
        if request.protocol.writing_paused:
            return False
        try:
            request.writer.write(data, drain=False).send(None)  # type: ignore[call-arg]
        except StopIteration:
            return True
        raise AssertionError("a write that does not drain has nothing to wait for")

    async def close(self, head: Head, rest: bytes) -> web.StreamResponse:
        if self.stream is None:
            return web.Response(status=head.status, headers=self._headers(head), body=rest)
        await self.stream.write_eof(rest)
        return self.stream

    def _headers(self, head: Head) -> Mapping[str, str]:
        headers = CIMultiDict(head.upstream_headers)
        headers.update(head.own_headers)
        headers.update(self.own_headers)
        return headers
