"""Sends one client request on to an upstream, and writes its answer."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from aiohttp import HttpVersion11, web

from streamward.config.plan import Config, Endpoint, Plan, Target
from streamward.config.rules import Provider
from streamward.net.addressing import upstream_url
from streamward.net.headers import ABOUT_THE_BYTES, translated_headers, upstream_headers
from streamward.net.transport import Upstreams
from streamward.net.upstream import Headers, Reply
from streamward.turn.commands import Head, Open
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import dialect_at, dialect_of_client

#: These headers describe the client's own body, so they are dropped when another is sent.
NOT_WHEN_REWORDED = ABOUT_THE_BYTES | {"idempotency-key"}
_NOT_IN_A_TURN = frozenset(("content-length", "accept-encoding", "last-event-id"))
_NOT_IN_A_REWORDED_TURN = _NOT_IN_A_TURN | NOT_WHEN_REWORDED


class Stream(web.StreamResponse):
    """A streamed answer that can also be written from a socket's callback, which spares a task wake-up per event."""

    async def open(self, request: web.BaseRequest) -> None:
        await self.prepare(request)
        self._connection, self._has_chunks = request.protocol, "Transfer-Encoding" in self.headers

    def write_at_once(self, data: bytes) -> bool:
        """Writes with no await. Returns False, with nothing written, if the client is not keeping up or has left."""
        transport = self._connection.transport
        if transport is None or self._connection.writing_paused or transport.is_closing():
            return False
        if data:
            transport.write(b"%x\r\n%b\r\n" % (len(data), data) if self._has_chunks else data)
        return True


@dataclass(slots=True)
class Exchange:
    """A client's request, with the config and the connections that serve it."""

    request: web.BaseRequest
    id: str
    config: Config
    upstreams: Upstreams
    #: Headers for every answer: the request id, and CORS.
    own_headers: dict[str, str]
    #: The path and query, as written for the client's own upstream.
    path: str
    #: The request's body once it has been read: decoded, and as it came.
    body: bytes = b""
    body_as_sent: bytes = b""
    #: What applies to the request's model, once the body has been read.
    plan: Plan = field(init=False)
    #: The answer, once it has begun as a stream.
    stream: Stream | None = None
    #: The client is to take its next request to a new connection.
    is_last: bool = False

    def address(
        self,
        to: Endpoint,
        provider: Provider,
        without: frozenset[str],
        base_path: str | None = None,
        subpath: str = "",
        path: str | None = None,
        dialect: Dialect | None = None,
    ) -> tuple[str, Headers]:
        """Returns the URL and the headers that this request has at `to`. `path` and `dialect` replace the client's."""
        config, given = self.config, self.request.headers
        conventions = dialect or dialect_of_client(self.path.partition("?")[0], given)
        url = upstream_url(path or self.path, config.endpoints[0], to, base_path, conventions, subpath)
        headers = upstream_headers(given, to, provider, conventions, config.token, without)
        return url, translated_headers(headers, to, provider, dialect) if dialect else headers

    def send(self, order: Open) -> Awaitable[Reply]:
        """Sends one attempt of a turn. Raises `UpstreamError`."""
        target, body, without = order.target, order.body, _NOT_IN_A_REWORDED_TURN
        if body is self.body:
            body, without = self.body_as_sent, _NOT_IN_A_TURN
        to, provider = target.endpoint, target.provider
        path = (order.dialect and self._path_beside(to, order.dialect)) or order.path
        url, headers = self.address(to, provider, without, order.base_path, path=path, dialect=order.dialect)
        headers.setdefault("Accept-Encoding", "identity")  # a compressor may hold events back
        for name, value in order.header_changes.items():
            if value is None:
                headers.popall(name, None)
            else:
                headers[name] = value
        return self.upstreams[target.endpoint].send("POST", url, headers, body, self.plan.policy.timeouts.connect)

    def _path_beside(self, to: Endpoint, dialect: Dialect) -> str | None:
        """Returns another API's path on the client's own upstream, if only the client's path shows where that is."""
        asked = self.path.partition("?")[0].rstrip("/")
        own = dialect_at(asked)
        is_bare_home = to.pool == self.config.endpoints[0].pool and not to.url.path
        if not (is_bare_home and own and own.importer and asked.endswith(own.path)):
            return None
        return asked.removesuffix(own.path) + dialect.path

    def delete(self, target: Target, subpath: str) -> Awaitable[Reply]:
        """Deletes what is stored at `subpath` below the request's own path. Raises `UpstreamError`."""
        url, headers = self.address(target.endpoint, target.provider, _NOT_IN_A_REWORDED_TURN, subpath=subpath)
        return self.upstreams[target.endpoint].send("DELETE", url, headers, b"", self.plan.policy.timeouts.connect)

    async def open(self, head: Head) -> Stream:
        stream = Stream(status=head.status, headers=head.upstream_headers)
        stream.headers.update(head.own_headers)
        stream.headers.update(self.own_headers)
        # HTTP/1.0 has no chunks, so only the close can end the body.
        if self.is_last or self.request.version < HttpVersion11:
            stream.force_close()
        await stream.open(self.request)
        self.stream = stream
        return stream

    async def close(self, head: Head, rest: bytes) -> web.StreamResponse:
        """Ends the open stream with `rest`. If none is open, that is the whole body."""
        if self.stream:
            await self.stream.write_eof(rest)
            return self.stream
        response = web.Response(status=head.status, headers=head.upstream_headers, body=rest)
        response.headers.update(head.own_headers)
        return response

    async def break_off(self, head: Head, rest: bytes) -> Stream:
        """Ends the answer after `rest`, so that it cannot look whole."""
        stream = self.stream or await self.open(head)
        await stream.write(rest)
        if self.request.transport:
            self.request.transport.close()
        return stream
