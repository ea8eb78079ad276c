"""Where a client's request goes on an upstream, and with which headers. This keeps credentials in their place."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import SplitResult

from multidict import CIMultiDict

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider
from streamward.wire.dialects import DIALECTS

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
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_HARMLESS_QUERY = ("api-version=", "beta=")
_FROM_VERSION_ON = re.compile(r"/v\d+\w*(/.*)?$")
_FROM_DIALECT_ON = re.compile(rf"^.*((?:{'|'.join(dialect.path for dialect in DIALECTS)})(?:/.*)?)$")
_FINAL_VERSION = re.compile(r"/v\d+\w*$")


@lru_cache(maxsize=1024)
def upstream_url(path_and_query: str, home: Endpoint, to: Endpoint, base_path: str | None, adds_version: bool) -> str:
    """`home` is the first upstream, which the client's path was written for. `base_path` replaces the version in the
    base URL of `to`. `adds_version`: the client's SDK, like Anthropic's, puts /v1 after the base URL that it is given.
    """
    asked, _, query = path_and_query.partition("?")
    base = to.url.path
    if base_path:
        base = _unversioned(base).removesuffix(base_path) + base_path
    if base != home.url.path:
        path = _moved(asked, home.url.path, base, adds_version)
    elif _keeps_base(asked, base):
        path = asked.replace("/v1/v1/", "/v1/", 1)  # a base URL with /v1, given to an SDK that adds its own
    else:
        path = _under(base, asked, adds_version)
    return SplitResult(to.url.scheme, to.url.netloc, path, _query(query, to), "").geturl()


def _unversioned(base: str) -> str:
    return _FROM_VERSION_ON.sub("", base)


def _keeps_base(asked: str, base: str) -> bool:
    """Whether the client wrote the upstream's own path. Beside /openai/v1 there is /openai/deployments, too."""
    return f"{asked}/".startswith(f"{_unversioned(base) or base}/")


def _moved(asked: str, old_base: str, base: str, adds_version: bool) -> str:
    """To another base only the API's own part of a path applies. A bare host takes /v1 if the path had a version."""
    own_part = _FROM_DIALECT_ON.search(asked)
    wants_version = adds_version or (not base and _unversioned(asked) != asked)
    return _under(base, own_part[1] if own_part else asked.removeprefix(old_base), wants_version)


def _under(base: str, path: str, wants_version: bool) -> str:
    version = "/v1" if wants_version and not _FINAL_VERSION.search(base) else ""
    return base + version + (path.removeprefix("/v1") if path.startswith("/v1/") else path)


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
    secret = f" {token}".encode() if token else None
    headers, speaks_anthropic, from_browser = [], False, False
    for name, value in client:
        lower = name.lower()
        if lower in _NOT_FOR_UPSTREAMS or lower in without or lower.startswith(b"x-streamward-"):
            continue
        if (secret and (b" " + value).endswith(secret)) or not (to.takes_client_key or _HARMLESS.fullmatch(lower)):
            continue
        if to.key and lower.decode() in KEY_HEADERS:
            continue
        speaks_anthropic = speaks_anthropic or lower == b"anthropic-version"
        from_browser = from_browser or lower == b"sec-fetch-site"
        headers.append((name, value))
    if from_browser:  # it sends the cookies of every application on this host, whatever their ports
        headers = [(name, value) for name, value in headers if name.lower() != b"cookie"]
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
            and not _CONTROL_BYTE.search(value)
        ]
    )
