"""Ollama's own API: /api/chat and /api/generate."""

import re
from collections.abc import Mapping

from streamward.wire.conversation import Conversation
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import Json, as_dict, object_in
from streamward.wire.ollama.codec import FIELDS, OPTIONS
from streamward.wire.ollama.reader import OllamaReader
from streamward.wire.ollama.request import GenerateRequest, OllamaRequest
from streamward.wire.ollama.writer import OllamaWriter, error_body
from streamward.wire.porting import Exporter, Inexpressible, LeftOut
from streamward.wire.request import Request

_GENERATE = "/api/generate"
_ANY_PATH = re.compile(
    r"/api/(chat|generate|embed|embeddings|tags|ps|show|pull|push|create|copy|delete|version|status|me|blobs/[^/]+)/?$"
)
_PAST_THE_ROOT = re.compile(r"/(v1|api)$")


class OllamaExporter(Exporter):
    known_fields = frozenset(FIELDS)

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        if isinstance(request, GenerateRequest) and request.is_raw:
            raise Inexpressible("its prompt is not a chat")
        options = as_dict(request.data.get("options")).keys() - {*OPTIONS, "num_predict"}
        left_out.note(*(f"options.{name}" for name in options))
        return request.conversation


class Ollama(Dialect):
    name = vendor = "ollama"
    path = "/api/chat"
    foreign_vendors = ("openai", "anthropic")
    option_headers = option_parameters = ()
    has_blocks = takes_event_ids = False
    hallmark = rb'"created_at": ?"[^"]*",\s*"(?:message|response)"|"done": ?true, ?"done_reason"'
    exporter = OllamaExporter()
    reader = OllamaReader
    writer = OllamaWriter
    error_body = staticmethod(error_body)

    def generates(self, path: str) -> bool:
        return path.rstrip("/").endswith((self.path, _GENERATE))

    takes = generates

    def own_part(self, path: str) -> str | None:
        found = _ANY_PATH.search(path)
        return found[0] if found else path if path == "/" else None

    def root_of(self, base: str) -> str:
        return _PAST_THE_ROOT.sub("", base)

    def path_for(self, model: str, streamed: bool) -> str:
        return self.path

    def attempt_path(self, path: str, model: str | None, unstreamed: bool, body: bytes) -> str:
        """A prompt to which the proxy has added turns goes to /api/chat."""
        has_turns = _GENERATE in path and b'"messages":[' in body and "prompt" not in object_in(body)
        return path.replace(_GENERATE, self.path) if has_turns else path

    def is_client(self, path: str, headers: Mapping[str, str]) -> bool:
        """The command `ollama` also asks for `/`, to see whether the server is up."""
        return bool(_ANY_PATH.search(path)) or headers.get("user-agent", "").startswith("ollama/")

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        """A request with nothing to answer only loads or unloads a model."""
        if not isinstance(data.get("model"), str):
            return None
        if path.partition("?")[0].rstrip("/").endswith(_GENERATE):
            return GenerateRequest(body, data, path) if data.get("prompt") and type(data["prompt"]) is str else None
        return OllamaRequest(body, data, path) if data.get("messages") and type(data["messages"]) is list else None

    def greeting(self, model: str, streamed: bool) -> Json:
        return {"model": model, "stream": streamed, "messages": [{"role": "user", "content": "Hello"}]}

    def explode(self, reply: Json, request: Request) -> list[bytes] | None:
        is_reply = as_dict(reply.get("message")) or "done" in reply
        return [self.writer.framing.encode(reply)] if is_reply else None


OLLAMA = Ollama()
