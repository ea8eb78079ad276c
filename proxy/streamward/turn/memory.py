"""What one turn tells later ones. All of it is bounded and expires, and losing any of it only costs time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from streamward.config.plan import Target
from streamward.config.scope import caller_of, identity_of, scope_of
from streamward.config.settings import Retry
from streamward.guards.errors import is_opaque
from streamward.mends.mender import Lessons, Mender
from streamward.table import Table
from streamward.turn.attempt import Attempt
from streamward.turn.resume.join import Method
from streamward.turn.resume.proof import proves
from streamward.turn.resume.stored import ResumedReplies
from streamward.turn.routing import Routing
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Request

_TABLE_BYTES = 4 << 20
_HOUR, _DAY = 3600.0, 86_400.0
_REPEAT_WINDOW = 60.0
_RACE_BURST = 10.0
_RACES_PER_TURN = 0.1
# A silence that proved to be work is given this much more next time. Each quiet turn takes a little of it back.
_MARGIN, _DECAY = 1.25, 0.99
_ABOUT_THE_CALLER = (ErrorClass.AUTH, ErrorClass.BILLING, ErrorClass.MODEL_NOT_FOUND)
_THE_TARGETS_FAULT = (ErrorClass.TRANSPORT, ErrorClass.TIMEOUT, ErrorClass.SERVER_ERROR, ErrorClass.OVERLOADED)


def is_targets_fault(failure: Failure) -> bool:
    return failure.kind in _THE_TARGETS_FAULT and failure.http_status >= 500 and failure.origin is not Origin.PROXY


@dataclass(slots=True)
class Failures:
    #: Failures in a row that were the target's own.
    strikes: int = 0
    skipped_until: float | None = None


class Health:
    """Which targets keep failing. Such a target goes to the back of the line, and now and then one turn tries it."""

    def __init__(self) -> None:
        self._failing: Table[Hashable, Failures] = Table(_TABLE_BYTES, _DAY)

    def strike(self, target: Target, retry: Retry, now: float) -> None:
        failures = self._failing.get(identity_of(target), now) or Failures()
        failures.strikes += 1
        if failures.strikes >= retry.skip_after:
            failures.skipped_until = now + retry.skip_for
        self._failing.put(identity_of(target), failures, now)

    def recovered(self, target: Target) -> None:
        self._failing.discard(identity_of(target))

    def trying(self, target: Target, retry: Retry, now: float) -> None:
        """Other turns go on skipping a target while one gives it its trial."""
        failures = self._failing.get(identity_of(target), now)
        if failures and failures.skipped_until is not None and now >= failures.skipped_until:
            failures.skipped_until = now + retry.skip_for

    def is_down(self, target: Target, now: float) -> bool:
        failures = self._failing.get(identity_of(target), now)
        return failures is not None and failures.skipped_until is not None

    def is_skipped(self, target: Target, now: float) -> bool:
        failures = self._failing.get(identity_of(target), now)
        return failures is not None and failures.skipped_until is not None and now < failures.skipped_until

    def in_order(self, targets: Sequence[Target], now: float) -> Sequence[Target]:
        return sorted(targets, key=lambda target: self.is_skipped(target, now)) if len(targets) > 1 else targets


class Races:
    """The budget for racing, and the silences that have turned out to be work."""

    def __init__(self) -> None:
        self._budget = _RACE_BURST
        self._learned: Table[Hashable, dict[str, float]] = Table(_TABLE_BYTES, _DAY)

    @property
    def is_affordable(self) -> bool:
        return self._budget >= 1

    def spend(self) -> None:
        self._budget -= 1

    def learned(self, target: Target, clock: str) -> float:
        return (self._learned.get(identity_of(target)) or {}).get(clock, 0)

    def was_work(self, target: Target, clock: str, seconds: float, now: float = 0) -> None:
        known = self._learned.get(identity_of(target), now) or {}
        self._learned.put(identity_of(target), known | {clock: seconds * _MARGIN}, now)

    def turn_began(self, target: Target, now: float) -> None:
        if self._budget < _RACE_BURST:
            self._budget += _RACES_PER_TURN
        clocks = self._learned.get(identity_of(target), now) or {}
        for clock in clocks:
            clocks[clock] *= _DECAY


class Memory:
    """What all the turns of one process share."""

    def __init__(self) -> None:
        self.routing = Routing()
        self.health = Health()
        self.races = Races()
        self.lessons = Lessons()
        self.resumed_replies = ResumedReplies()
        #: Whether a target honours a prefill, by `scope_of`.
        self.proofs: Table[bytes, bool] = Table(_TABLE_BYTES, _HOUR)
        #: The scopes that were probed within `probe.window`.
        self.probed: Table[bytes, bool] = Table(_TABLE_BYTES)
        #: Bytes that open attempts hold back.
        self.held = 0
        self._repeats_until: Table[tuple[bytes, int], float] = Table(_TABLE_BYTES, _DAY)

    def note_failed(self, request: Request, now: float, retry_after: float = 0) -> None:
        """Remember that a client was given an error which it may well retry."""
        self._repeats_until.put((caller_of(request), hash(request.body)), now + retry_after + _REPEAT_WINDOW, now)

    def is_repeat(self, request: Request, started: float) -> bool:
        """Whether the same caller's same request failed just before `started`, so that the client is retrying."""
        return started < (self._repeats_until.get((caller_of(request), hash(request.body)), started) or started)

    def learn(self, attempt: Attempt, outcome: Outcome, earlier: Sequence[Outcome], mender: Mender, now: float) -> None:
        """Keep what the end of an attempt teaches. `earlier` are the turn's other outcomes."""
        step, target, failure = outcome.step, outcome.step.target, outcome.failure
        request, plan = attempt.context.request, attempt.context.plan
        if step.purpose is Purpose.PROOF:
            is_about_the_caller = failure is not None and failure.kind in _ABOUT_THE_CALLER
            if outcome.ending is Ending.WHOLE or (outcome.is_turned_down and not is_about_the_caller):
                self.proofs.put(scope_of(request, target), proves(outcome.frames), now)
        if step.is_private:
            return
        if outcome.decoder and outcome.decoder.reader.state_ids:
            self.routing.note_made(plan, target, outcome.decoder.reader.state_ids, now)
        if plan.policy.mode == "observe":  # what is learnt below would change where later requests go
            return
        if outcome.ending is not Ending.FAILED:
            self.health.recovered(target)
            mender.answered(target, step.prepared, _thought_signatures(attempt), now)
            return
        assert failure
        mender.refused(target, step.prepared, failure, now)
        self.routing.note_failure(target, failure, now)
        if outcome.reveals_error:  # the 5xx were this request's doing
            self.health.recovered(target)
        if is_targets_fault(failure) and plan.policy.guards.errors and not (step.side or step.method is Method.PREFILL):
            # A request's content can bring on an opaque 5xx every time, so one request is one strike.
            has_struck = any(one.step.target is target and one.failure for one in earlier)
            if not (is_opaque(failure) and (has_struck or self.is_repeat(request, attempt.turn_started))):
                self.health.strike(target, plan.policy.retry, now)


def _thought_signatures(attempt: Attempt) -> dict[str, str]:
    """Gemini's thought signatures in this reply, by call id."""
    calls = attempt.reply.calls.by_choice.get(0, ())
    return {call.id: signature for call in calls if (signature := attempt.dialect.call_signature(call.extras))}
