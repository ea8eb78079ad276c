"""The port for HTTPS_PROXY and HTTP_PROXY. It hands turns to the gateway, and relays all else byte for byte."""

import asyncio
import hmac
from base64 import b64decode
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from streamward.config.binding import origin
from streamward.config.document import ConfigError
from streamward.config.plan import Config, is_loopback
from streamward.net.intercept.coverage import LOOPBACK_NAMES
from streamward.net.intercept.link import Link, login_at, proxy_for, reset
from streamward.net.intercept.request_head import RequestHead, body_of, opens_request, read_head, url_at
from streamward.net.intercept.triage import Triage

if TYPE_CHECKING:
    from streamward.net.intercept.mitmproxy_compat import Decrypter

_ALL_BUFFERED = 1 << 30
_LONGEST_HELLO = 1 << 16
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_TIME_TO_SPEAK = 1.0


class ForwardProxy:
    """Serves the proxy's clients, and knows which address each connection to the gateway was dialled for."""

    def __init__(
        self,
        config: Callable[[], Config],
        triage: Triage,
        decrypter: Awaitable["Decrypter"],
        dialled: dict[Any, SplitResult],
        gateway_port: int,
        own_ports: Collection[int],
    ) -> None:
        self.config, self.triage, self.decrypter = config, triage, decrypter
        self.gateway = url_at("http", f"127.0.0.1:{gateway_port}")
        self.own_urls = {url_at("http", f"[{host}]:{port}") for host in LOOPBACK_NAMES for port in own_ports}
        self.clients: dict[asyncio.Task[Any], _Client] = {}
        #: The address that the client dialled, by the local address of each connection to the gateway.
        self.dialled = dialled

    @property
    def is_delivering(self) -> bool:
        return any(client.is_guarded for client in self.clients.values())

    async def admit(self, tunnel_scheme: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serves one client. `tunnel_scheme` says whose outbound proxy applies to a CONNECT on this port."""
        task = asyncio.current_task()
        assert task
        self.clients[task] = client = _Client(self, reader, writer)
        try:
            with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, ConfigError):
                await client.serve(tunnel_scheme)
            client.drop_link()
            writer.close()
            with suppress(OSError):
                await writer.wait_closed()
        finally:
            del self.clients[task]

    async def close(self, patience: float) -> None:
        """Gives guarded replies a moment to reach their clients, and then ends every connection."""
        if delivering := [task for task, client in self.clients.items() if client.is_guarded]:
            await asyncio.wait(delivering, timeout=patience)
        for client in self.clients.values():
            client.drop_link()
            client.writer.transport.abort()
        if self.clients:
            await asyncio.wait(self.clients, timeout=patience)


class _Client:
    """One client's connection. It has at most one link at a time, since clients wait for a reply before they ask."""

    def __init__(self, proxy: ForwardProxy, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._proxy, self._triage, self._reader, self.writer = proxy, proxy.triage, reader, writer
        self._link: Link | None = None
        #: The address that the link serves.
        self._url: SplitResult | None = None
        #: The outbound proxy that the link leads to, if requests must be written for a proxy.
        self._via: SplitResult | None = None
        #: The link's key in `ForwardProxy.dialled`, if it leads to the gateway.
        self._gateway_key: Any = None
        self._is_decrypted = False
        self._is_covered: bool | None = None

    @property
    def is_guarded(self) -> bool:
        return self._is_decrypted or self._gateway_key is not None

    async def serve(self, tunnel_scheme: str) -> None:
        """Takes requests until the client has no more."""
        tunnel: SplitResult | None = None
        while head := await self._next_head():
            if not tunnel and not self._has_access(head):
                how = "streamward needs its access token as the password in the proxy URL."
                self._answer(407, how, 'Proxy-Authenticate: Basic realm="streamward"\r\n')
                await self._skip_body(head)
            elif head.method == "CONNECT" and not tunnel:
                if not (tunnel := await self._open_tunnel(head, tunnel_scheme)):
                    return
            elif url := tunnel or head.url:
                if not await self._relay_request(head, url):
                    return
            else:
                self._answer(400, "This port is a proxy, for HTTPS_PROXY. It is not a base URL.")
                await self._skip_body(head)

    def drop_link(self) -> None:
        """Closes the present link, if there is one."""
        if self._link:
            self._link.drop()
        self._proxy.dialled.pop(self._gateway_key, None)
        self._link = self._url = self._via = None

    # Plain HTTP

    async def _next_head(self) -> RequestHead | None:
        try:
            return await read_head(self._reader)
        except EOFError:
            await self._finish()
            return None

    async def _relay_request(self, head: RequestHead, url: SplitResult) -> bool:
        """Sends a request on. Returns False if the connection has since been used for another protocol."""
        triage = self._triage
        may_be_turn = triage.may_be_turn(head, url) and url not in self._proxy.own_urls and await self._covered()
        is_turn = may_be_turn and triage.is_turn(head, url)
        link = self._link
        if not link or url != self._url or is_turn != (self._gateway_key is not None):
            link = await (self._link_to_gateway(url) if is_turn else self._link_for_requests(url))
        link.watcher = triage.watch_reply(head, url) if may_be_turn and not is_turn else None
        reply = bytearray()
        if is_upgrade := b"upgrade" in head.headers:
            link.watcher = lambda data: reply.extend(data[: max(12 - len(reply), 0)])
        await link.send(head.written(url.geturl(), login_at(self._via)) if self._via else head.written())
        if head.headers:
            async for piece in body_of(head, self._reader):
                await link.send(piece)
        if is_upgrade and await self._peek() and reply.endswith(b" 101"):
            link.watcher = None
            await self._relay_bytes(link)
            return False
        return True

    async def _link_to_gateway(self, url: SplitResult) -> Link:
        link = await self._connect(self._proxy.gateway, url)
        self._gateway_key = link.transport.get_extra_info("sockname")
        self._proxy.dialled[self._gateway_key] = url
        return link

    async def _link_for_requests(self, url: SplitResult) -> Link:
        """Connects to a server, or to the user's proxy without a CONNECT, which many allow only to port 443."""
        via = None if url in self._proxy.own_urls else proxy_for(url)
        link = await self._connect(via or _as_plain(url), url)
        self._via = via
        return link

    async def _skip_body(self, head: RequestHead) -> None:
        async for _ in body_of(head, self._reader):
            pass

    # Tunnels

    async def _open_tunnel(self, head: RequestHead, scheme: str) -> SplitResult | None:
        """Serves a CONNECT. Returns its address if plain HTTP follows, which Node tunnels too."""
        url = url_at("https", head.target.decode("latin-1"))
        plain, is_covered = _as_plain(url), await self._covered()
        route = plain if scheme == "http" or plain.port is None else url
        is_listed = is_covered and self._triage.is_named(url)
        if is_listed or plain in self._proxy.own_urls or (is_covered and self._triage.is_named(plain)):
            self.writer.write(_ESTABLISHED)
        else:
            await self._link_for_tunnel(head, route, is_answered=False)
        if opens_request(opening := await self._peek()):
            return plain
        if is_listed and await self._decrypt(url):
            return None
        if link := self._link or (opening and await self._link_for_tunnel(head, route, is_answered=True)):
            watch = self._triage.watch_tunnel(url) if is_covered and not is_listed else None
            link.watcher = watch and watch.received
            await self._relay_bytes(link, watch and watch.sent)
        return None

    async def _link_for_tunnel(self, head: RequestHead, url: SplitResult, is_answered: bool) -> Link:
        """Connects a tunnel. The user's own proxy answers the client itself, so that its refusal comes through."""
        if via := proxy_for(url):
            link = await self._connect(via, _as_plain(url))
            link.transport.write(head.written(more_headers=login_at(via)))
            if is_answered:
                link.hide_connect_answer()
            return link
        if not is_answered:
            self.writer.write(_ESTABLISHED)
        return await self._connect(_as_plain(url), _as_plain(url), awaits_client=True)

    async def _decrypt(self, url: SplitResult) -> bool:
        """Has the tunnel decrypted for the gateway, and waits for its end. False if it must be left as it is."""
        decrypter = await asyncio.shield(self._proxy.decrypter)
        hello = await self._peek(lambda data: len(data) > _LONGEST_HELLO or decrypter.has_whole_hello(data))
        if not ((kind := decrypter.client_kind(url, hello)) and self._triage.decrypts(url, kind)):
            return False
        self._is_decrypted = True
        await decrypter.serve(self._reader, self.writer, url, kind)
        return True

    async def _relay_bytes(self, link: Link, watcher: Callable[[bytes], None] | None = None) -> None:
        while data := await self._reader.read(_ALL_BUFFERED):
            await link.send(data)
            if watcher:
                watcher(data)
        await self._finish()

    # Both

    async def _connect(self, server: SplitResult, url: SplitResult, awaits_client: bool = False) -> Link:
        self.drop_link()
        self._gateway_key = None
        try:
            self._link, self._url = await Link.to(server, self.writer), url
        except OSError:
            if awaits_client:  # a reset in the handshake raises what a refused connection does, in most libraries
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._peek(), _TIME_TO_SPEAK)
            reset(self.writer)
            raise
        return self._link

    async def _finish(self) -> None:
        if self._link and not self.writer.is_closing():
            await self._link.finish()

    async def _peek(self, is_enough: Callable[[bytes], bool] = bool) -> bytes:
        """Returns the client's next bytes, and leaves them to be read again."""
        data = b""
        while not is_enough(data) and (more := await self._reader.read(_ALL_BUFFERED)):
            data += more
        if self._reader.at_eof():  # such a reader takes nothing back
            self._reader = asyncio.StreamReader()
            self._reader.feed_data(data)
            self._reader.feed_eof()
        else:
            self._reader.feed_data(data)
        return data

    async def _covered(self) -> bool:
        if self._is_covered is None:
            self._is_covered = await self._triage.covers_client(self.writer.get_extra_info("peername")[1])
        return self._is_covered

    def _has_access(self, head: RequestHead) -> bool:
        if (token := self._proxy.config().token) is None:  # a reload can take it away, but must not open a relay
            return is_loopback(self.writer.get_extra_info("peername")[0])
        with suppress(ValueError):
            login = b64decode(head.headers.get(b"proxy-authorization", b"").partition(b" ")[2])
            return hmac.compare_digest(login.partition(b":")[2], token.encode())
        return False

    def _answer(self, status: int, text: str, headers: str = "") -> None:
        line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
        self.writer.write(f"{line}\r\n{headers}Content-Length: {len(text)}\r\n\r\n{text}".encode())


def _as_plain(url: SplitResult) -> SplitResult:
    """Returns the same host and port as an http:// URL."""
    _, host, port = origin(url)
    return url_at("http", f"[{host}]:{port}")
