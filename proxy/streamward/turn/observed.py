"""Observe mode: the client gets the provider's reply as it comes, while a turn works out what it would have done."""

from streamward.turn import events
from streamward.turn.commands import Close, Command, Commit, EndReply, Head, Open, Send, Wake
from streamward.turn.turn import Turn
from streamward.wire.failure import Failure
from streamward.wire.jsonio import dumps


class ObservedTurn:
    """Takes the events and gives the commands of a `Turn`. Of that turn's own, only its request and timer are kept."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._is_committed = self.is_over = False

    def handle(self, event: events.Event) -> list[Command]:
        if self.is_over:
            return []
        commands: list[Command] = [one for one in self._turn.handle(event) if isinstance(one, Open | Wake)]
        if isinstance(event, events.Received):
            commands.append(Send(event.data))
        elif isinstance(event, events.Answered):
            self._is_committed = True
            is_stream = "event-stream" in event.headers.get("content-type", "")
            commands.append(Commit(Head(event.status, event.headers, is_stream=is_stream)))
        elif isinstance(event, events.Ended | events.Aborted):
            self.is_over = True
            return [Close(0, spent=event.failure is None), *self._ending(event.failure)]
        elif isinstance(event, events.ClientLeft):
            self.is_over = True
            return [Close(0)]
        return commands

    def _ending(self, failure: Failure | None) -> list[Command]:
        self._turn.report.broken_off = failure is not None
        if failure is None or self._is_committed:
            return [EndReply(b"", broken=failure is not None)]
        dialect, turn_id = self._turn.dialect, self._turn.report.id
        body = dialect.error_body(failure) | {"streamward": {"request_id": turn_id}}
        return [
            Commit(Head(dialect.status_of(failure), {}, {"content-type": "application/json"})),
            EndReply(dumps(body)),
        ]
