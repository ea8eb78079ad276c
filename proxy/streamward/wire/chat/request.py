"""What the core needs to know of a Chat Completions request."""

from collections.abc import Iterator
from itertools import repeat

from streamward.wire.chat.codec import ChatCodec
from streamward.wire.common_request import CommonRequest
from streamward.wire.fields import without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.request import History, text_of
from streamward.wire.seal import is_seal

_OF_REASONING = ("reasoning_details", "reasoning_content", "reasoning")


class ChatRequest(CommonRequest):
    codec = ChatCodec()
    takes_plain_reasoning = True

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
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
    def expects_usage(self) -> bool:
        return self.awaits_usage or not self.streamed

    @property
    def json_schema(self) -> Json | None:
        return self.output.schema or {} if self.output and self.output.kind != "other" else None

    def spoken(self) -> Iterator[tuple[str, str]]:
        for message in as_dicts(self.data["messages"]):
            yield as_str(message.get("role")), text_of(message.get("content"))

    def with_history(self, data: Json, history: History) -> Json:
        messages = data["messages"]
        try:  # every turn pays for this look, so it has no loop in Python
            if not any(map(dict.get, messages, repeat("reasoning_details"))):
                return data
        except TypeError:  # a message that is no object
            pass
        unsealed = [without(one, *_OF_REASONING) if _is_sealed(one) else one for one in messages]
        return data if unsealed == messages else data | {"messages": unsealed}


def _is_sealed(message: object) -> bool:
    return any(is_seal(detail.get("data")) for detail in as_dicts(as_dict(message).get("reasoning_details")))
