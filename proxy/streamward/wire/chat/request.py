"""A Chat Completions request, and the ways in which the proxy may reword one."""

from collections.abc import Iterator

from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.request import Continuation, Request, text_of

_LIMIT_KEYS = ("max_completion_tokens", "max_tokens")
_GRAMMAR_KEYS = ("grammar", "json_schema", "guided_json", "guided_regex", "guided_grammar", "structured_outputs")


class ChatRequest(Request):
    def __init__(self, body: bytes, data: Json) -> None:
        super().__init__(body, data)
        limit = as_int(data.get("max_completion_tokens")) or as_int(data.get("max_tokens"))
        self.max_tokens = limit if limit and limit > 0 else None  # llama.cpp takes -1 for no limit
        self.choices = as_int(data.get("n")) or 1
        options = as_dict(data.get("stream_options"))
        self.awaits_usage = bool(options.get("include_usage"))
        self.wants_running_usage = self.streamed and bool(options.get("continuous_usage_stats"))
        # OpenAI answers a named tool with `stop`, and the older `functions` have a finish reason of their own.
        self.stops_after_calls = "function" in as_dict(data.get("tool_choice")) or "functions" in data

    @property
    def unjoinable(self) -> str | None:
        is_plain = self.choices == 1 and not self.data.get("logprobs") and not self.data.get("audio")
        return None if is_plain else "several choices, logprobs and audio cannot be joined"

    @property
    def json_schema(self) -> Json | None:
        asked = as_dict(self.data.get("response_format"))
        if asked.get("type") not in ("json_object", "json_schema") or any(map(self.data.get, _GRAMMAR_KEYS)):
            return None
        return as_dict(as_dict(asked.get("json_schema")).get("schema") or asked.get("schema"))

    @property
    def structured(self) -> bool:
        response_type = as_dict(self.data.get("response_format")).get("type")
        return response_type not in (None, "text") or any(map(self.data.get, _GRAMMAR_KEYS))

    def spoken(self) -> Iterator[tuple[str, str]]:
        for message in as_dicts(self.data["messages"]):
            yield as_str(message.get("role")), text_of(message.get("content"))

    def continued(self, data: Json, continuation: Continuation) -> Json:
        messages = continuation.appended_to(data["messages"])
        limits = {key: continuation.limit_within(data[key]) for key in _LIMIT_KEYS if data.get(key)}
        if continuation.instruction is None and self.json_schema is not None:  # a grammar would begin the value anew
            data = {key: value for key, value in data.items() if key != "response_format"}
        return data | continuation.request_fields | limits | {"messages": messages}
