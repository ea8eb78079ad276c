"""Which headers cross the proxy, in each direction. This keeps credentials in their place.

Clients and providers send the same names every time, so what to drop is worked out once for each list of names.
"""

import re
from functools import lru_cache

from multidict import CIMultiDict, CIMultiDictProxy

from streamward.config.plan import Endpoint
from streamward.config.rules import Provider, matches
from streamward.net.upstream import Headers
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DIALECTS

AnyHeaders = Headers | CIMultiDictProxy[str]

KEY_HEADERS = (
    "authorization",
    "api-key",
    *sorted({one.key_header for one in DIALECTS if one.key_header}),
)
#: A browser can set no header on a WebSocket, so OpenAI's Realtime API takes the key as a subprotocol, after this.
KEY_SUBPROTOCOL = "openai-insecure-api-key."
#: These are untrue of a body that has been decoded or changed.
ABOUT_THE_BYTES = frozenset(
    ("content-length", "content-encoding", "content-md5", "content-digest", "repr-digest", "digest", "etag")
)
_ONE_HOP = frozenset(("host", "expect", "transfer-encoding", "proxy-authorization"))
_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authenticate", "proxy-connection", "te", "trailer", "upgrade")
)
# The proxy answers for these itself: it sets its own CORS headers, and its address is not the provider's.
_NOT_FOR_CLIENTS = _ONE_HOP | _HOP_BY_HOP | {"alt-svc", "strict-transport-security"}
# Any other header could be a credential, so an upstream that is not to have the client's gets only these.
_HARMLESS = re.compile(
    r"accept(-\w+)?|content-(type|length|encoding)|user-agent|x-stainless-.*|traceparent|tracestate|x-request-id"
    + "".join(f"|{name}" for dialect in DIALECTS for name in dialect.option_headers)
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SIGNED = re.compile(r"AWS4-\S+ .*?SignedHeaders=([^,\s]+)")


def signed_names(client: AnyHeaders) -> tuple[str, ...]:
    """Returns the headers that a SigV4 signature covers. It covers the body too."""
    found = _SIGNED.match(client.get("Authorization", ""))
    return tuple(found[1].lower().split(";")) if found else ()


def subprotocols(client: AnyHeaders) -> list[str]:
    return client.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()


def upstream_headers(
    client: AnyHeaders, to: Endpoint, provider: Provider, dialect: Dialect, token: str | None, without: frozenset[str]
) -> Headers:
    """Returns the client's headers less those named in `without`, with the credentials that `to` is meant to have."""
    headers = client.copy()
    for name in _not_for_upstream(tuple(client), to, without, signed_names(client)):
        del headers[name]
    values = "".join(headers.values())
    if token and token in values:
        headers = CIMultiDict([pair for pair in headers.items() if not f" {pair[1]}".endswith(f" {token}")])
    if not values.isprintable():
        headers = _writable(headers)
    if key := to.key:
        for name in _key_headers(to, provider, dialect):
            headers[name] = f"Bearer {key}" if name.lower() == "authorization" else key
    if to.headers:
        headers.update(to.headers)
    return headers


def translated_headers(headers: Headers, to: Endpoint, provider: Provider, dialect: Dialect) -> Headers:
    """Fits the headers that `to` would get to another API than the client's. It adds no credential to them."""
    configured = {name.lower() for name, _ in to.headers}
    for name in {"accept", *(name for one in DIALECTS for name in one.option_headers)} - configured:
        headers.popall(name, None)
    keys = [headers[name].rpartition(" ")[2] for name in KEY_HEADERS if name in headers and name not in configured]
    # The client's own key goes also where this API reads it.
    for name in _key_headers(to, provider, dialect) if keys and not to.secret else ():
        headers.setdefault(name, f"Bearer {keys[0]}" if name.lower() == "authorization" else keys[0])
    for name, value in dialect.headers.items():
        headers.setdefault(name, value)
    headers["Content-Type"] = "application/json"
    return headers


def _key_headers(to: Endpoint, provider: Provider, dialect: Dialect) -> set[str]:
    if to.settings.key_header:
        return {to.settings.key_header}
    usual = provider.key_header or "Authorization"
    if not dialect.key_header:
        return {usual}
    # Of the servers that speak another vendor's API, some read only its header, and some (vLLM) only their usual one.
    return {dialect.key_header} if provider.name == dialect.vendor else {dialect.key_header, usual}


def client_headers(upstream: AnyHeaders, same_bytes: bool) -> Headers:
    """Returns the upstream's headers that the client gets. `same_bytes`: the body goes on exactly as it came."""
    headers = upstream.copy()
    for name in _not_for_client(tuple(upstream), same_bytes):
        del headers[name]
    return headers if "".join(headers.values()).isprintable() else _writable(headers)


@lru_cache(maxsize=128)
def _not_for_upstream(
    sent: tuple[str, ...], to: Endpoint, without: frozenset[str], signed: tuple[str, ...]
) -> set[str]:
    names = {name.lower() for name in sent}
    dropped = {name for name in names if name.startswith("x-streamward-")} | _HOP_BY_HOP | without | {"origin"}
    if "sec-fetch-site" in names:  # a browser sends the cookies of every application on this host, whatever their ports
        dropped.add("cookie")
    if to.secret:
        dropped.update(KEY_HEADERS)
    elif to.takes_client_key:
        dropped.difference_update(signed)
    if not to.takes_client_key:
        allowed = to.settings.client_headers
        dropped.update(name for name in names if not (_HARMLESS.fullmatch(name) or matches(allowed, name)))
    return names & (dropped | _ONE_HOP)


@lru_cache(maxsize=128)
def _not_for_client(sent: tuple[str, ...], same_bytes: bool) -> set[str]:
    dropped = _NOT_FOR_CLIENTS if same_bytes else _NOT_FOR_CLIENTS | ABOUT_THE_BYTES
    return {name for name in map(str.lower, sent) if name in dropped or name.startswith("access-control-")}


def _writable(headers: Headers) -> Headers:
    """Drops values with control characters and mends those that are not UTF-8, which aiohttp would not write."""
    return CIMultiDict(
        (name, value.encode(errors="surrogateescape").decode(errors="replace"))
        for name, value in headers.items()
        if not _CONTROL_CHARACTER.search(value)
    )
