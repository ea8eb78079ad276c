"""How each target is doing, by its own attempts in any dialect and mode. Times are on the steady clock."""

import math
from dataclasses import dataclass

from streamward.config.plan import Target
from streamward.guards.errors import is_opaque
from streamward.observe.catalogue import CALLERS_FAULT, NO_FAULT
from streamward.observe.results import UNANSWERED, result_of
from streamward.turn.memory import is_targets_fault
from streamward.turn.report import AttemptReport
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Origin

# One client that leaves after a shorter silence may only be impatient. Several in a row are not.
_LONG_SILENCE, _SHORT_SILENCES = 25.0, 3


@dataclass(slots=True)
class Health:
    """One upstream and model."""

    #: `unknown` until an attempt has said something about it, then `up`, `failing` or `down`.
    state: str = "unknown"
    #: Of the first success or the first failure in the present run of them.
    since: float | None = None
    #: The result of the last failed attempt of the run.
    cause: str = ""
    #: Transport errors, timeouts, 5xx and silences in a row.
    strikes: int = 0
    last_success: float = -math.inf

    def succeeded(self, at: float) -> None:
        if self.state != "up":
            self.state, self.since, self.cause = "up", at, ""
        self.strikes, self.last_success = 0, at

    def note(self, attempt: AttemptReport, turn: Turn) -> None:
        result, at = result_of(attempt, turn.report), attempt.ended or attempt.dropped or attempt.started
        if result == "ok":
            self.succeeded(at)
            return
        # A turn tells of its attempts when it ends, by when the target may have recovered.
        if at < self.last_success or result in NO_FAULT or self._is_excused(attempt, turn):
            return
        self.strikes += _is_a_strike(attempt, turn)
        is_impatience = result == UNANSWERED and attempt.silence < _LONG_SILENCE and self.strikes < _SHORT_SILENCES
        if not is_impatience:
            if self.state in ("up", "unknown"):
                self.state, self.since = "failing", at - attempt.silence
            if self.strikes >= turn.plan.policy.retry.skip_after:
                self.state = "down"
            self.cause = result

    def _is_excused(self, attempt: AttemptReport, turn: Turn) -> bool:
        """The caller or the proxy brought the failure on."""
        failure, attempts = attempt.failure, turn.report.attempts
        if attempt.purpose == "proof":
            return True
        if failure is None:
            return False
        target = _target_of(attempt, turn)
        if failure.kind is ErrorClass.AUTH:
            return target.endpoint.needs_client_key
        if failure.kind is ErrorClass.MODEL_NOT_FOUND:
            has_vanished = self.state != "unknown" and (target.is_local or not target.endpoint.needs_client_key)
            return not (target.renamed or has_vanished)
        if failure.origin is Origin.WATCHDOG and not isinstance(turn.plan.policy.race, str):  # it lost an eager race
            return any(other.raced is not None and attempts[other.raced] is attempt for other in attempts)
        if is_opaque(failure):  # a probe may have shown what the 5xx were hiding
            return any(other.purpose == "probe" and other.error in _OF_THE_REQUEST for other in attempts)
        return failure.kind in _OF_THE_REQUEST or failure.origin is Origin.PROXY


_OF_THE_REQUEST = (*CALLERS_FAULT, ErrorClass.FORMAT_ERROR)


def _target_of(attempt: AttemptReport, turn: Turn) -> Target:
    targets = turn.plan.targets
    return next((target for target in targets if target.key == (attempt.upstream, attempt.model)), targets[0])


def _is_a_strike(attempt: AttemptReport, turn: Turn) -> bool:
    """A request's content can bring on an opaque 5xx every time, so those count once in a turn."""
    if (failure := attempt.failure) is None:
        return True
    first = next(one for one in turn.report.attempts if one.failure and one.upstream == attempt.upstream)
    return is_targets_fault(failure) and (attempt is first or not is_opaque(failure))
