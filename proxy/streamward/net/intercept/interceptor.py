"""Interception: a port for `HTTPS_PROXY` and `HTTP_PROXY`, in front of the same gateway.

    client --> forward proxy --a named host, its TLS taken off; or a turn in plain HTTP--> the gateway --> that host
                            `--anything else, untouched--> that host

The gateway learns the dialled host from which connection a request came on, never from the request. So no request
can name a host for it to call, and a connection that the forward proxy did not make is refused.
"""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from aiohttp import web

from streamward.config.document import ConfigError
from streamward.net.intercept.forward_proxy import ForwardProxy
from streamward.net.intercept.support import bind_forward_port
from streamward.net.intercept.triage import Triage
from streamward.net.intercept.trust import ca_error, prepare_ca
from streamward.net.local import BACKLOG, local_url
from streamward.net.server import LAST_WORDS, Server

if TYPE_CHECKING:
    from streamward.net.intercept.mitmproxy_compat import Decrypter

_LONGEST_HEAD = 1 << 20
_QUICK_SWITCH = 0.0001


@dataclass(frozen=True, slots=True)
class Interception:
    """What a client must be told to use the forward proxy."""

    proxy_url: str
    #: The system's roots, and the proxy's own CA.
    bundle: Path


@asynccontextmanager
async def intercepting(server: Server, port: int, ca_dir: Path) -> AsyncIterator[Interception]:
    """Runs `server` with a forward proxy on `port`."""
    gateway, bundle = server.gateway, prepare_ca(ca_dir)
    with bind_forward_port(gateway.config, port, "intercept.port") as sock:
        async with with_forward_proxy(server, {"https": sock}, ca_dir, Triage(lambda: gateway.config)) as proxy:
            await proxy.decrypter
            yield Interception(local_url(*sock.getsockname()[:2]), bundle)


@asynccontextmanager
async def with_forward_proxy(
    server: Server, sockets: Mapping[str, socket.socket], ca_dir: Path, triage: Triage, own_ports: Collection[int] = ()
) -> AsyncIterator[ForwardProxy]:
    """Runs a server and its forward proxy as one, since the proxy's ports close first and its connections last.

    `sockets` are by the scheme of the variable that names each. `own_ports` are the server's other ports, where
    requests are guarded on arrival. Tunnels and plain HTTP are served while mitmproxy is still loading.
    """
    gateway = server.gateway
    dialled: dict[Any, SplitResult] = {}

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if url := dialled.get(request.transport and request.transport.get_extra_info("peername")):
            return await gateway.handle(request, url, intercepted=True)
        return web.Response(status=403, text="This port is only for streamward's own use.")

    async with server:
        port = await server.listen(handle)
        decrypter = asyncio.create_task(_load_decrypter(triage, port, dialled, ca_dir))
        proxy = ForwardProxy(lambda: gateway.config, triage, decrypter, dialled, port, {server.port, *own_ports})
        listeners = [
            await asyncio.start_server(partial(proxy.admit, scheme), sock=sock, backlog=BACKLOG, limit=_LONGEST_HEAD)
            for scheme, sock in sockets.items()
        ]
        try:
            yield proxy
        finally:
            for listener in listeners:
                listener.close()
    await server.wait_while(lambda: proxy.is_delivering)
    await proxy.close(LAST_WORDS)
    if not decrypter.cancel():
        await decrypter.result().close()


async def _load_decrypter(triage: Triage, port: int, dialled: dict[Any, SplitResult], ca_dir: Path) -> "Decrypter":
    """Imports mitmproxy in a thread, since that takes seconds in which the ports must answer."""
    usual_switch = sys.getswitchinterval()
    sys.setswitchinterval(_QUICK_SWITCH)  # or each relayed piece would wait 5 ms for the importing thread
    try:
        await asyncio.to_thread(import_module, "streamward.net.intercept.mitmproxy_compat")
    except (ImportError, AttributeError) as error:
        fix = "Run: pip install 'mitmproxy>=12.3.1,<13'"
        raise ConfigError(f"Interception does not work with the mitmproxy that is installed: {error}. {fix}") from None
    finally:
        sys.setswitchinterval(usual_switch)
    from streamward.net.intercept.mitmproxy_compat import Decrypter

    try:
        return Decrypter(triage, port, dialled, ca_dir)
    except (OSError, ValueError) as error:
        raise ca_error(ca_dir, error) from None
