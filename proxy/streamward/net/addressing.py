"""Where a client's request goes on an upstream, and with which headers. This keeps credentials in their place."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import SplitResult

from multidict import CIMultiDict

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider

RawHeaders = list[tuple[bytes, bytes]]

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)
_NOT_FOR_UPSTREAMS = _HOP_BY_HOP | {b"host", b"expect", b"origin"}
# The proxy answers for these itself: it sets its own CORS headers, and its address is not the provider's.
_NOT_FOR_CLIENTS = _HOP_BY_HOP | {b"alt-svc", b"strict-transport-security"}
_ABOUT_THE_BYTES = frozenset((b"content-length", b"content-encoding", b"content-md5", b"content-digest", b"etag"))
# Any other header could be a credential, so an upstream that is not to have the client's gets only these.
_HARMLESS = re.compile(
    rb"accept(-\w+)?|content-(type|length|encoding)|user-agent|anthropic-(version|beta)|openai-beta|x-stainless-.*"
    rb"|traceparent|tracestate|x-request-id|sec-websocket-.*"
)
_HARMLESS_QUERY = ("api-version=", "beta=")
_VERSION = re.compile(r"/v\d+\w*(?=/|$)")


@lru_cache(maxsize=1024)
def upstream_url(path_and_query: str, home: Endpoint, to: Endpoint, base_path: str | None, adds_version: bool) -> str:
    """`home` is the first upstream, whose base path the client may have kept. `adds_version`: its SDK adds /v1."""
    path, _, query = path_and_query.partition("?")
    kept_base = bool(home.url.path) and f"{path}/".startswith(f"{home.url.path}/")
    tail = path[len(home.url.path) :] if kept_base else path
    base = to.url.path
    if base_path:
        base = _VERSION.split(base)[0].removesuffix(base_path) + base_path
    if to is not home or base_path or not kept_base:
        versioned = path.startswith("/v1/") or adds_version
        tail = tail[3:] if tail.startswith("/v1/") else tail
        wants_version = versioned and (not base or (adds_version and not _VERSION.search(base[base.rfind("/") :])))
        tail = f"/v1{tail}" if wants_version and (kept_base or path.startswith("/v1/")) else tail
    return SplitResult(to.url.scheme, to.url.netloc, base + tail, _query(query, to), "").geturl()


def _query(asked: str, to: Endpoint) -> str:
    own = [pair for pair in to.url.query.split("&") if pair]
    names = {pair.partition("=")[0] for pair in own}
    pairs = [pair for pair in asked.split("&") if pair and pair.partition("=")[0] not in names]
    return "&".join(own + [pair for pair in pairs if to.takes_client_key or pair.startswith(_HARMLESS_QUERY)])


def upstream_headers(
    client: Iterable[tuple[bytes, bytes]],
    to: Endpoint,
    provider: Provider,
    token: str | None,
    without: frozenset[bytes],
) -> RawHeaders:
    """The client's headers less those named in `without`, with the credentials that `to` is meant to have."""
    secret = token.encode() if token else None
    headers, speaks_anthropic = [], False
    for name, value in client:
        lower = name.lower()
        if lower in _NOT_FOR_UPSTREAMS or lower in without or lower.startswith(b"x-streamward-"):
            continue
        if (secret and value.split()[-1:] == [secret]) or not (to.takes_client_key or _HARMLESS.fullmatch(lower)):
            continue
        if to.key and lower.decode() in KEY_HEADERS:
            continue
        speaks_anthropic = speaks_anthropic or lower == b"anthropic-version"
        headers.append((name, value))
    if to.key:
        header = "x-api-key" if speaks_anthropic else provider.key_header
        headers.append(
            (header.encode(), to.key.encode()) if header else (b"Authorization", f"Bearer {to.key}".encode())
        )
    return headers


def client_headers(upstream: RawHeaders, same_bytes: bool) -> CIMultiDict[str]:
    """The upstream's headers that the client gets. `same_bytes`: the body goes on exactly as it came."""
    return CIMultiDict(
        [
            (name.decode("latin-1"), value.decode(errors="replace"))
            for name, value in upstream
            if (lower := name.lower()) not in _NOT_FOR_CLIENTS
            and (same_bytes or lower not in _ABOUT_THE_BYTES)
            and not lower.startswith(b"access-control-")
        ]
    )
