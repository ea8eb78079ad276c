"""The options that several commands share. Each can also be given as a STREAMWARD_ variable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(path_type=Path)


def option(flag: str, *names: str, **details: Any) -> Callable[[Command], Command]:
    """One that its variable can give too."""
    variable = "STREAMWARD_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **details)


def config_options(command: Command) -> Command:
    """Gives the command `file`, and keywords for `load`."""
    options = [
        option("--upstream", metavar="URL", help="The base URL that the client used before."),
        option("--config", "file", type=_FILE, metavar="FILE", help="Upstreams, routes and settings."),
        option("--rules", type=_FILE, multiple=True, metavar="FILE", help="A rule file, consulted before all others."),
    ]
    return _apply(options, command)


def proxy_options(command: Command) -> Command:
    """Gives the command `log_format`, and more keywords for `load`."""
    options = [
        config_options,
        option("--host", help="The address to listen on, by default 127.0.0.1."),
        option("--port", type=_PORT, metavar="N", help="The port; 0 takes a free one."),
        option(
            "--mode", type=click.Choice(["guard", "observe"]), help="`observe` only counts. A route's own `mode` wins."
        ),
        option("--intercept-port", type=_PORT, metavar="N", help="Also be a forward proxy, on this port."),
        option(
            "--intercept-host",
            "intercept_hosts",
            multiple=True,
            metavar="HOST",
            help="A host to decrypt, in place of the known providers. May be repeated.",
        ),
        option("--capture", type=_FILE, metavar="DIR", help="Keep each incident here, with its prompt and answer."),
        option("--log-format", type=click.Choice(["text", "json"]), default="text", help="The form of log lines."),
    ]
    return _apply(options, command)


def _apply(options: list[Any], command: Command) -> Command:
    for decorate in reversed(options):
        command = decorate(command)
    return command
