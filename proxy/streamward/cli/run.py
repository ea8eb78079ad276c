"""`streamward run`.

The ports are opened and the command is started first. The proxy then loads in a process of its own, and the command's
earliest connections wait for it. So nothing here may import the HTTP libraries.
"""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import mkstemp
from typing import Any, Literal, NoReturn, TextIO

import click

from streamward.cli.command_process import CommandProcess, exit_as
from streamward.cli.guard_plan import Choices, GuardPlan
from streamward.cli.launch import Launch, without_daemon
from streamward.cli.options import capture_notice, option, proxy_options
from streamward.cli.sidecar import Sidecar
from streamward.config.binding import origin
from streamward.config.document import ConfigError
from streamward.config.load import load
from streamward.config.plan import is_loopback
from streamward.net.intercept.support import obstacle, require_interception
from streamward.observe.text import NO_TURNS


def _host_patterns(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    """Reads hosts as users type them: bare, with a port, as a URL, or several with commas between."""
    hosts = []
    for written in filter(None, (part.strip() for value in values for part in value.split(","))):
        host = re.sub(r"^https?://|/.*", "", written.lower())
        if not re.fullmatch(r"[\w*?.-]+(:(\d{1,5}|\*))?|\[[\da-f:]+](:\d{1,5})?|::1", host):
            raise click.BadParameter(
                f"`{written}` is not a host. Write it like llm.example, *.example or localhost:8080."
            )
        hosts.append(re.sub(r"[\[\]]", "", host))
    return hosts


@click.command(context_settings={"allow_interspersed_args": False})
@proxy_options
@option(
    "--guard-host",
    "guard_hosts",
    multiple=True,
    metavar="HOST",
    callback=_host_patterns,
    help="Also guard this host, or HOST:PORT. May be repeated.",
)
@option(
    "--exclude-host",
    "exclude_hosts",
    multiple=True,
    metavar="HOST",
    callback=_host_patterns,
    help="Leave this host, or HOST:PORT, alone. May be repeated.",
)
@option("--wide", is_flag=True, help="For a known agent, also guard the programs that it runs, and other providers.")
@option(
    "--intercept/--no-intercept",
    default=None,
    help="Catch LLM traffic as a forward proxy. By default, wherever that can be done.",
)
@option(
    "--log-file",
    type=click.File("a", lazy=False),
    help="Log each incident here. By default that is standard error, or a temporary file if that is a terminal.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    command: tuple[str, ...],
    file: Path | None,
    guard_hosts: list[str],
    exclude_hosts: list[str],
    wide: bool,
    intercept: bool | None,
    log_file: TextIO | None,
    log_format: Literal["text", "json"],
    **options: Any,
) -> None:
    """Run COMMAND with its LLM traffic guarded, and exit with its status.

    Of a known agent, only its own requests to its own providers are guarded. Each request goes where COMMAND would
    have sent it. --upstream or a config names a destination only for a COMMAND that has none of its own.
    """
    _fill_closed_streams()
    options |= {"host": options["host"] or "127.0.0.1", "port": options["port"] or 0}
    config = load(file, needs_upstream=False, **options)
    if is_loopback(config.host):
        config = replace(config, token=None)  # the command knows nothing of it
    if intercept is None and (options["intercept_port"] is not None or options["intercept_hosts"]):
        intercept = True
    if intercept or (guard_hosts and intercept is None):
        require_interception()
    why_not = "Interception is turned off." if intercept is False else obstacle()
    choices = Choices(guard_hosts, exclude_hosts, wide, bool(intercept), why_not)
    plan = GuardPlan(config, command, os.environ, _working_folder(), choices)
    if plan.left_out:
        _run_unguarded(plan, command)
    launch = Launch(plan, options["intercept_port"] or 0)
    captures = [capture_notice(config.settings.capture)] if config.settings.capture else []
    _say([*plan.in_words(), *captures, f"Status: {launch.status_url}"])
    child = _start(without_daemon(plan, command), launch.variables)
    with ExitStack() as stack:
        log = log_file or _default_log(stack)
        sidecar = Sidecar(launch, child.pid, log, log_format)
        status = child.wait()
        lines, stays = sidecar.finish()
        if lines[0].startswith(NO_TURNS) and not (stays or plan.obstacle):
            lines.append(_advice_for_no_turns(plan))
        if log is not sys.stderr and log.seekable() and os.fstat(log.fileno()).st_size:
            lines.append(f"Incidents: {log.name}")
        _say(lines)
    exit_as(status)


def _run_unguarded(plan: GuardPlan, command: Sequence[str]) -> NoReturn:
    """Runs the command with no proxy, unless it would then miss the upstream that the user named for it."""
    redirected = plan.redirection.variables
    if named := next(
        (to.url for name, (to, _) in redirected.items() if not (to.is_default or os.environ.get(name))), None
    ):
        raise ConfigError(f"The command cannot be led to {origin(named)[1]}, so it was not started: {plan.left_out}")
    _say(plan.in_words())
    exit_as(_start(command, {}).wait())


def _start(command: Sequence[str], variables: dict[str, str]) -> CommandProcess:
    """Starts the command, or exits as a shell would if it cannot be started."""
    try:
        return CommandProcess(command, variables)
    except OSError as error:
        _say([f"streamward: cannot run {command[0]}: {error.strerror}."])
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _fill_closed_streams() -> None:
    """Opens /dev/null for each closed standard stream, or a port would take its number. The command inherits none."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(2, "w")


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # it has been deleted
        return Path("/", os.environ.get("PWD", ""))


def _advice_for_no_turns(plan: GuardPlan) -> str:
    if plan.agent and plan.is_narrow:
        return f"If {plan.agent.name} did call a model, that was at another address: give --guard-host HOST:PORT."
    return (
        "If the command made some, it may ignore HTTPS_PROXY and HTTP_PROXY, as Java, aiohttp and Node before 22.21 "
        "do. If it reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL, give --upstream URL; if not, point it at "
        "`streamward serve`. For curl to an http:// server, give --intercept."
    )


def _say(lines: list[str]) -> None:
    """Writes to standard error. If that is full or has lost its reader, the command's fate must not change."""
    with suppress(OSError):
        os.write(2, os.fsencode("\n  ".join(lines) + "\n"))


def _default_log(stack: ExitStack) -> TextIO:
    """Returns standard error, or a file if lines would spoil a terminal's screen. An empty file is removed."""
    if not sys.stderr.isatty():
        return sys.stderr
    descriptor, name = mkstemp(prefix="streamward-", suffix=".log")
    os.close(descriptor)
    file = Path(name)
    stack.callback(lambda: file.unlink() if file.exists() and not file.stat().st_size else None)
    return file.open("a")
