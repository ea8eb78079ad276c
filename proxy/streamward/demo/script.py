"""Replies for the scripted provider, healthy and faulty."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from streamward.wire import sse
from streamward.wire.jsonio import Json, dumps

DONE = b"data: [DONE]\n\n"


class Fault(Enum):
    #: Drop the connection without ending the body.
    RESET = auto()
    #: Say nothing more, and keep the connection open.
    HANG = auto()


@dataclass(frozen=True)
class Burst:
    """Events that arrive at once, yet each in an HTTP chunk of its own, as it was sent."""

    events: Sequence[bytes]

    @cached_property
    def framed(self) -> bytes:
        return b"".join([b"%x\r\n%b\r\n" % (len(event), event) for event in self.events])


#: Bytes to write, seconds to wait, or a fault.
Step = bytes | Burst | float | Fault

RESET, HANG = Fault.RESET, Fault.HANG


@dataclass
class Reply:
    #: May be lazy or endless.
    steps: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    #: Seconds before the status line.
    delay: float = 0


def stream(*steps: Step | Sequence[Step]) -> Reply:
    return Reply([one for step in steps for one in (step if isinstance(step, list | tuple) else [step])])


def body(data: Any, status: int = 200, **headers: str) -> Reply:
    """A JSON reply, or one of raw bytes. `retry_after="1"` sets the header Retry-After."""
    named = {"content-type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply([data if isinstance(data, bytes) else dumps(data)], status, named)


def error(status: int, message: str, code: str | None = None, **headers: str) -> Reply:
    return body({"error": {"message": message, "type": "error", "param": None, "code": code}}, status, **headers)


def split(text: str, size: int = 4) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


@dataclass(frozen=True)
class ChatScript:
    """Chat Completions events, shaped as OpenAI's."""

    id: str = "chatcmpl-scripted"
    model: str = "scripted"

    def chunk(self, delta: Json | None = None, finish: str | None = None, index: int = 0, **fields: Any) -> bytes:
        choice = {"index": index, "delta": delta or {}, "logprobs": None, "finish_reason": finish}
        return sse.encode(self._envelope("chat.completion.chunk") | {"choices": [choice]} | fields)

    def opening(self) -> bytes:
        return self.chunk({"role": "assistant", "content": ""})

    def text(self, text: str, size: int = 4, key: str = "content") -> list[bytes]:
        return [self.chunk({key: piece}) for piece in split(text, size)]

    def reasoning(self, text: str, size: int = 4) -> list[bytes]:
        return self.text(text, size, "reasoning_content")

    def call(self, name: str, arguments: str, index: int = 0, size: int = 4) -> list[bytes]:
        head = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": ""}}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in split(arguments, size)]
        return [self.chunk({"tool_calls": [fragment]}) for fragment in (head, *rest)]

    def usage(self, prompt: int, output: int) -> bytes:
        counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return self.chunk(choices=[], usage=counts)

    def ending(self, finish: str = "stop") -> list[bytes]:
        return [self.chunk(finish=finish), DONE]

    def answer(self, text: str, size: int = 4) -> Reply:
        return stream(self.opening(), self.text(text, size), self.ending())

    def completion(self, text: str | None, finish: str = "stop", **message: Any) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text} | message, "finish_reason": finish}
        usage = {"prompt_tokens": 9, "completion_tokens": 12, "total_tokens": 21}
        return self._envelope("chat.completion") | {"choices": [choice], "usage": usage}

    def _envelope(self, kind: str) -> Json:
        return {"id": self.id, "object": kind, "created": 1_800_000_000, "model": self.model}
