"""The one place that hears of every turn, and tells the metrics and the log."""

from streamward.observe import log
from streamward.observe.metrics import Metrics
from streamward.turn.memory import Memory
from streamward.turn.turn import Turn


class Observer:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.open_turns: set[Turn] = set()
        self.metrics = Metrics(self.open_turns)

    def opened(self, turn: Turn) -> None:
        self.open_turns.add(turn)

    def closed(self, turn: Turn) -> None:
        self.open_turns.discard(turn)
        self.metrics.count(turn.report)
        log.turn(turn.report)

    def refused(self, request_id: str, status: int, code: str, message: str) -> None:
        log.refusal(request_id, status, code, message)
