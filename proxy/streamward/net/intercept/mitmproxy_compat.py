"""mitmproxy as the forward proxy. Its stream hooks cannot keep time or try again, so it only carries bytes.

This is the one module that imports mitmproxy, and much of what it uses is private. So it refuses to load with a
version that it was not written for. The methods under "Hooks" are called by mitmproxy, by name.
"""

import asyncio
import hmac
import logging
import re
from base64 import b64encode
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from time import monotonic
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from mitmproxy import http, master, options, version
from mitmproxy.addons.proxyauth import parse_http_basic_auth
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.net import server_spec
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, events, layer, layers, mode_servers, mode_specs, server_hooks
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.http._hooks import HttpConnectHook, HttpRequestHeadersHook, HttpRequestHook
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.layers.tls import TlsFailedClientHook, parse_client_hello
from mitmproxy.tls import TlsData

from streamward.config.binding import origin
from streamward.config.plan import Config, Endpoint, is_loopback
from streamward.config.settings import Upstream
from streamward.net.intercept.triage import Triage, url_of
from streamward.net.transport import outbound_proxy
from streamward.net.unguarded import unguarded_api
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialects import dialect_at

# The engine's watchdogs decide when silence is too long.
_WEEK = 7 * 86_400
# Node checks a certificate only after the handshake, and then hangs up with no alert.
_AT_ONCE = 1.0
_MODE = mode_specs.ProxyMode.parse("regular")
_REQUEST_LINE = re.compile(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) /")


@dataclass(slots=True)
class _Guarded:
    """A client's connection that leads to the engine."""

    #: Where its present request is bound.
    url: SplitResult
    #: What kind of TLS client it is. None for plain HTTP.
    client: Hashable = None


class ForwardProxy:
    """The forward proxy. It knows mitmproxy; `Triage` decides what goes to the engine."""

    name = "nextlayer"  # it stands in for mitmproxy's addon of that name

    def __init__(
        self, config: Callable[[], Config], triage: Triage, engine_port: int, own_ports: Collection[int], ca_dir: Path
    ) -> None:
        self._config, self._triage, self._engine = config, triage, ("127.0.0.1", engine_port)
        hosts = "127.0.0.1", "localhost", "::1"
        self._own = {url_of("http", host, port) for host in hosts for port in own_ports}
        self._via = f"1.1 streamward-{token_hex(4)}"
        #: The ids of the connections whose CONNECT was admitted.
        self._tunnels: set[str] = set()
        #: By the id of the client's connection.
        self._guarded: dict[str, _Guarded] = {}
        #: That id, by the own address of each connection to the engine.
        self._callers: dict[Any, str] = {}
        self._clients: dict[asyncio.Task[Any], tuple[str, asyncio.StreamWriter]] = {}
        logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)  # it would quote requests
        self._master = master.Master(options.Options(confdir=str(ca_dir), http2=False, upstream_cert=False))
        tls = TlsConfig()
        self._master.addons.add(Proxyserver(), tls, self)
        self._master.options.update(
            connection_strategy="lazy", tcp_timeout=_WEEK, websocket=False, validate_inbound_headers=False
        )
        tls.configure({"confdir"})

    @property
    def is_delivering(self) -> bool:
        return bool(self._callers) or any(guarded.client for guarded in self._guarded.values())

    def dialled_by(self, peer: Any) -> SplitResult | None:
        """Where the request is bound that the engine has from this address."""
        guarded = self._guarded.get(self._callers.get(peer, ""))
        return guarded.url if guarded else None

    async def admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        handler = mode_servers.ProxyConnectionHandler(self._master, reader, writer, self._master.options, _MODE)
        handler.layer = layers.modes.HttpProxy(handler.layer.context)
        task = asyncio.current_task()
        assert task
        self._clients[task] = handler.client.id, writer
        try:
            await handler.handle_client()
            with suppress(OSError):
                await writer.wait_closed()
        finally:
            del self._clients[task]
            self._guarded.pop(handler.client.id, None)
            self._tunnels.discard(handler.client.id)

    async def close(self, patience: float) -> None:
        if delivering := [task for task, (client, _) in self._clients.items() if client in self._guarded]:
            await asyncio.wait(delivering, timeout=patience)
        for _, writer in self._clients.values():
            writer.transport.abort()
        if self._clients:
            await asyncio.wait(self._clients, timeout=patience)
        await self._master.done()

    def _admits(self, flow: http.HTTPFlow) -> bool:
        token, login = self._config().token, flow.request.headers.pop("Proxy-Authorization", "")
        if token is None:  # a reload can take the token away, but it must not make an open relay
            return is_loopback(flow.client_conn.peername[0]) or _refuse(flow)
        with suppress(ValueError):
            if hmac.compare_digest(parse_http_basic_auth(login)[2].encode(), token.encode()):
                return True
        return _refuse(flow)

    def _has_come_round(self, request: http.Request) -> bool:
        """Any name may lead to this port, so a request for its number is marked, to be known if it comes back."""
        if self._via in request.headers.get("Via", ""):
            return True
        request.headers.add("Via", self._via)
        return False

    def _layer_for(self, context: Context, url: SplitResult, opening: bytes) -> layer.Layer | None:
        """For what follows a CONNECT. None until enough of the client's opening bytes have come."""
        if _REQUEST_LINE.match(opening):  # Node tunnels plain HTTP too
            return layers.HttpLayer(context, HTTPMode.transparent)
        if self._triage.is_listed(url) and (len(opening) < 3 or starts_like_tls_record(opening)):
            with suppress(ValueError):
                if (hello := parse_client_hello(opening)) is None:
                    return None
                speaks_http1 = not hello.alpn_protocols or b"http/1.1" in hello.alpn_protocols  # gRPC does not
                client = tuple(suite for suite in hello.cipher_suites if suite & 0x0F0F != 0x0A0A)  # less GREASE
                is_for_host = (hello.sni or url.hostname or "").lower() == url.hostname
                if speaks_http1 and is_for_host and self._triage.decrypts(url, client):
                    self._guarded[context.client.id] = _Guarded(url, client)
                    tls = layers.ClientTLSLayer(context)
                    tls.child_layer = _ToEngine(context, self._triage, url, client)
                    return tls
        pipe = _Tunnel(context, self._triage.watch(url))
        if (proxy := _outbound_proxy(url)).netloc:
            context.server.via = server_spec.parse(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", "http")
            return (HttpUpstreamProxy.make(context, send_connect=True) / pipe)[0]
        return pipe

    def _may_be_turn(self, request: http.Request, url: SplitResult) -> bool:
        """Its body must be read to tell. An upload that is too large for a turn is not held for that."""
        path = _path_of(request)
        if request.method != "POST" or url in self._own or not (dialect_at(path) or unguarded_api(path)):
            return False
        if (length := request.headers.get("Content-Length", "")).isdecimal():
            return int(length) <= self._config().settings.limits.request_mb * MEGABYTE
        return "json" in request.headers.get("Content-Type", "")

    def _send_to_engine(self, flow: http.HTTPFlow, url: SplitResult) -> None:
        self._guarded[flow.client_conn.id] = _Guarded(url)
        _dial(flow.request, "http", *self._engine)

    def _pass_on(self, request: http.Request, url: SplitResult) -> None:
        if url.scheme == "http" and url not in self._own and (proxy := _outbound_proxy(url)).netloc:
            request.path = url.geturl() + request.path  # many proxies allow a CONNECT only to port 443
            request.headers.update(_login_at(proxy))
            _dial(request, *origin(proxy))

    # Hooks

    def next_layer(self, choice: layer.NextLayer) -> None:
        context = choice.context
        if context.server.address is None:
            choice.layer = layers.HttpLayer(context, HTTPMode.regular)
        else:
            choice.layer = self._layer_for(context, url_of("https", *context.server.address), choice.data_client())

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if self._admits(flow):
            self._tunnels.add(flow.client_conn.id)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        """A request in plain HTTP."""
        request, url = flow.request, _bound_for(flow.request)
        request.headers.pop("Proxy-Connection", None)
        if request.port == flow.client_conn.sockname[1] and self._has_come_round(request):
            flow.response = http.Response.make(400, "This port is a proxy, for HTTPS_PROXY. It is not a base URL.")
        elif (flow.client_conn.id in self._tunnels or self._admits(flow)) and not self._may_be_turn(request, url):
            request.stream = True
            is_socket = request.headers.get("Upgrade", "").lower() == "websocket" and url not in self._own
            if is_socket and self._triage.is_turns_socket(url, _path_of(request)):
                self._send_to_engine(flow, url)
            else:
                self._pass_on(request, url)

    def request(self, flow: http.HTTPFlow) -> None:
        request, url = flow.request, _bound_for(flow.request)
        if request.stream or flow.response:
            return
        if self._triage.is_turn(url, _path_of(request), lambda: request.content or b""):
            self._send_to_engine(flow, url)
        else:
            self._pass_on(request, url)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response:
            flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        """A server that is down must stay a failed connection. To a script that waits for it, a 502 is an answer."""
        if flow.killable:
            flow.kill()

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        flow.request.headers.update(_login_at(_outbound_proxy(url_of("https", flow.request.host, flow.request.port))))

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        if (guarded := self._guarded.get(data.client.id)) and guarded.client:
            data.server.address = self._engine

    def server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        if data.server.address == self._engine:
            self._callers[data.server.sockname] = data.client.id

    def server_disconnected(self, data: server_hooks.ServerConnectionHookData) -> None:
        if data.server.address == self._engine:
            self._callers.pop(data.server.sockname, None)

    def tls_failed_client(self, data: TlsData) -> None:
        if guarded := self._guarded.get(data.context.client.id):
            self._triage.refused(guarded.url, guarded.client, outright="disconnected" not in (data.conn.error or ""))


class _ToEngine(layers.TCPLayer):
    """Between a decrypted client and the engine. HTTP has no use for a half-closed connection."""

    def __init__(self, context: Context, triage: Triage, url: SplitResult, client: Hashable) -> None:
        super().__init__(context, ignore=True)
        self._triage, self._url, self._client = triage, url, client
        self._silent_since: float | None = monotonic()

    def relay_messages(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            if self._silent_since and monotonic() - self._silent_since < _AT_ONCE:
                self._triage.refused(self._url, self._client, outright=False)
            self._handle_event = self.done
            yield commands.CloseConnection(self.context.server)
            yield commands.CloseConnection(self.context.client)
            return
        if self._silent_since:
            self._silent_since = None
            self._triage.accepted(self._url, self._client)
        yield from super().relay_messages(event)


class _Tunnel(layers.TCPLayer):
    def __init__(self, context: Context, carried: Callable[[bool, int], None]) -> None:
        super().__init__(context, ignore=True)
        self._carried = carried

    def relay_messages(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.DataReceived):
            self._carried(event.connection is self.context.client, len(event.data))
        yield from super().relay_messages(event)


def _refuse(flow: http.HTTPFlow) -> bool:
    how = "streamward needs its access token as the password in the proxy URL."
    flow.response = http.Response.make(407, how, {"Proxy-Authenticate": 'Basic realm="streamward"'})
    return False


def _bound_for(request: http.Request) -> SplitResult:
    return url_of(request.scheme, request.host, request.port)


def _path_of(request: http.Request) -> str:
    return str(request.path.partition("?")[0])


def _dial(request: http.Request, scheme: str, host: str, port: int) -> None:
    """The request's own setters would rewrite its Host header."""
    request.data.scheme, request.data.host, request.data.port = scheme.encode(), host, port


def _outbound_proxy(url: SplitResult) -> SplitResult:
    """The one that the client would have used; empty if none."""
    return urlsplit(outbound_proxy(Endpoint(url.netloc, url, Upstream(url.geturl()), None, True)) or "")


def _login_at(proxy: SplitResult) -> dict[str, str]:
    credentials = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return {"Proxy-Authorization": f"Basic {credentials}"} if proxy.username else {}


def _check_mitmproxy() -> None:
    """A renamed hook or method raises nothing. It is just never called, and traffic would pass unguarded."""
    if not (12, 3) <= tuple(map(int, version.VERSION.split(".")[:2])) < (13, 0):
        raise ImportError(f"its version is {version.VERSION}")
    hooks: list[Any] = [layer.NextLayerHook, HttpRequestHeadersHook, HttpRequestHook, TlsFailedClientHook]
    hooks += [HttpConnectHook, server_hooks.ServerConnectHook, server_hooks.ServerConnectedHook]
    if not all(hasattr(ForwardProxy, hook.name) for hook in hooks) or not hasattr(layers.TCPLayer, "relay_messages"):
        raise ImportError("its hooks have other names")


_check_mitmproxy()
