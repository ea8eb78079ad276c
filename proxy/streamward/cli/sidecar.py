"""The proxy of `streamward run`, as a process of its own.

It has its own session, so the terminal's signals do not reach it and it survives `run`. It stays for as long as any
process has variables that lead to it, and then ends by itself.
"""

import json
import logging
import os
import signal
import socket
import stat
import time
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING, Literal, NoReturn, TextIO

from streamward.cli.command_process import PASSED_ON
from streamward.cli.launch import Launch
from streamward.config.document import ConfigError
from streamward.observe.text import NO_TURNS, printable

if TYPE_CHECKING:
    from psutil import Process

    from streamward.cli.process_tree import ProcessTree

# An agent's helpers are often still exiting when it has.
_TIME_TO_EXIT, _CHECK_SOON, _CHECK_LATER = 0.5, 0.05, 1.0
_NAMES_SHOWN = 3


class Sidecar:
    """Starts the proxy's process, and is what `run` holds of it."""

    def __init__(self, launch: Launch, command_pid: int, log: TextIO, log_format: Literal["text", "json"]) -> None:
        self._channel, theirs = socket.socketpair()
        run_pid = os.getpid()
        if os.fork() == 0:
            try:
                self._channel.close()
                _Proxy(launch, run_pid, command_pid, log, log_format).live(theirs)
            finally:
                os._exit(1)
        for sock in (theirs, *launch.sockets):
            sock.close()

    def finish(self) -> tuple[list[str], bool]:
        """Says that the command has ended. Returns the last lines, and whether the proxy stays for other processes."""
        with suppress(OSError, ValueError), self._channel, self._channel.makefile("rb") as answers:
            self._channel.sendall(b"\n")
            answer = json.loads(answers.readline())
            if "error" in answer:
                raise ConfigError(answer["error"])
            return answer["lines"], answer["stays"]
        return ["streamward's proxy was ended while the command ran."], False


class _Proxy(logging.Handler):
    """The proxy's process. One thread serves, and the main one waits for `run`. It hears the log's warnings."""

    def __init__(
        self, launch: Launch, run_pid: int, command_pid: int, log: TextIO, log_format: Literal["text", "json"]
    ) -> None:
        super().__init__(logging.WARNING)
        os.setsid()
        for number in PASSED_ON:  # a supervisor may signal every process, and the command then needs time to finish
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
        self._launch, self._run_pid, self._command_pid, self._log_format = launch, run_pid, command_pid, log_format
        #: The log is on standard error, where the user sees its warnings.
        self._is_log_shown = log.fileno() == 2
        self._log = os.fdopen(os.dup(log.fileno()), "a")
        self._is_on_terminal = os.isatty(2)
        self._warnings: list[str] = []
        self._must_stay: Future[bool] = Future()
        self._summary: Future[list[str]] = Future()
        self._has_begun = False

    def live(self, channel: socket.socket) -> NoReturn:
        """Serves, answers `run` when the command has ended, and exits when no process needs the proxy."""
        self._close_inherited()
        from streamward.cli.process_tree import ProcessTree

        tree = ProcessTree(self._run_pid, self._command_pid, self._launch.address_pattern, self._launch.plan.agent)
        Thread(target=self._serve, args=[tree], daemon=True).start()
        with suppress(OSError):
            channel.recv(1)
        users = _users_after(tree, tree.users(), _TIME_TO_EXIT, _CHECK_SOON)
        self._must_stay.set_result(bool(users))
        answer = self._answer(users)
        with suppress(OSError), channel:
            channel.sendall(json.dumps(answer).encode() + b"\n")
        if "error" not in answer:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for descriptor in (2, self._log.fileno()):  # whoever reads a pipe from `run` waits for its end
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    _silence(descriptor)
            _users_after(tree, users, float("inf"), _CHECK_LATER)
        os._exit(0)

    def emit(self, record: logging.LogRecord) -> None:
        """Takes a warning that is no incident. On a terminal it waits, since the command may have the screen."""
        if hasattr(record, "fields") or self._must_stay.done():
            return
        if self._is_on_terminal or self._is_log_shown:
            self._warnings.append(record.getMessage())
        else:
            with suppress(OSError):  # its reader may have gone
                os.write(2, f"streamward: {record.getMessage()}\n".encode())

    def _serve(self, tree: "ProcessTree") -> None:
        """Loads and runs the proxy. If that fails the command is ended, as its requests would never be answered."""
        try:
            import uvloop

            from streamward.cli.sidecar_server import serve_command
            from streamward.observe import log

            def report(lines: list[str]) -> None:
                log.flush()
                self._summary.set_result(lines)

            log.configure(self._log_format, self._log)
            log.logger.addHandler(self)
            if self._launch.forward_ports and any(map(os.environ.get, self._launch.agents_own_ca_variables)):
                os.environ["NODE_EXTRA_CA_CERTS"] = str(self._launch.bundle)  # the proxy must trust those roots too
            self._has_begun = True
            uvloop.run(serve_command(self._launch, tree.is_agents_port, self._must_stay, report))
        except Exception as error:
            if not self._summary.done():
                self._summary.set_exception(error)
            if not self._must_stay.done():
                with suppress(ProcessLookupError):
                    os.kill(self._command_pid, signal.SIGTERM)

    def _answer(self, users: "list[Process]") -> dict[str, object]:
        try:
            lines = self._summary.result() if self._has_begun or self._summary.done() else []
        except Exception as error:
            return {"error": str(error) if isinstance(error, ConfigError) else f"The proxy failed: {error!r}"}
        lines = [*(lines or [NO_TURNS]), *dict.fromkeys(self._warnings)]
        if users:
            until = f"Still running: {_named(users)}. The proxy (pid {os.getpid()}) stays for them"
            lines.append(f"{until}, and ends when they have.")
        return {"lines": lines, "stays": bool(users)}

    def _close_inherited(self) -> None:
        """Lets go of the terminal, and of any pipe or lock that was passed to `run` for its command."""
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with suppress(OSError):
                if descriptor != 2 and os.get_inheritable(descriptor):
                    _silence(descriptor)
        if self._is_on_terminal:
            os.dup2(self._log.fileno(), 2)


def _users_after(tree: "ProcessTree", users: "list[Process]", seconds: float, pause: float) -> "list[Process]":
    """Waits until the proxy has no users, or for this long. Returns those that are left."""
    deadline = time.monotonic() + seconds
    while users and time.monotonic() < deadline:
        time.sleep(pause)
        users = tree.still_users(users) or tree.users()
    return users


def _named(processes: "list[Process]") -> str:
    names = []
    for process in processes[:_NAMES_SHOWN]:
        with suppress(Exception):  # it may have ended
            names.append(f"{printable(process.name())} (pid {process.pid})")
    more = len(processes) - _NAMES_SHOWN
    return ", ".join(names) + (f" and {more} more" if more > 0 else "")


def _silence(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, descriptor)
    os.close(nowhere)
