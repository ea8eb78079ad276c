"""The command of `streamward run`, and the shell above it, see what they would have seen with nothing in between."""

import asyncio
import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from streamward.cli import command_process
from support.processes import PATIENCE, STREAMWARD, environment, finished, started, until

RUN = ("run", "--no-intercept", "--")
# `run` without its proxy, which is slow to load.
PARENT = (
    sys.executable,
    "-c",
    "import runpy, sys; m = runpy.run_path(sys.argv[1]); m['exit_as'](m['CommandProcess'](sys.argv[2:], {}).wait())",
    command_process.__file__,
)


class Terminal:
    """An interactive bash, in which `run` is PARENT."""

    def __init__(self, home):
        self._ours, theirs = pty.openpty()
        as_login = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '--noediting'])"
        env = environment(home, PS1="ready>")
        self.shell = subprocess.Popen([sys.executable, "-c", as_login], stdin=theirs, env=env, cwd=home)
        os.close(theirs)
        self._unread = ""
        self.shows("ready>")
        self.type(f"stty -echo; alias run={shlex.quote(shlex.join(PARENT) + ' ')}\n")
        self.shows("ready>")

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def shows(self, text):
        """Reads on to this text, and returns what came before it."""
        while text not in self._unread:
            assert select.select([self._ours], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._ours, 4096).decode()
        before, _, self._unread = self._unread.partition(text)
        return before

    def close(self):
        for process in [*psutil.Process(self.shell.pid).children(recursive=True), self.shell]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.shell.wait()
        os.close(self._ours)


@pytest.fixture
def terminal(tmp_path):
    yield (terminal := Terminal(tmp_path))
    terminal.close()


def test_ctrl_c_ends_the_shells_loop(terminal):
    terminal.type("for round in 1 2; do run sh -c 'echo started; read line'; echo went on; done\n")
    terminal.shows("started")
    terminal.type("\x03")
    assert "went on" not in terminal.shows("ready>")


def test_the_shell_reports_a_command_that_was_killed(terminal):
    terminal.type("run sh -c 'kill -KILL $$'; echo status $?\n")
    assert "Killed" in terminal.shows("status 137")


@pytest.mark.parametrize(
    ("run", "stopping", "keys"),
    [("run", "kill -TSTP $$", ""), ("run", "kill -STOP $$", ""), ("run", "true", "\x1a"), ("run run", "true", "\x1a")],
)
def test_a_command_that_stops_gives_the_terminal_back_until_fg(terminal, run, stopping, keys):
    terminal.type(f"{run} sh -c 'echo started; {stopping}; read line; echo got $line'\n")
    terminal.shows("started")
    terminal.type(keys)
    assert "Stopped" in terminal.shows("ready>")
    terminal.type("fg\nhello\n")
    terminal.shows("got hello")


async def test_a_signal_to_the_whole_group_reaches_the_command_once(tmp_path):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, awaited := [signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1])
print("ready", flush=True)
while True:
    print("got", signal.sigwait(awaited).name, flush=True)
"""
    async with started(tmp_path, *RUN, sys.executable, "-c", script) as run:
        await run.says("ready")
        parent = psutil.Process(run.process.pid)
        for number in (signal.SIGTERM, signal.SIGQUIT):
            await until(lambda: len(witnesses(parent)) == 1)
            (witness,) = witnesses(parent)
            os.killpg(parent.pid, number)
            assert (await run.says(r"got (\w+)"))[1] == number.name
            await until(lambda: not witness.is_running() and witnesses(parent))  # noqa: B023
            await asyncio.sleep(0.1)  # or the two signals would be taken for one
            parent.send_signal(signal.SIGUSR1)
            assert (await run.says(r"got (\w+)"))[1] == "SIGUSR1"


async def test_a_supervisor_can_stop_and_continue_the_command_through_run(tmp_path):
    # In a group of its own, since the kernel drops SIGTSTP for a group that has no parent in its session.
    script = "import os, time; os.setpgid(0, 0); print('pid', os.getpid(), flush=True); time.sleep(60)"
    async with started(tmp_path, *RUN, sys.executable, "-c", script) as run:
        command = psutil.Process(int((await run.says(r"pid (\d+)"))[1]))
        try:
            run.process.send_signal(signal.SIGTSTP)
            await until(lambda: command.status() == psutil.STATUS_STOPPED)
            run.process.send_signal(signal.SIGCONT)
            await until(lambda: command.status() != psutil.STATUS_STOPPED)
        finally:
            command.kill()
        assert (await run.ended())[0] == 128 + signal.SIGKILL


def witnesses(parent):
    with suppress(psutil.Error):
        return [child for child in parent.children() if child.cmdline()[:1] == ["sh"]]
    return []


@pytest.mark.parametrize("redirection", ["2>&-", "2</dev/null"])
def test_the_status_is_the_commands_when_standard_error_cannot_be_written(tmp_path, redirection):
    line = f"{shlex.join([*STREAMWARD, *RUN])} sh -c 'exit 7' {redirection}"
    assert subprocess.call(line, shell=True, env=environment(tmp_path), cwd=tmp_path, timeout=PATIENCE) == 7


async def test_a_script_with_no_interpreter_line_runs_and_gets_no_locale_of_pythons(tmp_path):
    (script := tmp_path / "script").write_text('echo "$1 ${LC_CTYPE-unset}"')
    script.chmod(0o755)
    assert (await finished(tmp_path, *RUN, script, "hello"))[:2] == (0, "hello unset\n")


def test_an_agent_starts_in_a_folder_that_has_been_deleted(tmp_path):
    (agent := tmp_path / "claude").write_text("#!/bin/sh\nexit 7")
    agent.chmod(0o755)
    line = f"mkdir gone; cd gone; rmdir ../gone; {shlex.join([*STREAMWARD, *RUN, str(agent)])}"
    assert subprocess.call(line, shell=True, env=environment(tmp_path), cwd=tmp_path, timeout=PATIENCE) == 7
