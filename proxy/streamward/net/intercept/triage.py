"""Decides what the forward proxy hands to the gateway, and notes model traffic that passes unguarded."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import SplitResult

from streamward.config.plan import Config
from streamward.net.intercept.coverage import Coverage
from streamward.net.intercept.request_head import NO_HOST, RequestHead
from streamward.net.unguarded import unguarded_api
from streamward.observe import log
from streamward.table import Table
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialects import dialect_at

# The gateway keeps a pool for each, up to a limit. A test suite may start any number of mock servers.
_MOST_PLAIN_SERVERS = 64
_MOST_HOSTS_COUNTED = 1000
# Seen from outside TLS, a streamed reply is a long run of small pieces, and a download is one of full packets.
_SMALL_PIECE, _PIECES_OF_A_STREAM = 1000, 12
_HOSTS_NAMED = 5


class ClientKind(NamedTuple):
    """What a TLS handshake shows of the client's library."""

    cipher_suites: tuple[int, ...]
    #: It greets as Python's urllib3 does, which under `requests` trusts no CA that SSL_CERT_FILE names.
    is_urllib3: bool


class TunnelWatch(NamedTuple):
    """The functions to call with each piece that a tunnel carries."""

    sent: Callable[[bytes], None]
    received: Callable[[bytes], None]


class Triage:
    """The decisions of one forward proxy. Each warning is logged once."""

    def __init__(
        self,
        config: Callable[[], Config],
        coverage: Coverage | None = None,
        is_covered_port: Callable[[int], bool] | None = None,
        requests_trusts_ca: bool = True,
    ) -> None:
        """`run` gives a `coverage`, and for a known agent a test of whether a client's port is the agent's own."""
        self._config, self._coverage = config, coverage or Coverage()
        self._is_covered_port, self._requests_trusts_ca = is_covered_port, requests_trusts_ca
        self._is_for_run = coverage is not None
        #: By host and kind of client, so that a tool which refuses the CA does not cost the agent its guards.
        self._trusts: Table[tuple[str, ClientKind], bool] = Table(MEGABYTE)
        #: Addresses and paths that nothing names, but whose replies have shown a model's API.
        self._proven: Table[tuple[SplitResult, str], bool] = Table(MEGABYTE)
        self._warned: Table[str, bool] = Table(MEGABYTE)
        self._plain_servers: set[SplitResult] = set()
        #: Bytes sent to each host that is not decrypted.
        self._sent: Counter[str] = Counter()

    async def covers_client(self, port: int) -> bool:
        """Whether the connection from this port may be guarded at all."""
        return self._is_covered_port is None or await asyncio.to_thread(self._is_covered_port, port)

    def is_named(self, url: SplitResult) -> bool:
        """Whether this address is known to be a model's API."""
        return url.hostname != NO_HOST and self._coverage.names(self._config(), url)

    # HTTPS

    def decrypts(self, url: SplitResult, kind: ClientKind) -> bool:
        """Whether to decrypt this client's traffic to a named host. One that would refuse the CA is left alone."""
        if kind.is_urllib3 and not self._requests_trusts_ca:
            fix = 'To guard it, set REQUESTS_CA_BUNDLE="$(python -m certifi)" before `streamward run`.'
            self._warn(url, f"Python's requests or urllib3 called {url.netloc}, unguarded. {fix}")
            return False
        return self._trusts.get((url.netloc, kind)) is not False

    def accepted(self, url: SplitResult, kind: ClientKind) -> None:
        """Notes that a client has sent a request under the proxy's certificate."""
        if self._trusts.get((url.netloc, kind)) is None:
            self._trusts.put((url.netloc, kind), True)

    def refused(self, url: SplitResult, kind: ClientKind, outright: bool) -> None:
        """Notes a failed handshake. A client that just hangs up may be done, so that counts only before a success."""
        if outright or self._trusts.get((url.netloc, kind)) is None:
            self._trusts.put((url.netloc, kind), False)
            fix = "Have it trust the bundle that SSL_CERT_FILE names."
            self._warn(url, f"A client refused streamward's CA for {url.netloc}, and is now tunnelled unguarded. {fix}")

    def watch_tunnel(self, url: SplitResult) -> TunnelWatch | None:
        """Counts what a tunnel to an unnamed host carries, and warns if its replies look like a model's stream."""
        if self._coverage.excludes(url) or (url.netloc not in self._sent and len(self._sent) >= _MOST_HOSTS_COUNTED):
            return None
        in_a_row = 0

        def sent(data: bytes) -> None:
            nonlocal in_a_row
            in_a_row = 0
            self._sent[url.netloc] += len(data)

        def received(data: bytes) -> None:
            nonlocal in_a_row
            in_a_row = 0 if len(data) > _SMALL_PIECE else in_a_row + 1
            if in_a_row == _PIECES_OF_A_STREAM:
                what = f"{url.netloc} sent what looks like an LLM stream, unguarded, as that host is not decrypted."
                self._warn(url, f"{what} To guard it, give {self._way_to_name(url.netloc)}.")

        return TunnelWatch(sent, received)

    def tunnels_in_words(self) -> list[str]:
        """Names the tunnelled hosts that were sent the most, since a short turn looks like any other request."""
        hosts = [host for host, _ in self._sent.most_common(_HOSTS_NAMED) if not self._warned.get(host)]
        option = self._way_to_name(hosts[0] if len(hosts) == 1 else "HOST")
        return [f"Tunnelled unread: {', '.join(hosts)}. If one is an LLM provider, give {option}."] if hosts else []

    # Plain HTTP

    def may_be_turn(self, head: RequestHead, url: SplitResult) -> bool:
        """Whether a request has the method, path and size of a turn. Most have not, so this is quick."""
        if head.method == "POST":
            limit = self._config().settings.limits.request_mb * MEGABYTE
            fits = bool(dialect_at(head.path) or unguarded_api(head.path)) and head.length <= limit
        elif head.headers.get(b"upgrade", b"").lower() == b"websocket":
            fits = (dialect := dialect_at(head.path)) is not None and dialect.has_websocket
        else:
            return False
        return fits and url.scheme == "http" and url.hostname != NO_HOST and not self._coverage.excludes(url)

    def is_turn(self, head: RequestHead, url: SplitResult) -> bool:
        """Whether such a request is proved to be for a model. An application may have a /messages of its own."""
        dialect = dialect_at(head.path)
        is_evident = bool((dialect and dialect.is_path_distinctive) or self._proven.get((url, head.path)))
        if not (self.is_named(url) or (is_evident and not self._coverage.is_narrow)):
            return False
        if len(self._plain_servers) < _MOST_PLAIN_SERVERS:
            self._plain_servers.add(url)
        return url in self._plain_servers

    def watch_reply(self, head: RequestHead, url: SplitResult) -> Callable[[bytes], None] | None:
        """Returns a function that learns from the reply to an unguarded request whether a model's API sent it."""
        if not (dialect := dialect_at(path := head.path)):
            return None

        def received(data: bytes) -> None:
            if not self._proven.get((url, path)) and dialect.is_own_reply(data):
                self._proven.put((url, path), True, size=len(path))
                which = "Turns" if self._coverage.is_narrow else "The first turn"
                what = f"{which} to {url.geturl()} passed unguarded, as nothing names that address."
                self._warn(url, f"{what} To guard every one, give {self._way_to_name(url.netloc, is_plain=True)}.")

        return received

    def _way_to_name(self, host: str, is_plain: bool = False) -> str:
        if self._is_for_run:
            return f"--guard-host {host}"
        return "it as an upstream" if is_plain else f"--intercept-host {host} beside the hosts that you guard now"

    def _warn(self, url: SplitResult, warning: str) -> None:
        if not self._warned.get(url.netloc):
            self._warned.put(url.netloc, True)
            log.logger.warning("%s", warning)
