"""Listens, and stops without cutting a stream."""

import asyncio
import errno
import gc
import logging
import resource
from contextlib import suppress

from aiohttp import web

from streamward.config.document import ConfigError
from streamward.config.plan import Config
from streamward.net.gateway import Gateway
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory

_LONGEST_HEADER = 1 << 16


class Server:
    """The proxy, as an async context manager. Leaving it drains the open streams."""

    def __init__(self, config: Config) -> None:
        self._config = config
        memory = Memory()
        self.observer = Observer(memory)
        self.gateway = Gateway(config, self.observer, memory)
        self.port = config.port
        # aiohttp's own log would quote malformed requests, keys and all.
        silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
        handler = web.Server(
            self.gateway.handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=silent,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        self._runner = web.ServerRunner(handler, shutdown_timeout=config.settings.limits.drain + 1)
        self._hurry = asyncio.Event()

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._config.host, self._config.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def base_url(self) -> str:
        """What the client uses in place of the first upstream's URL."""
        return self.url + self.gateway.config.endpoints[0].url.path

    async def __aenter__(self) -> "Server":
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self._config.host, self._config.port, backlog=4096).start()
        except OSError as error:
            await self.gateway.upstreams.close()
            raise listen_error(self._config.host, self._config.port, error) from None
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        draining = asyncio.create_task(self._runner.cleanup())
        hurried = asyncio.create_task(self._hurry.wait())
        patience = self.gateway.config.settings.limits.drain
        await asyncio.wait([draining, hurried], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        hurried.cancel()
        for driver in list(self.gateway.drivers):
            driver.stop()
        with suppress(TimeoutError):
            await asyncio.wait_for(draining, 1)
        await self.gateway.upstreams.close()

    def hurry(self) -> None:
        """Wait no longer for open streams. Each ends in an error."""
        self._hurry.set()


def listen_error(host: str, port: int, error: OSError, option: str = "--port") -> ConfigError:
    if error.errno == errno.EADDRINUSE:
        fix = f"the port is already in use. Stop what is using it, or choose another with {option} or in the config."
    elif error.errno == errno.EACCES:
        fix = f"permission was denied. Choose a port above 1023 with {option}."
    else:
        fix = "this machine has no such address. Check --host, or `listen` in the config."
    return ConfigError(f"Cannot listen on {host}:{port}: {fix}")


def tune_process() -> None:
    """For a process that is only the proxy. Call it when start-up is done."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # each open stream takes two descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 20) if most > 0 else 10_240, most))
    # A turn frees its objects by their counts, so the collector need not keep looking at them, nor at the code.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
