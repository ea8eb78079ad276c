"""A client's request as the core sees it, whatever its dialect, and the ways in which it may be reworded."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps

#: What a provider wants done with reasoning that the client sends back.
History = Literal["keep", "drop", "rename", "inline", "require"]
_ATTACHMENT = re.compile(rb"[A-Za-z0-9+/]{100}")
_ATTACHMENT_SIZE = 4000


@dataclass(frozen=True, slots=True)
class Continuation:
    """Asks for the rest of a cut answer."""

    partial: str
    #: What to tell the model. None for a prefill, where the provider simply carries on.
    instruction: str | None
    max_tokens: int | None
    request_fields: Json
    message_fields: Json

    def limit_within(self, limit: Any) -> Any:
        """The token limit to send. A mend may have lowered the request's own."""
        return min(limit, self.max_tokens) if self.max_tokens and type(limit) is int else limit

    def appended_to(self, messages: list[Any]) -> list[Any]:
        messages, partial = list(messages), self.partial
        last = as_dict(messages[-1]) if messages else {}
        only_text = all("text" in part for part in as_dicts(last.get("content"))) and not last.get("tool_calls")
        if last.get("role") == "assistant" and only_text:  # the client's own prefill
            partial = text_of(messages.pop().get("content")) + partial
        messages.append({"role": "assistant", "content": partial, **self.message_fields})
        return [*messages, {"role": "user", "content": self.instruction}] if self.instruction else messages


class Request(ABC):
    """A client's request, and what the core needs to know of it."""

    max_tokens: int | None
    choices = 1
    #: The client asked for a usage event after the finish.
    awaits_usage = False
    #: The client asked for a running count in every event.
    wants_running_usage = False
    #: A finish of `stop` after tool calls is right for this request.
    stops_after_calls = False
    #: The client's headers, where there was a client.
    headers: Mapping[str, str] = {}
    #: Its path and query, which may hold a key.
    path = ""
    #: The client's signature covers the body, so it can only be sent as it is.
    is_signed = False

    def __init__(self, body: bytes, data: Json) -> None:
        self.body = body
        self.data = data
        self.model = as_str(data.get("model"))
        self.streamed = bool(data.get("stream"))
        self.has_tools = bool(data.get("tools") or data.get("functions"))

    def with_data(self, data: Json) -> Self:
        """The same client's request, with another body."""
        changed = type(self)(dumps(data), data)
        changed.headers, changed.path, changed.is_signed = self.headers, self.path, self.is_signed
        return changed

    @cached_property
    def prompt_tokens(self) -> int:
        """A rough count, from the size. An image costs far fewer tokens than its base64 would."""
        body, size = self.body, len(self.body)
        at = body.find(b"base64") if size > _ATTACHMENT_SIZE else -1
        while at >= 0:
            found = _ATTACHMENT.search(body, at, at + 300)
            end = body.find(b'"', found.start()) if found else -1
            size -= max(end - at - _ATTACHMENT_SIZE, 0)
            at = body.find(b"base64", max(end, at + 1))
        return size // 4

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
    def repeatable(self) -> bool:
        """False if sending it twice could do something twice, or store two answers."""
        return True

    @property
    def can_run_twice_at_once(self) -> bool:
        """In a race, a tool of the provider's may begin in both attempts before either is closed."""
        return self.repeatable

    def takes_prefill(self, with_fields: bool) -> bool:
        """Whether it can end in an assistant message. `with_fields`: the provider needs fields of its own for that."""
        return True

    def references(self) -> Iterator[str]:
        """Ids and signatures that only the upstream which made them can read. Blank ones do not count."""
        return iter(())

    def signatures(self) -> Iterator[str]:
        """Those of the `references` that only sign past reasoning, which a mend can drop."""
        return iter(())

    @property
    def is_deterministic(self) -> bool:
        """Whether sending it again is likely to bring the same words."""
        return self.data.get("temperature") == 0 or self.data.get("seed") is not None

    @property
    def is_stored(self) -> bool:
        """The provider keeps the reply, and later requests may name it by its id."""
        return False

    def deletion_path(self, reply_id: str) -> str | None:
        """Where, below the request's own path, a stored reply is deleted."""
        return None

    @property
    def has_stop_sequences(self) -> bool:
        return bool(self.data.get("stop") or self.data.get("stop_sequences"))

    @property
    def wants_nothing(self) -> bool:
        """It only warms a cache, so an empty reply is the right one."""
        limits = (self.data.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        return 0 in limits or bool(as_dict(self.data.get("prompt_cache_options")).get("prewarm"))

    @property
    def reads_errors_in_stream(self) -> bool:
        """The client recovers from a provider's error event, but not from the same error as an HTTP status."""
        return False

    @property
    def unjoinable(self) -> str | None:
        """Why the answers of two attempts cannot be made one, if they cannot."""
        return None

    @property
    def json_schema(self) -> Json | None:
        """If the answer must be JSON: its schema, or an empty one. `continued` then lifts that constraint."""
        return None

    @property
    @abstractmethod
    def structured(self) -> bool:
        """Whether the answer must fit a schema or grammar, which a continuation would start anew."""

    @abstractmethod
    def spoken(self) -> Iterator[tuple[str, str]]:
        """The role and text of each message of the prompt."""

    def with_history(self, data: Json, history: History) -> Json:
        """`data` without the reasoning blocks that the proxy made; the same object if it has none."""
        return data

    @abstractmethod
    def continued(self, data: Json, continuation: Continuation) -> Json: ...

    def instructions(self) -> str:
        return "\n".join(text for role, text in self.spoken() if role in ("system", "developer", "user"))

    def last_human_text(self) -> str:
        return next((text for role, text in reversed(list(self.spoken())) if role == "user" and text), "")

    def reworded(
        self, data: Json, model: str | None, continuation: Continuation | None = None, unstreamed: bool = False
    ) -> bytes:
        """The body for one attempt, from `self.data` or a changed copy: the client's own bytes, if nothing differs."""
        if model and model != self.model:
            data = data | {"model": model}
        if continuation:
            data = self.continued(data, continuation)
        if unstreamed:
            data = {key: value for key, value in data.items() if key not in ("stream", "stream_options")}
        return self.body if data is self.data else dumps(data)


def as_tagged(reasoning: str) -> str:
    return f"<think>\n{reasoning}</think>\n\n"


def text_of(content: object) -> str:
    """A message's content, which every dialect allows as a string or as a list of typed parts."""
    return content if isinstance(content, str) else "".join(as_str(part.get("text")) for part in as_dicts(content))
