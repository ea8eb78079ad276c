"""Runs a turn against scripted replies, with no sockets and in simulated time."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from streamward.turn import events
from streamward.turn.commands import Close, Open, Supersede
from streamward.turn.runner import Machine, Runner
from streamward.wire.failure import Failure


class Status(NamedTuple):
    code: int
    headers: Mapping[str, str]


#: A provider answers, sends bytes, waits some seconds, or breaks. After its last move it ends the body.
Move = Status | bytes | float | Failure


class Simulator(Runner):
    """Runs a turn in simulated time. `provider` gives the moves that answer each upstream request."""

    def __init__(self, machine: Machine, provider: Callable[[Open], Iterable[Move]], now: float = 0) -> None:
        super().__init__(machine)
        self.now, self._provider = now, provider
        #: Each write to the client, with its time.
        self.writes: list[tuple[float, bytes]] = []
        self.committed_at: float | None = None
        #: The replies of the attempts that are open.
        self.replies: dict[int, Iterator[Move]] = {}
        self.superseded: list[Supersede] = []
        self._due: list[tuple[float, int]] = []
        self._wake_at = math.inf

    @property
    def body(self) -> bytes:
        return b"".join(data for _, data in self.writes)

    def run(self, client_leaves_at: float = math.inf) -> None:
        """Run until the turn is over, and raise if nothing would ever happen again."""
        self.tell(events.Started(self.now))
        while self.finish is None:
            due = self._due[0][0] if self._due else math.inf
            self.now = max(self.now, soonest := min(due, self._wake_at, client_leaves_at))
            if soonest == math.inf:
                raise TimeoutError("the turn would hang for ever")
            if soonest == client_leaves_at:
                self.tell(events.ClientLeft(self.now))
                return
            if soonest == self._wake_at:
                self._wake_at = math.inf
                self.tell(events.Woken(self.now))
            else:
                self._play(heapq.heappop(self._due)[1])

    def _play(self, attempt: int) -> None:
        """Play an attempt's reply up to its next wait."""
        while attempt in self.replies:
            move = next(self.replies[attempt], None)
            if isinstance(move, bytes):
                self.tell(events.Received(self.now, attempt, move))
            elif isinstance(move, Status):
                self.tell(events.Answered(self.now, attempt, *move))
            elif move is None or isinstance(move, Failure):
                self.tell(events.Ended(self.now, attempt, move))
                return
            else:
                heapq.heappush(self._due, (self.now + move, attempt))
                return

    def open(self, command: Open) -> None:
        self.replies[command.attempt] = iter(self._provider(command))
        heapq.heappush(self._due, (self.now, command.attempt))

    def close(self, command: Close) -> None:
        del self.replies[command.attempt]

    def supersede(self, command: Supersede) -> None:
        self.superseded.append(command)

    def send(self, data: bytes) -> None:
        if self.committed_at is None:
            self.committed_at = self.now
        if data:
            self.writes.append((self.now, data))

    def wake(self, at: float) -> None:
        self._wake_at = at

    def finished(self) -> None:
        assert self.finish
        self.send(self.finish.data)
