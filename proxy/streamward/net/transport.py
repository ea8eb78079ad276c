"""How each upstream is reached: with which library, through which outbound proxy, trusting which certificates."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import certifi
from yarl import URL

from streamward.config.document import ConfigError
from streamward.config.plan import Endpoint
from streamward.net.aiohttp_transport import AiohttpTransport
from streamward.net.local import CA_VARIABLES
from streamward.net.upstream import Transport


class Upstreams(dict[Endpoint, Transport]):
    """One connection pool for each upstream."""

    def __init__(self, endpoints: list[Endpoint]) -> None:
        # A mistake in any of these must show before the first pool is opened, as nothing would close it.
        ways = {endpoint: (tls_context(endpoint), outbound_proxy(endpoint)) for endpoint in endpoints}
        super().__init__({endpoint: _transport(endpoint, *way) for endpoint, way in ways.items()})

    async def close(self) -> None:
        for transport in self.values():
            await transport.close()


def outbound_proxy(endpoint: Endpoint) -> str | None:
    proxies, url = getproxies_environment(), endpoint.url
    variable = url.scheme if url.scheme in proxies else "all"
    proxy = proxies.get(variable)
    if not proxy or any(proxy_bypass_environment(host, proxies) for host in (url.netloc, url.hostname)):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (parsed := URL(proxy)).host and parsed.scheme in ("http", "https", "socks5", "socks5h"):
            return proxy
    raise ConfigError(  # without the value, which may hold a password
        f"{variable.upper()}_PROXY is not an http://, https:// or socks5:// URL. "
        f"Correct it, or add {url.hostname} to NO_PROXY."
    )


def tls_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    """Returns a context that trusts what the client would: the usual roots, the system's and the environment's."""
    if endpoint.url.scheme != "https":
        return None
    named = {variable: os.environ.get(variable) for variable in CA_VARIABLES}
    named[f"upstreams.{endpoint.name}.ca_file"] = endpoint.settings.ca_file
    context = ssl.create_default_context(cafile=certifi.where())
    context.load_default_certs()
    for path, setting in {path: setting for setting, path in named.items() if path}.items():
        try:
            context.load_verify_locations(**{"capath" if Path(path).is_dir() else "cafile": path})
        except OSError as error:
            why = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else "cannot be read"
            raise ConfigError(f"{setting}: {path} {why}. Name a PEM file of CA certificates, or unset it.") from None
    return context


def is_socks(proxy: str | None) -> bool:
    return proxy is not None and proxy.lower().startswith("socks")


def _transport(endpoint: Endpoint, tls: ssl.SSLContext | None, proxy: str | None) -> Transport:
    if endpoint.settings.http2 or is_socks(proxy):
        from streamward.net.httpx_transport import HttpxTransport  # most configs need not load httpx

        return HttpxTransport(endpoint, tls, proxy)
    return AiohttpTransport(endpoint, tls, proxy)
