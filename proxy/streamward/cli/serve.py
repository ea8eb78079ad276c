"""`streamward serve`."""

import asyncio
import signal
from pathlib import Path

import click
import uvloop

from streamward.config.load import load
from streamward.config.plan import Config
from streamward.net.server import Server, tune_process
from streamward.observe import log


@click.command()
@click.option("--upstream", metavar="URL", help="The base URL that the client used before.")
@click.option(
    "--config", "file", type=click.Path(path_type=Path), metavar="FILE", help="Upstreams, routes and settings."
)
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port; 0 takes a free one.  [default: 8741]")
def serve(upstream: str | None, file: Path | None, host: str | None, port: int | None) -> None:
    """Run the proxy."""
    config = load(file, upstream=upstream, host=host, port=port)
    log.configure()
    uvloop.run(_serve(config))


async def _serve(config: Config) -> None:
    server, stopping = Server(config), asyncio.Event()

    def on_signal() -> None:
        (server.hurry if stopping.is_set() else stopping.set)()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    async with server:
        tune_process()
        click.echo(f"streamward is ready. Use this base URL: {server.base_url}")
        await stopping.wait()
        if count := len(server.observer.open_turns):
            log.logger.info("Waiting for %d open streams. Press Ctrl-C again to end them now.", count)
