"""`streamward run`.

The ports are opened and the command is started first. The proxy then loads in a thread, and the command's earliest
connections wait for it. So nothing here may import the engine at the top.
"""

import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import mkstemp
from threading import Thread
from typing import Any, Literal, TextIO

import click

from streamward.cli.launch import Launch
from streamward.cli.options import option, proxy_options
from streamward.config.load import load
from streamward.config.plan import is_loopback
from streamward.net.intercept.support import obstacle, require_interception

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_NO_TURNS = "streamward saw no LLM turns."
_IF_IT_MADE_SOME = (
    "If the command made some, it may ignore HTTPS_PROXY and HTTP_PROXY, as aiohttp and Node before 22.21 do: "
    "give --upstream URL. For curl to an http:// server, give --intercept."
)


@click.command(context_settings={"allow_interspersed_args": False})
@proxy_options
@option(
    "--intercept/--no-intercept",
    default=None,
    help="Catch LLM traffic as a forward proxy, with a CA made for this run. By default, wherever that can be done.",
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
    intercept: bool | None,
    log_file: TextIO | None,
    log_format: Literal["text", "json"],
    **options: Any,
) -> None:
    """Run COMMAND with its LLM traffic guarded, and exit with its status.

    Each request goes where COMMAND would have sent it. --upstream or a config names a destination only for a COMMAND
    that has none of its own.
    """
    options |= {"host": options["host"] or "127.0.0.1", "port": options["port"] or 0}
    config = load(file, needs_upstream=False, **options)
    if is_loopback(config.host):
        config = replace(config, token=None)  # the command knows nothing of it
    if intercept is None and (options["intercept_port"] is not None or options["intercept_hosts"]):
        intercept = True
    if intercept:
        require_interception()
    why_not = "Interception is turned off." if intercept is False else obstacle()
    with ExitStack() as stack:
        launch = Launch(config, command, None if why_not else options["intercept_port"] or 0, bool(intercept), stack)
        _say(launch.welcome(why_not))
        try:
            child = subprocess.Popen(command, env=os.environ | launch.variables, close_fds=False)
        except OSError as error:
            _say([f"streamward: cannot run {command[0]}: {error.strerror}."])
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
        _pass_signals_to(child)
        proxy = _Proxy(launch, log_format, log_file or _default_log(stack), child)
        proxy.start()
        status = child.wait()
        _say(proxy.finish())
    status = status if status >= 0 else 128 - status
    proxy.join(0.1)
    if proxy.is_alive():  # still importing, which cannot be interrupted
        os._exit(status)
    sys.exit(status)


class _Proxy(Thread):
    """Loads and runs the proxy. If that fails, the command is ended, as its requests would never be answered."""

    def __init__(
        self, launch: Launch, log_format: Literal["text", "json"], log: TextIO, child: subprocess.Popen[bytes]
    ) -> None:
        super().__init__(daemon=True)
        self._launch, self._log_format, self._log, self._child = launch, log_format, log, child
        self._command_ended: Future[None] = Future()
        self._summary: Future[list[str]] = Future()

    def run(self) -> None:
        try:
            import uvloop

            from streamward.observe import log

            log.configure(self._log_format, self._log)
            if self._log is not sys.stderr:
                log.logger.addHandler(_Warnings(logging.WARNING))
            uvloop.run(self._serve())
        except Exception as error:
            if not self._summary.done():
                self._summary.set_exception(error)
                self._child.terminate()

    def finish(self) -> list[str]:
        lines = [_NO_TURNS]
        if not self._summary.cancel():  # else nothing has been served
            self._command_ended.set_result(None)
            lines = self._summary.result()
        if lines == [_NO_TURNS] and self._launch.door:
            lines.append(_IF_IT_MADE_SOME)
        if self._log is not sys.stderr and self._log.seekable() and os.fstat(self._log.fileno()).st_size:
            lines.append(f"Incidents: {self._log.name}")
        return lines

    async def _serve(self) -> None:
        from streamward.cli.sidecar import serve_until
        from streamward.observe import log

        if self._summary.set_running_or_notify_cancel():
            lines = await serve_until(self._launch, self._command_ended)
            log.flush()
            self._summary.set_result(lines)


class _Warnings(logging.Handler):
    """Of the log, what cannot wait for the summary: that LLM traffic passes unguarded. Incidents can."""

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "fields"):
            ending = "\r\n" if sys.stderr.isatty() else "\n"  # a full-screen command has the terminal in raw mode
            click.echo(f"streamward: {record.getMessage()}{ending}", nl=False, err=True)


def _say(lines: list[str]) -> None:
    click.echo("\n  ".join(lines), err=True)


def _default_log(stack: ExitStack) -> TextIO:
    """On a terminal, a log line would be written over a full-screen command. The file is kept if it has any."""
    if not sys.stderr.isatty():
        return sys.stderr
    descriptor, name = mkstemp(prefix="streamward-", suffix=".log")
    os.close(descriptor)
    file = Path(name)
    stack.callback(lambda: file.unlink() if file.exists() and not file.stat().st_size else None)
    return file.open("a")


def _pass_signals_to(child: subprocess.Popen[bytes]) -> None:
    """The command shares this process's terminal and process group, so job control works as it would without it."""

    def pass_on(number: int, _: object) -> None:
        if not (number in _FROM_KEYBOARD and _is_in_foreground()):  # then the command has had its own copy
            child.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, pass_on)


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
