"""Names the class of a provider's failure, from the rules or else from its status."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime

from streamward.config.rules import ErrorRule, Rules
from streamward.wire.failure import ErrorClass, Failure, told
from streamward.wire.jsonio import dumps, object_in

_BY_STATUS = {
    401: ErrorClass.AUTH,
    402: ErrorClass.BILLING,
    403: ErrorClass.AUTH,
    404: ErrorClass.MODEL_NOT_FOUND,
    408: ErrorClass.TIMEOUT,
    409: ErrorClass.SERVER_ERROR,
    429: ErrorClass.RATE_LIMIT,
    498: ErrorClass.OVERLOADED,  # Groq's flex tier
    503: ErrorClass.OVERLOADED,
    529: ErrorClass.OVERLOADED,
}
_LONGEST_PLEA = 120
_WAIT_IN_WORDS = re.compile(r"(?:try again|retry) (?:in|after) (?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?) ?(ms|s)")


def classify(failure: Failure, rules: Rules, provider: str = "", wall_time: float = 0) -> Failure:
    """Return a provider's failure with its class filled in. `wall_time` is for a Retry-After given as a date."""
    if failure.error is None:
        return failure
    wording, codes = failure.wording(), failure.codes()
    status = failure.status or 200
    candidates = (rule for rule in rules.errors if rule.in_stream is not failure.is_http)
    rule = next((rule for rule in candidates if _fits(rule, status, wording, codes, provider)), None)
    if rule:
        failure = _with_code(failure, rule.told_code) if rule.told_code else failure
        recognised = bool(rule.words or rule.codes)
        failure = replace(
            failure,
            kind=rule.kind,
            fix=rule.history,
            final=rule.final or rule.kind is ErrorClass.CONTENT_POLICY,
            status=failure.status or rule.told_as,
            rule=rule.name if recognised else "",
            recognised=recognised,
            wants_stream=rule.wants_stream,
        )
    else:
        vague = ErrorClass.BAD_REQUEST if 300 <= status < 500 else ErrorClass.SERVER_ERROR
        failure = replace(failure, kind=_BY_STATUS.get(status, vague))
    if not failure.is_http and (status in (408, 429) or status >= 500):
        failure = replace(failure, recognised=True)  # inside a stream, such a status is the provider's code
    wait = _wait_in_headers(failure.headers, wall_time)
    if wait is None and (said := _WAIT_IN_WORDS.search(wording)):
        wait = int(said[1] or 0) * 60 + float(said[2]) / (1000 if said[3] == "ms" else 1)
    return replace(failure, final=failure.final or failure.headers.get("x-should-retry") == "false", retry_after=wait)


def error_posing_as(answer: str, rules: Rules) -> Failure | None:
    """Return the error in an answer that no model wrote, if it is a gateway's plea to try again after a known fault."""
    if len(answer) > _LONGEST_PLEA or "try again" not in answer.lower():
        return None
    failure = classify(told(answer.strip()), rules)
    return failure if failure.recognised and failure.is_retryable else None


def is_opaque(failure: Failure) -> bool:
    """Whether the failure is a 5xx that says no more than that the server failed."""
    says_more = failure.recognised and (failure.is_http or failure.kind is not ErrorClass.SERVER_ERROR)
    return failure.error is not None and not says_more and (failure.status or 0) >= 500


def _with_code(failure: Failure, code: str) -> Failure:
    """Replace the code in the error, and in its body. The provider's own moves to `provider_code`."""
    given, body = failure.error or {}, object_in(failure.body or b"")
    error = given | {"code": code, "provider_code": given.get("code")}
    if body.get("error") == given:
        return replace(failure, error=error, body=dumps(body | {"error": error}))
    return replace(failure, error=error)


def _fits(rule: ErrorRule, status: int, wording: str, codes: set[str], provider: str) -> bool:
    def says(words: list[str]) -> bool:
        return any(word.lower() in wording for word in words)

    if (rule.status and status not in rule.status) or (
        rule.providers and provider not in map(str.lower, rule.providers)
    ):
        return False
    named = says(rule.words) or any(code.lower() in codes for code in rule.codes) or not (rule.words or rule.codes)
    return named and (not rule.also or says(rule.also)) and not says(rule.unless)


def _wait_in_headers(headers: Mapping[str, str], wall_time: float) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            wait = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(wait) and wait > 0:
            return wait
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - wall_time, 0)
    except (ValueError, OverflowError):
        return None
