"""The OpenAI Responses API."""

from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import Json
from streamward.wire.request import Request
from streamward.wire.responses import bodies
from streamward.wire.responses.reader import ResponsesReader
from streamward.wire.responses.request import ResponsesRequest
from streamward.wire.responses.writer import ResponsesWriter


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    side_paths = ("/responses/input_tokens", "/responses/compact")
    reader = ResponsesReader
    writer = ResponsesWriter
    explode = staticmethod(bodies.explode)

    def request(self, body: bytes, data: Json) -> Request | None:
        has_shape = data.keys() & {"input", "prompt", "previous_response_id", "conversation", "instructions"}
        # A background job goes on without its connection, so a second attempt would be a second job.
        return ResponsesRequest(body, data) if has_shape and not data.get("background") else None


RESPONSES = Responses()
