"""Restates a target's error in the terms of the client's API, on which its retries and its compaction depend."""

from dataclasses import replace

from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import dumps
from streamward.wire.request import Request

_KEPT_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "x-request-id", "request-id")
# Clients tell these by their status, which servers choose as they please.
_STATUS_IS_THE_CLIENTS = (ErrorClass.CONTEXT_OVERFLOW, ErrorClass.OVERLOADED)


def restated(failure: Failure, dialect: Dialect, request: Request) -> Failure:
    """Returns the failure as a provider of `dialect` would tell it, with the target's own words."""
    if failure.error is None:
        return failure
    is_own_status = failure.kind in _STATUS_IS_THE_CLIENTS or not 400 <= (failure.status or 0) < 529
    told = dialect.in_own_terms(replace(failure, status=None if is_own_status else failure.status, body=None))
    headers = {name: value for name, value in failure.headers.items() if name.lower() in _KEPT_HEADERS}
    # Codex compacts only after an overflow that is told inside a stream.
    is_for_the_stream = failure.kind is ErrorClass.CONTEXT_OVERFLOW and request.reads_errors_in_stream
    if failure.is_http and not is_for_the_stream:
        return replace(
            told, body=dumps(dialect.error_body(told)), headers=headers | {"content-type": "application/json"}
        )
    return replace(told, headers=headers)
