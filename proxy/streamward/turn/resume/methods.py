"""Decides whether a cut answer can be carried on, by which method, and with what change to the request."""

from msgspec import structs

from streamward.config.plan import Target
from streamward.config.rules import Prefill
from streamward.config.scope import scope_of
from streamward.turn.resume.asking import ask_for_the_rest, reasoning_to_show
from streamward.turn.resume.endings import ends_a_sentence
from streamward.turn.resume.join import SKIPPED_TO_CALL, Join, Method
from streamward.turn.situation import Situation
from streamward.turn.state import BOUND, OPENED
from streamward.turn.step import Outcome, Purpose, answer_in
from streamward.wire.parts import tokens_in
from streamward.wire.request import Continuation

# A few characters prove little by being repeated: a refusal, or the answer's next words, could begin with them too.
_SHORTEST_TO_PREFILL = 4
_SHORTEST_TO_QUOTE = 12
# A model that samples may well say so few characters again.
_LIKELY_TO_RECUR = 40
_MISFITS_PER_METHOD = 2
_PLAIN_PREFILL = Prefill(trim=True)


def obstacle(situation: Situation) -> str | None:
    """Say why no attempt can follow what the client has, or return None if one can."""
    request, delivered = situation.request, situation.delivered
    if situation.client is BOUND:
        return "the client has output that no other attempt can carry on from"
    if situation.client >= OPENED and request.unjoinable:
        return request.unjoinable
    if not situation.is_resuming:
        return None
    if situation.plan.policy.resume == "off":
        return "`resume` is off"
    if delivered.has_signature and not situation.dialect.has_blocks and not delivered.answer.strip():
        return "signed reasoning from two attempts cannot be told apart in this API"
    if request.max_tokens and delivered.answer.strip() and request.max_tokens <= delivered.tokens:
        return "the request's token limit is used up"
    return None


def prefill_form(situation: Situation, target: Target) -> Prefill | None:
    """Return how a prefill is worded for the target, or None if none may be tried now."""
    request, delivered = situation.translations.request_for(target), situation.delivered
    if request.is_signed:
        return None
    if (
        situation.plan.policy.resume != "on"
        or delivered.call_due
        or len(delivered.answer.strip()) < _SHORTEST_TO_PREFILL
    ):
        return None
    here = [outcome for outcome in situation.history if outcome.step.target is target]
    was_refused = any(one.step.method is Method.PREFILL and one.is_turned_down for one in here)
    # The text may be why one did not fit, so no other target is tried while asking is possible.
    telling = here if request.structured else situation.history
    did_not_fit = any(one.step.method is Method.PREFILL and one.is_misfit for one in telling)
    if target.provider.router or was_refused or did_not_fit:
        return None
    headers = next((outcome.headers for outcome in here if outcome.headers), {})
    form = situation.plan.prefill(target, headers) or (None if target.provider.prefill else _PLAIN_PREFILL)
    if form and form.except_with_tools and request.has_tools:
        return None
    usable = form and request.takes_prefill(with_fields=bool(form.request or form.message))
    return form if usable and (request.json_schema is not None or not request.structured) else None


def is_trusted(situation: Situation, target: Target, form: Prefill) -> bool | None:
    """Whether the target honours a prefill, or None if a proof request would have to tell."""
    if form is target.provider.prefill and form.strict and not target.is_local:
        return True
    known = situation.memory.proofs.get(scope_of(situation.translations.request_for(target), target), situation.now)
    tried = any(one.step.purpose is Purpose.PROOF and one.step.target is target for one in situation.history)
    return False if known is None and tried else known


def join_for(situation: Situation, target: Target) -> Join | None:
    """Choose how the target is to carry on, or return None if no method that is left can be expected to fit."""
    request, delivered, answer = situation.request, situation.delivered, situation.delivered.answer
    left = request.max_tokens and request.max_tokens - delivered.tokens
    form = prefill_form(situation, target)
    if form and is_trusted(situation, target, form):
        continuation = Continuation(answer.rstrip() if form.trim else answer, None, left, form.request, form.message)
        return _join(situation, Method.PREFILL, continuation, form)
    misfits = [outcome.step.method for outcome in situation.history if outcome.is_misfit]
    size = len(answer.strip())
    can_ask = size >= (1 if delivered.call_due else _SHORTEST_TO_QUOTE) and not (
        request.structured or request.is_signed
    )
    if can_ask and misfits.count(Method.ASK) < _MISFITS_PER_METHOD:
        ask = ask_for_the_rest(answer, delivered.call_due, request.has_tools, again=Method.ASK in misfits)
        limit = left and left + tokens_in(ask.tip)
        continuation = Continuation(ask.partial, ask.instruction, limit, {}, {}, _reasoning_for(situation, target))
        return structs.replace(_join(situation, Method.ASK, continuation), tip=ask.tip)
    if can_ask:  # only a replay can show that the text ended here, or lead up to a call that each ask skips to
        skipped = any(outcome.failure is SKIPPED_TO_CALL for outcome in situation.history)
        replays = int(request.is_deterministic or skipped or ends_a_sentence(answer))
    else:
        replays = _MISFITS_PER_METHOD if request.is_deterministic or size <= _LIKELY_TO_RECUR else 1
    return _join(situation, Method.REPLAY, None) if misfits.count(Method.REPLAY) < replays else None


def correction_of(situation: Situation, flawed: Outcome) -> Join:
    """Return the join that shows the model its flawed reply, and tells it what was wrong."""
    assert flawed.flaw
    unsent = answer_in(flawed.frames)
    shown = "\n\n".join(filter(None, ((situation.delivered.answer + unsent).strip(), flawed.flaw.shown)))
    reasoning = _reasoning_for(situation, flawed.step.target)
    continuation = Continuation(shown or "(no output)", flawed.flaw.feedback, None, {}, {}, reasoning)
    join = _join(situation, None, continuation)
    if flawed.flaw.wants_new_reply:
        return structs.replace(join, wants_new_reply=True)
    return structs.replace(join, preface=unsent, kept_tokens=tokens_in(unsent) + flawed.flaw.kept_tokens)


def lacked_reasoning(situation: Situation, refused: Outcome) -> bool:
    """Whether a continuation was refused for want of reasoning in the message that the proxy added."""
    continuation = refused.step.join.continuation if refused.step.join else None
    is_demanded = refused.failure is not None and refused.failure.fix == "require"
    request = situation.translations.request_for(refused.step.target)
    return bool(is_demanded and continuation and not continuation.reasoning and request.takes_plain_reasoning)


def _reasoning_for(situation: Situation, target: Target) -> str:
    is_demanded = any(lacked_reasoning(situation, one) for one in situation.history if one.step.target is target)
    return reasoning_to_show(
        situation.translations.request_for(target), target, situation.delivered.reasoning, is_demanded
    )


def _join(
    situation: Situation, method: Method | None, continuation: Continuation | None, form: Prefill | None = None
) -> Join:
    # A misfit is closed at once, so whether its usage had come by then is chance.
    reported = (one.usage for one in situation.history if not (one.step.is_proxys_own or one.is_misfit))
    return Join(
        method=method,
        delivered=situation.delivered,
        continuation=continuation,
        base_path=form.base_path if form else None,
        trimmed=bool(form and form.trim),
        own_usage=next((usage for usage in reported if usage and usage.prompt), None),
    )
