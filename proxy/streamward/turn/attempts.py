"""A turn's attempts: the one or two that exist now, and how the earlier ones ended."""

from copy import copy

from streamward.config.plan import Plan, Target
from streamward.config.scope import scope_of
from streamward.guards.reply_state import ReplyState
from streamward.turn.attempt import Attempt
from streamward.turn.commands import Close, Command, Open
from streamward.turn.deadlines import NEVER, Deadline, hard_deadline, last_deadline, soft_deadline
from streamward.turn.delivery import Delivery
from streamward.turn.events import Answered, Ended, Received
from streamward.turn.memory import Memory
from streamward.turn.report import Report, Snapshot, output_tokens_of
from streamward.turn.state import ASKING, OPEN, SCHEDULED, STALLED
from streamward.turn.step import Ending, Outcome, Purpose, Step
from streamward.turn.translations import Translations
from streamward.wire.dialect import Dialect
from streamward.wire.request import Request


class Attempts:
    """Moves each attempt through its states, and adds the `Open` and `Close` commands for that to `commands`."""

    #: What the stalled attempt would have ended in at its soft deadline. It is in `history` while that one is open.
    stalled: Outcome | None = None
    #: The attempt whose guard waits for the model's answer to a question.
    asking: Attempt | None = None
    #: A trial that has lost its race, with its outcome. It stays open only to show whether its target has recovered.
    _trial: tuple[Attempt, Outcome] | None = None

    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        translations: Translations,
        plan: Plan,
        memory: Memory,
        report: Report,
        delivery: Delivery,
        commands: list[Command],
    ) -> None:
        self._dialect, self._request, self._plan, self._memory = dialect, request, plan, memory
        self._translations = translations
        self._report, self._delivery, self._commands = report, delivery, commands
        #: The attempts that are scheduled or open, by number.
        self.live: dict[int, Attempt] = {}
        self.history: list[Outcome] = []

    def schedule(self, step: Step, now: float) -> None:
        translation = self._translations.of(step.target)
        attempt = Attempt(step, self._dialect, self._request, translation, self._plan, self._report, now + step.delay)
        self.live[attempt.number] = attempt
        if step.purpose is Purpose.PROBE:
            self._memory.probed.put(scope_of(self._request, step.target), True, now, 0, self._plan.policy.probe.window)
        if not step.delay:
            self.open(attempt, now)

    def open(self, attempt: Attempt, now: float) -> None:
        step, target, join = attempt.step, attempt.step.target, attempt.step.join
        attempt.open(now)
        if not join:  # a continuation starts in the answer
            attempt.context.bare_closer = self._memory.closers.expected(attempt.context.request, target, now)
        self._report.attempts.append(attempt.report)
        self._memory.health.tried(target, self._plan, now)
        rival = None if step.rival is None else self.live.get(step.rival)
        if rival and rival.step.target.endpoint.url == target.endpoint.url:
            rival.raced_on_its_server()
        model, continuation = target.model if target.renamed else None, join.continuation if join else None
        request, foreign = attempt.context.request, attempt.dialect if attempt.translation else None
        body = request.reworded(step.prepared.data, model, continuation, step.is_unstreamed)
        path = attempt.dialect.attempt_path(request.path, model, step.is_unstreamed, body)
        base_path = join.base_path if join else step.side.base_path if step.side else None
        self._commands.append(Open(attempt.number, target, body, base_path, step.prepared.headers, path, foreign))

    def stall(self, attempt: Attempt, outcome: Outcome) -> None:
        """Keep an attempt open past its soft deadline, while decisions take it for one that has timed out."""
        attempt.stall()
        self.stalled = outcome
        self.history.append(outcome)

    def unstall(self, attempt: Attempt) -> None:
        self._forget(attempt)
        attempt.unstall()
        self.stalled = None

    def revive(self, attempt: Attempt, now: float) -> None:
        """End the race of a stalled attempt that has moved on, whose silence was therefore work."""
        self.unstall(attempt)
        self.won_by(attempt.number, attempt.step.target, now)

    def hold_for_answer(self, attempt: Attempt, unconfirmed: Outcome, now: float) -> None:
        """Close the connection of a whole reply, and keep its guards open until the model has been asked."""
        if attempt.state is not ASKING:
            self.won_by(attempt.number, attempt.step.target, now)
            self._disconnect(attempt)
            attempt.await_answer()
        self._forget(attempt)
        self.asking = attempt
        self.history.append(unconfirmed)

    def won_by(self, winner: int, target: Target, now: float) -> None:
        """End the race, if there is one, in favour of the attempt with this number and target."""
        for loser in [attempt for attempt in self.live.values() if attempt.number != winner]:
            if loser.state is not STALLED:
                self._drop(loser, now)
                continue
            stalled, self.stalled = self.stalled, None
            assert stalled
            if loser.step.is_trial and not loser.reply.has_output:
                self._trial = self.live.pop(loser.number), stalled
                continue
            self._close_loser(loser, stalled, target, now)
            if loser.is_author:
                self._report.repairs |= loser.context.repairs

    def tell_trial(self, event: Answered | Received | Ended) -> None:
        """Give the trial that has lost its race an event of its own, and close it at its output or end."""
        if self._trial is None or (trial := self._trial[0]).number != event.attempt:
            return
        if isinstance(event, Answered):
            trial.answered(event.status, event.headers, event.now)
            return
        if isinstance(event, Received):
            trial.feed(event.data, event.now)
        else:
            trial.rest()
        if isinstance(event, Ended) or trial.reply.has_output or trial.is_over:
            self.end_trial(event.now)

    def end_trial(self, now: float) -> None:
        if self._trial:
            (trial, stalled), self._trial = self._trial, None
            if trial.reply.has_output:
                self._memory.health.answered(trial, now)
                self.close(trial, stalled, now)
            else:
                self._close_loser(trial, stalled, trial.step.target, now)

    def drop_all(self, now: float, is_excused: bool = False) -> None:
        """Close every attempt as no longer needed. `is_excused` says that their silence was not the provider's."""
        for attempt in filter(None, [*self.live.values(), self.asking]):
            if attempt.state is STALLED:
                self.unstall(attempt)
            self._drop(attempt, now, is_excused)

    def close(self, attempt: Attempt, outcome: Outcome | None, now: float, is_excused: bool = False) -> None:
        """Close an attempt that was sent. `outcome` is None for one that is dropped."""
        if attempt is self.asking:
            self._forget(attempt)
            self.asking = None
        else:
            self._disconnect(attempt)
        attempt.close(outcome, now, is_excused)
        self._memory.held -= attempt.charged
        if attempt.decoder:
            self._report.guard_faults += attempt.pipeline.faults
        if outcome and outcome.failure and outcome.failure.error is not None:
            attempt.report.note_written(self._delivery.delivered(False), outcome.frames, attempt.reply)
        if attempt.is_author and (outcome is None or outcome.failure or attempt.step.join):
            attempt.report.count_share(self._report.attempts, self._delivery.estimated_tokens)

    def as_if_dropped(self) -> list[Outcome]:
        """The outcomes that the open attempts would have if they were dropped now."""
        return [_dropped(attempt) for attempt in self.live.values() if attempt.state is not SCHEDULED]

    def deadlines(self, attempt: Attempt) -> tuple[Deadline, Deadline]:
        """The hard and the soft deadline of an open attempt. Only one that runs alone is raced."""
        policy, is_open = self._plan.policy, attempt.state is OPEN
        hard = hard_deadline(attempt, attempt.context.request, policy, is_racer=is_open and self.stalled is not None)
        if not is_open and len(self.live) == 1:
            hard = min(hard, last_deadline(attempt, policy))
        is_alone = is_open and len(self.live) == 1
        return hard, soft_deadline(
            attempt, attempt.context.request, policy, self._memory.timings
        ) if is_alone else NEVER

    def next_time(self, attempt: Attempt) -> float:
        return attempt.opened_at if attempt.state is SCHEDULED else min(self.deadlines(attempt)).at

    def snapshot(self, is_blocked: bool, now: float) -> Snapshot:
        """Describe the open turn without changing it. `is_blocked` says that the client is not reading."""
        attempts, delivered = list(self.live.values()), self._delivery.estimated_tokens
        records = [copy(record) for record in self._report.attempts]
        for attempt in filter(None, [self.asking, *attempts]):
            if attempt.state is not SCHEDULED:
                records[attempt.number].count_tokens(attempt.reply, self._request)
                if attempt.is_author:
                    records[attempt.number].count_share(records, delivered)
        oldest = self.asking or (attempts[0] if attempts else None)
        reply = oldest.reply if oldest else ReplyState()
        output, output_is_estimated = output_tokens_of(reply)
        prompt = reported = reply.usage.prompt if reply.usage else None
        if self._delivery.position and (oldest is None or oldest.step.join):
            # A continuation's own usage counts the delivered text as prompt.
            prompt, reported = next((one.prompt_tokens for one in records if one.prompt_tokens), 0), None
            output, output_is_estimated = delivered, True
        return Snapshot(
            state="streaming" if self.asking else _state(attempts),
            target=oldest.step.target if oldest else None,
            silence=now - oldest.progress_at if oldest and oldest.state is not SCHEDULED else 0,
            silence_excused=is_blocked or bool(self.asking or (oldest and oldest.is_at_work)),
            attempts=records,
            prompt_tokens=prompt or self._request.prompt_tokens,
            prompt_is_estimated=not reported,
            output_tokens=output,
            output_is_estimated=output_is_estimated,
            delivered_tokens=delivered,
        )

    def _close_loser(self, loser: Attempt, stalled: Outcome, winner: Target, now: float) -> None:
        assert stalled.failure
        self._memory.lost_race(loser, stalled.failure, winner, now)
        self.close(loser, stalled, now)

    def _disconnect(self, attempt: Attempt) -> None:
        self.live.pop(attempt.number, None)
        self._commands.append(Close(attempt.number, attempt.reply.done))

    def _forget(self, attempt: Attempt) -> None:
        """Take back the provisional outcome of an attempt that was stalled or asking."""
        self.history = [outcome for outcome in self.history if outcome.attempt != attempt.number]

    def _drop(self, attempt: Attempt, now: float, is_excused: bool = False) -> None:
        if attempt.state is SCHEDULED:
            self.live.pop(attempt.number).close(None, now)
        else:
            self.close(attempt, None, now, is_excused)
            self.history.append(_dropped(attempt))


def _dropped(attempt: Attempt) -> Outcome:
    return Outcome(attempt.number, attempt.step, Ending.DROPPED, decoder=attempt.decoder)


def _state(attempts: list[Attempt]) -> str:
    if len(attempts) != 1:
        return "racing" if attempts else "ending"
    (attempt,) = attempts
    if attempt.state is SCHEDULED:
        return "backoff"
    if attempt.step.purpose is Purpose.PROBE:
        return "probing"
    if attempt.reply.has_output:
        return "streaming"
    return "resuming" if attempt.step.is_proxys_own or attempt.step.join else "waiting"
