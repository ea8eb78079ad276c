"""Carries out a turn's commands. The server's runner does it over sockets, and the simulator with none."""

from abc import ABC, abstractmethod
from typing import Protocol

from streamward.turn.commands import Close, Command, Commit, EndReply, Head, Open, Send, Supersede, Wake
from streamward.turn.events import Event
from streamward.turn.observed import ObservedTurn
from streamward.turn.turn import Turn


class Machine(Protocol):
    def handle(self, event: Event) -> list[Command]: ...


def machine_for(turn: Turn) -> Machine:
    return ObservedTurn(turn) if turn.plan.policy.mode == "observe" else turn


class Runner(ABC):
    """Passes events to a turn. A subclass carries out each command, and reports what comes of it through `tell`."""

    head: Head | None = None
    #: Set when the turn is over, unless its client left.
    finish: EndReply | None = None

    def __init__(self, machine: Machine) -> None:
        self._handle = machine.handle

    def tell(self, event: Event) -> None:
        for command in self._handle(event):
            if type(command) is Send:
                self.send(command.data)
            elif type(command) is Wake:
                self.wake(command.at)
            elif type(command) is Open:
                self.open(command)
            elif type(command) is Close:
                self.close(command)
            elif type(command) is Commit:
                self.head = command.head
                self.send(b"")
            elif type(command) is Supersede:
                self.supersede(command)
            elif type(command) is EndReply:
                self.finish = command
                self.finished()

    @abstractmethod
    def open(self, command: Open) -> None: ...

    @abstractmethod
    def close(self, command: Close) -> None: ...

    @abstractmethod
    def supersede(self, command: Supersede) -> None: ...

    @abstractmethod
    def send(self, data: bytes) -> None:
        """Write bytes to the client, after `head` if that has not been written yet."""

    @abstractmethod
    def wake(self, at: float) -> None: ...

    @abstractmethod
    def finished(self) -> None: ...
