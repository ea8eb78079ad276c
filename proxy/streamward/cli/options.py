"""The options that several commands share. Each can also be given as a STREAMWARD_ variable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(path_type=Path)
_MODE = click.Choice(["guard", "observe"], case_sensitive=False)
_LOG_FORMAT = click.Choice(["text", "json"], case_sensitive=False)

#: The file that `init` writes. It is read only when `--config` names it.
DEFAULT_CONFIG = "streamward.yaml"


def capture_notice(folder: str | None) -> str:
    """The line that tells a user that prompts are being written to disk, or that they no longer are."""
    return f"Captures are on: each incident's prompt and answer is saved in {folder}" if folder else "Captures are off."


def option(flag: str, *names: str, **details: Any) -> Callable[[Command], Command]:
    """Make a click option that a STREAMWARD_ variable of the same name can also give."""
    variable = "STREAMWARD_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **details)


def config_options(command: Command) -> Command:
    """Add the options that name a config. The command gets `file`, and keywords for `load`."""
    options = [
        option("--upstream", metavar="URL", help="The base URL that the client used before."),
        option("--config", "file", type=_FILE, metavar="FILE", help="Upstreams, routes and settings."),
        option("--rules", type=_FILE, multiple=True, metavar="FILE", help="A rule file, consulted before all others."),
    ]
    return _apply(options, command)


def proxy_options(command: Command) -> Command:
    """Add the options of a running proxy. The command also gets `log_format`."""
    options = [
        config_options,
        option("--host", help="The address to listen on, by default 127.0.0.1."),
        option("--port", type=_PORT, metavar="N", help="The port; 0 takes a free one."),
        option("--mode", type=_MODE, help="`observe` only counts. A route's own `mode` wins."),
        option("--intercept-port", type=_PORT, metavar="N", help="Also be a forward proxy, on this port."),
        option(
            "--intercept-host",
            "intercept_hosts",
            multiple=True,
            metavar="HOST",
            help="A host to decrypt, in place of the known providers. May be repeated.",
        ),
        option("--capture", metavar="DIR", help="Keep each incident here, with its prompt and answer; or `off`."),
        option("--log-format", type=_LOG_FORMAT, default="text", help="The form of log lines."),
    ]
    return _apply(options, command)


def _apply(options: list[Any], command: Command) -> Command:
    for decorate in reversed(options):
        command = decorate(command)
    return command
