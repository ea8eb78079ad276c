"""Fills in a turn's report and snapshots from its attempts. Nothing here steers the turn."""

from collections.abc import Sequence
from copy import copy

from streamward.guards.reply_state import ReplyState
from streamward.turn.attempt import Attempt
from streamward.turn.delivery import Delivery
from streamward.turn.report import AttemptReport, Report, Snapshot
from streamward.turn.state import SCHEDULED
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.wire.parts import Fragment, Text, said_in, tokens_for, tokens_in
from streamward.wire.request import Request

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid", "x-generation-id", "cf-ray")


def open_account(attempt: Attempt, report: Report, now: float) -> None:
    step, target = attempt.step, attempt.step.target
    attempt.report = AttemptReport(
        target.endpoint.name, target.model, step.purpose, now, step.method, step.rival, step.prepared.mends
    )
    report.attempts.append(attempt.report)


def close_account(attempt: Attempt, outcome: Outcome | None, report: Report, delivery: Delivery, now: float) -> None:
    """`outcome` is None for an attempt that was dropped."""
    record = attempt.report
    record.silence, record.call_defects = now - attempt.progress_at, attempt.context.call_defects
    record.silence_excused |= attempt.is_at_work
    if outcome is None:
        record.dropped = now
    else:
        record.ended = now
        if failure := outcome.failure:
            record.failure, record.status = failure, failure.status or record.status
    if attempt.decoder:
        report.guard_faults += attempt.pipeline.faults
        if record.failure or record.dropped or attempt.number or attempt.context.repairs:
            headers = attempt.decoder.headers
            record.provider_request_id = next(filter(None, map(headers.get, _REQUEST_ID_HEADERS)), "")
    _count_tokens(attempt, record)
    if attempt.is_author and (outcome is None or outcome.failure or attempt.step.join):
        _count_share(record, report.attempts, delivery)


def count_delivery(outcome: Outcome, report: Report) -> None:
    """The rest of this reply goes to the client."""
    record = report.attempts[outcome.attempt]
    if (outcome.step.join and outcome.step.join.delivered.tokens) or outcome.ending is Ending.FAILED:
        parts = (part for frame in outcome.frames for part in frame.parts if isinstance(part, Text | Fragment))
        rest = tokens_in("".join(map(said_in, parts)))
        record.delivered_tokens = min(record.delivered_tokens + rest, record.output_tokens)
    else:
        record.delivered_tokens = record.output_tokens


def recoveries(history: Sequence[Outcome]) -> set[str]:
    """The marks for the requests that were made. A race that the first attempt won has changed nothing."""
    overtaken = {outcome.attempt for outcome in history if outcome.failure}
    marks: set[str] = set()
    for step in (one.step for one in history if one.step.rival is None or one.step.rival in overtaken):
        if step.rival is not None:
            marks.add("race")
        if step.method:
            marks.add("resume")
        if step.purpose in (Purpose.FAILOVER, Purpose.PROBE, Purpose.CORRECTION):
            marks.add(step.purpose.value)
        elif step.purpose is Purpose.RETRY and not step.method and step.rival is None:
            marks.add("retry")
        marks.update("history" if mend.name == "history" else "mend" for mend in step.prepared.mends)
    return marks


def snapshot(
    attempts: Sequence[Attempt], request: Request, report: Report, delivery: Delivery, is_blocked: bool, now: float
) -> Snapshot:
    """`is_blocked`: the client is not reading."""
    records = [copy(record) for record in report.attempts]
    for attempt in attempts:
        if attempt.state is not SCHEDULED:
            _count_tokens(attempt, records[attempt.number])
            if attempt.is_author:
                _count_share(records[attempt.number], records, delivery)
    oldest, delivered = attempts[0] if attempts else None, delivery.estimated_tokens
    reply = oldest.reply if oldest else ReplyState()
    output, output_is_estimated = _output_tokens(reply)
    prompt = reported = reply.usage.prompt if reply.usage else None
    if delivery.position and (oldest is None or oldest.step.join):
        # A continuation's own usage counts the delivered text as prompt.
        prompt, reported = next((one.prompt_tokens for one in records if one.prompt_tokens), 0), None
        output, output_is_estimated = delivered, True
    return Snapshot(
        state=_state(attempts),
        target=oldest.step.target if oldest else None,
        silence=now - oldest.progress_at if oldest and oldest.state is not SCHEDULED else 0,
        silence_excused=is_blocked or bool(oldest and oldest.is_at_work),
        attempts=records,
        prompt_tokens=prompt or request.prompt_tokens,
        prompt_is_estimated=not reported,
        output_tokens=output,
        output_is_estimated=output_is_estimated,
        delivered_tokens=delivered,
    )


def _state(attempts: Sequence[Attempt]) -> str:
    if len(attempts) != 1:
        return "racing" if attempts else "ending"
    (attempt,) = attempts
    if attempt.state is SCHEDULED:
        return "backoff"
    if attempt.step.purpose is Purpose.PROBE:
        return "probing"
    if attempt.reply.has_output:
        return "streaming"
    return "resuming" if attempt.step.is_proxys_own or attempt.step.join else "waiting"


def _count_tokens(attempt: Attempt, record: AttemptReport) -> None:
    reply = attempt.reply
    if reply.has_output or reply.usage:
        record.prompt_tokens = (reply.usage and reply.usage.prompt) or attempt.context.request.prompt_tokens
        record.output_tokens = _output_tokens(reply)[0]


def _count_share(record: AttemptReport, records: Sequence[AttemptReport], delivery: Delivery) -> None:
    others = sum(other.delivered_tokens for other in records if other is not record)
    record.delivered_tokens = max(min(delivery.estimated_tokens - others, record.output_tokens), 1)


def _output_tokens(reply: ReplyState) -> tuple[int, bool]:
    """The count, and whether it is an estimate."""
    estimate, reported = tokens_for(reply.characters), reply.usage and reply.usage.output
    # Some providers report with every event. Anthropic reports a token or two at the start, then nothing until the end.
    if reported and (reply.finishes or reply.done or reported * 2 > estimate):
        return reported, False
    return estimate, True
