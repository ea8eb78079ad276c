"""Google's generateContent, on the Gemini API and on Vertex AI."""

import re
from collections.abc import Mapping
from typing import ClassVar

from streamward.wire.dialect import Dialect
from streamward.wire.failure import Failure
from streamward.wire.framing import Framing
from streamward.wire.gemini.porting import GeminiExporter
from streamward.wire.gemini.reader import GeminiReader
from streamward.wire.gemini.request import PATHS, GeminiRequest, framing_at
from streamward.wire.gemini.writer import GeminiWriter, error_body
from streamward.wire.jsonio import Json, as_str
from streamward.wire.model_paths import from_version_on, without_version
from streamward.wire.request import Request

_FROM_MODELS_ON = re.compile(r"/(?:models|tunedModels)/[^/]+:\w+$")


class Gemini(Dialect):
    name = vendor = "gemini"
    path = ":generateContent"
    is_path_distinctive = True
    foreign_vendors = ("openai", "anthropic")
    key_header: ClassVar[str | None] = "x-goog-api-key"
    option_headers = ("x-goog-api-client",)
    option_parameters = ("alt",)
    has_blocks = takes_event_ids = False
    hallmark = rb'"(?:candidates|promptFeedback)": ?[\[{]'
    exporter = GeminiExporter()
    reader = GeminiReader
    writer = GeminiWriter
    error_body = staticmethod(error_body)

    def generates(self, path: str) -> bool:
        return PATHS.read(path) is not None

    takes = generates

    def own_part(self, path: str) -> str | None:
        found = _FROM_MODELS_ON.search(path)
        return from_version_on(path) or (found[0] if found else None)

    def root_of(self, base: str) -> str:
        return without_version(base)

    def path_for(self, model: str, streamed: bool) -> str:
        return PATHS.changed("/v1beta/models/-:streamGenerateContent?alt=sse", model, not streamed)

    def path_behind(self, reply: bytes, model: str, streamed: bool) -> str:
        path = self.path_for(model, streamed)
        return path.partition("?")[0] if reply.lstrip()[:1] == b"[" else path

    def attempt_path(self, path: str, model: str | None, unstreamed: bool, body: bytes) -> str:
        return PATHS.changed(path, model, unstreamed)

    def is_client(self, path: str, headers: Mapping[str, str]) -> bool:
        return self.generates(path) or "x-goog-api-key" in headers or "x-goog-api-client" in headers

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        return GeminiRequest(body, data, path) if isinstance(data.get("contents"), list | dict) else None

    def greeting(self, model: str, streamed: bool) -> Json:
        config = {"thinkingConfig": {"includeThoughts": True}}
        return {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}], "generationConfig": config}

    def framing_of(self, request: Request) -> Framing:
        return framing_at(request.path)

    def explode(self, reply: Json, request: Request) -> list[bytes] | None:
        is_reply = reply.keys() & {"candidates", "promptFeedback"}
        return [framing_at(request.path).encode(reply)] if is_reply else None

    def error_code(self, failure: Failure) -> str:
        return as_str((failure.error or {}).get("status"))


GEMINI = Gemini()
