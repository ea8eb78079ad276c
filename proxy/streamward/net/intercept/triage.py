"""What the forward proxy hands to the engine, what it leaves alone, and which of that may have been LLM traffic."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from urllib.parse import SplitResult

from streamward.config.binding import intercepted_hosts, is_listed, origin
from streamward.config.plan import Config
from streamward.observe import log
from streamward.wire.dialects import dialect_at
from streamward.wire.jsonio import loads

# Nothing in a name may make a URL of it mean another host than the one that was matched.
_HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:]+")
_NO_HOST = "malformed.invalid"
_MOST_REMEMBERED = 1000
# The engine keeps a pool for each, up to a limit. A test suite may start any number of mock servers.
_MOST_PLAIN_SERVERS = 64
# Seen from outside TLS, a streamed reply is a long run of small pieces, and a download is one of full packets.
_SMALL_PIECE, _PIECES_OF_A_STREAM = 1000, 12
_HOSTS_NAMED = 5


class Triage:
    """One for each forward proxy. It logs, once for each host, LLM traffic that passes unguarded."""

    def __init__(self, config: Callable[[], Config], more_hosts: Sequence[str] = ()) -> None:
        self._config, self._more_hosts = config, more_hosts
        #: By host and kind of client, so that a tool which refuses the CA does not cost the agent its guards.
        self._trusts: dict[tuple[str, Hashable], bool] = {}
        self._plain_servers: set[SplitResult] = set()
        #: Bytes sent to each host that is not listed.
        self._sent: Counter[str] = Counter()
        self._warnings: dict[str, str] = {}

    def is_listed(self, url: SplitResult) -> bool:
        _, host, port = origin(url)
        return host != _NO_HOST and is_listed([*intercepted_hosts(self._config()), *self._more_hosts], host, port)

    def decrypts(self, url: SplitResult, client: Hashable) -> bool:
        """For a listed host."""
        return self._trusts.get((url.netloc, client), True)

    def accepted(self, url: SplitResult, client: Hashable) -> None:
        if len(self._trusts) < _MOST_REMEMBERED:
            self._trusts.setdefault((url.netloc, client), True)

    def refused(self, url: SplitResult, client: Hashable, outright: bool) -> None:
        """A client that just hangs up may have had no more use for the connection. So that counts only at first."""
        key = url.netloc, client
        if (outright or key not in self._trusts) and len(self._trusts) < _MOST_REMEMBERED:
            self._trusts[key] = False
            fix = "Have it trust the bundle that SSL_CERT_FILE names."
            self._say(url, f"A client refused streamward's CA for {url.netloc}, and is now tunnelled unguarded. {fix}")

    def is_turn(self, url: SplitResult, path: str, body: Callable[[], bytes]) -> bool:
        """For plain HTTP, which may be for any server: a dev server has its own /messages and /responses."""
        try:
            is_distinctive = (dialect := dialect_at(path)) is not None and dialect.is_path_distinctive
            fits = is_distinctive or (isinstance(data := loads(body()), dict) and "model" in data)
        except ValueError:
            return False
        return fits and self._has_room_for(url)

    def is_turns_socket(self, url: SplitResult, path: str) -> bool:
        return (dialect := dialect_at(path)) is not None and dialect.has_websocket and self._has_room_for(url)

    def watch(self, url: SplitResult) -> Callable[[bool, int], None]:
        """For one tunnel. The result is told of each piece: whether the client sent it, and its size."""
        is_counted = not self.is_listed(url) and (url.netloc in self._sent or len(self._sent) < _MOST_REMEMBERED)
        in_a_row = 0

        def carried(from_client: bool, size: int) -> None:
            nonlocal in_a_row
            in_a_row = 0 if from_client or size > _SMALL_PIECE else in_a_row + 1
            if is_counted and from_client:
                self._sent[url.netloc] += size
            elif is_counted and in_a_row == _PIECES_OF_A_STREAM:
                what = f"{url.netloc} sent what looks like an LLM stream, unguarded, as that host is not decrypted."
                self._say(url, f"{what} To guard it, give {self._options_for(url.netloc)}.")

        return carried

    def summary(self) -> list[str]:
        """A short turn looks like any other request, so the tunnels that were sent the most are named too."""
        lines = list(self._warnings.values())
        others = [host for host, _ in self._sent.most_common(_HOSTS_NAMED) if host not in self._warnings]
        if others:
            advice = f"If one is an LLM provider, give {self._options_for('HOST' if others[1:] else others[0])}."
            lines.append(f"Tunnelled unread: {', '.join(others)}. {advice}")
        return lines

    def _options_for(self, host: str) -> str:
        """The option replaces the list, so it must also name the hosts that are in use now."""
        hosts = dict.fromkeys([host, *(used for used, _ in self._trusts)])
        return " ".join(f"--intercept-host {each}" for each in hosts)

    def _has_room_for(self, url: SplitResult) -> bool:
        if len(self._plain_servers) < _MOST_PLAIN_SERVERS and url.hostname != _NO_HOST:
            self._plain_servers.add(url)
        return url in self._plain_servers

    def _say(self, url: SplitResult, warning: str) -> None:
        if url.netloc not in self._warnings:
            self._warnings[url.netloc] = warning
            log.logger.warning("%s", warning)


def url_of(scheme: str, host: str, port: int) -> SplitResult:
    host = host.lower() if _HOST.fullmatch(host.lower()) else _NO_HOST
    host = f"[{host}]" if ":" in host else host
    return SplitResult(scheme, host if port == (443 if scheme == "https" else 80) else f"{host}:{port}", "", "", "")
