"""Listens, and stops without cutting a stream."""

import asyncio
import gc
import math
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from urllib.parse import SplitResult, quote

from aiohttp import web

from streamward.config.plan import Config
from streamward.net.aiohttp_compat import Handler, HttpServer, verify
from streamward.net.destinations import PREFIX
from streamward.net.gateway import Gateway
from streamward.net.local import BACKLOG, listen_error, local_url
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory

_DRAIN_POLL = 0.02
# For the error event of a stream that is ended early.
LAST_WORDS = 0.5


class Server:
    """The proxy, as an async context manager. Leaving it drains the open streams."""

    def __init__(self, config: Config, home: SplitResult | None = None, sock: socket.socket | None = None) -> None:
        """`home` is where the main port's clients are sent, if not to the config's first upstream.

        `sock` is the main port, if it is bound already.
        """
        verify()
        memory = Memory()
        self.observer = Observer(memory, config.settings.limits)
        self.gateway = Gateway(config, self.observer, memory)
        self.host, self.port = config.host, config.port
        self._home, self._sock = home, sock
        self._runners: list[web.ServerRunner] = []
        self._drain_ends = math.inf

    @property
    def url(self) -> str:
        return local_url(self.host, self.port)

    @property
    def base_url(self) -> str:
        """What the client uses in place of the first upstream's URL."""
        return self.url + (self._home or self.gateway.config.endpoints[0].url).path

    @property
    def base_urls(self) -> dict[str, str]:
        """For each upstream, the base URL that reaches it, and takes a client's key to no other vendor."""
        pools = self.gateway.config.pools
        return {
            name: f"{self.url}{PREFIX}{quote(name, safe='')}{first.url.path}" for name, (first, *_) in pools.items()
        }

    async def __aenter__(self) -> "Server":
        handler = partial(self.gateway.handle, home=self._home) if self._home else self.gateway.handle
        try:
            self.port = await self.listen(handler, self.host, self.port, self._sock)
        except OSError as error:
            await self.gateway.close()
            raise listen_error(self.gateway.config, self.host, self.port, error, "--port", "listen") from None
        return self

    async def listen(
        self, handler: Handler, host: str = "127.0.0.1", port: int = 0, sock: socket.socket | None = None
    ) -> int:
        """Opens a port, to be drained with the others, and returns its number."""
        runner = web.ServerRunner(HttpServer(handler), shutdown_timeout=LAST_WORDS)
        await runner.setup()
        if sock:
            await web.SockSite(runner, sock, backlog=BACKLOG).start()
        else:
            await web.TCPSite(runner, host, port, backlog=BACKLOG).start()
        self._runners.append(runner)
        return int(runner.addresses[0][1])

    async def __aexit__(self, *_: object) -> None:
        # The ports stay open for /readyz, /metrics and the page. aiohttp's own shutdown stops reading, which would cut
        # an upload or a WebSocket, so it comes last.
        gateway, limits = self.gateway, self.gateway.config.settings.limits
        self._drain_ends = min(self._drain_ends, monotonic() + limits.drain)
        gateway.readiness.withdraw(min(limits.drain_notice, limits.drain / 2))
        await self.wait_while(lambda: gateway.is_busy or gateway.readiness.is_owed_time or self._has_unsent_bytes())
        self.gateway.turns.stop()
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))
        await self.gateway.close()
        await asyncio.to_thread(self.observer.close)

    async def wait_while(self, busy: Callable[[], bool]) -> None:
        """Waits until `busy` is false, but no longer than the drain may last."""
        while monotonic() < self._drain_ends:
            await asyncio.sleep(_DRAIN_POLL)  # first, since a request may have been accepted but not yet read
            if not busy():
                return

    def hurry(self) -> None:
        """Wait no longer for open streams. Each ends in an error."""
        self._drain_ends = -math.inf

    def _has_unsent_bytes(self) -> bool:
        connections = (each for runner in self._runners if runner.server for each in runner.server.connections)
        return any(each.transport and each.transport.get_write_buffer_size() for each in connections)


def tune_process() -> None:
    """Raises the limit on descriptors and quiets the garbage collector, in a process that is only the proxy."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # each open stream takes two descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 20) if most > 0 else 10_240, most))
    # A turn frees its objects by their counts, so the collector need not keep looking at them, nor at the code.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
