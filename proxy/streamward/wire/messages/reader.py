"""Messages events and bodies, read into parts.

Translators put events in orders that Claude Code refuses. Such an event is marked as edited, and the writer then
opens, closes and numbers the blocks itself.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from streamward.wire.failure import failure_in
from streamward.wire.framing import Framing
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, is_filled, loads, object_in
from streamward.wire.messages.bodies import cut_call, is_reply
from streamward.wire.messages.request import signature_of
from streamward.wire.messages.usage import usage_in
from streamward.wire.parts import (
    Boundary,
    Channel,
    Done,
    Finish,
    Fragment,
    Frame,
    Opaque,
    Part,
    Reason,
    Text,
    WholeBlock,
)
from streamward.wire.reader import Reader, Reading, begun_again, cut_short
from streamward.wire.seal import Thought
from streamward.wire.shapes import Shape

STOP_REASONS = {
    "end_turn": Reason.STOP,
    "max_tokens": Reason.LENGTH,
    "tool_use": Reason.TOOL_CALLS,
    "refusal": Reason.FILTERED,
}
_REASONS = STOP_REASONS | {"model_context_window_exceeded": Reason.LENGTH}
#: After any other, Anthropic itself may leave a block open.
_NATURAL_ENDS = ("end_turn", "tool_use", "stop_sequence")
# The type of a block is also the key that holds its text.
_PROSE = {"text": Channel.ANSWER, "thinking": Channel.SIGNED}
_PROSE_DELTAS = {f"{kind}_delta": (kind, channel) for kind, channel in _PROSE.items()}


class Event(Struct, gc=False):
    type: str | None = None
    index: int | None = None
    delta: Json | None = None
    content_block: Json | None = None
    message: Json | None = None
    usage: Json | None = None
    incomplete: Any = None
    error: Any = None


class MessagesReader(Reader):
    shape = Shape(Event)
    opens_before_work = True
    _starts = 0
    #: How many blocks the client's message holds, which is the index that the next must have.
    _count = 0
    #: Tools of the provider's own that have been called, and have given no result yet.
    _running = 0

    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        #: The type of each open block.
        self._open: dict[int, str] = {}
        #: For the index of a call's block, a number that no other call has: an index can be used again.
        self._calls: dict[int, int] = {}
        self._used: list[int] = []
        self._given_at_start: set[int] = set()

    @property
    def is_at_work(self) -> bool:
        return self._running > 0 or any(kind not in ("text", "tool_use") for kind in self._open.values())

    @property
    def is_mid_block(self) -> bool:
        return bool(self._open) and not self.finished

    def parts(self, event: Event, payload: bytes) -> Reading:
        kind, index = event.type, event.index or 0
        may_fail = not kind or kind == "error" or (event.error and is_filled(event.error))
        if may_fail and (failure := failure_in(object_in(payload))):
            return [failure]
        if kind != "content_block_delta":
            return self._between_deltas(event, index, payload)
        delta, block = event.delta or {}, self._open.get(index)
        if type(kind := delta.get("type")) is not str or kind not in _PROSE_DELTAS:
            if block == "tool_use" or (kind == "input_json_delta" and (block is None or block in _PROSE)):
                return self._arguments(delta, index, payload)
            return self._opaque(delta, block, payload)
        home, channel = _PROSE_DELTAS[kind]
        parts: list[Part]
        if (text := delta.get(home)) and type(text) is str:
            parts = [Text(text, channel)]
        else:  # reasoning that is withheld still shows that it goes on
            parts = [] if delta.get("estimated_tokens") is None else [Text("", channel)]
        return parts if block == home else self._misplaced(block, payload, parts)

    def _between_deltas(self, event: Event, index: int, payload: bytes) -> Reading:
        kind = event.type
        if kind == "content_block_start":
            if self._starts > 1 and index in self._used:
                return [begun_again()]
            left_open = [at for at, open_kind in self._open.items() if open_kind in _PROSE] if self._open else ()
            in_order = self._starts and index == self._count and not left_open
            for at in left_open:
                del self._open[at]
            parts = self._start(block := event.content_block or {}, index)
            if type(call := parts[0]) is Fragment and call.arguments:
                # Claude Code reads only the deltas. Anthropic does this just for a call that a program made.
                call.misplaced = as_dict(block.get("caller")).get("type", "direct") == "direct"
                self._given_at_start.add(index)
        elif kind == "content_block_stop":
            if index not in self._open:
                self.filled_gaps = True
                return ()
            return self._stop(index, event.incomplete is True)
        elif kind == "message_start":
            self._starts += 1
            message, in_order = event.message or {}, self._starts == 1
            parts = self._message(message) if in_order else []
            if in_order and message.get("content"):  # a whole reply in one event, as programmatic tool calls send it
                self._count = len(as_dicts(message["content"]))
                holds = tuple(_said_in(as_dicts(message["content"])))
                parts[:0] = [Opaque(binding=True, holds=holds)] if self._count else []
        elif kind == "message_delta":
            delta = event.delta or {}
            in_order = not (self._open and delta.get("stop_reason") in _NATURAL_ENDS)
            parts = self._ending(delta, event.usage)
        else:
            return [cut_short() if self.is_mid_block else Done()] if kind == "message_stop" else []
        return parts if in_order else (self.mend(payload, parts),)

    def whole(self, body: bytes) -> list[Frame] | None:
        if not is_reply(reply := loads(body)):
            return None
        frames: list[Frame] = []
        cut = cut_call(reply)
        for index, block in enumerate(as_dicts(reply["content"])):
            parts = self._start(block, index)
            frames.append(WholeBlock(block, parts if block is cut else parts + self._stop(index, False)))
        return [*frames, Frame(b"", [*self._message(reply), Done()])]

    def _start(self, block: Json, index: int) -> list[Part]:
        kind = self._open[index] = as_str(block.get("type"))
        self._count += 1
        self._used.append(index)
        if kind == "tool_use":
            number = self._calls[index] = len(self._used) - 1
            given = block.get("input")
            arguments = given if type(given) is str else dumps(given).decode() if given else ""
            return [Fragment(number, as_str(block.get("id")), as_str(block.get("name")), arguments, exact=True)]
        self._running = self._running + 1 if kind.endswith("_tool_use") else max(self._running - 1, 0)
        parts: list[Part] = [Boundary(kind == "text")]
        if kind in _PROSE and (text := block.get(kind)) and type(text) is str:
            parts.append(Text(text, _PROSE[kind]))
        if kind != "text" and (signature := signature_of(block)):
            self.state_ids.append(signature)
            thought = Thought("", signature, "redacted" if kind == "redacted_thinking" else "block")
            parts.append(Opaque(is_signature=True, holds=(thought,)))
        elif kind not in _PROSE:
            parts.insert(0, Opaque(binding=True))
        return parts

    def _stop(self, index: int, incomplete: bool) -> list[Part]:
        """Reads the end of a block. If it is `incomplete`, the provider takes it back, and its index is free again."""
        parts: list[Part] = [Boundary()]
        if incomplete:
            self._count -= 1
            parts.insert(0, Opaque(binding=True))
        if self._open.pop(index) == "tool_use":
            parts.insert(0, Fragment(self._calls[index], exact=True, withdrawn=incomplete))
        return parts

    def _opaque(self, delta: Json, block: str | None, payload: bytes) -> Reading:
        if not any(is_filled(value) for key, value in delta.items() if key != "type"):
            return []
        if signature := signature_of(delta):
            self.state_ids.append(signature)
        is_signature = block == "thinking" or delta.get("type") == "signature_delta"
        holds = (Thought("", signature),) if signature else ()
        parts: list[Part] = [Opaque(is_signature=is_signature, binding=not is_signature, holds=holds)]
        return self._misplaced(block, payload, parts) if is_signature and block != "thinking" else parts

    def _misplaced(self, block: str | None, payload: bytes, parts: list[Part]) -> Reading:
        """Reads a delta that does not fit its block. A block of a type that is not known may take any."""
        if block is None or block in _PROSE or block == "tool_use":
            return (self.mend(payload, parts),)
        return [Opaque(binding=True)]

    def _arguments(self, delta: Json, index: int, payload: bytes) -> Reading:
        piece = delta.get("partial_json")
        piece = piece if type(piece) is str else ""
        if index in self._calls and self._open.get(index, "tool_use") == "tool_use":
            fragment = Fragment(self._calls[index], "", "", piece, 0, False, True)
            if piece and index in self._given_at_start:  # the SDKs let the deltas replace it
                self._given_at_start.remove(index)
                fragment.restates = True
            return [fragment]
        calls = [at for at, kind in self._open.items() if kind == "tool_use"]
        if len(calls) == 1:
            moved = dumps(object_in(payload) | {"index": calls[0]})
            return (self.mend(moved, [Fragment(self._calls[calls[0]], arguments=piece, exact=True)]),)
        if piece:  # of a call that has no name
            return [Fragment(-1 - index, arguments=piece, exact=True)]
        self.filled_gaps = True
        return ()

    def _message(self, message: Json) -> list[Part]:
        self.reply_id = as_str(message.get("id"))
        self.state_ids.append(self.reply_id)
        return self._ending(message, message.get("usage"))

    def _ending(self, fields: Json, usage: object) -> list[Part]:
        parts: list[Part] = []
        if container := fields.get("container"):
            self.state_ids.append(as_str(as_dict(container).get("id")))
        if (word := fields.get("stop_reason")) and type(word) is str:
            self.finished = True
            for index, kind in self._open.items():
                if kind == "tool_use":
                    parts.append(Fragment(self._calls[index], exact=True, unclosed=True))
            parts.append(Finish(_REASONS.get(word, Reason.OTHER), 0, word))
        if usage and type(usage) is dict:
            parts.append(usage_in(usage))
        return parts


def _said_in(blocks: list[Json]) -> Iterator[Text | Fragment]:
    for number, block in enumerate(blocks):
        if block.get("type") == "text":
            yield Text(as_str(block.get("text")))
        elif block.get("type") == "tool_use":
            arguments = dumps(block.get("input") or {}).decode()
            yield Fragment(None, as_str(block.get("id")), as_str(block.get("name")), arguments, call=-1 - number)
