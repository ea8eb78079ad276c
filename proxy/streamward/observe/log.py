"""One line for each incident."""

import logging

from streamward.turn.report import AttemptReport, Report

logger = logging.getLogger("streamward")


def configure() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logger.setLevel(logging.INFO)


def turn(report: Report) -> None:
    if report.repairs or report.error or report.guard_faults:
        story = "; ".join(map(_attempt, report.attempts))
        repairs = f" [{', '.join(sorted(report.repairs))}]" if report.repairs else ""
        faults = "".join(f" ({guard} threw {type(error).__name__})" for guard, error in report.guard_faults)
        logger.info("%s %s %a: %s%s%s", report.id, report.outcome, report.model[:80], story, repairs, faults)


def refusal(request_id: str, status: int, code: str, message: str) -> None:
    logger.info("%s refused with %d %s: %s", request_id, status, code, message)


def _attempt(attempt: AttemptReport) -> str:
    words = (attempt.upstream, attempt.status, attempt.error, attempt.rule and f"({attempt.rule})", attempt.detail)
    return " ".join(str(word) for word in words if word)
