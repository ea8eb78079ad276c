"""What the core needs to know of a request, where Chat Completions, Responses and Messages say it alike."""

from functools import cached_property

from streamward.wire.jsonio import Json, as_dict, as_str
from streamward.wire.request import Request


class CommonRequest(Request):
    """A request in one of the three APIs. Servers take each other's switches, so all are looked for in each."""

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.model = as_str(data.get("model"))
        self.streamed = bool(data.get("stream"))
        self.has_tools = bool(data.get("tools") or data.get("functions"))

    @cached_property
    def thinking_off(self) -> bool:
        data = self.data
        switches = as_dict(data.get("chat_template_kwargs")) | data
        reasoning = as_dict(data.get("reasoning"))
        return (
            any(switches.get(key) is False for key in ("enable_thinking", "thinking", "think"))
            or as_dict(data.get("thinking")).get("type") == "disabled"
            or "none" in (data.get("reasoning_effort"), reasoning.get("effort"))
            or reasoning.get("enabled") is False
            or data.get("reasoning_format") in ("hidden", "parsed")  # Groq
            or "/no_think" in self.last_human_text()
        )

    @property
    def asks_for_reasoning(self) -> bool:
        asked = any(self.data.get(key) for key in ("reasoning_effort", "reasoning", "thinking", "enable_thinking"))
        return asked and not self.thinking_off

    @property
    def excludes_reasoning(self) -> bool:
        is_hidden = as_dict(self.data.get("reasoning")).get("exclude") is True
        return is_hidden or self.data.get("include_reasoning") is False or self.thinking_off

    @property
    def wants_nothing(self) -> bool:
        return super().wants_nothing or bool(as_dict(self.data.get("prompt_cache_options")).get("prewarm"))

    def finds_usage_in(self, event: bytes) -> bool:
        return b'"completion_tokens"' in event
