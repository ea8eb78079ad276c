"""The part of the policy that chooses what follows a failure: a mend, a correction, a probe, a retry or a spare."""

from streamward.config.plan import Target
from streamward.config.scope import scope_of
from streamward.guards.errors import is_opaque
from streamward.mends.mender import MOST_MENDS, PreparedRequest
from streamward.turn import rate_limits, second_attempts, side_requests
from streamward.turn.resume import methods
from streamward.turn.resume.join import Method
from streamward.turn.situation import Situation
from streamward.turn.step import Purpose, Step
from streamward.turn.translations import with_default_api
from streamward.wire.failure import ErrorClass, Failure, Origin

# A stalled attempt is still open, so its racers can sit out more of an outage.
_RACERS_BACKOFF = 10
_LONGEST_BACKOFF = 8.0
_THE_MODELS_DOING = (ErrorClass.EMPTY_REPLY, ErrorClass.BROKEN_TOOL_CALL, ErrorClass.REPETITION)
_THE_CLIENTS_TO_HANDLE = (ErrorClass.BAD_REQUEST, ErrorClass.TOO_LARGE)

NO_ROOM_TO_MEND = "a mend was left to try, but `retry.total` allows no further request"


def next_step(situation: Situation) -> Step | str:
    """Choose the next upstream request after a failure, or say why there is none."""
    last, target = situation.last, situation.last.step.target
    if step := _in_default_api(situation):
        return step
    if last.step.is_private:
        return _attempt_on(situation, target, Purpose.FAILOVER if not situation.tries_of(target) else Purpose.RETRY)
    failure = _standing_failure(situation)
    if _has_budget(situation) and (step := _again(situation, failure)):
        return step
    step = _failover(situation, failure)
    if isinstance(step, str) and not _has_budget(situation) and isinstance(_mend(situation, failure), Step):
        return NO_ROOM_TO_MEND
    if (
        isinstance(step, str)
        and situation.stalled
        and not situation.failed_despite("race")
        and _has_budget(situation)
        and len(situation.tries_of(situation.stalled.step.target)) == 1
    ):
        return _attempt_on(situation, situation.stalled.step.target, Purpose.RETRY)  # no spare would take over
    return step


def _again(situation: Situation, failure: Failure) -> Step | str | None:
    """Choose another request for a target that has been tried. None if no such request is worth making."""
    target = situation.last.step.target
    if mend := _mend(situation, failure):
        return mend
    if correction := _correction(situation):
        return second_attempts.changed(situation, correction)
    if probe := _probe(situation, failure):
        return probe
    if (wait := rate_limits.wait_for_next_minute(situation)) is not None:
        return _attempt_on(situation, target, Purpose.RETRY, wait)
    if not _is_worth_repeating(situation, failure):
        return None
    retry = _attempt_on(situation, target, Purpose.RETRY, _backoff(situation, failure))
    return second_attempts.changed(situation, retry) if isinstance(retry, Step) and not retry.side else retry


def _in_default_api(situation: Situation) -> Step | str | None:
    """Translate the request for a server whose API nobody has named, and that has just lacked the client's path."""
    last = situation.last
    if last.step.target.apis or not last.lacks_path_of(situation.dialect):
        return None
    target = with_default_api(last.step.target)
    if situation.dialect in target.apis or situation.translations.obstacle(target) or not _has_budget(situation):
        return None
    return _attempt_on(situation, target, Purpose.TRANSLATION)


def _standing_failure(situation: Situation) -> Failure:
    """The failure to act on. A side request that explains nothing leaves the one before it standing."""
    telling = (one for one in reversed(situation.history) if not one.step.side or one.reveals_error)
    return next(one.failure for one in telling if one.failure)


def _has_budget(situation: Situation) -> bool:
    """Whether a target may be retried while one request is kept for each untried target."""
    return situation.requests_left > len(situation.untried())


def _attempt_on(
    situation: Situation, target: Target, purpose: Purpose, delay: float = 0, prepared: PreparedRequest | None = None
) -> Step | str:
    """Send the client's request to a target, or a continuation of it if the client has output."""
    earlier = (one.step for one in reversed(situation.history) if not one.step.is_private)
    prepared = prepared or next((step.prepared for step in earlier if step.target is target), None)
    prepared = prepared or situation.translations.mender_for(target).first(target, situation.now)
    if not situation.is_resuming:
        return Step(target, purpose, prepared, delay)
    form = methods.prefill_form(situation, target)
    has_room = situation.requests_left > len(situation.untried()) + 1 and purpose is not Purpose.MEND
    if form and has_room and methods.is_trusted(situation, target, form) is None:
        return side_requests.proof(situation.translations.request_for(target), target, form, delay)
    join = methods.join_for(situation, target)
    return Step(target, purpose, prepared, delay, join) if join else "every way of resuming has been tried"


def _mend(situation: Situation, failure: Failure) -> Step | str | None:
    last, target = situation.last, situation.last.step.target
    mends = sum(one.step.purpose is Purpose.MEND and one.step.target is target for one in situation.history)
    if failure.error is None or last.had_output or mends >= MOST_MENDS or last.step.method is Method.PREFILL:
        return None
    prepared = (
        None
        if situation.request.is_signed
        else situation.translations.mender_for(target).after(target, last.step.prepared, failure, situation.now)
    )
    return _attempt_on(situation, target, Purpose.MEND, prepared=prepared) if prepared else None


def _correction(situation: Situation) -> Step | None:
    last = situation.last
    if not (last.flaw and last.flaw.feedback) or situation.has_made(Purpose.CORRECTION):
        return None
    if situation.request.choices > 1 or situation.request.is_signed or situation.failed_despite("correction"):
        return None
    join = methods.correction_of(situation, last)
    return Step(last.step.target, Purpose.CORRECTION, last.step.prepared, join=join, corrects=last.flaw)


def _probe(situation: Situation, failure: Failure) -> Step | None:
    last, target, policy = situation.last, situation.last.step.target, situation.plan.policy
    if not (policy.guards.probe and situation.request.streamed and is_opaque(failure)) or failure.final:
        return None
    if situation.is_resuming or last.had_output or situation.is_repeat or situation.has_spare or situation.stalled:
        return None
    tries, wait = situation.tries_of(target), failure.retry_after or 0
    twice = len(tries) == 2 and tries[-2].failure is not None and is_opaque(tries[-2].failure)
    if situation.has_made(Purpose.PROBE) or wait > rate_limits.longest_wait(situation, failure.kind):
        return None
    # The first target that hid its error, since a spare's would be about the spare.
    step = next((one.step for one in situation.history if one.failure and is_opaque(one.failure)), last.step)
    is_due = twice or (len(tries) == 1 and not _has_tries(situation))
    if not is_due or situation.memory.probed.get(scope_of(situation.request, step.target), situation.now):
        return None
    return side_requests.probe(step, policy, wait)


def _is_worth_repeating(situation: Situation, failure: Failure) -> bool:
    """Whether the target that has just failed should get another attempt."""
    last = situation.last
    if situation.is_resuming and situation.failed_despite("resume"):
        return False
    if last.step.method is Method.PREFILL and (last.is_misfit or last.is_turned_down):
        return True  # it has yet to be asked
    if methods.lacked_reasoning(situation, last):
        return True
    if last.is_misfit:
        return not situation.has_spare
    longest_wait = rate_limits.longest_wait(situation, failure.kind)
    if not failure.is_retryable or (failure.retry_after or 0) > longest_wait or not _has_tries(situation):
        return False
    if failure.kind is ErrorClass.TIMEOUT:
        outlasted = failure.origin in (Origin.WATCHDOG, Origin.PROVIDER) and not (
            situation.request.streamed or situation.stalled
        )
        # A target that is skipped for failing quickly costs little to try as a racer, and may be well again.
        racers = situation.untried() if situation.stalled else ()
        has_better_racer = any(not situation.memory.health.is_suspect(one, situation.now) for one in racers)
        return not (situation.has_spare or has_better_racer or outlasted)
    if failure.kind in _THE_MODELS_DOING:
        tries = situation.tries_of(last.step.target)
        return sum(one.failure is not None and one.failure.kind in _THE_MODELS_DOING for one in tries) < 2
    return True


def _has_tries(situation: Situation) -> bool:
    target, memory, now = situation.last.step.target, situation.memory, situation.now
    is_down = memory.health.is_down(target, now)
    if situation.has_spare and (is_down or memory.routing.is_cooling_down(target, now)):
        return False
    races_another = situation.stalled is not None and situation.stalled.step.target is not target
    if races_another and is_down and not memory.health.is_suspect(target, now):
        return False  # it still fails, so the next racer goes to the stalled target
    if situation.is_resuming:  # the few resumes must reach the spare too
        return not (situation.has_spare and situation.has_tried_resuming)
    return len(situation.tries_of(target)) < situation.plan.policy.retry.attempts and not situation.is_repeat


def _backoff(situation: Situation, failure: Failure) -> float:
    backoff, last = situation.plan.policy.retry.backoff, situation.last
    if failure.retry_after:
        return failure.retry_after + situation.jitter * min(backoff, failure.retry_after) / 4
    first_cut = situation.is_resuming and not situation.has_tried_resuming and failure.error is None
    rewording = last.is_misfit or (last.step.method is Method.PREFILL and last.is_turned_down)
    if first_cut or rewording or failure.kind in (*_THE_MODELS_DOING, ErrorClass.TIMEOUT):
        return 0
    # A rate limit lifts in seconds, not at once. With nowhere else to go, it is worth a longer wait.
    base = backoff * (4 if failure.kind is ErrorClass.RATE_LIMIT and not situation.has_spare else 1)
    longest = min(base * 2.0 ** min(len(situation.tries_of(last.step.target)) - 1, 16), _LONGEST_BACKOFF)
    return longest * (1 + situation.jitter) / 2 * (_RACERS_BACKOFF if situation.stalled else 1)


def _failover(situation: Situation, failure: Failure) -> Step | str:
    """Go on to the next target, or say why that cannot help."""
    step, ahead = situation.last.step, situation.untried()
    tried = [one.step.target for one in situation.history]
    elsewhere = situation.memory.routing.targets_after(situation.plan, situation.request, tried, failure, situation.now)
    if elsewhere := [target for target in elsewhere if not situation.translations.obstacle(target)]:
        ahead = elsewhere
    elif not (step.is_proxys_own or situation.is_spare(step.target)):  # a spare's refusal is about the spare
        endpoint = step.target.endpoint
        if failure.kind in _THE_CLIENTS_TO_HANDLE:
            return "the provider refused the request itself"
        if failure.status == 401 and endpoint.takes_client_key and not endpoint.key:
            return "the provider refused the client's own key"
    if failure.kind is ErrorClass.CONTEXT_OVERFLOW and not situation.is_spare(step.target):
        needed = step.target.declared_window or situation.request.prompt_tokens
        ahead = [target for target in ahead if (target.declared_window or 0) > needed]
    if ahead and (situation.requests_left > 0 or not situation.is_resuming):
        return _attempt_on(situation, ahead[0], Purpose.FAILOVER)
    if not ahead and (obstacle := next(filter(None, map(situation.translations.obstacle, situation.targets)), None)):
        return obstacle
    if not failure.is_retryable:
        return "trying again could not help, and no other target is left"
    if situation.is_repeat:
        return "the client is retrying by itself, and no other target is left"
    if (failure.retry_after or 0) > rate_limits.longest_wait(situation, failure.kind):
        return "the provider asked for a wait beyond `retry.max_wait` or the client's timeout"
    return "every target has had its tries"
