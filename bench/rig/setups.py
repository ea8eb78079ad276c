"""streamward in each of the ways that it can be run."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace

import trustme

from rig import jobs, proxies
from rig.process import free_port
from rig.proxies import Proxy, Settings


@asynccontextmanager
async def plain(settings: Settings | None = None) -> AsyncIterator[Proxy]:
    async with jobs.provider() as provider, proxies.streamward(provider.url, settings) as proxy:
        yield proxy


@asynccontextmanager
async def secure(intercepted: bool = False) -> AsyncIterator[Proxy]:
    authority, context, port = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), free_port()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with authority.cert_pem.tempfile() as ca_file:
        async with jobs.provider(tls=context) as provider:
            settings = {"upstreams": {"main": {"url": provider.url, "ca_file": ca_file}}}
            interception = {"intercept": {"port": port, "ca_dir": "ca"}} if intercepted else {}
            async with proxies.streamward(provider.url, settings | interception) as proxy:
                if not intercepted:
                    yield proxy
                    return
                async with asyncio.timeout(60):
                    while "is ready" not in proxy.process.log.read_text():
                        await asyncio.sleep(0.05)
                trust = ssl.create_default_context(cafile=proxy.process.log.parent / "ca/ca-bundle.pem")
                yield replace(proxy, url=provider.url, options={"proxy": f"http://127.0.0.1:{port}", "ssl": trust})


SETUPS: dict[str, Callable[[], AbstractAsyncContextManager[Proxy]]] = {
    "plain": plain,
    "observe": lambda: plain({"mode": "observe"}),
    "tls": secure,
    "intercept": lambda: secure(intercepted=True),
}
