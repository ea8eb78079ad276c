"""Which of a turn's failures the client is told, and which count against a target."""

from streamward.guards.errors import is_opaque
from streamward.turn.situation import Situation
from streamward.turn.step import Outcome, Purpose
from streamward.wire.failure import ErrorClass, Failure, Origin

_THE_TARGETS_FAULT = (ErrorClass.TRANSPORT, ErrorClass.TIMEOUT, ErrorClass.SERVER_ERROR, ErrorClass.OVERLOADED)


def explains(probe: Outcome) -> bool:
    """Whether the probe's error is the one that the opaque 5xx was hiding."""
    failure = probe.failure
    status = (failure and failure.status) or 0
    return failure is not None and 400 <= status < 500 and status not in (408, 429) and not failure.wants_stream


def is_targets_fault(failure: Failure) -> bool:
    return failure.kind in _THE_TARGETS_FAULT and failure.http_status >= 500 and failure.origin is not Origin.PROXY


def error_to_tell(situation: Situation) -> Failure:
    failed = [(outcome, outcome.failure) for outcome in situation.history if outcome.failure]
    for outcome, failure in failed:
        if (
            outcome.is_safety_stop
            or failure.origin is Origin.PROXY
            or (failure.origin is Origin.GUARD and failure.final)
        ):
            return failure
    if situation.is_resuming:  # the one that cut the answer, unless a continuation was the first to deliver
        cuts = [
            (outcome, failure)
            for outcome, failure in failed
            if outcome.position and not (outcome.step.is_proxys_own or outcome.is_misfit)
        ]
        if cuts:
            in_own_words = (failure for outcome, failure in cuts if outcome.had_output and failure.error is not None)
            return next(in_own_words, cuts[0][1])
    mended = {outcome.step.prepared.mends for outcome, _ in failed if outcome.step.purpose is Purpose.MEND}
    ranks = [
        (_rank(situation, outcome, failure, position), position)
        for position, (outcome, failure) in enumerate(failed)
        if not (outcome.step.is_proxys_own or (outcome.step.prepared.mends and outcome.step.prepared.mends in mended))
        and (outcome.step.purpose is not Purpose.PROBE or explains(outcome))
    ]
    return failed[max(ranks)[1]][1]


def _rank(situation: Situation, outcome: Outcome, failure: Failure, position: int) -> tuple[int, bool, int]:
    is_spare, opaque = situation.is_spare(outcome.step.target), is_opaque(failure)
    is_refusal = not (failure.is_retryable or opaque or failure.kind is ErrorClass.TRANSPORT)
    if is_refusal:  # a spare's is the proxy's doing, and nothing that the client can mend
        telling = 0 if is_spare else 5
    elif failure.error is not None:
        telling = 3 if opaque else 4
    else:
        telling = 1 if failure.kind is ErrorClass.TRANSPORT else 2
    # Of two alike the later has the fresher Retry-After, but a repeated opaque error adds nothing.
    return telling, not is_spare, -position if opaque else position
