"""Finds the processes that still lead to the proxy of one `run`, and tells an agent's own from those that it runs."""

import re
from collections.abc import Iterable
from contextlib import suppress

import psutil

from streamward.cli.agent_names import agent_running
from streamward.config.agents import Agent

# The command starts before the process that searches, by no more than this many seconds.
_HEAD_START = 10


class ProcessTree:
    """The command of one `run`, and all that has inherited its variables."""

    def __init__(self, run_pid: int, command_pid: int, addresses: re.Pattern[str], agent: Agent | None) -> None:
        """`addresses` fits the value of a variable that leads to the proxy."""
        self._run_pid, self._command_pid, self._addresses, self._agent = run_pid, command_pid, addresses, agent
        self._own = psutil.Process()
        #: Those that were descendants of `run` when it was last there to be asked.
        self._descendants: set[psutil.Process] = set()
        #: The users of the proxy as last found. The agent comes first, since a child shares its sockets until it execs.
        self._known: list[psutil.Process] = []

    def users(self) -> list[psutil.Process]:
        """Returns the processes that would lose their network if the proxy ended."""
        with suppress(psutil.Error):
            if self._own.ppid() == self._run_pid:
                self._descendants = set(psutil.Process(self._run_pid).children(recursive=True))
        # Twice, since a process that forks and exits during one search is missed by it.
        return self.still_users(psutil.process_iter()) or self.still_users(psutil.process_iter())

    def still_users(self, processes: Iterable[psutil.Process]) -> list[psutil.Process]:
        """Returns those of these processes that are running and lead to the proxy."""
        return [process for process in processes if process != self._own and self._is_user(process)]

    def is_agents_port(self, port: int) -> bool:
        """Whether the connection from this port is the agent's. It is, unless another process is seen to hold it."""
        if (answer := self._holder_is_agent(port)) is None:
            self._known = sorted(self.users(), key=self._is_agent, reverse=True)
            answer = self._holder_is_agent(port)
        return answer is not False

    def _holder_is_agent(self, port: int) -> bool | None:
        """Whether the process that holds this port is the agent. None if no known process holds it."""
        for process in self._known:
            with suppress(psutil.Error):
                if port in (each.laddr.port for each in process.net_connections("tcp") if each.laddr):
                    return self._is_agent(process)
        return None

    def _is_agent(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            if self._agent and agent_running(process.cmdline(), [self._agent]):
                return True
        return process.pid == self._command_pid

    def _is_user(self, process: psutil.Process) -> bool:
        """Reads a process's variables. A descendant that hides them or has written its title over them may be one."""
        try:
            is_new = process in self._descendants or process.create_time() >= self._own.create_time() - _HEAD_START
            if not is_new or process.status() == psutil.STATUS_ZOMBIE or not process.is_running():
                return False
            values = process.environ().values()
        except psutil.AccessDenied:
            return process in self._descendants
        except (psutil.Error, OSError):
            return False
        return any(map(self._addresses.search, values)) if values else process in self._descendants
