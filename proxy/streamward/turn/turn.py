"""The state machine of one turn: events in, commands out."""

import math
import random
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from streamward.config.plan import Plan
from streamward.mends.mender import Mender, PreparedRequest
from streamward.turn import accounts, events
from streamward.turn.attempt import Attempt
from streamward.turn.attempts import Attempts
from streamward.turn.client import Client
from streamward.turn.commands import Command, Wake
from streamward.turn.deadlines import LATEST_RACE, Deadline, shortest_silence
from streamward.turn.delivery import Delivery
from streamward.turn.learning import learn
from streamward.turn.memory import Memory
from streamward.turn.policy import Accept, GiveUp, decide, why_stop
from streamward.turn.report import REMARKS, Report, Result, Snapshot
from streamward.turn.situation import Situation
from streamward.turn.state import ANSWERING, BOUND, CLOSED, FINISHED, SCHEDULED, STALLED
from streamward.turn.step import Ending, Outcome, Purpose, Step
from streamward.turn.supersession import supersession
from streamward.turn.verdict import as_if_closed, settle
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Frame, Text
from streamward.wire.request import Request

# Once a reply is ending, its deadline is at least this far off.
_SHORTEST_LINGER = 0.25
_MEASURE_EVERY = 1 << 16
# A client that leaves after so long a silence has given up on the target.
_SILENCE_GIVEN_UP_ON = 25.0


class Turn:
    """One client request, from `Started` to `Finish` or `ClientLeft`.

    At most two attempts exist at once: a stalled one and the one that races it. The client hears from one at a time,
    and the first to make progress closes the other.
    """

    #: The attempt that last gave the client output.
    _author: Attempt | None = None
    _wake_at = math.inf
    _blocked_since: float | None = None

    def __init__(
        self,
        turn_id: str,
        dialect: Dialect,
        request: Request,
        plan: Plan,
        memory: Memory,
        now: float,
        caller: Hashable = None,
        wall_time: float = 0,
    ) -> None:
        """`caller` tells one client's credentials from another's. `wall_time` is the Unix time at `now`."""
        followed = memory.resumed_replies.applied(request, plan)
        self._refusal = followed if isinstance(followed, Failure) and plan.policy.mode == "guard" else None
        if isinstance(followed, dict) and followed is not request.data:
            request = request.with_data(followed)
        self.dialect, self.request, self.plan = dialect, request, plan
        self._memory, self._caller, self._wall_offset = memory, caller, wall_time - now
        self.report = Report(turn_id, dialect.name, request.model, request.streamed, now, plan.policy.mode == "observe")
        self._commands: list[Command] = []
        self._client = Client(dialect, request, plan.policy.timeouts, self._commands, now)
        self._delivery = Delivery()
        self._mender = Mender(request, plan, memory.lessons, caller, request.headers)
        self._targets = memory.routing.targets_for(plan, request, now)
        self._attempts = Attempts(dialect, request, plan, memory, self.report, self._delivery, self._commands)
        self._notice = min(plan.policy.timeouts.heartbeat, shortest_silence(plan.policy))

    @property
    def is_over(self) -> bool:
        return self._client.state is FINISHED

    def handle(self, event: events.Event) -> list[Command]:
        if self._client.state is FINISHED:
            return []
        try:
            self._HANDLERS[type(event)](self, event)
        except Exception as error:  # even when the proxy is at fault, the reply ends truthfully
            self._aborted(events.Aborted(event.now, Failure.of_the_proxy(error), error))
        commands = self._commands.copy()
        self._commands.clear()
        return commands

    def snapshot(self, now: float) -> Snapshot:
        live, is_blocked = list(self._attempts.live.values()), self._blocked_since is not None
        return accounts.snapshot(live, self.request, self.report, self._delivery, is_blocked, now)

    # Events

    def _started(self, event: events.Started) -> None:
        now, meant = event.now, self._targets[0]
        if self._refusal:
            self._give_up(GiveUp(self._refusal, "the provider would go on from half an answer"), now)
            return
        if self.report.observed:
            self._schedule(
                Step(meant, Purpose.FIRST, PreparedRequest(self.request.with_history(self.request.data, "keep"))), now
            )
            return
        target = self._memory.health.in_order(self._targets, now)[0] if self.plan.policy.guards.errors else meant
        self._memory.races.turn_began(target)
        purpose = Purpose.FIRST if target is meant else Purpose.FAILOVER
        self._schedule(Step(target, purpose, self._mender.first(target, now)), now)

    def _answered(self, event: events.Answered) -> None:
        if attempt := self._attempts.live.get(event.attempt):
            attempt.answered(event.status, event.headers)
            attempt.report.status = event.status
            if event.status < 300:
                self._client.accepted(event.headers, event.now)
            else:
                attempt.progress_at = event.now
            self._arm(min(self._client.wake_at, event.now + self._notice))

    def _received(self, event: events.Received) -> None:
        attempt, now = self._attempts.live.get(event.attempt), event.now
        if attempt is None:
            return
        frames = attempt.feed(event.data, now)
        if attempt.state is STALLED and attempt.reply.progressed:
            self._attempts.revive(attempt, now)
        if frames:
            self._deliver(attempt, frames, now)
        if attempt.is_over:
            self._end(attempt, None, now)
            return
        if not frames or attempt.charged:
            self._note_holding(attempt, bool(frames), now)
        if attempt.reply.finishes:
            self._arm(now + _SHORTEST_LINGER)
        elif self._wake_at > now + self._notice:
            self._arm(now + self._notice)

    def _ended(self, event: events.Ended) -> None:
        if attempt := self._attempts.live.get(event.attempt):
            self._end(attempt, event.failure, event.now)

    def _woken(self, event: events.Woken) -> None:
        now, client, self._wake_at = event.now, self._client, math.inf
        if self._blocked_since is not None:
            return
        for attempt in list(self._attempts.live.values()):
            if attempt.state is SCHEDULED:
                if now >= attempt.opened_at:
                    self._attempts.open(attempt, now)
            elif attempt.state is not CLOSED:
                hard, soft = self._attempts.deadlines(attempt)
                if now >= hard.at:
                    self._end(attempt, hard.failure(), now)
                elif now >= soft.at:
                    self._stall(attempt, soft, now)
        if self.is_over:
            return
        if now >= client.wake_at:
            client.beat(next((one for one in self._attempts.live.values() if one.decoder), None), now)
        self._arm(min([client.wake_at, *map(self._attempts.next_time, self._attempts.live.values())]))

    def _client_blocked(self, event: events.ClientBlocked) -> None:
        self._blocked_since = event.now

    def _client_drained(self, event: events.ClientDrained) -> None:
        """The silence meanwhile was not the provider's."""
        since, self._blocked_since = self._blocked_since, None
        for attempt in self._attempts.live.values() if since is not None else ():
            attempt.progress_at = min(attempt.progress_at + event.now - (since or 0), event.now)
        if self._wake_at == math.inf:
            self._arm(event.now)

    def _client_left(self, event: events.ClientLeft) -> None:
        now = event.now
        for attempt in (one for one in self._attempts.live.values() if one.state is not SCHEDULED):
            attempt.report.silence_excused = self._blocked_since is not None or attempt.is_at_work
            gave_up = self.request.streamed and now - attempt.progress_at >= _SILENCE_GIVEN_UP_ON
            if gave_up and not (attempt.report.silence_excused or self.report.observed):
                self._memory.health.strike(attempt.step.target, self.plan.policy.retry, now)
        self._wind_up("client_left", now)
        self._client.advance(FINISHED)

    def _aborted(self, event: events.Aborted) -> None:
        if event.bug:
            self.report.guard_faults.append(("proxy", event.bug))
            self._attempts.history.clear()  # its frames may be what threw
        self._give_up(GiveUp(event.failure, "the proxy could not go on"), event.now)

    _HANDLERS: ClassVar[Mapping[type, Callable[[Any, Any], None]]] = {
        events.Started: _started,
        events.Answered: _answered,
        events.Received: _received,
        events.Ended: _ended,
        events.Woken: _woken,
        events.ClientBlocked: _client_blocked,
        events.ClientDrained: _client_drained,
        events.ClientLeft: _client_left,
        events.Aborted: _aborted,
    }

    # What the events share

    def _schedule(self, step: Step, now: float) -> None:
        self._attempts.schedule(step, now)
        self._arm(now + (step.delay or self._notice))

    def _deliver(self, attempt: Attempt, frames: list[Frame], now: float) -> None:
        has_output = self._delivery.enter(frames)
        self._client.send(attempt.number, frames, now)
        if has_output and (attempt is not self._author or self._delivery.is_bound or self._attempts.stalled):
            self._author, attempt.is_author = attempt, True
            self.report.first_output = self.report.first_output or now
            self._client.advance(BOUND if self._delivery.is_bound else ANSWERING)
            self._attempts.won_by(attempt.number, now)

    def _note_holding(self, attempt: Attempt, was_heard: bool, now: float) -> None:
        decoder, memory = attempt.decoder, self._memory
        assert decoder
        if not was_heard and decoder.status < 300:
            self._client.kept_from_hearing(now)
            self._arm(self._client.wake_at)
        if decoder.is_body:
            self._arm(now + _SHORTEST_LINGER)
        if was_heard or attempt.undelivered - attempt.charged_at > _MEASURE_EVERY:
            growth, most = attempt.held_bytes - attempt.charged, self.plan.limits.total_held_mb
            memory.held, attempt.charged = memory.held + growth, attempt.charged + growth
            attempt.charged_at = attempt.undelivered
            if growth > 0 and memory.held > most * MEGABYTE:
                message = f"streamward is holding back over {most:g} MB in all, the limit set by limits.total_held_mb."
                self._end(
                    attempt, Failure(message, ErrorClass.OVERLOADED, origin=Origin.PROXY, rule="total_held_mb"), now
                )

    def _stall(self, attempt: Attempt, deadline: Deadline, now: float) -> None:
        """It is past its soft deadline."""
        stalled = as_if_closed(attempt, deadline.failure(), self._delivery)
        decision = decide(self._situation([*self._attempts.history, stalled], stalled, now))
        is_free = self.plan.policy.race != "on" or deadline.seconds >= LATEST_RACE or self.report.observed
        if isinstance(decision, Step) and not is_free:
            multiplies = decision.target is attempt.step.target and self._is_repeat
            attempt.race_refused = multiplies or not self._memory.races.claim()
        else:
            attempt.race_refused = False
        if not attempt.race_refused:
            self._attempts.stall(attempt, stalled, now - deadline.seconds)
            self._follow(decision, now)

    def _end(self, attempt: Attempt, cause: Failure | None, now: float) -> None:
        if frames := attempt.rest():
            self._deliver(attempt, frames, now)
        if attempt.state is STALLED:
            self._attempts.unstall(attempt)
        outcome = settle(attempt, cause, self._delivery, now, now + self._wall_offset)
        self._attempts.close(attempt, outcome, now)
        history, is_repeat = self._attempts.history, outcome.failure is not None and self._is_repeat
        learn(self._memory, self._mender, attempt, outcome, history, is_repeat, now)
        if outcome.ending is Ending.WHOLE and attempt.step.purpose is not Purpose.PROOF:
            history.append(outcome)
            self._accept(outcome, now)
            return
        if attempt.is_author or self.report.observed:
            self.report.repairs |= outcome.repairs - {"finish_added"}
        self._client.attempt_failed()
        has_racer = bool(self._attempts.live) and not self._attempts.stalled
        racer_goes_on = has_racer and not outcome.flaw and not why_stop(self._situation([*history, outcome], None, now))
        if has_racer and not racer_goes_on:
            self._attempts.drop_all(now)
        history.append(outcome)
        if racer_goes_on:
            self._arm(now)  # alone now, it can be raced in its turn
        else:
            self._follow(decide(self._situation(history, self._attempts.stalled, now)), now)

    def _arm(self, at: float) -> None:
        if at < self._wake_at and self._client.state is not FINISHED:
            self._wake_at = at
            self._commands.append(Wake(at))

    # Decisions and endings

    @property
    def _is_repeat(self) -> bool:
        return self._memory.is_repeat(self.request.body, self._caller, self.report.started)

    def _situation(self, history: list[Outcome], stalled: Outcome | None, now: float) -> Situation:
        author = self._author
        halt = author.pipeline.halt.failure if author and author.pipeline.halt else None
        went_on_to_call = bool(author and author.reply.calls.by_choice and not (halt and halt.origin is Origin.SEAM))
        return Situation(
            dialect=self.dialect,
            request=self.request,
            plan=self.plan,
            targets=self._targets,
            history=history,
            stalled=stalled,
            client=self._client.state,
            delivered=self._delivery.delivered(call_due=went_on_to_call),
            position=self._delivery.position,
            is_repeat=self._is_repeat,
            memory=self._memory,
            mender=self._mender,
            now=now,
            jitter=random.random(),
        )

    def _follow(self, decision: Step | Accept | GiveUp, now: float) -> None:
        if isinstance(decision, Step) and self.report.observed:
            decision = self._only_note(decision)
        if isinstance(decision, Step):
            self._schedule(decision, now)
        elif isinstance(decision, Accept):
            self._accept(decision.outcome, now)
        elif self._attempts.stalled:  # it may yet answer
            self._arm(now)
        else:
            self._give_up(decision, now)

    def _only_note(self, step: Step) -> GiveUp:
        last = self._attempts.history[-1]
        assert last.failure
        resumes = self._delivery.position and not last.flaw
        self.report.would_try.append("race" if self._attempts.stalled else "resume" if resumes else step.purpose.value)
        return GiveUp(last.failure, "the route only observes")

    def _accept(self, outcome: Outcome, now: float) -> None:
        report, streamed = self.report, self.request.streamed
        assert outcome.decoder
        if self._attempts.live:
            self._attempts.won_by(outcome.attempt, now)
        report.repairs |= outcome.repairs
        if outcome.flaw and outcome.flaw.remark:
            report.repairs.add(outcome.flaw.remark)
        if streamed != (outcome.decoder.body is None):
            report.repairs.add("converted")
        report.first_output = report.first_output or now
        accounts.count_delivery(outcome, report)
        self._wind_up("clean", now)
        if report.repairs - REMARKS:
            report.outcome = "mended"
        self._client.end(outcome, report.mark() if report.repairs else None)
        if self.request.is_stored and (report.repairs or len(report.attempts) > 1):
            command = supersession(
                self._memory.resumed_replies,
                self.request,
                self.plan,
                self._client.writer,
                outcome,
                self._attempts.history,
            )
            self._commands[-1:-1] = [command] if command else []  # before the client can send its next request

    def _give_up(self, decision: GiveUp, now: float) -> None:
        failure, report, position = decision.failure, self.report, self._delivery.position
        if failure.is_retryable:
            self._memory.note_failed(self.request.body, self._caller, now + (failure.retry_after or 0))
        salvage = (
            one for one in reversed(self._attempts.history) if one.position == position and _is_worth_sending(one)
        )
        if self.request.streamed and (outcome := next(salvage, None)):
            self._client.send(outcome.attempt, list(outcome.frames), now)
            accounts.count_delivery(outcome, report)
        if position and failure.error is None and not failure.final:
            failure = replace(failure, message=f"{failure.message} It was not resumed: {decision.why}.")
        report.error, report.gave_up_because = failure.kind, decision.why
        self._wind_up("failed", now)
        self._client.fail(failure, report.mark())

    def _wind_up(self, result: Result, now: float) -> None:
        if self._attempts.live:
            self._attempts.drop_all(now)
        report, history = self.report, self._attempts.history
        if len(history) > 1 or (
            history and (history[0].step.prepared.mends or history[0].step.purpose != Purpose.FIRST)
        ):
            report.repairs |= accounts.recoveries(history)
        report.outcome, report.ended = result, now


def _is_worth_sending(outcome: Outcome) -> bool:
    """Whether a failed attempt left sound text that should go out before the error."""
    parts = (part for frame in outcome.frames for part in frame.parts)
    has_text = any(isinstance(part, Text) and (part.text.strip() or outcome.position) for part in parts)
    return has_text and outcome.ending is Ending.FAILED
