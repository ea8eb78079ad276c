"""Which addresses a forward proxy guards. `run` needs this before its command starts, so it is quick to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult

from streamward.config.binding import intercepted_hosts, is_listed, origin
from streamward.config.plan import Config

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, slots=True)
class Coverage:
    """What `run` adds to the config's hosts, and takes away. Each entry is a pattern of `host` or `host:port`."""

    #: Addresses that the command's settings, its rules or an option name as a model's API.
    named: Sequence[str] = ()
    excluded: Sequence[str] = ()
    #: Only the named addresses are guarded, and not the config's or any that a request or a reply gives away.
    is_narrow: bool = False

    def excludes(self, url: SplitResult) -> bool:
        """Whether the user asked for this address to be left alone."""
        return _fits_by_any_name(self.excluded, url)

    def names(self, config: Config, url: SplitResult) -> bool:
        """Whether this address is known to be a model's API, before any request has gone to it."""
        scheme, host, port = origin(url)
        if self.excludes(url):
            return False
        if scheme == "https":
            return is_listed(self.https_hosts(config), host, port)
        if _fits_by_any_name(self.named, url):
            return True
        local = [pattern for rule in config.routes[-1].rules.providers if rule.local for pattern in rule.hosts]
        upstreams = (origin(endpoint.url) for endpoint in config.endpoints)
        return not self.is_narrow and (origin(url) in upstreams or _fits_by_any_name(local, url))

    def https_hosts(self, config: Config) -> list[str]:
        """Returns the patterns of the hosts to decrypt."""
        return [*self.named, *(() if self.is_narrow else intercepted_hosts(config))]


def address_of(url: SplitResult) -> str:
    """Returns a URL's `host:port`, which as a pattern fits that address alone."""
    _, host, port = origin(url)
    return f"{host}:{port}"


def _fits_by_any_name(patterns: Sequence[str], url: SplitResult) -> bool:
    _, host, port = origin(url)
    return any(is_listed(list(patterns), name, port) for name in (LOOPBACK_NAMES if host in LOOPBACK_NAMES else [host]))
