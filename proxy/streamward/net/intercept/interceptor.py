"""Interception: a port for `HTTPS_PROXY` and `HTTP_PROXY`, in front of the same engine.

    client --> mitmproxy --a listed host, its TLS taken off; or a turn in plain HTTP--> the engine --> that host
                        `--anything else, untouched--> that host

The engine learns the dialled host from which connection a request came on, never from the request. So no request
can name a host for it to call, and a connection that mitmproxy did not make is refused.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from aiohttp import web

from streamward.config.document import ConfigError
from streamward.net.intercept.support import bind_door
from streamward.net.intercept.triage import Triage
from streamward.net.intercept.trust import ca_error, prepare_ca
from streamward.net.local import BACKLOG, local_url
from streamward.net.server import LAST_WORDS, Server


@dataclass(frozen=True, slots=True)
class Interception:
    proxy_url: str
    #: The system's roots, and the proxy's own CA.
    bundle: Path


@asynccontextmanager
async def intercepting(server: Server, port: int, ca_dir: Path) -> AsyncIterator[Interception]:
    """Runs `server` with a forward proxy on `port`."""
    gateway, bundle = server.gateway, prepare_ca(ca_dir)
    with bind_door(gateway.config, port) as sock:
        async with with_door(server, sock, ca_dir, Triage(lambda: gateway.config)):
            yield Interception(local_url(*sock.getsockname()[:2]), bundle)


@asynccontextmanager
async def with_door(
    server: Server, sock: socket.socket, ca_dir: Path, triage: Triage, own_ports: Collection[int] = ()
) -> AsyncIterator[None]:
    """The server and its forward proxy are one context, since the door must be first shut and last to go.

    `own_ports` are the server's others. What a client sends to those through the door is guarded there.
    """
    gateway = server.gateway

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if dialled := forward_proxy.dialled_by(request.transport and request.transport.get_extra_info("peername")):
            return await gateway.handle(request, dialled, intercepted=True)
        return web.Response(status=403, text="This port is only for streamward's own use.")

    async with server:
        await _load_mitmproxy()
        from streamward.net.intercept.mitmproxy_compat import ForwardProxy

        try:
            forward_proxy = ForwardProxy(
                lambda: gateway.config, triage, await server.listen(handle), {server.port, *own_ports}, ca_dir
            )
        except (OSError, ValueError) as error:
            raise ca_error(ca_dir, error) from None
        listener = await asyncio.start_server(forward_proxy.admit, sock=sock, backlog=BACKLOG)
        try:
            yield
        finally:
            listener.close()
    await server.wait_while(lambda: forward_proxy.is_delivering)
    await forward_proxy.close(LAST_WORDS)


async def _load_mitmproxy() -> None:
    """It takes seconds, in which the server's own ports must answer."""
    try:
        await asyncio.to_thread(import_module, "streamward.net.intercept.mitmproxy_compat")
    except (ImportError, AttributeError) as error:
        fix = "Run: pip install 'mitmproxy>=12.3.1,<13'"
        raise ConfigError(f"Interception does not work with the mitmproxy that is installed: {error}. {fix}") from None
