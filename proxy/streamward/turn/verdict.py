"""Settles how an attempt ended. Every ending comes here."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamward.guards import truncation
from streamward.guards.errors import classify, error_posing_as
from streamward.guards.guard import Flaw
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.schema import fits
from streamward.turn.attempt import Attempt
from streamward.turn.delivery import Delivery
from streamward.turn.resume.join import Method, misfit
from streamward.turn.step import Ending, Outcome, Question, answer_in
from streamward.wire.failure import ErrorClass, Failure, Origin, told_in_bytes
from streamward.wire.jsonio import is_json, loads
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Opaque, Reason, Text
from streamward.wire.reader import cut_short

# Load balancers close a connection that has been idle for a minute or more.
_LONG_SILENCE = 50.0
_MARKUP = re.compile(r"<[|｜]|[|｜]>|</?(?:tool_call|function|parameter|invoke|arg_key|arg_value)\b")
_EMPTY = Failure("The provider's reply was empty.", ErrorClass.EMPTY_REPLY)
_NO_ANSWER = Failure("The model reasoned, but gave no answer.", ErrorClass.EMPTY_REPLY, origin=Origin.GUARD)


def close_guards(attempt: Attempt, cause: Failure | None) -> Failure | None:
    """Tell the guards that the reply is over, and return its failure if it has one.

    `cause` is why the bytes stopped, or None if the provider ended them.
    """
    if attempt.decoder is None:
        return cause
    pipeline, repairs = attempt.pipeline, attempt.context.repairs
    repairs.update(attempt.decoder.reader.repairs)
    if attempt.reply.mapped_a_finish:
        repairs.add("finish_mapped")
    halt = pipeline.halt
    failure = halt.failure if halt else _failure_of(attempt, cause)
    if failure:
        failure = truncation.overflow_behind(failure, attempt.context, attempt.dialect)
    elif not attempt.step.is_private:
        failure = _note_dropped_prompt(attempt, attempt.decoder.reader.usage_payload)
    supplied = [] if halt or failure or attempt.reply.finished else _missing_finishes(attempt)
    # Only a stream from its start shows that nothing which the model wrote before the error has been lost.
    is_seen_whole = not (halt or attempt.decoder.is_body or attempt.step.join or attempt.reply.finishes)
    if failure and failure.error and is_seen_whole and pipeline.recovers_from(failure):
        failure = None
    attempt.last_frames.extend(pipeline.run(supplied, closing=True, whole=failure is None))
    return failure


def unconfirmed(attempt: Attempt, delivery: Delivery, now: float) -> Outcome | None:
    """The outcome so far of an attempt whose guard has a question for the model. None if no guard has one."""
    if attempt.decoder is None or attempt.pipeline.question is None:
        return None
    unsent = answer_in([*attempt.held, *attempt.last_frames, *attempt.pipeline.held_frames()])
    question = Question(delivery.delivered(False).answer + unsent, attempt.pipeline.question, now - attempt.opened_at)
    return Outcome(attempt.number, attempt.step, Ending.UNCONFIRMED, position=delivery.position, question=question)


def settle(attempt: Attempt, failure: Failure | None, delivery: Delivery, now: float, wall_time: float) -> Outcome:
    """Make the outcome of an attempt whose guards have all closed. `failure` is what `close_guards` returned."""
    context, reply, step = attempt.context, attempt.reply, attempt.step
    frames, flaw = attempt.held.drain() + attempt.last_frames, None
    if attempt.decoder:
        failure = (attempt.pipeline.halt.failure if attempt.pipeline.halt else None) or failure
        if failure is None and not step.is_private:
            failure = _unfit(attempt, frames) if step.join else _error_as_answer(attempt, frames, delivery)
            failure = failure or _lacks_a_summary(attempt, frames)
            flaw = None if failure else context.flaw or _lacks_an_answer(attempt, frames, delivery)
    if failure:
        failure = classify(failure, context.plan.rules, step.target.provider.name.lower(), wall_time)
        broke = failure.origin is Origin.STREAM and failure.kind in (ErrorClass.TRANSPORT, ErrorClass.EMPTY_REPLY)
        if broke and now - attempt.progress_at >= _LONG_SILENCE:
            failure = replace(failure, kind=ErrorClass.TIMEOUT)
        is_body = attempt.decoder and attempt.decoder.body is not None and not context.request.streamed
        if is_body and reply.has_output and failure.kind is ErrorClass.CONTENT_POLICY and not step.is_proxys_own:
            # An answer with a safety error beside it goes to the client as it came.
            return Outcome(attempt.number, step, Ending.WHOLE, decoder=attempt.decoder, had_output=True)
    return Outcome(
        attempt.number,
        step,
        Ending.FAILED if failure else Ending.FLAWED if flaw else Ending.WHOLE,
        failure or (flaw.failure if flaw else None),
        flaw,
        () if failure and attempt.withholds else frames,
        frozenset(context.repairs),
        attempt.decoder,
        reply.has_output,
        reply.bound or (bool(reply.finishes) and not context.request.can_run_twice_at_once),
        delivery.position,
        reply.usage,
        bool(reply.calls.by_choice),
        finishes=frozenset(reply.finishes.values()),
        took=now - attempt.opened_at,
        amount=reply.amount,
        blames_parser=_blames_parser(attempt, failure or (flaw.failure if flaw else None)),
    )


def _blames_parser(attempt: Attempt, failure: Failure | None) -> bool:
    """Whether the server said that it could not read a call, lost one, or left a format's markup in one."""
    if failure is None or failure.kind is not ErrorClass.BROKEN_TOOL_CALL:
        return False
    if failure.origin is Origin.PROVIDER or Defect.NO_CALL in attempt.context.call_defects:
        return True
    calls = (call for calls in attempt.reply.calls.by_choice.values() for call in calls)
    return any(_MARKUP.search(call.name + ("" if call.is_whole(False) else call.arguments)) for call in calls)


def as_if_closed(attempt: Attempt, timeout: Failure, delivery: Delivery) -> Outcome:
    """The outcome that a silent attempt would have if it were closed now. The attempt is left as it is."""
    reply = attempt.reply
    return Outcome(
        attempt.number,
        attempt.step,
        Ending.FAILED,
        timeout,
        decoder=attempt.decoder,
        had_output=reply.has_output,
        acted=reply.bound,
        position=delivery.position,
        usage=reply.usage,
    )


def _failure_of(attempt: Attempt, cause: Failure | None) -> Failure | None:
    reply, decoder = attempt.reply, attempt.decoder
    assert decoder
    if reply.failure:
        truncated = cause and reply.failure.kind is ErrorClass.CORRUPT_STREAM and decoder.body is None
        return cause if truncated else reply.failure
    if reply.failed_finish:
        return reply.failed_finish
    if cause and cause.origin is Origin.PROXY:
        return cause
    # Some providers ignore `n`, so fewer choices are whole, but only if the provider itself ended the stream.
    has_all = len(reply.finishes) >= attempt.context.request.choices
    began_no_more = has_all or decoder.reader.last_choice in reply.finishes
    finished = reply.finished and (began_no_more if cause is None else has_all and not reply.went_on)
    if not (finished or reply.done or (cause is None and _calls_stand_for_finish(attempt))):
        if cause is None and not reply.has_output:
            return told_in_bytes(stray) if (stray := decoder.reader.stray_text) else _EMPTY
        return cause or cut_short()
    if not reply.has_output:
        may_add_nothing = attempt.step.method in (None, Method.PREFILL) or Reason.FILTERED in reply.finishes.values()
        return None if reply.finishes and may_add_nothing else _EMPTY
    if not reply.finished and decoder.body is None and attempt.pipeline.is_mid_block:
        return Failure("The provider ended the stream inside the model's reasoning.", ErrorClass.TRANSPORT)
    return None


def _note_dropped_prompt(attempt: Attempt, usage_payload: bytes) -> Failure | None:
    """Mark a whole reply for which the server dropped part of the prompt. Return a failure if the config wants one."""
    context = attempt.context
    if (overflow := truncation.dropped_prompt(context, attempt.dialect, usage_payload)) is None:
        return None
    attempt.report.advice = overflow.message
    if context.plan.policy.guards.dropped_prompt == "strict":
        return attempt.dialect.in_own_terms(overflow)
    context.repairs.add(truncation.MARK)
    return None


def _calls_stand_for_finish(attempt: Attempt) -> bool:
    calls = attempt.reply.calls.by_choice.get(0, [])
    trusted = attempt.step.target.provider.calls_end_unannounced
    return trusted and bool(calls) and all(call.is_whole(may_be_cut=True) for call in calls)


def _missing_finishes(attempt: Attempt) -> list[Frame]:
    context, reply = attempt.context, attempt.reply
    if attempt.decoder and attempt.decoder.body is not None and not context.request.streamed:
        return []
    context.repairs.add("finish_added")
    missing = sorted(reply.choices - reply.finishes.keys())
    return [Frame.made(*(Finish(context.cut_by(choice) or Reason.STOP, choice) for choice in missing))]


def _unfit(attempt: Attempt, frames: Sequence[Frame]) -> Failure | None:
    """Find the misfits that only the end of a continuation can show."""
    join, parts = attempt.step.join, [part for frame in frames for part in frame.parts]
    assert join
    if Reason.FILTERED in attempt.reply.finishes.values():
        return None
    if join.needs_call and not any(isinstance(part, Fragment) for part in parts):
        return misfit("it made no tool call")
    if attempt.context.request.structured and join.method is Method.PREFILL and not attempt.context.cut_by(0):
        added = answer_in(frames)
        whole, schema = (join.delivered.answer + added).encode(errors="replace"), attempt.context.request.json_schema
        if not is_json(whole) or (schema and fits(loads(whole), schema, attempt.context.schema_budget) is False):
            return misfit("the two parts are not the JSON that was asked for")
    return None


def _error_as_answer(attempt: Attempt, frames: Sequence[Frame], delivery: Delivery) -> Failure | None:
    """Find a gateway's error in an answer that the client has not seen, and for which no token was written."""
    reply = attempt.reply
    if not reply.usage or reply.usage.output != 0 or delivery.has_answer or reply.calls.by_choice:
        return None
    return error_posing_as(answer_in(frames), attempt.context.plan.rules)


def _lacks_a_summary(attempt: Attempt, frames: Sequence[Frame]) -> Failure | None:
    """A summary replaces the client's history, so one that is blank or cut must never be delivered."""
    if not (attempt.translation and attempt.translation.original.wants_summary):
        return None
    if answer_in(frames).strip() and not attempt.context.cut_by(0):
        return None
    return Failure("The model wrote no whole summary of the conversation.", ErrorClass.EMPTY_REPLY, origin=Origin.GUARD)


def _lacks_an_answer(attempt: Attempt, frames: Sequence[Frame], delivery: Delivery) -> Flaw | None:
    """Find the flaw of a reply with nothing to act on, unless the request or the model wanted it so."""
    reply = attempt.reply
    if delivery.has_answer or reply.calls.by_choice:
        return None
    has_reasoning = delivery.has_reasoning
    for frame in frames:
        for part in frame.parts:
            if isinstance(part, Text) and part.channel is not Channel.ANSWER:
                has_reasoning = True
            elif (isinstance(part, Text) and part.text.strip()) or (isinstance(part, Opaque) and not part.is_signature):
                return None
    if attempt.context.request.wants_nothing or any(why is not Reason.STOP for why in reply.finishes.values()):
        return None
    if has_reasoning:  # a stop sequence ends reasoning too
        is_meant = attempt.context.request.has_stop_sequences
    else:
        is_meant = reply.has_output or bool(reply.usage and (reply.usage.output or 0) > reply.usage.reasoning)
    if is_meant or attempt.context.cut_by(0):
        return None
    return Flaw(failure=_NO_ANSWER if has_reasoning else _EMPTY, remark="empty")
