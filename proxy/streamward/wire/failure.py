"""A failure as the provider told it, in whichever of the many shapes it chose."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps, is_filled, loads


class ErrorClass(StrEnum):
    RATE_LIMIT = "rate_limit"
    OVERLOADED = "overloaded"
    SERVER_ERROR = "server_error"
    TRANSPORT = "transport"
    CORRUPT_STREAM = "corrupt_stream"
    TIMEOUT = "timeout"
    EMPTY_REPLY = "empty_reply"
    BROKEN_TOOL_CALL = "broken_tool_call"
    REPETITION = "repetition"
    INVALID_OUTPUT = "invalid_output"
    AUTH = "auth"
    BILLING = "billing"
    MODEL_NOT_FOUND = "model_not_found"
    FORMAT_ERROR = "format_error"
    CONTEXT_OVERFLOW = "context_overflow"
    CONTENT_POLICY = "content_policy"
    BAD_REQUEST = "bad_request"
    TOO_LARGE = "too_large"


class Origin(StrEnum):
    """Who or what ended the attempt."""

    #: The provider said so, in an error or a finish reason.
    PROVIDER = "provider"
    #: No connection was made, so the provider never saw the request.
    CONNECT = "connect"
    #: The reply broke off, or could not be read.
    STREAM = "stream"
    WATCHDOG = "watchdog"
    #: A guard found fault with what the model wrote.
    GUARD = "guard"
    #: The new text could not be joined to what the client has.
    SEAM = "seam"
    #: One of the proxy's own limits, its shutdown, or a bug in it.
    PROXY = "proxy"


# For failures that came with no status of their own. Any other class is a 502.
_STATUS = {
    ErrorClass.RATE_LIMIT: 429,
    ErrorClass.OVERLOADED: 503,
    ErrorClass.TIMEOUT: 504,
    ErrorClass.AUTH: 401,
    ErrorClass.BILLING: 402,
    ErrorClass.MODEL_NOT_FOUND: 404,
    ErrorClass.FORMAT_ERROR: 400,
    ErrorClass.CONTEXT_OVERFLOW: 400,
    ErrorClass.CONTENT_POLICY: 400,
    ErrorClass.BAD_REQUEST: 400,
}
_RETRYABLE = frozenset(
    (
        *(ErrorClass.RATE_LIMIT, ErrorClass.OVERLOADED, ErrorClass.SERVER_ERROR, ErrorClass.TRANSPORT),
        *(ErrorClass.CORRUPT_STREAM, ErrorClass.TIMEOUT),
        *(ErrorClass.EMPTY_REPLY, ErrorClass.BROKEN_TOOL_CALL, ErrorClass.REPETITION),
    )
)
_MESSAGE_KEYS = ("message", "error_message", "msg", "status_msg", "detail", "error", "errors")
_WORDING_KEYS = (*_MESSAGE_KEYS, "metadata", "raw", "details", "param", "loc", "innererror")
_CODE_KEYS = ("code", "type", "status", "error_type", "error_code", "reason", "status_code")
_PLAIN_TEXT_SHOWN = 2000
_NO_TEXT = "The provider sent an error with no text."
# An error can be an ordinary event with a mark on it. These fields hold what the model wrote, and those name the reply.
_OUTPUT_KEYS = frozenset(("choices", "delta", "arguments", "content_block", "item", "part"))
_ENVELOPE_KEYS = frozenset(
    (
        *("id", "object", "created", "model", "provider", "system_fingerprint", "service_tier", "obfuscation", "usage"),
        *("role", "stop_reason", "index", "item_id", "output_index", "content_index", "sequence_number"),
    )
)


@dataclass(frozen=True, slots=True, eq=False)
class Failure:
    """Why an attempt failed. It is also a part of the frame that told of it."""

    message: str
    kind: ErrorClass = ErrorClass.SERVER_ERROR
    status: int | None = None
    #: The provider's own error object. None when `message` is in the proxy's words; only then is that fit for a log.
    error: Json | None = None
    #: The whole HTTP error reply, where there was one, so that it can be passed on unchanged.
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    origin: Origin = Origin.STREAM
    #: A label for people: the rule, guard or clock that named the class. It steers nothing.
    rule: str = ""
    #: A rule knew the provider's words or code. Otherwise only the status gave the class.
    recognised: bool = False
    #: The provider objects only to a request that is not streamed.
    wants_stream: bool = False
    retry_after: float | None = None
    #: A change to the request that the rule says will help.
    fix: str | None = None
    #: Trying again cannot help, whatever the class.
    final: bool = False

    @classmethod
    def of_the_proxy(cls, bug: Exception) -> "Failure":
        return cls(f"streamward itself failed ({type(bug).__name__}).", status=500, origin=Origin.PROXY)

    @property
    def is_http(self) -> bool:
        """Whether the failure came as an HTTP status, and not from inside a reply."""
        return self.body is not None

    @property
    def is_retryable(self) -> bool:
        """Whether the same request might fare better on the same target."""
        return self.kind in _RETRYABLE and not self.final

    @property
    def http_status(self) -> int:
        return self.status or _STATUS.get(self.kind, 502)

    @property
    def full_message(self) -> str:
        """The message, and that of any error which a router has wrapped in it, as OpenRouter's own says nothing."""
        raw = as_str(as_dict(as_dict(self.error).get("metadata")).get("raw"))
        return f"{self.message}: {told_in_bytes(raw.encode(errors='replace')).message}" if raw else self.message

    def wording(self) -> str:
        """Returns all that the provider said, except the fields in which it quotes the request or the model."""
        said = (
            value[:_PLAIN_TEXT_SHOWN]
            for node in _nested(self.error or {})
            for key in _WORDING_KEYS
            for value in (node[key] if isinstance(node.get(key), list) else [node.get(key)])
            if isinstance(value, str)
        )
        return "\n".join(said).lower()

    def codes(self) -> set[str]:
        nodes = _nested(self.error or {})
        return {str(node[key]).lower() for node in nodes for key in _CODE_KEYS if isinstance(node.get(key), str | int)}


def with_request_id(failure: Failure, request_id: str) -> Failure:
    """Names the turn in a message of the proxy's own, since an SDK shows no more of an error in a stream."""
    if failure.error is not None:
        return failure
    return replace(failure, message=f"{failure.message} (streamward request id {request_id})")


def request_id_headers(request_id: str, given: Mapping[str, str]) -> dict[str, str]:
    """Returns the headers from which SDKs take an error's `request_id`, but for any that the provider has given."""
    return {name: request_id for name in ("x-request-id", "request-id") if name not in given}


def _nested(node: Json, depth: int = 4) -> Iterator[Json]:
    yield node
    for key in _WORDING_KEYS if depth else ():
        value = node.get(key)
        for child in [value] if isinstance(value, dict) else as_dicts(value):
            yield from _nested(child, depth - 1)


def failure_in(data: Json) -> Failure | None:
    """Returns the failure that an event or a 200 body tells of, if any."""
    if data.get("error") or data.get("object") == "error" or data.get("type") == "error":
        return told(data)
    if data.get("choices") or "type" in data:
        return None
    if as_dict(data.get("base_resp")).get("status_code"):  # MiniMax
        return told(data["base_resp"])
    if data.get("error_message") or (
        "id" not in data and any(isinstance(data.get(key), str) for key in ("message", "msg", "detail"))
    ):
        return told(data)
    return None


def told(data: Any) -> Failure:
    """Read something that is known to be an error."""
    if items := as_dicts(data):  # Gemini sends a list, in which the error can follow pieces of the answer
        data = next((item for item in items if item.get("error")), items[0])
    if not isinstance(data, dict):
        data = {"message": str(data or "")[:_PLAIN_TEXT_SHOWN]}
    error = as_dict(data.get("error")) or {key: value for key, value in data.items() if not _is_output(key, value)}
    said = (as_str(node.get(key)) for node in (*_nested(error), data) for key in _MESSAGE_KEYS)
    message = next(filter(None, said), "") or _words_in_unknown_fields(error)
    numbers = (
        as_int(node.get(key)) for node in (error, data) for key in ("status_code", "status", "http_status", "code")
    )
    status = next((number for number in numbers if number and 400 <= number <= 599), None)
    if not (message or status):
        return Failure(_NO_TEXT, origin=Origin.PROVIDER)
    return Failure(message or _NO_TEXT, status=status, error=error, origin=Origin.PROVIDER)


def _is_output(key: str, value: object) -> bool:
    return key in _OUTPUT_KEYS or (key in ("content", "output") and isinstance(value, list))


def _words_in_unknown_fields(error: Json) -> str:
    """Returns, as JSON, the fields that say more than that there was an error."""
    telling = {
        key: value
        for key, value in error.items()
        if key not in _ENVELOPE_KEYS and is_filled(value) and value is not True and value != "error"
    }
    return dumps(telling).decode()[:_PLAIN_TEXT_SHOWN] if telling else ""


def told_in_bytes(payload: bytes) -> Failure:
    try:
        return told(loads(payload))
    except ValueError:
        text = payload.decode(errors="replace").strip()
        # The rest of a web page is navigation and scripts, whose words would mislead the rules.
        title = text.partition("<title>")[2].partition("</title>")[0].strip()
        return told(title or text)


def from_http(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    failure = told_in_bytes(body)
    error = failure.error or {"message": failure.message}  # a status is the provider's word, even with no text
    return replace(failure, status=status, error=error, headers=headers, body=body)
