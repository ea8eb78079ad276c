"""The command of `streamward run` as a child process, which neither it nor the shell above should be able to tell.

The command shares this process's terminal and process group. Signals go down to it once, and its stops and its death
come back up.
"""

import ctypes
import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
PASSED_ON = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT}
# `timeout` and systemd signal one process and then the rest. Copies that come within this many seconds are one signal.
_SAME_SIGNAL = 0.03
_PR_SET_CHILD_SUBREAPER = 36
_SHELL = "/bin/sh"


class CommandProcess:
    """The running command. From its start, signals to this process are held until `wait` passes them on."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        """Starts the command with these further variables, or raises OSError."""
        if sys.platform == "linux":  # the command's daemons stay among our descendants, where the proxy can find them
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # `sigwait` may never see a signal that is ignored
        environ = _environment_as_given() | dict(variables)
        try:
            self._child = subprocess.Popen(command, env=environ, close_fds=False)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            script = shutil.which(command[0]) or command[0]  # it has no #! line, so it is the shell's, as for execvp
            self._child = subprocess.Popen([_SHELL, script, *command[1:]], env=environ, close_fds=False)
        self.pid = self._child.pid
        #: Whoever sent SIGTSTP waits for this process to stop, and will continue it.
        self._is_told_to_stop = False
        self._held = {number for number in PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN}  # as by nohup
        signal.pthread_sigmask(signal.SIG_BLOCK, {*self._held, signal.SIGCHLD})

    def wait(self) -> int:
        """Stands in for the command until it ends. Returns its exit status, or minus the signal that killed it."""
        witness = _Witness()
        received: list[int] = []
        while True:
            changes = _changed_children()
            status = changes.get(self.pid)
            if status is not None and not os.WIFSTOPPED(status):
                witness.dismiss(changes)
                self._child.returncode = os.waitstatus_to_exitcode(status)
                return self._child.returncode
            if received or witness.pid in changes:
                witness = self._pass_on(received, witness, changes)
            if status is not None and (
                self._is_told_to_stop or signal.SIGTSTP in signal.sigpending() or _is_shells_job()
            ):
                _take_default_action(os.WSTOPSIG(status))
            number = signal.sigwait({*self._held, signal.SIGCHLD})
            received = [] if number == signal.SIGCHLD else [number]

    def _pass_on(self, received: list[int], witness: "_Witness", changes: Mapping[int, int]) -> "_Witness":
        """Sends the command those signals of which it has not had its own copy. Returns the next witness."""
        time.sleep(_SAME_SIGNAL)
        successor = _Witness()
        received = [*received, *(signal.sigwait([each]) for each in signal.sigpending() & self._held)]
        to_group = witness.dismiss(changes)
        with suppress(ProcessLookupError, PermissionError):
            is_in_group = os.getpgid(self.pid) == os.getpgrp()
            for number in dict.fromkeys(received):
                if number in (signal.SIGTSTP, signal.SIGCONT):
                    self._is_told_to_stop = number == signal.SIGTSTP
                if not (is_in_group and number in to_group):
                    os.kill(self.pid, number)
        return successor


class _Witness:
    """An idle shell in our process group, which a signal ends. Nothing else tells a signal to the group from one to us.

    A second copy would do harm, since many programs take it as the order to quit without cleaning up.
    """

    def __init__(self) -> None:
        theirs, self._pipe = os.pipe()
        self.pid: int | None = None
        with suppress(OSError):
            # `posix_spawn` waits for the exec, and would wait for ever if Ctrl-Z stopped the child just before it.
            self.pid = os.fork() if os.access(_SHELL, os.X_OK) else None
        if self.pid == 0:
            _become_witness(theirs)
        os.close(theirs)

    def dismiss(self, changes: Mapping[int, int]) -> set[signal.Signals]:
        """Ends the witness. Returns the signals that, if we have just had them, went to the whole group.

        `changes` are the wait statuses that were last collected, which may include its own.
        """
        os.close(self._pipe)
        if self.pid is None:  # as in a container with no shell
            return _FROM_KEYBOARD if _has_terminal() else set()
        status = changes[self.pid] if self.pid in changes else os.waitpid(self.pid, os.WUNTRACED)[1]
        if os.WIFSTOPPED(status):
            os.kill(self.pid, signal.SIGKILL)
        return PASSED_ON if status else set()


def _become_witness(pipe: int) -> NoReturn:
    """Turns a forked child into a shell that waits for the pipe to close, and fails if a signal comes first."""
    try:
        os.dup2(pipe, 0)
        os.set_inheritable(0, True)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # With no variables at all, it would be taken for a user of the proxy.
        os.execve(_SHELL, ["sh", "-c", "trap 'exit 1' QUIT TSTP CONT; read line; exit 0"], {"LC_ALL": "C"})
    finally:
        os._exit(1)


def exit_as(status: int) -> NoReturn:
    """Ends this process as the command ended, given what `CommandProcess.wait` returned.

    On a terminal it dies of the same signal. Only then does a shell leave its loop after Ctrl-C, report a crash, and
    reset the terminal's modes.
    """
    if status < 0 and _has_terminal():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the command's
        _take_default_action(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _changed_children() -> dict[int, int]:
    """Returns the wait status of each child that has ended or stopped. Adopted orphans are reaped this way too."""
    changes = {}
    with suppress(ChildProcessError):
        while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            changes[change[0]] = change[1]
    return changes


def _take_default_action(number: int) -> None:
    """Has a signal end this process, or stop it until it is continued."""
    with suppress(OSError):  # SIGKILL and SIGSTOP have no other action
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]))


def _is_shells_job() -> bool:
    """Whether the parent does job control. Any other might never continue this process if it stopped unasked."""
    with suppress(OSError):
        parent = os.getppid()
        return _has_terminal() and os.getsid(parent) == os.getsid(0) and os.getpgid(parent) != os.getpgrp()
    return False


def _has_terminal() -> bool:
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
        return True
    return False


def _environment_as_given() -> dict[str, str]:
    """Returns this process's variables, without the LC_CTYPE that Python sets for itself in the C locale."""
    environ = dict(os.environ)
    if environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        import psutil

        with suppress(psutil.Error, OSError):
            given = psutil.Process().environ()
            del environ["LC_CTYPE"]
            environ |= {name: value for name, value in given.items() if name == "LC_CTYPE"}
    return environ
