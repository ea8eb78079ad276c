"""Writes the account of a turn: each attempt, what the proxy did, why it did no more, and what to do."""

import re
import traceback
from pathlib import PurePath

from streamward.guards.laps import LAP
from streamward.mends.mender import DEFECT, PLAIN, PLAINER, POINTED, REMEMBERED
from streamward.observe.blanking import Blanker
from streamward.observe.results import (
    flaw_in,
    is_unanswered,
    lap_result,
    mode_of,
    outcome_of,
    races_in,
    repairs_made,
    result_of,
    sighting_in,
    steps_untried,
)
from streamward.observe.text import (
    ADVICE,
    ANOTHER_TARGET,
    model_name,
    printable,
    repair_in_words,
    shortened,
    step_in_words,
)
from streamward.turn.report import AttemptReport, Report
from streamward.turn.retries import NO_ROOM_TO_MEND
from streamward.turn.step import Purpose
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import Json

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-")
_REASONS = {
    DEFECT: "no provider takes that",
    POINTED: "the error pointed there",
    PLAIN: "part of the request's plain form",
    PLAINER: "part of a plainer form",
    REMEMBERED: "an earlier turn was refused for it",
}
#: Faults that last until someone acts, so that a spare only hides them.
_LASTING = (ErrorClass.AUTH, ErrorClass.BILLING, ErrorClass.MODEL_NOT_FOUND)


def account(turn: Turn, now: float = 0, blanked: dict[int, Json] | None = None) -> Json:
    """Describe a turn in full, with the provider's words blanked.

    For an open turn, give the time `now`. `blanked` keeps each attempt's words from one call to the next.
    """
    report, blanker, blanked = turn.report, None, {} if blanked is None else blanked
    told = outline(report, trace_id_of(turn), now)
    for number, record in enumerate(report.attempts):
        if (failure := record.failure) and failure.error is not None and number not in blanked:
            blanker = blanker or Blanker.of(turn)
            blanked[number] = {"code": blanker.code(failure), "words": blanker.words(failure, record.stray)}
        told["attempts"][number] |= blanked.get(number, {})
    told["races"] = [race._asdict() for race in races_in(turn)]
    if sighting := sighting_in(turn):
        told["seen"] = sighting._asdict()
    return told


def outline(report: Report, trace_id: str | None, now: float = 0) -> Json:
    """Describe a turn as far as its report alone allows. Times are in seconds from the start of the turn."""
    ended = report.ended or max(now, report.started)
    return {
        "request_id": report.id,
        "trace_id": trace_id,
        "outcome": outcome_of(report),
        "verdict": _verdict(report),
        "mode": mode_of(report),
        "dialect": report.dialect,
        "model": model_name(report.model),
        "streamed": report.streamed,
        "seconds": round(ended - report.started, 3),
        "error": report.error and report.error.value,
        "repairs": sorted(report.repairs),
        "done": _things_done(report),
        "would_try": steps_untried(report),
        "gave_up_because": "" if report.observed and report.would_try else report.gave_up_because,
        "advice": report.advice or _advice(report),
        "attempts": [_attempt(attempt, report, ended) for attempt in report.attempts],
        "races": [],
        "seen": None,
        "guard_faults": [{"guard": guard} | thrown(error) for guard, error in report.guard_faults],
        "capture": None,
    }


def trace_id_of(turn: Turn) -> str | None:
    """Return the trace id that the client sent, if it sent one."""
    header = turn.request.headers.get("traceparent")
    found = header and _TRACEPARENT.match(header)
    return found[1] if found else None


def thrown(error: BaseException) -> Json:
    """Describe what was thrown and where. Its message is left out, as it can quote the stream."""
    places = [
        f"{PurePath(frame.f_code.co_filename).name}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return {"exception": type(error).__name__, "at": places[-1] if places else ""}


def _verdict(report: Report) -> str:
    """Give the outcome, or a better word where it would mislead, as `mended` would in observe mode."""
    if report.observed and report.outcome != "open":
        return "observed"
    return "unanswered" if is_unanswered(report) else outcome_of(report)


def _things_done(report: Report) -> list[str]:
    """List in words what the proxy did, or in observe mode what it would have done."""
    done = [repair_in_words(repair) for repair in repairs_made(report)]
    if report.observed:
        steps = [f"would {step_in_words(step)}" for step in steps_untried(report)]
        return [*steps, *(f"would be: {one}" for one in done)]
    if report.attempts and report.attempts[0].purpose == Purpose.FAILOVER:  # no attempt shows why
        done.append("the first target was not tried")
    return done


def _advice(report: Report) -> str:
    """Say what to do. If the turn went to several targets, say it for each that needs something done."""
    cause = _cause(report)
    asked = (one for one in report.attempts if one.purpose not in (Purpose.PROOF, Purpose.QUESTION))
    endings = {(one.upstream, one.model): one.failure for one in asked}
    is_whole = cause in ("whole", "mend")
    if len(endings) < 2 or not (is_whole or cause in (report.error, Origin.CONNECT.value)):
        return ADVICE[cause]
    steps = [
        f"For `{upstream}`: {ADVICE[_cause_of(failure)].removesuffix(ANOTHER_TARGET).rstrip()}"
        for (upstream, _), failure in endings.items()
        if failure and (failure.kind in _LASTING or not is_whole)
    ]
    return " ".join(dict.fromkeys([*steps, ADVICE[cause]] if cause == "mend" else steps)) or ADVICE[cause]


def _cause_of(failure: Failure) -> str:
    return (failure.origin if failure.origin in (Origin.CONNECT, Origin.PROXY, Origin.SEAM) else failure.kind).value


def _cause(report: Report) -> str:
    """Choose the key of `ADVICE` that fits a turn."""
    failures = [attempt.failure for attempt in report.attempts if attempt.failure]
    if report.guard_faults:
        return "bug"
    if report.outcome == "open":
        return "open"
    if report.over_budget:
        return "budget"
    if report.gave_up_because == NO_ROOM_TO_MEND:
        return "no_room"
    if is_unanswered(report):
        return "unanswered"
    if lap_result(report) in ("went_on", "stopped"):
        return LAP
    if report.error:
        origin = next((one.origin for one in reversed(failures) if one.kind is report.error), Origin.PROXY)
        return origin.value if origin in (Origin.CONNECT, Origin.PROXY) else report.error.value
    if report.outcome == "client_left":
        return "left"
    if flaw := flaw_in(report):
        return flaw.value
    return "mend" if any(attempt.mends for attempt in report.attempts) else "whole"


def _attempt(attempt: AttemptReport, report: Report, turn_ended: float) -> Json:
    return {
        "upstream": attempt.upstream,
        "model": model_name(attempt.model),
        "purpose": str(attempt.purpose),
        "translated_to": attempt.api,
        "left_out": list(attempt.left_out),
        "resume": attempt.resume and str(attempt.resume),
        "raced": attempt.raced,
        "mends": [mend._asdict() | {"why": _REASONS.get(mend.why, f"rule {mend.why}")} for mend in attempt.mends],
        "start": round(attempt.started - report.started, 3),
        "end": round((attempt.ended or attempt.dropped or turn_ended) - report.started, 3),
        "silence": round(attempt.silence, 3),
        "status": attempt.status,
        "result": result_of(attempt, report),
        "origin": attempt.failure and attempt.failure.origin.value,
        "rule": attempt.rule,
        "detail": attempt.detail,
        "provider_request_id": printable(shortened(attempt.provider_request_id, 128)),
        "code": "",
        "words": "",
        "call_defects": list(map(str, attempt.call_defects)),
        "prompt_tokens": attempt.prompt_tokens,
        "output_tokens": attempt.output_tokens,
        "delivered_tokens": attempt.delivered_tokens,
    }
