"""Anthropic Messages."""

from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json
from streamward.wire.messages import bodies
from streamward.wire.messages.reader import MessagesReader
from streamward.wire.messages.request import MessagesRequest
from streamward.wire.messages.writer import MessagesWriter, error_body
from streamward.wire.request import Request


class Messages(Dialect):
    name = "messages"
    path = "/messages"
    side_paths = ("/messages/count_tokens",)
    reader = MessagesReader
    writer = MessagesWriter
    explode = staticmethod(bodies.explode)
    error_body = staticmethod(error_body)

    def request(self, body: bytes, data: Json) -> Request | None:
        return MessagesRequest(body, data) if isinstance(data.get("messages"), list) else None

    def status_of(self, failure: Failure) -> int:
        return 529 if failure.kind is ErrorClass.OVERLOADED and not failure.status else failure.http_status

    def refusal_body(self, status: int, code: str, message: str) -> Json:
        return error_body(Failure(message, ErrorClass.BAD_REQUEST, status, {"code": code}))


MESSAGES = Messages()
