"""Responses events, read into parts."""

from dataclasses import dataclass
from typing import Any

from streamward.wire import sse
from streamward.wire.dialect import Reader, text_of
from streamward.wire.failure import failure_in, told
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.parts import Boundary, Channel, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage
from streamward.wire.responses.bodies import item_events
from streamward.wire.responses.items import CHANNELS, STREAMED_CALLS, is_for_the_client

_DELTAS = {f"{kind.stem}.delta": channel for kind, channel in CHANNELS.items()}
_TEXT_ENDS = {f"{kind.stem}.done": channel for kind, channel in CHANNELS.items()}
_INCOMPLETE = {"max_output_tokens": Reason.LENGTH, "max_tokens": Reason.LENGTH, "content_filter": Reason.FILTERED}


@dataclass(slots=True)
class _Item:
    type: str
    is_call: bool = False
    is_open: bool = True
    #: Characters of text or arguments read so far: in all, and in the present part.
    read: int = 0
    read_in_part: int = 0


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, _Item] = {}
        self._finished = False

    @property
    def is_mid_block(self) -> bool:
        return not self._finished and any(item.is_open for item in self._items.values())

    def plain_text(self, data: Any) -> str | None:
        channel, text, item = _DELTAS[data["type"]], data["delta"], self._items[data["output_index"]]
        if not text or type(text) is not str or data.get("logprobs") or "error" in data:
            return None
        self.channel = channel
        item.read += len(text)
        item.read_in_part += len(text)
        return text

    def frames(self, event: bytes, data: Json) -> list[Frame]:
        """Some providers leave out events that clients need. An edited frame has the writer supply them."""
        kind, filled = data.get("type"), []
        if kind in ("response.completed", "response.incomplete"):
            output = as_dicts(as_dict(data.get("response")).get("output"))
            unannounced = enumerate(output[len(self._items) :], len(self._items))
            for missing in (missing for index, item in list(unannounced) for missing in item_events(item, index)):
                filled.append(Frame(sse.encode(missing), self.parts(missing)))
            lacking = bool(filled or (self._items and not output)) or (
                self.is_mid_block and kind == "response.completed"
            )
        else:
            index = as_int(data.get("output_index")) or 0
            lacking = index not in self._items and kind in (*_DELTAS, "response.output_item.done")
            if lacking and "item" in data:
                filled = [Frame(sse.encode(one), self.parts(one)) for one in item_events(as_dict(data["item"]), index)]
                return self._filling(filled)
            if lacking:
                self._items[index] = _Item("message" if _DELTAS[as_str(kind)] is Channel.ANSWER else "reasoning")
        frames = [*filled, Frame(event, self.parts(data))]
        return self._filling(frames) if lacking else frames

    def _filling(self, frames: list[Frame]) -> list[Frame]:
        self.filled_gaps = True
        return [frame.edit(frame.parts) for frame in frames]

    def parts(self, data: Json) -> list[Part]:
        kind, response = as_str(data.get("type")), as_dict(data.get("response"))
        if failure := failure_in(data):
            return [failure]
        if kind == "response.failed" or response.get("error") or response.get("status") == "failed":
            return [told({"error": response.get("error") or "The provider failed the response and gave no reason."})]
        if kind in ("response.completed", "response.incomplete"):
            return self._ending(response, kind)
        index = as_int(data.get("output_index")) or 0
        if kind == "response.output_item.added" and data.get("item"):
            return self._start(as_dict(data["item"]), index)
        item = self._items.get(index) if "output_index" in data or kind in _DELTAS else None
        if item is None:
            return [Opaque(binding=True)] if data.get("delta") else []
        if kind == "response.output_item.done":
            return self._end(item, as_dict(data.get("item")), index)
        if item.is_call:
            piece = as_str(data.get("delta"))
            item.read += len(piece)
            return [Fragment(index, arguments=piece, exact=True)]
        if item.type in ("message", "reasoning"):
            return self._inside_prose(item, kind, data)
        return [] if data.get("delta") == "" else [Opaque(binding=True), Boundary(busy=True)]

    def _start(self, given: Json, index: int) -> list[Part]:
        item = self._items[index] = _Item(as_str(given.get("type")), is_for_the_client(given))
        if item.is_call:
            call_id, name = as_str(given.get("call_id")), as_str(given.get("name"))
            freeform = item.type != "function_call"
            return [Fragment(index, call_id, name or item.type * freeform, freeform=freeform, exact=True)]
        if item.type in ("message", "reasoning"):
            return [Boundary(busy=item.type == "reasoning")]
        return [Opaque(binding=True), Boundary(busy=True)]

    def _inside_prose(self, item: _Item, kind: str, data: Json) -> list[Part]:
        channel = _DELTAS.get(kind) or (None if item.read_in_part else _TEXT_ENDS.get(kind))
        text = as_str(data.get("delta" if kind in _DELTAS else "text")) if channel else ""
        item.read += len(text)
        item.read_in_part = item.read_in_part + len(text) if kind in _DELTAS else item.read_in_part
        if kind in _TEXT_ENDS:
            item.read_in_part = 0
        parts: list[Part] = [Text(text, channel)] if text and channel else []
        if kind.endswith(("part.added", "part.done")) or kind in _TEXT_ENDS:
            return [*parts, Boundary(busy=item.type == "reasoning")]
        if kind not in _DELTAS and (data.get("delta") or data.get("annotation")):
            return [Opaque(binding="annotation" not in data)]
        return parts

    def _end(self, item: _Item, given: Json, index: int) -> list[Part]:
        item.is_open = False
        self.keepsakes += [as_str(given.get("id")), as_str(given.get("encrypted_content"))]
        parts: list[Part] = []
        if item.is_call:
            # Clients run the arguments in this event, whatever the deltas said.
            final = as_str(given.get(STREAMED_CALLS[item.type][1])) if item.type in STREAMED_CALLS else None
            restated = final if final is not None and len(final) != item.read else None
            name = as_str(given.get("name"))
            parts.append(Fragment(index, "", name, restated or "", exact=True, restates=restated is not None))
        elif item.type == "reasoning":
            if given.get("encrypted_content") or not item.read:
                parts.append(Opaque(seal=True))
        elif item.type != "message":
            parts.append(Opaque(binding=True))
        elif not item.read and (text := text_of(given.get("content"))):
            parts.append(Text(text))
        elif not item.read:
            parts.append(Opaque(binding=True))
        return [*parts, Boundary()]

    def _ending(self, response: Json, kind: str) -> list[Part]:
        self._finished = True
        self.keepsakes += [as_str(response.get("id")), as_str(as_dict(response.get("conversation")).get("id"))]
        reason = Reason.STOP
        if kind == "response.incomplete" or response.get("status") == "incomplete":
            reason = _INCOMPLETE.get(as_str(as_dict(response.get("incomplete_details")).get("reason")), Reason.OTHER)
        parts: list[Part] = [Finish(reason, word=kind, terminal=True)]
        if usage := as_dict(response.get("usage")):
            parts.append(Usage(as_int(usage.get("input_tokens")), as_int(usage.get("output_tokens"))))
        return parts
