"""The one function that decides what a turn does next. It is pure: it changes nothing, and reads no clock."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from msgspec import Struct, structs

from streamward.guards.errors import is_opaque
from streamward.turn import rate_limits, side_requests
from streamward.turn.deadlines import LATEST_RACE
from streamward.turn.resume import methods
from streamward.turn.retries import next_step
from streamward.turn.situation import Situation
from streamward.turn.step import Ending, Outcome, Purpose, Step
from streamward.wire.dialects import DEFAULT
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Reason, Text

OVER_BUDGET = "the budget for wasted tokens is spent (`limits.wasted_tokens`)"
_MOST_RESUMES = 3
_KEPT_FROM_RACES = 2
_TURNED_AWAY = (ErrorClass.RATE_LIMIT, ErrorClass.OVERLOADED)


class Accept(Struct, frozen=True):
    """Deliver this reply, even if it is flawed."""

    outcome: Outcome
    #: Why nothing better is tried.
    why: str = ""


class GiveUp(Struct, frozen=True):
    """End the reply with this error."""

    failure: Failure
    #: Why nothing more is tried.
    why: str
    #: A failed attempt whose sound text goes out before the error.
    salvage: Outcome | None = None


class Wait(Struct, frozen=True):
    """Start nothing, since the attempt that is still open may yet answer."""

    why: str = ""


class Postpone(Struct, frozen=True):
    """Do not race the silent attempt until its silence has lasted this long."""

    seconds: float


class Confirm(Struct, frozen=True):
    """Give this answer to the guard that has a question."""

    is_yes: bool


Decision = Step | Accept | GiveUp | Wait | Postpone | Confirm


def decide(situation: Situation) -> Decision:
    """Choose what to do when a turn begins, when an attempt ends short of a whole reply, and when one stalls."""
    if not situation.history:
        return _first_step(situation)
    last = situation.last
    if last.question:
        return _ask(situation) or Confirm(is_yes=False)
    if last.step.purpose is Purpose.QUESTION:
        return _ask(situation) or Confirm(side_requests.says_yes(last))
    if situation.has_racer and not last.flaw and not _why_stop(situation):
        return Wait()
    usable = _usable_reply(situation)
    if usable and any(one.flaw for one in situation.history[:-1]):  # a flaw gets one more try
        return Accept(usable)
    step = _why_stop(situation) or next_step(situation)
    if isinstance(step, Step) and _may_waste(situation) and situation.memory.budget.is_spent(situation.plan.limits):
        step = OVER_BUDGET
    if isinstance(step, Step):
        return _race(situation, situation.stalled, step) if situation.stalled else step
    if usable:
        return Accept(usable, step)
    if situation.stalled:
        return Wait(step)
    return give_up(_error_to_tell(situation), step, situation.history, situation.position)


def give_up(failure: Failure, why: str, history: Sequence[Outcome], position: int) -> GiveUp:
    """The decision to end with `failure`, after any sound text that follows on from what the client has."""
    if position and failure.error is None and not failure.final:
        failure = replace(failure, message=f"{failure.message} It was not resumed: {why}.")
    following = (one for one in reversed(history) if one.position == position and one.ending is Ending.FAILED)
    return GiveUp(failure, why, next(filter(_has_text, following), None))


def _has_text(outcome: Outcome) -> bool:
    parts = (part for frame in outcome.frames for part in frame.parts)
    return any(isinstance(part, Text) and (part.text.strip() or outcome.position) for part in parts)


def _first_step(situation: Situation) -> Step | GiveUp:
    if situation.refusal:
        return GiveUp(situation.refusal, "the provider would go on from half an answer")
    request, policy, memory, now = situation.request, situation.plan.policy, situation.memory, situation.now
    targets, translations = situation.targets, situation.translations
    if has_choice := policy.guards.errors and len(targets) > 1:
        # Only a request that a spare can race should have to wait on a suspect. With races off, any request must.
        can_race = request.can_run_twice_at_once if request.streamed else request.repeatable
        can_race = can_race and not memory.budget.is_spent(situation.plan.limits)
        never_races = policy.race == "off" or not policy.guards.watchdogs
        targets = memory.health.in_order(targets, now, may_try_suspect=can_race or never_races, request=request)
    able = filterfalse(translations.obstacle, targets)  # lazily, so that nothing is converted for an idle spare
    if (target := next(able, None)) is None:
        message = f"streamward has no target for this: {translations.obstacle(situation.targets[0])}."
        failure = Failure(
            message, ErrorClass.BAD_REQUEST, 400, {"type": "invalid_request_error", "code": "untranslatable"}
        )
        return GiveUp(failure, "no target can express the request")
    spare = next(able, None) if has_choice and memory.health.is_suspect(target, now) else None
    is_trial = spare is not None and not memory.health.is_skipped(spare, now)
    purpose = Purpose.FIRST if target is situation.targets[0] else Purpose.FAILOVER
    delay = rate_limits.wait_with_others(situation, target) if len(situation.targets) == 1 else 0
    return Step(target, purpose, translations.mender_for(target).first(target, now), delay, is_trial=is_trial)


def _may_waste(situation: Situation) -> bool:
    """Whether a further attempt would pay again for work that the provider has done, or is doing."""
    return situation.stalled is not None or any(one.had_output or one.flaw for one in situation.history)


def _ask(situation: Situation) -> Step | None:
    """Put a guard's question to the model: at temperature 0, and again without if the provider refuses that."""
    request, history = situation.translations.request_for(situation.last.step.target), situation.history
    at = max(position for position, one in enumerate(history) if one.question)
    unconfirmed, asked = history[at], history[at + 1 :]
    # Hosted APIs refuse a temperature while the model reasons.
    may_be_greedy = unconfirmed.step.target.is_local or not request.asks_for_reasoning
    was_refused = len(asked) == 1 and asked[0].is_turned_down and may_be_greedy and request.settings.temperature != 0
    if situation.requests_left <= 0 or (asked and not was_refused):
        return None
    return side_requests.question(request, unconfirmed, is_greedy=may_be_greedy and not asked)


def _usable_reply(situation: Situation) -> Outcome | None:
    """The latest flawed reply that could go out as it is."""
    flawed = (one for one in reversed(situation.history) if one.flaw and not one.flaw.fatal)
    # An empty racer is no reason to give up an attempt that may only be slow.
    usable = (one for one in flawed if not situation.stalled or one.step.rival is None or one.began_call)
    return next((one for one in usable if one.position == situation.position), None)


def _race(situation: Situation, stalled: Outcome, step: Step) -> Step | Postpone | Wait:
    """Start `step` beside the stalled attempt, unless that would hurt it or add too much load."""
    url = stalled.step.target.endpoint.url
    if step.target.endpoint.url == url and situation.memory.one_slot.get(url, situation.now):
        return Wait("the server ends one reply when it gets a second request")
    if is_rationed(situation):
        multiplies = step.target is stalled.step.target and situation.is_repeat
        if multiplies or not situation.memory.budget.has_a_race:
            return Postpone(LATEST_RACE)
    return structs.replace(step, rival=stalled.attempt)


def is_rationed(situation: Situation) -> bool:
    """Whether a race that begins now is paid for from the budget for races."""
    is_early = situation.silence is not None and situation.silence < LATEST_RACE
    return is_early and situation.plan.policy.race == "on" and not situation.last.step.is_trial


def _why_stop(situation: Situation) -> str | None:
    """Say what rules out any other attempt on any target, if anything does."""
    last, request, failure = situation.last, situation.request, situation.last.failure
    if not situation.plan.policy.guards.errors:
        return "`guards.errors` is off"
    if any(one.is_safety_stop and one.step.purpose is not Purpose.QUESTION for one in situation.history):
        return "a provider's safety stop is final"
    if last.flaw and Reason.LENGTH in last.finishes:
        return "the token limit cut the reply, which a correction would make look whole"
    if any(one.acted for one in situation.history):
        return "the provider has run a tool or stored an answer, which another attempt would do again"
    if situation.stalled and not request.can_run_twice_at_once:
        return "the request is not safe to send twice"
    if last.step.purpose is Purpose.CORRECTION:
        return "the model was shown its mistake, and did not correct it"
    if (
        situation.stalled
        and situation.requests_left <= _KEPT_FROM_RACES
        and any(one.ending is Ending.DROPPED for one in situation.history)
    ):
        return "races have used up their share of `retry.total`"
    if why := methods.obstacle(situation):
        return why
    if situation.is_resuming and situation.resumes >= _MOST_RESUMES:
        return f"the limit of {_MOST_RESUMES} attempts to resume was reached"
    if failure is None or last.step.is_private:
        return None
    if failure.origin is Origin.PROXY:
        return "a limit of the proxy was reached"
    if failure.kind is ErrorClass.REPETITION and failure.final:
        return "the client already has part of the loop"
    if situation.is_resuming and last.had_output and _has_unknown_code(situation, failure):
        return "the provider stopped the answer with a code that no rule knows"
    turned_away = failure.kind in _TURNED_AWAY or (failure.is_http and failure.http_status < 500)
    unseen = not request.streamed or last.step.is_unstreamed  # a stream shows each tool before it runs
    if unseen and not (request.repeatable or turned_away or failure.origin is Origin.CONNECT):
        return "the provider may have run a tool, which another attempt would do again"
    return None


def _has_unknown_code(situation: Situation, failure: Failure) -> bool:
    dialect = situation.translations.dialect_for(situation.last.step.target)
    return bool(dialect.error_code(failure)) and not (failure.recognised or failure.status)


def _error_to_tell(situation: Situation) -> Failure:
    """Choose the failure that says most about why the client's own request got no answer."""
    failed = [(outcome, outcome.failure) for outcome in situation.history if outcome.failure]
    failed = [(outcome, failure) for outcome, failure in failed if outcome.step.purpose is not Purpose.QUESTION]
    failed = [(outcome, failure) for outcome, failure in failed if not _is_wrong_api(situation, outcome)]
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
        and (not outcome.step.side or outcome.reveals_error)
    ]
    return failed[max(ranks)[1]][1]


def _is_wrong_api(situation: Situation, outcome: Outcome) -> bool:
    """Whether the error says only that a path is missing, on a server that was then tried in the default API.

    If it lacks both paths, its URL is wrong, and the error about the client's own path stands.
    """
    translated = (one for one in situation.history if one.step.purpose is Purpose.TRANSLATION and one.failure)
    if (second := next((one for one in translated if one.step.target.key == outcome.step.target.key), None)) is None:
        return False
    if second.lacks_path_of(DEFAULT) or second.lacks_path_of(situation.dialect):
        return outcome is second
    return outcome.lacks_path_of(situation.dialect)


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
