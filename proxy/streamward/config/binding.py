"""Adapts a config to a client that has chosen its upstream itself.

That is a client which uses an upstream's own base URL on the proxy, or whose requests are intercepted. Its credentials
go to that URL, and not to the config's first upstream.
"""

from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import SplitResult

from streamward.config.plan import Config, Endpoint, Route, RouteEntry
from streamward.config.rules import matches
from streamward.config.settings import Upstream


def origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def bound_for(config: Config, url: SplitResult, provider: str | None = None) -> Config:
    """Adapt the config to a client that dialled `url`. It brings its own key, unless `url` is the first upstream."""
    same_origin = [endpoint for endpoint in config.endpoints if origin(endpoint.url) == origin(url)]
    named = next((endpoint for endpoint in same_origin if endpoint.url.path == url.path), None)
    if named is None:
        settings = same_origin[0].settings if same_origin else Upstream(url.geturl(), provider)
        return _bound(config, [Endpoint(url.netloc, url, settings, None, True, url.netloc)])
    if named.pool != config.endpoints[0].pool:
        return _bound(config, [replace(named, url=url, secret=None, takes_client_key=True)])
    others = (member for member in config.pools[named.pool] if member is not named)
    return _bound(config, [replace(named, url=url), *others])


def bound_to(config: Config, upstream: str) -> Config:
    """Adapt the config to a client that uses the base URL which this upstream has on the proxy."""
    members = config.pools[upstream]
    chosen = [member if member.secret else replace(member, takes_client_key=True) for member in members]
    return _bound(config, chosen, is_named=True)


def _bound(config: Config, chosen: list[Endpoint], is_named: bool = False) -> Config:
    """Make `chosen` the first upstream of a config.

    Every route keeps its settings. It keeps its targets if `chosen` was the first upstream, or its own first target.
    A client that named its upstream leaves it only by a route that the config spells out.
    """
    pool = chosen[0].pool
    is_first = pool == next(iter(config.pools), None)
    seen_as = {
        endpoint.name: replace(endpoint, takes_client_key=endpoint.settings.client_key)
        for endpoint in config.endpoints
        if endpoint.pool != pool
    } | {endpoint.name: endpoint for endpoint in chosen}

    def entries_of(route: Route) -> Iterable[RouteEntry]:
        leads = is_first or (route.entries and route.entries[0].endpoint.pool == pool)
        if not leads or (is_named and route.position is None):
            return map(RouteEntry, chosen)
        kept = (entry for entry in route.entries if entry.endpoint.name in seen_as)
        return (replace(entry, endpoint=seen_as[entry.endpoint.name]) for entry in kept)

    routes = [replace(route, entries=tuple(entries_of(route))) for route in config.routes]
    endpoints = list(dict.fromkeys([*chosen, *(entry.endpoint for route in routes for entry in route.entries)]))
    return replace(config, endpoints=endpoints, routes=routes, is_bound=True)


def base_at(config: Config, dialled: SplitResult, path: str) -> SplitResult:
    """Find the base URL of a request to a dialled host. It is a configured upstream's if `path` lies under one."""
    bases = (
        endpoint.url.path
        for endpoint in config.endpoints
        if origin(endpoint.url) == origin(dialled) and path.startswith(f"{endpoint.url.path}/")
    )
    return dialled._replace(path=max(bases, key=len, default=""))


def intercepted_hosts(config: Config) -> list[str]:
    """List the hosts whose traffic is decrypted, as patterns of `host` or `host:port`."""
    providers = config.routes[-1].rules.providers
    known = [host for provider in providers if not provider.local for host in provider.hosts]
    origins = (origin(endpoint.url) for endpoint in config.endpoints)
    upstreams = [f"{host}:{port}" for scheme, host, port in origins if scheme == "https"]
    return [*(config.settings.intercept.hosts or known), *upstreams]


def is_listed(patterns: list[str], host: str, port: int) -> bool:
    return matches(patterns, host) or matches(patterns, f"{host}:{port}")
