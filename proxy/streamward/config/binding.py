"""A config as it applies to a client that is bound for a URL of its own choosing.

That is a client whose HTTPS is intercepted, or one of the SDKs of a command under `streamward run`. Its credentials
go to that URL, and not to the config's first upstream.
"""

from dataclasses import replace
from urllib.parse import SplitResult

from streamward.config.plan import Config, Course, Endpoint, Stop
from streamward.config.rules import matches
from streamward.config.settings import Upstream


def origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def bound_for(config: Config, url: SplitResult, provider: str | None = None) -> Config:
    """Every route keeps its settings. It keeps its targets if `url` is the first upstream, or its own first target."""
    kin = [endpoint for endpoint in config.endpoints if origin(endpoint.url) == origin(url)]
    named = next((endpoint for endpoint in kin if endpoint.url.path == url.path), None)
    is_first = named is not None and named is config.endpoints[0]
    settings = (named or kin[0]).settings if kin else Upstream(url.geturl(), provider)
    home = Endpoint(named.name if named else url.netloc, url, settings, named.key if named and is_first else None, True)
    seen_as = {
        endpoint: home if endpoint is named else replace(endpoint, takes_client_key=endpoint.settings.client_key)
        for endpoint in config.endpoints
    }

    def rerouted(course: Course) -> Course:
        if is_first or (named and course.stops[0].endpoint is named):
            return replace(course, stops=tuple(replace(stop, endpoint=seen_as[stop.endpoint]) for stop in course.stops))
        return replace(course, stops=(Stop(home),))

    courses = list(map(rerouted, config.courses))
    endpoints = dict.fromkeys([home, *(stop.endpoint for course in courses for stop in course.stops)])
    return Config(config.settings, config.host, config.port, config.token, list(endpoints), courses, config.file)


def base_at(config: Config, dialled: SplitResult, path: str) -> SplitResult:
    """The base URL of a request for `path` on a dialled host: a configured upstream's, if the path lies under one."""
    bases = (
        endpoint.url.path
        for endpoint in config.endpoints
        if origin(endpoint.url) == origin(dialled) and path.startswith(f"{endpoint.url.path}/")
    )
    return dialled._replace(path=max(bases, key=len, default=""))


def intercepted_hosts(config: Config) -> list[str]:
    """Patterns of `host` or `host:port`."""
    providers = config.courses[-1].rules.providers
    known = [host for provider in providers if not provider.local for host in provider.hosts]
    origins = (origin(endpoint.url) for endpoint in config.endpoints)
    upstreams = [f"{host}:{port}" for scheme, host, port in origins if scheme == "https"]
    return [*(config.settings.intercept.hosts or known), *upstreams]


def is_listed(patterns: list[str], host: str, port: int) -> bool:
    return matches(patterns, host) or matches(patterns, f"{host}:{port}")
