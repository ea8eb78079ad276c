"""The `serve` command, which runs the proxy and handles its signals."""

import asyncio
import shlex
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal

import click
import uvloop

from streamward.cli.options import DEFAULT_CONFIG, capture_notice, proxy_options
from streamward.config.document import ConfigError
from streamward.config.load import load
from streamward.config.plan import Config
from streamward.net.intercept.interceptor import Interception, intercepting
from streamward.net.intercept.support import require_interception
from streamward.net.intercept.trust import client_variables
from streamward.net.local import state_folder
from streamward.net.server import Server, tune_process
from streamward.observe import log


@click.command()
@proxy_options
def serve(file: Path | None, log_format: Literal["text", "json"], **options: Any) -> None:
    """Run the proxy, by default on port 8741.

    SIGHUP reloads the config and the rules. SIGTERM or Ctrl-C lets open streams end, then exits.
    """
    if file is None and Path(DEFAULT_CONFIG).is_file():
        click.echo(f"{DEFAULT_CONFIG} is in this folder, and is not used. Add --config {DEFAULT_CONFIG}.", err=True)
    config = load(file, **options)
    if config.settings.intercept.port is not None:
        require_interception()
    log.configure(log_format)
    try:
        uvloop.run(_serve(config, options))
    finally:
        log.flush()


async def _serve(config: Config, options: dict[str, Any]) -> None:
    server, stopping, loop = Server(config), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, lambda: server.hurry() if stopping.is_set() else stopping.set())
    loop.add_signal_handler(signal.SIGTERM, stopping.set)  # a supervisor may send it twice, and mean no hurry
    loop.add_signal_handler(signal.SIGHUP, _reload, server, config, options)
    async with AsyncExitStack() as stack:
        interception = None
        if (port := config.settings.intercept.port) is None:
            await stack.enter_async_context(server)
        else:
            interception = await stack.enter_async_context(intercepting(server, port, _ca_dir(config)))
        tune_process()
        click.echo(_welcome(server, interception))
        await stopping.wait()
        if count := len(server.observer.open_turns):
            log.logger.info("Waiting for %d open streams. Press Ctrl-C to end them now.", count)


def _reload(server: Server, first: Config, options: dict[str, Any]) -> None:
    # The socket stays as it is, so it is the address in use that decides whether a token is needed.
    options, captures = options | {"host": first.host}, server.gateway.config.settings.capture
    try:
        config = load(first.file, **options)
        server.gateway.reload(config)
    except ConfigError as error:
        server.observer.reloaded(False)
        log.logger.error("Reload failed, and the old config stays in force. %s", error)
        return
    server.observer.reloaded(True)
    log.logger.info("Reloaded the config and the rules.")
    if config.settings.capture != captures:
        log.logger.warning("%s", capture_notice(config.settings.capture))
    if _fixed_at_start(config) != _fixed_at_start(first):
        log.logger.warning("A change to `listen`, `intercept.port` or `intercept.ca_dir` takes a restart.")


def _fixed_at_start(config: Config) -> tuple[object, ...]:
    return config.settings.listen, config.settings.intercept.port, config.settings.intercept.ca_dir


def _ca_dir(config: Config) -> Path:
    return Path(config.settings.intercept.ca_dir or state_folder())


def _welcome(server: Server, interception: Interception | None) -> str:
    """The lines that tell a user how to reach the proxy."""
    config = server.gateway.config
    lines = ["streamward is ready." + (f" Use this base URL: {server.base_url}" if config.endpoints else "")]
    if len(config.pools) > 1:
        lines.append("A client of one upstream uses that upstream's own:")
        lines += [f"  {name}: {url}" for name, url in server.base_urls.items()]
    if interception:
        proxy = interception.proxy_url.replace("//", "//streamward:TOKEN@") if config.token else interception.proxy_url
        variables = client_variables(proxy, interception.bundle)
        lines.append("To intercept a client, set these in its shell only:")
        lines += [f"  export {name}={shlex.quote(value)}" for name, value in variables.items()]
    if config.settings.capture:
        lines.append(capture_notice(config.settings.capture))
    return "\n".join([*lines, f"Status: {server.url}/streamward/"])
