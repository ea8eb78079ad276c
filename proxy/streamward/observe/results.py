"""Judges attempts and turns. The metrics, the log, the page and the traces all go by this."""

from collections.abc import Iterator
from typing import NamedTuple

from streamward.guards.laps import LAP, LAP_BROKEN
from streamward.observe.catalogue import RECOVERIES
from streamward.turn.health import UNANSWERED
from streamward.turn.report import AttemptReport, Report
from streamward.turn.step import Purpose
from streamward.turn.turn import Turn
from streamward.wire.failure import ErrorClass, Origin

# A client that leaves sooner than this after the last output has more likely changed its mind than lost patience.
_SILENCE_GIVEN_UP_ON = 2.0
#: The marks of a reply that was passed on though the client can do nothing with it, and the error class of each.
_UNUSABLE = {
    "empty": ErrorClass.EMPTY_REPLY,
    "tool_call_flawed": ErrorClass.BROKEN_TOOL_CALL,
    "json_invalid": ErrorClass.INVALID_OUTPUT,
}


def mode_of(report: Report) -> str:
    return "observe" if report.observed else "guard"


def outcome_of(report: Report) -> str:
    """Name how a turn ended: clean, mended, unusable, failed, client_left or open. Only the first two are whole."""
    return "unusable" if report.repairs and flaw_in(report) else report.outcome


def flaw_in(report: Report) -> ErrorClass | None:
    """Return what was wrong with an answer that the client got without an error, if that made it unusable."""
    flaws = (kind for mark, kind in _UNUSABLE.items() if mark in report.repairs)
    return next(flaws, None) if report.outcome in ("clean", "mended") else None


def lap_result(report: Report) -> str | None:
    """Name what became of a lap that the turn's reply began: broken, went_on or stopped. None if there was no lap."""
    if LAP_BROKEN in report.repairs:
        return "broken"
    if LAP in report.repairs:
        return "went_on"
    if report.error and any(one.rule == LAP for one in report.attempts):
        return "went_on" if report.observed else "stopped"
    return None


def result_of(attempt: AttemptReport, report: Report) -> str:
    """Name how an attempt ended: ok, an error class, misaligned, unanswered, abandoned or open."""
    if failure := attempt.failure:
        return "misaligned" if failure.origin is Origin.SEAM else failure.kind.value
    if attempt.ended is not None:
        return "ok"
    if attempt.dropped is None and report.outcome == "open":
        return "open"
    client_left = report.outcome == "client_left" and attempt.dropped == report.ended
    is_silent = attempt.silence >= _SILENCE_GIVEN_UP_ON and not attempt.silence_excused
    return UNANSWERED if client_left and is_silent else "abandoned"


def is_unanswered(report: Report) -> bool:
    """Whether the client gave up on a silent provider."""
    return report.outcome == "client_left" and any(result_of(one, report) == UNANSWERED for one in report.attempts)


def is_incident(report: Report) -> bool:
    """Whether anything in a turn went wrong, was repaired or was tried twice."""
    if report.repairs or report.error or report.guard_faults or report.would_try or len(report.attempts) != 1:
        return True
    return bool(report.attempts[0].failure or report.attempts[0].call_defects) or is_unanswered(report)


def repairs_made(report: Report) -> list[str]:
    """List a turn's repairs, without the recoveries that did not lead to a whole answer."""
    in_vain = set() if outcome_of(report) == "mended" else set(RECOVERIES)
    if LAP in report.repairs:  # the model was asked, and insisted
        in_vain.add(Purpose.CORRECTION.value)
    return sorted(report.repairs - in_vain)


def steps_untried(report: Report) -> list[str]:
    """List what guarding would have done next in an observed turn. `stop` is to end the reply with an error."""
    if report.would_try or not (report.observed and report.error and report.attempts):
        return list(report.would_try)
    failure = report.attempts[0].failure
    only_the_proxy_saw_it = failure and failure.error is None and failure.origin is not Origin.CONNECT
    return ["stop"] if only_the_proxy_saw_it and not report.broken_off else []


class Race(NamedTuple):
    """How a race between a silent attempt and a second one ended."""

    #: `first` (the silence was work), `second` or `neither`.
    winner: str
    #: The prompt that was sent again, and the loser's output that no client got.
    tokens: int


def races_in(turn: Turn) -> Iterator[Race]:
    """Yield the winner and the cost of each of a turn's races."""
    report = turn.report
    for racer in report.attempts:
        if racer.raced is None or racer.purpose == "proof":
            continue
        first = report.attempts[racer.raced]
        outlived = racer.dropped is not None and racer.dropped < (first.ended or first.dropped or 0)
        if racer.delivered_tokens or result_of(racer, report) == "ok":
            winner, loser = "second", first
        else:
            winner, loser = "first" if outlived or result_of(first, report) == "ok" else "neither", racer
        # A provider that was cut off before it reported anything has read the prompt all the same.
        prompt = racer.prompt_tokens or (0 if racer.failure else turn.request.prompt_tokens)
        yield Race(winner, prompt + loser.output_tokens - loser.delivered_tokens)


class Sighting(NamedTuple):
    """What was wrong with a turn that was only observed."""

    #: An error class, `stall`, or the name of the repair that guarding would make.
    fault: str
    #: It came with status 200, held no error, and its connection did not break.
    looked_whole: bool
    #: About how many tokens guarding's next attempt would have spent a second time.
    extra_tokens: int


def sighting_in(turn: Turn) -> Sighting | None:
    """Return the fault that an observed turn had, if it had one."""
    report = turn.report
    if not (report.observed and report.attempts):
        return None
    attempt, failure = report.attempts[0], report.attempts[0].failure
    prompt = attempt.prompt_tokens or (turn.request.prompt_tokens if "race" in report.would_try else 0)
    extra = prompt + attempt.output_tokens if report.would_try else 0
    is_intact = not report.broken_off and report.outcome != "client_left" and (attempt.status or 0) < 300
    if failure:
        is_plain = failure.error is not None or failure.origin in (Origin.CONNECT, Origin.WATCHDOG, Origin.PROXY)
        is_unreadable = failure.kind in (ErrorClass.CORRUPT_STREAM, ErrorClass.TOO_LARGE)
        return Sighting(failure.kind.value, is_intact and not (is_plain or is_unreadable), extra)
    if report.repairs:
        return Sighting(min(report.repairs), is_intact, extra)
    return Sighting("stall", False, extra) if report.would_try or is_unanswered(report) else None
