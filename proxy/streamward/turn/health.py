"""The one record of how each target is doing. Routing, the metrics and the status page all read it.

It changes when an attempt gives its first output or fails, in any dialect and mode. Times are on the steady clock.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from streamward.config.plan import Plan, Target
from streamward.config.scope import caller_of, identity_of
from streamward.guards.errors import is_opaque
from streamward.table import Table
from streamward.turn.attempt import Attempt
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Request

UNANSWERED = "unanswered"
_LIFETIME = 7 * 86_400.0
# The entry's lifetime is renewed this often while the target is in use.
_RENEW_EVERY = 3600.0
# A client that leaves sooner than this after the last output has more likely changed its mind than given up.
_SHORTEST_SILENCE = 2.0
# One client that leaves after a shorter silence than this may only be impatient. Several in a row are not.
_LONG_SILENCE, _SHORT_SILENCES = 25.0, 3
# A failure that took this long is too dear to risk again without a spare racing it.
_SLOW_FAILURE = 5.0
# Trials that a spare cuts short prove nothing, so after this long with no other evidence one gets its full time.
_SUSPECTED_FOR = 600.0
_OUTAGES = (ErrorClass.TRANSPORT, ErrorClass.TIMEOUT, ErrorClass.SERVER_ERROR, ErrorClass.OVERLOADED)
_ABOUT_THE_KEY = (ErrorClass.AUTH, ErrorClass.BILLING)
_ABOUT_THE_REQUEST = (
    *(ErrorClass.BAD_REQUEST, ErrorClass.FORMAT_ERROR, ErrorClass.CONTEXT_OVERFLOW),
    *(ErrorClass.CONTENT_POLICY, ErrorClass.TOO_LARGE),
)


@dataclass(slots=True)
class TargetHealth:
    """How one upstream and model are doing."""

    upstream: str
    model: str
    #: `failing` from the first failure, and `down` once routing passes it over wherever there is a spare.
    state: Literal["unknown", "up", "failing", "down"] = "unknown"
    #: When the present run of successes or of failures began.
    since: float | None = None
    #: The class of the last failure in that run, or `unanswered`.
    cause: str = ""
    #: Failures in a row that were the target's own.
    strikes: int = 0
    last_tried: float = -math.inf
    last_success: float = -math.inf
    #: While it is down, no turn starts on it before this time.
    skipped_until: float = -math.inf
    #: Until this time it is a suspect: it fails slowly, so a turn that tries it has a spare race it almost at once.
    suspected_until: float = -math.inf
    #: The one caller whose requests may have brought on all this run of failures, since each was a quick opaque 5xx.
    sole_caller: bytes | None = None
    #: Answers in a row that broke off. Their first output does not clear this count.
    cuts: int = 0
    #: When the latest of the attempts that gave output was sent.
    served_from: float = -math.inf
    renewed: float = -math.inf

    @property
    def is_failing(self) -> bool:
        return self.state in ("failing", "down")

    def clear(self, now: float) -> None:
        """End a run of failures."""
        self.state, self.since = ("up", now) if self.last_success > -math.inf else ("unknown", None)
        self.cause, self.strikes = "", 0
        self.skipped_until = self.suspected_until = -math.inf


class Health:
    """The health of every target. One that is down is tried last, and now and then one turn gives it a trial."""

    #: The target that was last written to, with its record. A healthy turn writes to it three times.
    _latest: tuple[Target, TargetHealth] | None = None

    def __init__(self) -> None:
        self._targets: Table[Hashable, TargetHealth] = Table(4 << 20, _LIFETIME)

    # Reading

    def of(self, target: Target, now: float) -> TargetHealth | None:
        return self._targets.get(identity_of(target), now)

    def all(self) -> list[TargetHealth]:
        """Every record. Of those for a name that a reload has pointed elsewhere, only the one that was tried last."""
        records = sorted((record for _, record in self._targets.items()), key=lambda record: record.last_tried)
        return list({(record.upstream, record.model): record for record in records}.values())

    def is_down(self, target: Target, now: float) -> bool:
        record = self.of(target, now)
        return record is not None and record.state == "down"

    def is_suspect(self, target: Target, now: float) -> bool:
        record = self.of(target, now)
        return record is not None and record.state == "down" and now < record.suspected_until

    def is_skipped(self, target: Target, now: float, may_try_suspect: bool = False) -> bool:
        record = self.of(target, now)
        if record is None or record.state != "down":
            return False
        return now < record.skipped_until or (now < record.suspected_until and not may_try_suspect)

    def in_order(
        self, targets: Sequence[Target], now: float, may_try_suspect: bool = False, request: Request | None = None
    ) -> Sequence[Target]:
        """The targets with those that are being skipped last. A `request` skips none for another caller's doing."""
        if len(targets) == 1:
            return targets

        def is_last(target: Target) -> bool:
            return self.is_skipped(target, now, may_try_suspect) and not self._failed_only_another(target, request, now)

        return sorted(targets, key=is_last)

    def _failed_only_another(self, target: Target, request: Request | None, now: float) -> bool:
        record = self.of(target, now)
        return record is not None and request is not None and record.sole_caller not in (None, caller_of(request))

    # Writing

    def record(self, target: Target, now: float) -> TargetHealth:
        """The target's record, which is made if there is none."""
        if self._latest is None or self._latest[0] is not target:
            self._latest = target, self.of(target, now) or TargetHealth(*target.key)
        record = self._latest[1]
        if now - record.renewed >= _RENEW_EVERY:
            record.renewed = now
            self._targets.put(identity_of(target), record, now, size=400 + len(target.model))
        return record

    def tried(self, target: Target, plan: Plan, now: float) -> None:
        """Note that an attempt is sent. While it gives a target that is down its trial, other turns go on skipping."""
        record = self.record(target, now)
        record.last_tried = now
        if record.state == "down" and now >= record.skipped_until:
            record.skipped_until = now + plan.policy.retry.skip_for

    def answered(self, attempt: Attempt, now: float, is_whole: bool = False) -> None:
        """Note an attempt's first output, or its whole reply."""
        record = self.record(attempt.step.target, now)
        record.last_success, record.served_from = now, max(record.served_from, attempt.opened_at)
        if record.is_failing and attempt.opened_at < (record.since or 0):
            return  # it began before the outage, and says nothing of new requests
        if record.state != "up":
            record.clear(now)
        record.strikes = 0
        if is_whole:
            record.cuts = 0

    def failed(self, attempt: Attempt, failure: Failure, now: float, is_strike: bool = True) -> None:
        """Note a failure. With `is_strike` false it shows, but brings the target no nearer to being skipped."""
        record, target = self.record(attempt.step.target, now), attempt.step.target
        if attempt.step.side or _is_excused(failure, target, record):
            return
        is_outage = failure.kind in _OUTAGES and failure.http_status >= 500
        is_its_key = failure.kind in _ABOUT_THE_KEY and not target.endpoint.needs_client_key
        is_slow = failure.origin is Origin.WATCHDOG or now - attempt.progress_at >= _SLOW_FAILURE
        if is_slow and record.served_from > attempt.progress_at:
            return  # the target has served a newer request while this one was silent
        if is_strike and (is_outage or is_its_key):
            record.cuts += attempt.reply.has_output
            record.strikes = max(record.strikes + 1, record.cuts)
        has_stalled = is_outage and is_slow and failure.kind is ErrorClass.TIMEOUT
        caller = caller_of(attempt.context.request) if is_opaque(failure) and not is_slow else None
        is_sole = not record.is_failing or record.sole_caller == caller
        record.sole_caller = caller if is_sole else None
        self._mark(record, attempt, failure.kind.value, now, is_slow, at_once=has_stalled)

    def abandoned(self, attempt: Attempt, now: float) -> None:
        """Note that a client has left an attempt, which counts against a target that had been silent for a while."""
        record, silence = self.record(attempt.step.target, now), now - attempt.progress_at
        is_thinking = attempt.is_at_work
        if attempt.step.side or silence < _SHORTEST_SILENCE or (is_thinking and attempt.reply.has_output):
            return
        if record.served_from > attempt.progress_at:
            return
        # A reply that is not streamed is silent until it is whole, so no number of them shows an outage.
        record.strikes += attempt.is_streamed
        if record.strikes >= _SHORT_SILENCES or (silence >= _LONG_SILENCE and not is_thinking):
            attempt.went_unanswered()
            record.sole_caller = None
            self._mark(record, attempt, UNANSWERED, now, is_slow=True, at_once=False)

    def _mark(
        self, record: TargetHealth, attempt: Attempt, cause: str, now: float, is_slow: bool, at_once: bool
    ) -> None:
        """Begin or go on with a run of failures. `at_once` passes the target over now, if its route has a spare."""
        plan, retry = attempt.context.plan, attempt.context.plan.policy.retry
        if not record.is_failing:
            record.state, record.since = "failing", attempt.progress_at if is_slow else now
        record.cause = cause
        if record.state == "down" or record.strikes >= retry.skip_after or (at_once and len(plan.targets) > 1):
            record.state, record.skipped_until = "down", now + retry.skip_for
            record.suspected_until = now + _SUSPECTED_FOR if is_slow else -math.inf


def _is_excused(failure: Failure, target: Target, record: TargetHealth) -> bool:
    """Whether the caller or the proxy brought the failure on."""
    needs_client_key = target.endpoint.needs_client_key
    if failure.kind is ErrorClass.AUTH:
        return needs_client_key
    if failure.kind is ErrorClass.MODEL_NOT_FOUND:
        has_vanished = record.state != "unknown" and (target.is_local or not needs_client_key)
        return not (target.renamed or has_vanished)
    return failure.kind in _ABOUT_THE_REQUEST or failure.origin in (Origin.PROXY, Origin.SEAM)
