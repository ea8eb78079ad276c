"""The part of `streamward check` that tries the upstreams, with requests that generate nothing."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal

from multidict import CIMultiDict

from streamward.config.plan import Config, Endpoint, Route, RouteEntry, apis_of
from streamward.config.upstreams import shown
from streamward.net.addressing import upstream_url
from streamward.net.headers import upstream_headers
from streamward.net.transport import Upstreams
from streamward.net.upstream import UpstreamError
from streamward.wire import unspoken
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DEFAULT, DIALECTS
from streamward.wire.failure import ErrorClass, Failure

_ANSWER_WITHIN = 10
#: The others have the model in their path, or a server of their own.
_ASKED_ABOUT = [dialect for dialect in DIALECTS if dialect.importer]
_LONGEST_ERROR = 1 << 16

Finding = tuple[Literal["ok", "note", "FAIL"], str]
#: For each API, whether an upstream speaks it. One that hides that, as behind a 401, is left out.
Spoken = dict[Dialect, bool]


async def try_upstreams(config: Config, needed: Sequence[Dialect]) -> list[Finding]:
    """Try each upstream, and say how clients would reach each target. `needed` are those that the user named."""
    upstreams = Upstreams(config.endpoints)
    targets = {entry.endpoint for route in config.routes for entry in _entries_of(config, route)}
    try:
        findings = await asyncio.gather(*(_reach(endpoint, config, upstreams) for endpoint in config.endpoints))
        reached = [each for each, (verdict, _) in zip(config.endpoints, findings, strict=True) if verdict == "ok"]
        asked = [each for each in reached if each in targets]
        spoken = await asyncio.gather(*(_spoken_by(endpoint, config, upstreams) for endpoint in asked))
    finally:
        await upstreams.close()
    return [*findings, *ways_to_targets(config, dict(zip(asked, spoken, strict=True)), needed)]


def route_name(route: Route) -> str:
    return "upstreams" if route.position is None else f"routes[{route.position}]"


def _entries_of(config: Config, route: Route) -> list[RouteEntry]:
    """List a route's targets, with one member standing for each pool."""
    pools = groupby(config.entries_for(route), lambda entry: (entry.endpoint.pool, entry.model))
    return [next(entries) for _, entries in pools]


async def _ask(
    endpoint: Endpoint, config: Config, upstreams: Upstreams, path: str, body: bytes, dialect: Dialect
) -> tuple[int, bytes]:
    connect, answer = config.settings.timeouts.connect, bytearray()
    own = CIMultiDict({"User-Agent": "streamward", "Content-Type": "application/json", **dialect.headers})
    headers = upstream_headers(own, endpoint, config.providers[endpoint], dialect, None, frozenset())
    base = f"{endpoint.url.path}/v1" if dialect.adds_version else endpoint.url.path or "/v1"  # as its SDKs write it
    url = upstream_url(base + path, endpoint, endpoint, None, dialect)

    def take(chunk: bytes) -> bool:
        answer.extend(chunk)
        return len(answer) < _LONGEST_ERROR

    try:
        async with asyncio.timeout(connect + _ANSWER_WITHIN):
            reply = await upstreams[endpoint].send("POST" if body else "GET", url, headers, body, connect)
            try:
                if reply.status >= 400:
                    await reply.feed_to(take)
            finally:
                reply.close()
    except TimeoutError:
        raise UpstreamError(Failure("it took the connection, but did not answer.", ErrorClass.TIMEOUT)) from None
    return reply.status, bytes(answer)


async def _reach(endpoint: Endpoint, config: Config, upstreams: Upstreams) -> Finding:
    vendor, base = config.providers[endpoint].name, endpoint.url.path
    # A base URL that goes past the root of the vendor's own API is that of the one which mimics OpenAI's.
    dialect = next((one for one in DIALECTS if one.vendor == vendor and one.root_of(base) in (None, base)), DEFAULT)
    try:
        status, _ = await _ask(endpoint, config, upstreams, "/models", b"", dialect)
        works, words = _verdict(status, endpoint)
    except UpstreamError as error:
        works, words = False, error.failure.message
    return "ok" if works else "FAIL", f"upstream {endpoint.name} ({shown(endpoint.url)}): {words}"


async def _spoken_by(endpoint: Endpoint, config: Config, upstreams: Upstreams) -> Spoken:
    """Find which APIs a server speaks: it refuses an empty request to those, and the path of any other."""
    spoken = {}
    for dialect in _ASKED_ABOUT:
        try:
            status, answer = await _ask(endpoint, config, upstreams, dialect.path, b"{}", dialect)
        except UpstreamError:
            continue
        if status not in (401, 403):
            spoken[dialect] = not unspoken.lacks(dialect, status, answer)
    return spoken


def ways_to_targets(config: Config, speaks: Mapping[Endpoint, Spoken], needed: Sequence[Dialect]) -> Iterator[Finding]:
    """Say how a client of each API would reach each target. `speaks` is what the upstreams have shown, if anything."""
    for route in config.routes:
        if route.position is None and any("*" in other.patterns for other in config.routes[:-1]):
            continue  # no model gets as far as this route
        for position, entry in enumerate(_entries_of(config, route)):
            endpoint = entry.endpoint
            apis, spoken = apis_of(entry, config.providers[endpoint]), speaks.get(endpoint, {})
            ways = {dialect: _way(dialect, apis, spoken, route.policy.mode) for dialect in needed or _ASKED_ABOUT}
            name = f"{route_name(route)}: `{endpoint.pool}`" + (f" as {entry.model}" if entry.model else "")
            if cut_off := [dialect for dialect, way in ways.items() if way is None]:
                paths = " or ".join(dict.fromkeys((_sent_in(one, apis)).path for one in cut_off))
                is_useless = bool(needed) or (len(cut_off) == len(ways) and position > 0)
                words = f"{name} has no {paths}, so it cannot serve clients of {_titles(cut_off)}."
                yield "FAIL" if is_useless else "note", f"{words} Check its URL, and say what it speaks with `api:`."
            groups = {way: [one for one in ways if ways[one] == way] for way in ways.values() if way}
            if groups:
                yield "ok", f"{name} gets " + "; ".join(f"{_titles(alike)} {way}" for way, alike in groups.items())


def _sent_in(client: Dialect, apis: Sequence[Dialect]) -> Dialect:
    return apis[0] if apis and client not in apis else client


def _way(client: Dialect, apis: Sequence[Dialect], spoken: Spoken, mode: str) -> str | None:
    """Say how a client's requests are sent to a target. None if the target has no path for them."""
    sent_in = client if mode == "observe" else _sent_in(client, apis)
    is_spoken = spoken.get(sent_in, True if apis else None)
    may_guess = not apis and client is not DEFAULT and mode != "observe" and spoken.get(DEFAULT, True)
    if may_guess and not is_spoken:
        translated = f"translated to {DEFAULT.name.title()}"
        return (
            f"untranslated, or {translated} if it lacks the path"
            if is_spoken is None
            else f"{translated}, as it lacks the path"
        )
    if is_spoken is False:
        return None
    return "untranslated" if sent_in is client else f"translated to {sent_in.name.title()}"


def _titles(dialects: Sequence[Dialect]) -> str:
    *others, last = (dialect.name.title() for dialect in dialects)
    return f"{', '.join(others)} and {last}" if others else last


def _verdict(status: int, endpoint: Endpoint) -> tuple[bool, str]:
    key = f"upstreams.{endpoint.pool}"
    if status < 300:
        return True, "answers" + (", and takes its key" if endpoint.secret else "")
    if status < 400:
        return False, f"redirects ({status}), and redirects are not followed. Put the final URL in {key}.url."
    if status == 401 and endpoint.secret:
        return False, f"refuses the key in {endpoint.secret.source} (401). Check it, and {key}.key_header."
    if status == 401 and not (endpoint.takes_client_key or endpoint.settings.client_headers):
        return False, f"wants a key (401) and would get none. Set {key}.api_key_env, or `client_key: true`."
    if status == 401:
        return True, "answers, and wants a key, which the client will bring"
    if status >= 500 and status != 501:
        return False, f"is reachable, but answers {status}."
    return True, f"is reachable, but lists no models ({status}). If requests fail, check the URL's path and the key."
