"""What an attempt's outcome teaches later turns."""

from collections.abc import Sequence

from streamward.guards.errors import is_opaque
from streamward.mends.layouts import thought_signature_of
from streamward.mends.mender import Mender
from streamward.turn.attempt import Attempt
from streamward.turn.blame import explains, is_targets_fault
from streamward.turn.memory import Memory
from streamward.turn.resume.join import Method
from streamward.turn.resume.proof import proves
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.wire.failure import ErrorClass

_ABOUT_THE_CALLER = (ErrorClass.AUTH, ErrorClass.BILLING, ErrorClass.MODEL_NOT_FOUND)


def learn(
    memory: Memory,
    mender: Mender,
    attempt: Attempt,
    outcome: Outcome,
    earlier: Sequence[Outcome],
    repeat: bool,
    now: float,
) -> None:
    """`repeat`: the client has just seen this same request fail."""
    step, failure, plan = outcome.step, outcome.failure, attempt.context.plan
    target = step.target
    if step.purpose is Purpose.PROOF:
        is_about_the_caller = failure is not None and failure.kind in _ABOUT_THE_CALLER
        if outcome.ending is Ending.WHOLE or (outcome.is_turned_down and not is_about_the_caller):
            memory.proofs.put((*target.key, attempt.dialect.name), proves(outcome.frames))
        return
    if outcome.decoder and outcome.decoder.reader.state_ids:
        memory.routing.note_made(plan, target, outcome.decoder.reader.state_ids)
    if plan.policy.mode == "observe":
        return
    if outcome.ending is not Ending.FAILED:
        memory.health.acquit(target)
        mender.answered(target, step.prepared, _thought_signatures(attempt), now)
        return
    assert failure
    memory.routing.note_failure(target, failure, now)
    if step.purpose is Purpose.PROBE:
        if explains(outcome):  # the 5xx were this request's doing
            memory.health.acquit(target)
    elif is_targets_fault(failure) and plan.policy.guards.errors and step.method is not Method.PREFILL:
        # A request's content can bring on an opaque 5xx every time, so one request is one strike.
        has_struck = repeat or any(one.step.target is target and one.failure for one in earlier)
        if not (is_opaque(failure) and has_struck):
            memory.health.strike(target, plan.policy.retry, now)


def _thought_signatures(attempt: Attempt) -> dict[str, str]:
    """Gemini's, by call id."""
    signatures = {}
    for call in attempt.reply.calls.by_choice.get(0, ()):
        if signature := thought_signature_of(call.extras):
            signatures[call.id] = signature
    return signatures
