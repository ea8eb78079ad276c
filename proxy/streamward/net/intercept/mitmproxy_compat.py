"""Takes the TLS off a client's tunnel with mitmproxy, and carries the bytes to the gateway.

This is the one module that imports mitmproxy, and much of what it uses is private. So it refuses to load with a
version that it was not written for. The methods under "Hooks" are called by mitmproxy, by name.
"""

import asyncio
import logging
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import SplitResult

from mitmproxy import master, options, version
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, events, layer, layers, mode_servers, mode_specs, server_hooks
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.tls import TlsFailedClientHook, parse_client_hello
from mitmproxy.tls import ClientHello, TlsData

from streamward.config.binding import origin
from streamward.net.intercept.triage import ClientKind, Triage

# The gateway's watchdogs decide when silence is too long.
_WEEK = 7 * 86_400
# Node checks a certificate only after the handshake, and then hangs up with no alert.
_AT_ONCE = 1.0
_MODE = mode_specs.ProxyMode.parse("regular")
_SESSION_TICKET, _POST_HANDSHAKE_AUTH = 35, 49


class Decrypter:
    """A mitmproxy with no port of its own, which is handed connections whose TLS handshake is still to be read."""

    def __init__(self, triage: Triage, gateway_port: int, dialled: dict[Any, SplitResult], ca_dir: Path) -> None:
        """Each connection that it makes to the gateway is entered in `dialled`, by its local address."""
        self._triage, self._gateway, self._dialled = triage, ("127.0.0.1", gateway_port), dialled
        #: Where each client is bound and what kind it is, by mitmproxy's id for its connection.
        self._clients: dict[str, tuple[SplitResult, ClientKind]] = {}
        logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)  # it would quote requests
        self._master = master.Master(options.Options(confdir=str(ca_dir), http2=False, upstream_cert=False))
        tls = TlsConfig()
        self._master.addons.add(Proxyserver(), tls, self)
        self._master.options.update(connection_strategy="lazy", tcp_timeout=_WEEK)
        tls.configure({"confdir"})

    def has_whole_hello(self, opening: bytes) -> bool:
        """Whether a client's first bytes hold its whole TLS greeting, or can never become one."""
        try:
            return len(opening) >= 3 and (not starts_like_tls_record(opening) or bool(parse_client_hello(opening)))
        except ValueError:
            return True

    def client_kind(self, url: SplitResult, opening: bytes) -> ClientKind | None:
        """Returns the kind of a client that greets this host and speaks HTTP/1.1. A gRPC client does not."""
        try:
            hello: ClientHello | None = parse_client_hello(opening) if starts_like_tls_record(opening) else None
        except ValueError:
            return None
        if not hello or (hello.sni or url.hostname or "").lower() != url.hostname:
            return None
        if hello.alpn_protocols and b"http/1.1" not in hello.alpn_protocols:
            return None
        suites = tuple(suite for suite in hello.cipher_suites if suite & 0x0F0F != 0x0A0A)  # without GREASE
        extensions = {number for number, _ in hello.extensions}
        # curl too takes no session tickets and offers a late login, but it offers HTTP/2 as well.
        is_urllib3 = extensions & {_SESSION_TICKET, _POST_HANDSHAKE_AUTH} == {_POST_HANDSHAKE_AUTH}
        return ClientKind(suites, is_urllib3 and hello.alpn_protocols == [b"http/1.1"])

    async def serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, url: SplitResult, kind: ClientKind
    ) -> None:
        """Answers as the host of `url`, until the client or the gateway closes."""
        handler = mode_servers.ProxyConnectionHandler(self._master, reader, writer, self._master.options, _MODE)
        context = handler.layer.context
        context.server.address = origin(url)[1:]
        inner = _ToGateway(context, self._triage, url, kind)  # first, as a TLS layer expects another to exist
        handler.layer = layers.ClientTLSLayer(context)
        handler.layer.child_layer = inner
        self._clients[handler.client.id] = url, kind
        try:
            await handler.handle_client()
        finally:
            del self._clients[handler.client.id]

    async def close(self) -> None:
        """Shuts mitmproxy down."""
        await self._master.done()

    # Hooks

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        data.server.address = self._gateway

    def server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        self._dialled[data.server.sockname] = self._clients[data.client.id][0]

    def server_disconnected(self, data: server_hooks.ServerConnectionHookData) -> None:
        self._dialled.pop(data.server.sockname, None)

    def tls_failed_client(self, data: TlsData) -> None:
        url, kind = self._clients[data.context.client.id]
        self._triage.refused(url, kind, outright="disconnected" not in (data.conn.error or ""))


class _ToGateway(layers.TCPLayer):
    """Carries bytes between a decrypted client and the gateway, and closes both when either closes."""

    def __init__(self, context: Context, triage: Triage, url: SplitResult, kind: ClientKind) -> None:
        super().__init__(context, ignore=True)
        self._triage, self._url, self._kind = triage, url, kind
        self._silent_since: float | None = monotonic()

    def relay_messages(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            if self._silent_since and monotonic() - self._silent_since < _AT_ONCE:
                self._triage.refused(self._url, self._kind, outright=False)
            self._handle_event = self.done
            yield commands.CloseConnection(self.context.server)
            yield commands.CloseConnection(self.context.client)
            return
        if self._silent_since:
            self._silent_since = None
            self._triage.accepted(self._url, self._kind)
        yield from super().relay_messages(event)


def _check_mitmproxy() -> None:
    """Raises for an unknown mitmproxy. A renamed hook would never be called, and traffic would pass unguarded."""
    if not (12, 3) <= tuple(map(int, version.VERSION.split(".")[:2])) < (13, 0):
        raise ImportError(f"its version is {version.VERSION}")
    hooks: list[Any] = [TlsFailedClientHook, server_hooks.ServerConnectHook, server_hooks.ServerConnectedHook]
    if not all(hasattr(Decrypter, hook.name) for hook in hooks) or not hasattr(layers.TCPLayer, "relay_messages"):
        raise ImportError("its hooks have other names")


_check_mitmproxy()
