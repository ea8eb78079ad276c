"""An httpx transport over aiohttp's client, which costs a fraction of the CPU of httpx's own."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import lru_cache
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from yarl import URL

from streamward.config.document import ConfigError
from streamward.config.plan import Endpoint

# A provider's last event can come just before the end of its body. Waiting for that keeps the connection for reuse.
_GRACE = 0.5
_LONGEST_HEADER = 1 << 16


class AiohttpBody(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        #: The bytes that have come, or none at the end. On the hot path, so it is aiohttp's own method, unwrapped.
        self.read: Callable[[], Awaitable[bytes]] = response.content.readany

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self.read():
                yield chunk
        except aiohttp.ClientError as error:
            if rest := self.unread():
                yield rest
            raise httpx.ReadError(type(error).__name__) from error

    def unread(self) -> bytes:
        """What arrived before the connection broke. aiohttp raises its error ahead of these bytes."""
        self._response.content.set_exception(None)  # type: ignore[arg-type]
        return self._response.content.read_nowait()

    def close(self, *, spent: bool = False) -> None:
        """`spent`: the provider has said all that it will, so nothing is left running."""
        if spent and not self._response.closed:
            asyncio.get_running_loop().call_later(_GRACE, self._response.close)
        else:
            self._response.close()

    async def aclose(self) -> None:
        self.close()


class AiohttpTransport(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self.proxy = URL(proxy) if proxy else None
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            read_bufsize=1 << 16,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        stream = request.stream
        try:
            response = await self.session.request(
                request.method,
                _as_yarl(str(request.url)),
                headers=[(name.decode(), value.decode(errors="replace")) for name, value in request.headers.raw],
                data=(b"".join(stream) or None) if isinstance(stream, httpx.ByteStream) else stream,
                allow_redirects=False,
                proxy=self.proxy,
                timeout=_connect_timeout(request.extensions["timeout"]["connect"]),
            )
        except aiohttp.ConnectionTimeoutError as error:
            raise httpx.ConnectTimeout("no answer") from error
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError) as error:
            raise httpx.ProxyError(type(error).__name__) from error
        except aiohttp.ClientConnectorError as error:
            raise httpx.ConnectError(str(error.os_error)) from error
        except (aiohttp.ClientError, OSError) as error:
            raise httpx.ReadError(type(error).__name__) from error
        return httpx.Response(response.status, headers=response.raw_headers, stream=AiohttpBody(response))

    async def aclose(self) -> None:
        await self.session.close()


@lru_cache(maxsize=256)
def _as_yarl(url: str) -> URL:
    return URL(url, encoded=True)


@lru_cache(maxsize=64)
def _connect_timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, sock_connect=seconds)


def outbound_proxy(endpoint: Endpoint) -> str | None:
    proxies = getproxies_environment()
    proxy = proxies.get(endpoint.url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(endpoint.url.netloc, proxies):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    """Trusts whatever the client would have: the usual roots, the system's, and those that the environment names."""
    if endpoint.url.scheme != "https":
        return None
    try:
        context = httpx.create_ssl_context()
        context.load_default_certs()
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            if (bundle := os.environ.get(name)) and bundle != os.environ.get("SSL_CERT_FILE"):
                context.load_verify_locations(bundle)
        if endpoint.settings.ca_file:
            context.load_verify_locations(endpoint.settings.ca_file)
    except OSError as error:
        raise ConfigError(
            f"upstreams.{endpoint.name}: a CA file cannot be loaded ({error.strerror}). Check that `ca_file`, "
            "SSL_CERT_FILE, REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE and NODE_EXTRA_CA_CERTS, where set, name PEM files."
        ) from None
    return context


def transport_for(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    tls, proxy = tls_context(endpoint), outbound_proxy(endpoint)
    if endpoint.settings.http2 or (proxy and proxy.startswith("socks")):
        limits = httpx.Limits(max_connections=None)
        return httpx.AsyncHTTPTransport(verify=tls or True, http2=endpoint.settings.http2, proxy=proxy, limits=limits)
    return AiohttpTransport(tls, proxy)
