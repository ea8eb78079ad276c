"""OpenAI Chat Completions."""

from streamward.wire.chat import bodies
from streamward.wire.chat.codec import THOUGHT_SIGNATURE
from streamward.wire.chat.porting import ChatExporter, ChatImporter
from streamward.wire.chat.reader import ChatReader
from streamward.wire.chat.request import ChatRequest
from streamward.wire.chat.writer import ChatWriter
from streamward.wire.dialect import Dialect
from streamward.wire.fields import get
from streamward.wire.jsonio import Json, as_str
from streamward.wire.request import Request


class Chat(Dialect):
    name = "chat"
    path = "/chat/completions"
    is_path_distinctive = True
    has_blocks = False
    hallmark = rb'"(?:type|object)": ?"chat[._]'
    reader = ChatReader
    writer = ChatWriter
    explode = staticmethod(bodies.explode)
    exporter, importer = ChatExporter(), ChatImporter()
    words_for_a_cut = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        return ChatRequest(body, data) if isinstance(data.get("messages"), list) else None

    def call_signature(self, extras: Json) -> str:
        return as_str(get(extras, THOUGHT_SIGNATURE))

    def greeting(self, model: str, streamed: bool) -> Json:
        return {"model": model, "stream": streamed, "messages": [{"role": "user", "content": "Hello"}]}


CHAT = Chat()
