"""What one turn tells later ones. All of it is bounded and expires, and losing any of it only costs time."""

from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

from streamward.config.plan import Plan, Target
from streamward.config.scope import caller_of, identity_of, scope_of
from streamward.guards.closers import BareClosers
from streamward.guards.errors import is_opaque
from streamward.mends.mender import Lessons, Mender
from streamward.table import Table
from streamward.turn.attempt import Attempt
from streamward.turn.budget import Budget
from streamward.turn.deadlines import default_race
from streamward.turn.health import Health
from streamward.turn.report import Report
from streamward.turn.resume.join import Method
from streamward.turn.resume.proof import proves
from streamward.turn.resume.stored import ResumedReplies
from streamward.turn.routing import Routing
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.turn.timings import Timings
from streamward.turn.translations import MissingPaths
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.request import Request

_TABLE_BYTES = 4 << 20
_HOUR, _DAY = 3600.0, 86_400.0
_REPEAT_WINDOW = 60.0
# New turns wait this long after a per-minute limit that named no wait.
_UNNAMED_WAIT = 8.0
_ABOUT_THE_CALLER = (ErrorClass.AUTH, ErrorClass.BILLING, ErrorClass.MODEL_NOT_FOUND)
# A silence that a spare cut short might have ended in output. It counts as work, but not so as to raise the default.
_LONGEST_CUT_SHORT = 0.8


class EarlierFailure(NamedTuple):
    """A request has just failed, so a client that sends it again is retrying by itself."""

    until: float
    #: The marks of the recoveries that did not help it, such as `resume`.
    tried: frozenset[str]


class RateLimit(NamedTuple):
    """A provider has turned requests on one key away, and new ones may have to wait with them."""

    met_at: float
    until: float
    #: The prompt tokens of the smallest request that was refused.
    smallest: int

    def covers(self, request: Request) -> bool:
        """Whether the request would be refused too. A limit on tokens may have room for a much smaller one."""
        return 2 * request.prompt_tokens >= self.smallest


class Memory:
    """What all the turns of one process share."""

    def __init__(self) -> None:
        self.routing = Routing()
        self.health = Health()
        self.timings = Timings()
        self.budget = Budget()
        self.lessons = Lessons()
        self.closers = BareClosers()
        self.missing_paths = MissingPaths()
        self.resumed_replies = ResumedReplies()
        #: Whether a target honours a prefill, by `scope_of`.
        self.proofs: Table[bytes, bool] = Table(_TABLE_BYTES, _HOUR)
        #: The scopes that were probed within `probe.window`.
        self.probed: Table[bytes, bool] = Table(_TABLE_BYTES)
        #: The URLs of servers that end one reply when they get a second request.
        self.one_slot: Table[Hashable, bool] = Table(_TABLE_BYTES, 7 * _DAY)
        #: The rate limits in force, by `_key_in_use`.
        self._rate_limits: Table[Hashable, RateLimit] = Table(_TABLE_BYTES)
        #: When the last of each target's rate limits lifts, which is cheaper to look up.
        self._limited_until: Table[Hashable, float] = Table(_TABLE_BYTES, _HOUR)
        #: Bytes that open attempts hold back.
        self.held = 0
        self._failed: Table[tuple[bytes, int], EarlierFailure] = Table(_TABLE_BYTES, _DAY)

    def note_failed(self, request: Request, now: float, retry_after: float = 0, tried: Set[str] = frozenset()) -> None:
        """Remember that a request got no answer, and which recoveries were `tried` in vain."""
        key = caller_of(request), hash(request.body)
        self._failed.put(key, EarlierFailure(now + retry_after + _REPEAT_WINDOW, frozenset(tried)), now)

    def failed_before(self, request: Request, started: float) -> EarlierFailure | None:
        """The failure of the same caller's same request, if that was just before `started`."""
        earlier = self._failed.get((caller_of(request), hash(request.body)), started)
        return earlier if earlier and started < earlier.until else None

    def is_repeat(self, request: Request, started: float) -> bool:
        return self.failed_before(request, started) is not None

    def limited_for(self, request: Request, target: Target, now: float) -> float:
        """For how many more seconds the key that this request would use is known to be over a rate limit."""
        limit = self._rate_limit(request, target, now)
        return limit.until - now if limit and limit.covers(request) else 0

    def answered(self, attempt: Attempt, now: float, is_whole: bool = False) -> None:
        """Note an attempt's first output, or its whole reply. It ends a rate limit that should have refused it."""
        self.health.answered(attempt, now, is_whole)
        request, target = attempt.context.request, attempt.step.target
        limit = self._rate_limit(request, target, now)
        if limit and attempt.opened_at > limit.met_at and limit.covers(request):
            self._rate_limits.discard(_key_in_use(request, target))

    def turn_ended(self, plan: Plan, report: Report) -> None:
        """Charge a turn's waste to the budget. What a lone attempt wastes would be wasted with no proxy too."""
        tokens = wasted = 0
        for one in report.attempts:
            tokens += max(one.prompt_tokens + one.output_tokens, waste := one.waste.total)
            wasted += waste
        self.budget.turn_ended(tokens, wasted if len(report.attempts) > 1 else 0, plan.limits)

    def may_be_retried(self, request: Request, report: Report, now: float, retry_after: float = 0) -> None:
        """Remember what a turn tried in vain, so that its client's own retries do not multiply that."""
        earlier = self.failed_before(request, report.started)
        tried = report.repairs | ({"race"} if any(one.raced is not None for one in report.attempts) else set())
        self.note_failed(request, now, retry_after, tried | (earlier.tried if earlier else set()))

    def lost_race(self, loser: Attempt, timeout: Failure, winner: Target, now: float) -> None:
        """Keep what it teaches that a stalled attempt was overtaken by one on `winner`."""
        request, target = loser.context.request, loser.step.target
        if loser.context.plan.policy.race != "on":  # an eager race says little against its loser
            return
        clock, since = loser.race_clock()
        share = (now - since) / default_race(request, target, clock if loser.is_streamed else "first_output")
        if loser.step.is_trial and not loser.reply.has_output:
            if share >= 1:
                self.health.failed(loser, timeout, now)
            return
        self.health.failed(loser, timeout, now)
        if winner is not target:  # had the target itself been quick the second time, this was no work
            self.timings.note(target, request, {clock: min(share, _LONGEST_CUT_SHORT)}, now)

    def learn(self, attempt: Attempt, outcome: Outcome, earlier: Sequence[Outcome], mender: Mender, now: float) -> None:
        """Keep what the end of an attempt teaches. `earlier` are the turn's other outcomes."""
        step, target, failure = outcome.step, outcome.step.target, outcome.failure
        request, plan = attempt.context.request, attempt.context.plan
        if step.purpose is Purpose.PROOF:
            is_about_the_caller = failure is not None and failure.kind in _ABOUT_THE_CALLER
            if outcome.ending is Ending.WHOLE or (outcome.is_turned_down and not is_about_the_caller):
                self.proofs.put(scope_of(request, target), proves(outcome.frames), now)
        if (translation := attempt.translation) and target.is_api_guessed and outcome.had_output:
            self.missing_paths.note(translation.source, translation.original, target, now)
        if step.is_private:
            return
        if outcome.decoder and outcome.decoder.reader.state_ids and not translation:
            self.routing.note_made(plan, request, target, outcome.decoder.reader.state_ids, now)
        self._learn_of_target(attempt, outcome, earlier, now)
        if plan.policy.mode == "observe":  # what is learnt below would change where later requests go
            return
        if outcome.ending is not Ending.FAILED:
            mender.answered(target, step.prepared, _thought_signatures(attempt), now)
            return
        assert failure
        mender.refused(target, step.prepared, failure, now)
        self.routing.note_failure(target, failure, now)
        wait = failure.retry_after or (_UNNAMED_WAIT if outcome.is_limited_for_a_minute else 0)
        if wait and failure.kind is ErrorClass.RATE_LIMIT and failure.is_retryable:
            self._note_rate_limit(request, target, RateLimit(now, now + wait, request.prompt_tokens))

    def _rate_limit(self, request: Request, target: Target, now: float) -> RateLimit | None:
        if (self._limited_until.get(identity_of(target), now) or 0) <= now:
            return None
        return self._rate_limits.get(_key_in_use(request, target), now)

    def _note_rate_limit(self, request: Request, target: Target, limit: RateLimit) -> None:
        now, size = limit.met_at, len(target.model)
        if known := self._rate_limit(request, target, now):
            # The wait that a much smaller request was given says when the key has room again.
            until = max(known.until, limit.until) if known.covers(request) else limit.until
            limit = RateLimit(now, until, min(known.smallest, limit.smallest))
        self._rate_limits.put(_key_in_use(request, target), limit, now, size, min(limit.until - now, _HOUR))
        latest = max(limit.until, self._limited_until.get(identity_of(target), now) or 0)
        self._limited_until.put(identity_of(target), latest, now, size)

    def _learn_of_target(self, attempt: Attempt, outcome: Outcome, earlier: Sequence[Outcome], now: float) -> None:
        step, target, failure, request = outcome.step, outcome.step.target, outcome.failure, attempt.context.request
        if outcome.had_output and attempt.is_streamed:
            shares = {clock: took / default_race(request, target, clock) for clock, took in attempt.silences.items()}
            self.timings.note(target, request, shares, now)
        if failure is None:
            self.answered(attempt, now, is_whole=True)
        elif attempt.was_interrupted:
            self.one_slot.put(target.endpoint.url, True, now)
        elif outcome.reveals_error:  # the 5xx before it were this request's doing
            self.health.record(target, now).clear(now)
        elif step.method is not Method.PREFILL:
            # A request's content can bring on an opaque 5xx every time, so one request is one strike.
            has_struck = any(one.step.target is target and one.failure for one in earlier)
            is_again = is_opaque(failure) and (has_struck or self.is_repeat(request, attempt.turn_started))
            self.health.failed(attempt, failure, now, is_strike=not is_again)


def _thought_signatures(attempt: Attempt) -> dict[str, str]:
    """Gemini's thought signatures in this reply, by call id."""
    calls = attempt.reply.calls.by_choice.get(0, ())
    return {call.id: signature for call in calls if (signature := attempt.dialect.call_signature(call.extras))}


def _key_in_use(request: Request, target: Target) -> Hashable:
    """Stands for the provider's key that a request goes with: the client's, or the one that all callers share.

    Gateways also limit each end user of a key, and fields such as `service_tier` choose a pool with limits of its own.
    """
    chosen = hash(repr([request.settings.user, *map(request.data.get, request.codec.fields.routing)]))
    return identity_of(target), caller_of(request) if target.endpoint.needs_client_key else b"", chosen
