"""Finds the credentials that a turn handled, so that they can be masked wherever they turn up."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from streamward.config.plan import Endpoint
from streamward.turn.turn import Turn
from streamward.wire.jsonio import as_str

#: Matches the name of a header, a query parameter or a field whose value is a credential.
CREDENTIAL = re.compile(r"(?<!cache_)key$|token$|auth|secret|password|cookie|credential|^sig$|signature$", re.I)
# Anything shorter is a placeholder such as `EMPTY`, and masking it would spoil ordinary text.
_SHORTEST_SECRET = 8
# Settings, and the servers among a request's tools, lie this near the top. What lies deeper is the conversation.
_DEEPEST = 3


def secrets_of(turn: Turn) -> list[str]:
    """List the client's credentials and those of the route's upstreams."""
    request, targets = turn.request, turn.plan.targets
    added = [fields.set for target in targets for fields in target.fields]
    return secrets_in(request.headers, request.path, [request.data, *added], (one.endpoint for one in targets))


def secrets_in(headers: Mapping[str, str], path: str, bodies: list[Any], endpoints: Iterable[Endpoint]) -> list[str]:
    """List the credentials in a request and those that its upstreams would add, the longest first."""
    named = [*headers.items(), *_query(path), *(pair for body in bodies for pair in _fields(body))]
    for endpoint in endpoints:
        named += [("key", value) for value in (endpoint.key, *endpoint.header_secrets)]
        named += [*endpoint.headers, *parse_qsl(endpoint.url.query)]
    values = (as_str(value) for name, value in named if CREDENTIAL.search(name))
    secrets = {re.sub(r"(?i)^(bearer|basic) +", "", value.strip()) for value in values}
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)


def written_forms(secrets: list[str]) -> list[bytes]:
    """List the bytes as which secrets can turn up. JSON may write a slash in either of two ways."""
    return [form.encode(errors="replace") for one in secrets for form in (one, one.replace("/", "\\/"))]


def masker(secrets: list[str]) -> Callable[[bytes], bytes]:
    """Make a function that stars out secrets. It keeps their length, so that chunks are cut where they were."""
    pattern = re.compile(b"|".join(map(re.escape, written_forms(secrets))))
    return lambda data: pattern.sub(lambda found: b"*" * len(found[0]), data) if secrets else data


def _query(url: str) -> list[tuple[str, str]]:
    return parse_qsl(url.partition("?")[2])


def _fields(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the named strings near the top of a request. Any header that it gives a remote tool counts as a key."""
    if isinstance(value, str):
        yield name, value
        yield from _query(value) if name.endswith("url") and value.startswith("http") else ()
    elif isinstance(value, dict) and name == "headers":
        yield from (("key", header) for header in value.values())
    elif isinstance(value, dict | list) and depth < _DEEPEST:
        for key, inner in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _fields(inner, key, depth + 1)
