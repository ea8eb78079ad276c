"""The `demo` command, which shows faults being mended against scripted providers."""

import asyncio
import os
import signal
import sys

import click
import uvloop

from streamward.config.document import ConfigError
from streamward.config.plan import is_loopback
from streamward.observe import log


@click.command()
@click.option("--serve", is_flag=True, help="Keep mixed traffic running, for the status page and the dashboard.")
@click.option("--host", help="With --serve, the address to listen on.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="With --serve, the port; 0 takes a free one.  [default: 8741]"
)
def demo(serve: bool, host: str | None, port: int | None) -> None:
    """See faults mended. It needs no key and no network."""
    if not serve and (host is not None or port is not None):
        raise click.UsageError("--host and --port go with --serve.")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]  # every provider here is on this machine
    if serve:
        log.configure()
        uvloop.run(_serve(host or "127.0.0.1", 8741 if port is None else port))
        log.flush()
    elif not uvloop.run(_show()):
        sys.exit(1)


async def _show() -> bool:
    from rich.console import Console

    from streamward.demo.scenes import SCENES
    from streamward.demo.show import show

    return await show(SCENES, Console(highlight=False))


async def _serve(host: str, port: int) -> None:
    from streamward.demo.stage import staged
    from streamward.demo.traffic import keep_busy

    if not (is_loopback(host) or os.environ.get("STREAMWARD_TOKEN", "").strip()):
        raise ConfigError(f"{host} can be reached from other machines, so it needs a token. Set STREAMWARD_TOKEN.")
    async with staged(host, port, os.environ) as stage:
        traffic = asyncio.create_task(keep_busy(stage))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, traffic.cancel)
        url = stage.server.url
        click.echo(
            f"Demo traffic is running. Ctrl-C ends it.\n  Status page  {url}/streamward/\n  Metrics      {url}/metrics"
        )
        await asyncio.wait([traffic])
        if not traffic.cancelled():
            traffic.result()
    click.echo(stage.server.observer.summary())
