"""OpenAI Chat Completions."""

from streamward.wire.chat import bodies
from streamward.wire.chat.reader import ChatReader
from streamward.wire.chat.request import ChatRequest
from streamward.wire.chat.writer import ChatWriter
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import Json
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

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        return ChatRequest(body, data) if isinstance(data.get("messages"), list) else None

    def greeting(self, model: str, streamed: bool) -> Json:
        return {"model": model, "stream": streamed, "messages": [{"role": "user", "content": "Hello"}]}


CHAT = Chat()
