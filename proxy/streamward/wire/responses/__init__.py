"""The OpenAI Responses API."""

import re
from collections.abc import Mapping

from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import Json
from streamward.wire.request import Request
from streamward.wire.responses import bodies
from streamward.wire.responses.porting import ResponsesExporter, ResponsesImporter
from streamward.wire.responses.reader import ResponsesReader
from streamward.wire.responses.request import ResponsesRequest
from streamward.wire.responses.writer import ResponsesWriter

_STORED = re.compile(r"/(?:responses|conversations)/([^/]+)")


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    side_paths = ("/responses/input_tokens", "/responses/compact")
    has_websocket = True
    hallmark = rb'"(?:type|object)": ?"response[._]'
    reader = ResponsesReader
    writer = ResponsesWriter
    explode = staticmethod(bodies.explode)
    exporter, importer = ResponsesExporter(), ResponsesImporter()
    words_for_a_cut = ("response.incomplete",)

    def is_own_reply(self, piece: bytes) -> bool:
        return bool(re.search(rb'"object": ?"response"', piece))

    def stored_id_in(self, path: str) -> str | None:
        found = _STORED.search(path)
        return found[1] if found else None

    def falls_back_to_http(self, headers: Mapping[str, str]) -> bool:
        return any(headers.get(name, "").lower().startswith("codex") for name in ("originator", "user-agent"))

    def token_count(self, path: str, tokens: int) -> Json | None:
        is_count = path.rstrip("/").endswith("/input_tokens")
        return {"object": "response.input_tokens", "input_tokens": tokens} if is_count else None

    def greeting(self, model: str, streamed: bool) -> Json:
        return {"model": model, "stream": streamed, "input": [{"role": "user", "content": "Hello"}]}

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        has_shape = data.keys() & {"input", "prompt", "previous_response_id", "conversation", "instructions"}
        # A background job goes on without its connection, so a second attempt would be a second job.
        return ResponsesRequest(body, data) if has_shape and not data.get("background") else None


RESPONSES = Responses()
