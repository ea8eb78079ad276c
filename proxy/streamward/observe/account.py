"""The account of a turn: each attempt, what the proxy did, why it did no more, and what to do."""

import re
import traceback
from pathlib import PurePath

from streamward.mends.mender import DEFECT, REMEMBERED
from streamward.observe.blanking import Blanker
from streamward.observe.results import is_unanswered, mode_of, races_in, repairs_made, result_of, sighting_in
from streamward.observe.text import ADVICE, model_name, printable, repair_in_words, shortened, step_in_words
from streamward.turn.report import AttemptReport, Report
from streamward.turn.turn import Turn
from streamward.wire.failure import Origin
from streamward.wire.jsonio import Json

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-")
_REASONS = {DEFECT: "no provider takes that", REMEMBERED: "an earlier turn was refused for it"}


def account(turn: Turn, now: float = 0) -> Json:
    """`now` is needed only for an open turn."""
    report, blanker = turn.report, Blanker(turn)
    told = outline(report, trace_id_of(turn), now)
    for attempt, record in zip(told["attempts"], report.attempts, strict=True):
        if record.failure:
            attempt |= {"code": blanker.code(record.failure), "words": blanker.words(record.failure)}
    told["races"] = [race._asdict() for race in races_in(turn)]
    if sighting := sighting_in(turn):
        told["seen"] = sighting._asdict()
    return told


def outline(report: Report, trace_id: str | None, now: float = 0) -> Json:
    """What can be told without the request. Times are in seconds from the start of the turn."""
    ended = report.ended or max(now, report.started)
    return {
        "request_id": report.id,
        "trace_id": trace_id,
        "outcome": report.outcome,
        "verdict": _verdict(report),
        "mode": mode_of(report),
        "dialect": report.dialect,
        "model": model_name(report.model),
        "streamed": report.streamed,
        "seconds": round(ended - report.started, 3),
        "error": report.error and report.error.value,
        "repairs": sorted(report.repairs),
        "done": _things_done(report),
        "would_try": list(report.would_try),
        "gave_up_because": "" if report.observed and report.would_try else report.gave_up_because,
        "advice": ADVICE[_cause(report)],
        "attempts": [_attempt(attempt, report, ended) for attempt in report.attempts],
        "races": [],
        "seen": None,
        "guard_faults": [{"guard": guard} | thrown(error) for guard, error in report.guard_faults],
        "capture": None,
    }


def trace_id_of(turn: Turn) -> str | None:
    """The client's own."""
    header = turn.request.headers.get("traceparent")
    found = header and _TRACEPARENT.match(header)
    return found[1] if found else None


def thrown(error: BaseException) -> Json:
    """What was thrown and where, but not its message, which can quote the stream."""
    places = [
        f"{PurePath(frame.f_code.co_filename).name}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return {"exception": type(error).__name__, "at": places[-1] if places else ""}


def _verdict(report: Report) -> str:
    """The outcome, where that could mislead: nothing is mended in observe mode, nor failed for want of trying."""
    if report.observed and report.outcome != "open":
        return "observed"
    return "unanswered" if is_unanswered(report) else report.outcome


def _things_done(report: Report) -> list[str]:
    done = [repair_in_words(repair) for repair in repairs_made(report)]
    if report.observed:
        steps = [f"would {step_in_words(step)}" for step in report.would_try]
        return [*steps, *(f"would be: {one}" for one in done)]
    return done


def _cause(report: Report) -> str:
    """A key of `ADVICE`."""
    failures = [attempt.failure for attempt in report.attempts if attempt.failure]
    if report.guard_faults:
        return "bug"
    if report.outcome == "open":
        return "open"
    if is_unanswered(report):
        return "unanswered"
    if report.error:
        origin = next((one.origin for one in reversed(failures) if one.kind is report.error), Origin.PROXY)
        return origin.value if origin in (Origin.CONNECT, Origin.PROXY) else report.error.value
    if report.outcome == "client_left":
        return "left"
    if report.attempts and (last := report.attempts[-1]).failure and last.delivered_tokens:  # passed on, flawed
        return last.failure.kind.value
    return "mend" if any(attempt.mends for attempt in report.attempts) else "whole"


def _attempt(attempt: AttemptReport, report: Report, turn_ended: float) -> Json:
    return {
        "upstream": attempt.upstream,
        "model": model_name(attempt.model),
        "purpose": str(attempt.purpose),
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
