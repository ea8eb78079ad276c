"""Reads Ollama's lines and bodies into parts."""

from typing import Any

from msgspec import Struct

from streamward.wire.failure import failure_in
from streamward.wire.jsonio import Json, as_dict, as_str, dumps, object_in
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage
from streamward.wire.reader import Reader
from streamward.wire.shapes import Shape

REASONS = {"stop": Reason.STOP, "length": Reason.LENGTH, "content_filter": Reason.FILTERED}
_ANSWER, _REASONING = Channel.ANSWER, Channel.REASONING  # a look-up in an enum is slow


class Message(Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[Json] | None = None
    images: Any = None


class Line(Struct, gc=False):
    """/api/chat puts the output in `message`, and /api/generate at the top."""

    message: Message | None = None
    response: str | None = None
    thinking: str | None = None
    tool_calls: list[Json] | None = None
    #: An image model reports its steps, and then the image.
    total: Any = None
    image: Any = None
    done: Any = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    error: Any = None


class OllamaReader(Reader):
    shape = Shape(Line)
    _calls = 0

    def parts(self, line: Line, payload: bytes) -> list[Part]:
        if message := line.message:
            answer, thought, calls, other = message.content, message.thinking, message.tool_calls, message.images
        else:
            answer, thought, calls, other = line.response, line.thinking, line.tool_calls, line.image or line.total
        parts: list[Part] = [Text(thought, _REASONING)] if thought else []
        if answer:
            parts.append(Text(answer, _ANSWER))
        if calls:
            parts += map(self._call, calls)
        if other:
            parts.append(Opaque(binding=True))
        if (line.error or (line.done is None and not message)) and (failure := failure_in(object_in(payload))):
            parts.append(failure)
        elif line.done:
            self.finished, word = True, line.done_reason or "stop"
            parts.append(Finish(REASONS.get(word, Reason.OTHER), 0, word, terminal=True))
            if line.prompt_eval_count or line.eval_count:
                parts.append(Usage(line.prompt_eval_count, line.eval_count))
        return parts

    def whole(self, body: bytes) -> list[Frame] | None:
        """Ollama gives up on a model that repeats one token, and answers with what it has and `done: false`."""
        line: Line = self.shape.read(body)
        if line.done is None and line.message is None:
            return None
        parts = self.parts(line, body)
        return [Frame(b"", parts if line.done is False or line.error else [*parts, Done()])]

    def may_go_on(self, body: bytes) -> bool:
        return object_in(body).get("done") is False

    def _call(self, call: Json) -> Fragment:
        function = as_dict(call.get("function"))
        given = function.get("arguments")
        arguments = given if isinstance(given, str) else dumps({} if given is None else given).decode()
        self._calls += 1
        fragment = Fragment(self._calls - 1, as_str(call.get("id")), as_str(function.get("name")), arguments)
        fragment.exact, fragment.misplaced = True, isinstance(given, str)
        return fragment
