"""The keys under which the proxy remembers what it learns: everything that a lesson may depend on, as one digest."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from hashlib import blake2b
from urllib.parse import parse_qsl

from streamward.config.plan import Target
from streamward.wire.request import Request

# Gateways name their credentials freely, so any name that may be one counts. A wrong guess only keeps callers apart.
_NAMES_A_CALLER = re.compile(r"key|token|auth|secret|passw|cookie|credential|jwt|tenant|organi|project|account")
_DIFFERS_EACH_TIME = re.compile(r"idempoten|websocket-key|csrf|xsrf")
# These turn features on, or tell a gateway where to send the request.
_CHANGES_THE_SERVICE = re.compile(r"beta|(anthropic|api)-version|provider|deployment|rout|region|config|target")


def scope_of(request: Request, target: Target) -> bytes:
    """The key for what one caller has learnt about one target, in the dialect and with the features of `request`.

    It goes by the target's URL and not by its name, so a reload that points a name elsewhere starts afresh.
    """
    endpoint, data = target.endpoint, request.data
    return _digest(
        (endpoint.url, endpoint.key, endpoint.headers, endpoint.settings.provider, target.fields),
        target.model if target.renamed else request.model,
        (type(request).__name__, request.path),
        _values(request.headers, _CHANGES_THE_SERVICE),
        [data.get(name) for name in request.codec.fields.routing],
        caller_of(request),
    )


def identity_of(target: Target) -> Hashable:
    """The key for what holds of a target whoever calls it, such as its health. The name tells a pool's keys apart."""
    return target.endpoint.name, target.endpoint.url, target.model


def caller_of(request: Request) -> bytes:
    """The key that tells the sender of a request from other callers."""
    return caller_in(request.headers, request.path)


def caller_in(headers: Mapping[str, str], path: str) -> bytes:
    """A digest of every credential in the headers and in the path's query. It is empty if there is none."""
    credentials = _values(headers, _NAMES_A_CALLER)
    if query := path.partition("?")[2]:
        credentials += _values(dict(parse_qsl(query)), _NAMES_A_CALLER)
    return _digest(credentials) if credentials else b""


def _values(fields: Mapping[str, str], wanted: re.Pattern[str]) -> list[tuple[str, str]]:
    return sorted((name.lower(), value) for name, value in fields.items() if _is_wanted(name[-64:], wanted))


@lru_cache(maxsize=1024)
def _is_wanted(name: str, wanted: re.Pattern[str]) -> bool:
    return bool(wanted.search(name.lower())) and not _DIFFERS_EACH_TIME.search(name.lower())


def _digest(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=16).digest()
