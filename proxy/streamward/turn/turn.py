"""The state machine of one turn: events in, commands out."""

import math
import random
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from streamward.config.plan import Plan
from streamward.turn import events, policy, verdict
from streamward.turn.attempt import Attempt
from streamward.turn.attempts import Attempts
from streamward.turn.client import Client
from streamward.turn.commands import Command, Wake
from streamward.turn.deadlines import TRIAL_SECONDS, Deadline, shortest_silence
from streamward.turn.delivery import Delivery
from streamward.turn.memory import Memory
from streamward.turn.policy import Accept, Confirm, Decision, GiveUp, Postpone, Wait
from streamward.turn.report import Report, Result, Snapshot
from streamward.turn.situation import Situation
from streamward.turn.state import ANSWERING, BOUND, CLOSED, FINISHED, SCHEDULED, STALLED, WAITING
from streamward.turn.step import Ending, Outcome, Step, answer_in
from streamward.turn.translations import Translations
from streamward.wire.decoder import MEGABYTE
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Frame, Opening
from streamward.wire.request import Request
from streamward.wire.translation.errors import restated
from streamward.wire.translation.replies import ReplyTranslator

# Once a reply is ending, its deadline is at least this far off.
_SHORTEST_LINGER = 0.25


class Turn:
    """One client request, from `Started` to `EndReply` or `ClientLeft`. It carries out what `decide` chooses.

    At most two attempts are open at once: a stalled one and the one that races it. The client hears from one at a
    time, and the first to make progress closes the other.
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
        wall_time: float = 0,
    ) -> None:
        """`wall_time` is the Unix time at `now`."""
        followed = memory.resumed_replies.applied(request, plan, now)
        self._refusal = followed if isinstance(followed, Failure) else None
        if isinstance(followed, dict) and followed is not request.data:
            request = request.with_data(followed)
        self.dialect, self.request, self.plan = dialect, request, plan
        #: Observe mode puts its own function here.
        self.decide: Callable[[Situation], Decision] = policy.decide
        self._memory, self._wall_offset = memory, wall_time - now
        self.report = Report(turn_id, dialect.name, request.model, request.streamed, now)
        self._commands: list[Command] = []
        self._client = Client(dialect, request, plan.policy.timeouts, self._commands, now)
        self._delivery = Delivery()
        self._translations = translations = Translations(dialect, request, plan, memory.lessons)
        self._targets = memory.missing_paths.applied(
            dialect, request, memory.routing.targets_for(plan, request, now), now
        )
        self._attempts = Attempts(
            dialect, request, translations, plan, memory, self.report, self._delivery, self._commands
        )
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
        return self._attempts.snapshot(self._blocked_since is not None, now)

    # Events

    def _started(self, event: events.Started) -> None:
        self._memory.budget.turn_began()
        self._follow(self.decide(self._situation([], None, event.now)), event.now)

    def _answered(self, event: events.Answered) -> None:
        if attempt := self._attempts.live.get(event.attempt):
            attempt.answered(event.status, event.headers, event.now)
            if event.status < 300 and not attempt.step.is_private:
                self._client.accepted(event.headers, event.now)
                if attempt.translation:
                    opening = Opening(self.report.id, attempt.step.target.model, int(event.now + self._wall_offset))
                    self._client.translators[attempt.number] = ReplyTranslator(attempt.translation, opening)
            self._arm(min(self._client.wake_at, event.now + self._notice))
        else:
            self._attempts.tell_trial(event)

    def _received(self, event: events.Received) -> None:
        attempt, now = self._attempts.live.get(event.attempt), event.now
        if attempt is None:
            self._attempts.tell_trial(event)
            return
        frames = attempt.feed(event.data, now)
        if attempt.state is STALLED and attempt.reply.progressed:
            self._attempts.revive(attempt, now)
        if frames:
            self._deliver(attempt, frames, now)
        if attempt.is_over:
            if attempt.is_streamed:  # its first output may have come in the same bytes as its end
                self._note_first_output(attempt, now)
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
        else:
            self._attempts.tell_trial(event)

    def _woken(self, event: events.Woken) -> None:
        now, client, attempts, self._wake_at = event.now, self._client, self._attempts, math.inf
        if self._blocked_since is not None:
            return
        for attempt in list(attempts.live.values()):
            if attempt.state is SCHEDULED:
                if now >= attempt.opened_at:
                    attempts.open(attempt, now)
            elif attempt.state is not CLOSED:
                hard, soft = attempts.deadlines(attempt)
                if now >= hard.at:
                    self._end(attempt, hard.failure(), now)
                elif now >= soft.at:
                    self._stall(attempt, soft, now)
        if self.is_over:
            return
        if now >= client.wake_at:
            client.beat(attempts.asking or next((one for one in attempts.live.values() if one.decoder), None), now)
        self._arm(min([client.wake_at, *map(attempts.next_time, attempts.live.values())]))

    def _client_blocked(self, event: events.ClientBlocked) -> None:
        self._blocked_since = event.now

    def _client_drained(self, event: events.ClientDrained) -> None:
        since, self._blocked_since = self._blocked_since, None
        if since is not None:
            for attempt in self._attempts.live.values():
                attempt.excuse_silence(event.now - since, event.now)
        if self._wake_at == math.inf:
            self._arm(event.now)

    def _client_left(self, event: events.ClientLeft) -> None:
        now, is_blocked = event.now, self._blocked_since is not None
        for attempt in self._attempts.live.values():
            if attempt.state is not SCHEDULED and not is_blocked:
                self._memory.health.abandoned(attempt, now)
        was_recovering = self._attempts.stalled or (self._attempts.history and not self._delivery.position)
        self._attempts.drop_all(now, is_excused=is_blocked)
        self._wind_up("client_left", now)
        if was_recovering:  # the client may have timed out, and be about to retry
            self._memory.may_be_retried(self.request, self.report, now)
        self._client.advance(FINISHED)

    def _aborted(self, event: events.Aborted) -> None:
        if event.bug:
            self.report.guard_faults.append(("proxy", event.bug))
            self._attempts.history.clear()  # its frames may be what threw
        history, position = self._attempts.history, self._delivery.position
        self._give_up(policy.give_up(event.failure, "the proxy could not go on", history, position), event.now)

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

    def _deliver(self, attempt: Attempt, frames: list[Frame], now: float) -> None:
        has_output = self._delivery.enter(frames)
        self._client.send(attempt.number, frames, now)
        if has_output and (attempt is not self._author or self._delivery.is_bound or self._attempts.stalled):
            self._author = attempt
            attempt.reached_the_client()
            self._note_first_output(attempt, now)
            self.report.first_output = self.report.first_output or now
            self._client.advance(BOUND if self._delivery.is_bound else ANSWERING)
            self._attempts.won_by(attempt.number, attempt.step.target, now)

    def _note_first_output(self, attempt: Attempt, now: float) -> None:
        if attempt.report.first_output is None and attempt.reply.has_output:
            attempt.report.first_output = now
            self._memory.answered(attempt, now)

    def _note_holding(self, attempt: Attempt, was_heard: bool, now: float) -> None:
        """Keep the client's timers alive while bytes are held back, and hold those bytes to the process's limit."""
        decoder, memory, most = attempt.decoder, self._memory, self.plan.limits.total_held_mb
        assert decoder
        self._note_first_output(attempt, now)
        if not was_heard and decoder.status < 300:
            self._client.kept_from_hearing(now)
            self._arm(self._client.wake_at)
        if decoder.is_body:
            self._arm(now + _SHORTEST_LINGER)
        memory.held += (growth := attempt.measure_held(at_once=was_heard))
        if growth > 0 and memory.held > most * MEGABYTE:
            message = f"streamward is holding back over {most:g} MB in all, the limit set by limits.total_held_mb."
            self._end(attempt, Failure(message, ErrorClass.OVERLOADED, origin=Origin.PROXY, rule="total_held_mb"), now)

    def _stall(self, attempt: Attempt, deadline: Deadline, now: float) -> None:
        """Decide whether to start a second attempt beside one that has passed its soft deadline."""
        stalled = verdict.as_if_closed(attempt, deadline.failure(), self._delivery)
        situation = self._situation([*self._attempts.history, stalled], stalled, now, deadline.seconds)
        decision = self.decide(situation)
        if isinstance(decision, Postpone):
            attempt.postpone_race(decision.seconds)
            return
        if isinstance(decision, Step) and policy.is_rationed(situation):
            self._memory.budget.race_began()
        self._attempts.stall(attempt, stalled)
        self._follow(decision, now)

    def _end(self, attempt: Attempt, cause: Failure | None, now: float) -> None:
        """End an attempt of which no more is read. `cause` is why, or None if the provider ended it."""
        if frames := attempt.rest():
            self._deliver(attempt, frames, now)
        if attempt.state is STALLED:
            self._attempts.unstall(attempt)
        failure = verdict.close_guards(attempt, cause)
        is_stuck = failure and not self.dialect.has_blocks and self._delivery.is_in_signed_reasoning
        if is_stuck and attempt is self._author and answer_in(frames := [*attempt.held, *attempt.last_frames]).strip():
            # No attempt can follow or race such reasoning. Text that a guard held takes the client past it.
            attempt.held.drain()
            attempt.last_frames.clear()
            self._deliver(attempt, frames, now)
        self._conclude(attempt, failure, now)

    def _conclude(self, attempt: Attempt, failure: Failure | None, now: float) -> None:
        """Act on an attempt whose guards have closed, or have paused for a question."""
        attempts = self._attempts
        if unconfirmed := verdict.unconfirmed(attempt, self._delivery, now):
            attempts.hold_for_answer(attempt, unconfirmed, now)
            self._follow(self.decide(self._situation(attempts.history, None, now)), now)
            return
        outcome = verdict.settle(attempt, failure, self._delivery, now, now + self._wall_offset)
        attempts.close(attempt, outcome, now)
        self._memory.learn(attempt, outcome, attempts.history, self._translations.mender_for(attempt.step.target), now)
        if outcome.ending is Ending.WHOLE and not attempt.step.is_private:
            self._memory.closers.learn(attempt.context, self._delivery.answer + answer_in(outcome.frames), now)
            attempts.history.append(outcome)
            self._accept(outcome, now)
            return
        if attempt.is_author:
            self.report.note_repairs(outcome)
        self._client.attempt_failed()
        has_racer = bool(attempts.live) and not attempts.stalled
        history = [*attempts.history, *(attempts.as_if_dropped() if has_racer else ()), outcome]
        decision = self.decide(self._situation(history, attempts.stalled, now, has_racer=has_racer))
        if has_racer and not isinstance(decision, Wait):
            attempts.drop_all(now)
        attempts.history.append(outcome)
        self._follow(decision, now)

    def _arm(self, at: float) -> None:
        if at < self._wake_at and self._client.state is not FINISHED:
            self._wake_at = at
            self._commands.append(Wake(at))

    # Decisions and endings

    def _situation(
        self,
        history: list[Outcome],
        stalled: Outcome | None,
        now: float,
        silence: float | None = None,
        has_racer: bool = False,
    ) -> Situation:
        went_on_to_call = self._author is not None and self._author.went_on_to_call(history)
        return Situation(
            dialect=self.dialect,
            request=self.request,
            plan=self.plan,
            targets=self._targets,
            refusal=self._refusal,
            history=history,
            stalled=stalled,
            silence=silence,
            has_racer=has_racer,
            client=self._client.state,
            delivered=self._delivery.delivered(call_due=went_on_to_call),
            position=self._delivery.position,
            memory=self._memory,
            translations=self._translations,
            started=self.report.started,
            now=now,
            jitter=random.random() if history else 0,
        )

    def _follow(self, decision: Decision, now: float) -> None:
        if isinstance(decision, Step):
            self._attempts.schedule(decision, now)
            self._arm(now + (decision.delay or min(self._notice, TRIAL_SECONDS if decision.is_trial else math.inf)))
            return
        if isinstance(decision, Accept | GiveUp | Wait) and decision.why == policy.OVER_BUDGET:
            self.report.over_budget = True
        if isinstance(decision, Accept):
            self._accept(decision.outcome, now)
        elif isinstance(decision, GiveUp):
            self._give_up(decision, now)
        elif isinstance(decision, Confirm):
            asking = self._attempts.asking
            assert asking
            asking.last_frames.extend(asking.pipeline.answer(decision.is_yes))
            self._conclude(asking, None, now)
        else:
            self._arm(now)  # the attempt that is left runs alone now, and so has other deadlines

    def _accept(self, outcome: Outcome, now: float) -> None:
        report, request, history = self.report, self.request, self._attempts.history
        if self._attempts.live:
            self._attempts.won_by(outcome.attempt, outcome.step.target, now)
        report.note_accepted(outcome, now)
        frames, is_translated = self._client.last_frames(outcome, report), outcome.attempt in self._client.translators
        self._wind_up("clean", now)
        self._client.end(outcome, frames, report.mark() if report.repairs or is_translated else None)
        if request.is_stored and (report.repairs or is_translated or len(report.attempts) > 1):
            stored, writer = self._memory.resumed_replies, self._client.writer
            command = stored.supersede(request, self.plan, writer, outcome, history, now)
            self._commands[-1:-1] = [command] if command else []  # before the client can send its next request

    def _give_up(self, decision: GiveUp, now: float) -> None:
        failure, report = decision.failure, self.report
        if self.request.streamed and (outcome := decision.salvage):
            self._client.send(outcome.attempt, list(outcome.frames), now)
            report.count_delivery(outcome)
        report.error, report.gave_up_because = failure.kind, decision.why
        self._attempts.drop_all(now)
        self._wind_up("failed", now)
        if failure.is_retryable or failure.http_status >= 500 or self._client.state is not WAITING:
            self._memory.may_be_retried(self.request, report, now, failure.retry_after or 0)
        tellers = (one for one in self._attempts.history if one.failure and one.failure.error is failure.error)
        if any(report.attempts[one.attempt].api for one in tellers):
            failure = restated(failure, self.dialect, self.request)
        self._client.fail(failure, report.mark())

    def _wind_up(self, result: Result, now: float) -> None:
        self._attempts.end_trial(now)
        self.report.close(result, self._attempts.history, self.request, now)
        self._memory.turn_ended(self.plan, self.report)
