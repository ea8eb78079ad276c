"""What the core needs to know of a request to Ollama's own API."""

from collections.abc import Iterator

from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.ollama.codec import GenerateCodec, OllamaCodec
from streamward.wire.request import Continuation, Request


class OllamaRequest(Request):
    """A request to /api/chat."""

    codec = OllamaCodec()
    attachment_marker = b'"images"'
    stops_after_calls = True

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.model, self.streamed = as_str(data.get("model")), data.get("stream") is not False
        self.has_tools = bool(data.get("tools"))
        limit = as_int(as_dict(data.get("options")).get("num_predict"))
        self.max_tokens = limit if limit and limit > 0 else None  # -1 and -2 mean no limit

    @property
    def unjoinable(self) -> str | None:
        return "logprobs cannot be joined" if self.data.get("logprobs") else None

    @property
    def json_schema(self) -> Json | None:
        return self.output.schema or {} if self.output else None

    def takes_prefill(self, with_fields: bool) -> bool:
        return not with_fields

    def continued(self, data: Json, continuation: Continuation) -> Json:
        """Ollama applies a format badly after a model's thinking, so a second answer in one is asked for without."""
        data = super().continued(data, continuation)
        return data | {"think": False} if data.get("format") else data

    def spoken(self) -> Iterator[tuple[str, str]]:
        for message in as_dicts(self.data["messages"]):
            yield as_str(message.get("role")), as_str(message.get("content"))


class GenerateRequest(OllamaRequest):
    """A request to /api/generate, which has one prompt in place of messages."""

    codec = GenerateCodec()

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.wants_raw_text = any(map(data.get, ("raw", "suffix", "template")))

    @property
    def is_raw(self) -> bool:
        """Whether the request cannot be put as a chat, since it brings its own template or tokens."""
        return self.wants_raw_text or bool(self.data.get("context"))

    @property
    def unjoinable(self) -> str | None:
        return "a prompt that is not a chat cannot be asked for the rest" if self.is_raw else super().unjoinable

    def spoken(self) -> Iterator[tuple[str, str]]:
        yield "system", as_str(self.data.get("system"))
        yield "user", as_str(self.data.get("prompt"))
