"""Observe mode: the client gets the provider's reply as it comes, while a turn works out what it would have done."""

import math
from functools import partial

from streamward.mends.mender import PreparedRequest
from streamward.turn import events
from streamward.turn.commands import Close, Command, Commit, EndReply, Head, Open, Send, Wake
from streamward.turn.policy import Confirm, Decision, GiveUp, Postpone, decide
from streamward.turn.report import Report
from streamward.turn.situation import Situation
from streamward.turn.step import Purpose, Step
from streamward.turn.turn import Turn
from streamward.wire.failure import Failure
from streamward.wire.jsonio import dumps


class ObservedTurn:
    """Takes the events and gives the commands of a `Turn`. Of that turn's own, only its request and timer are kept."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        turn.report.observed, turn.decide = True, partial(_only_note, turn.report)
        self._is_committed = self.is_over = False

    def handle(self, event: events.Event) -> list[Command]:
        if self.is_over:
            return []
        commands: list[Command] = [one for one in self._turn.handle(event) if isinstance(one, Open | Wake)]
        if isinstance(event, events.Received):
            commands.append(Send(event.data))
        elif isinstance(event, events.Answered):
            self._is_committed = True
            is_stream = self._turn.request.streamed and event.status < 300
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


def _only_note(report: Report, situation: Situation) -> Decision:
    """Send the client's request once and as it came. Any later request that `decide` chooses is only noted."""
    request = situation.request
    if not situation.history:
        return Step(situation.targets[0], Purpose.FIRST, PreparedRequest(request.with_history(request.data, "keep")))
    decision, last = decide(situation), situation.last
    report.note_repairs(last)
    if isinstance(decision, Step):
        resumes = situation.position and not (last.flaw or last.question)
        report.would_try.append("race" if situation.stalled else "resume" if resumes else decision.purpose.value)
    if situation.stalled:
        return Postpone(math.inf)
    if not isinstance(decision, Step):
        return decision
    return GiveUp(last.failure, "the route only observes") if last.failure else Confirm(is_yes=False)
