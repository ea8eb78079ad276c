"""Responses events and bodies, read into parts."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from streamward.wire.failure import Failure, Origin, failure_in, told
from streamward.wire.framing import Framing
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, is_filled, object_in
from streamward.wire.parts import Boundary, Finish, Fragment, Frame, Opaque, Part, Reason, Text, WholeBlock
from streamward.wire.reader import Reader, Reading, begun_again
from streamward.wire.request import text_of
from streamward.wire.responses import gaps
from streamward.wire.responses.gaps import Item
from streamward.wire.responses.items import (
    CHANNELS,
    ENDINGS,
    INCOMPLETE,
    ITEM_ADDED,
    ITEM_DONE,
    STREAMED_CALLS,
    is_for_the_client,
)
from streamward.wire.responses.usage import usage_in
from streamward.wire.seal import Thought
from streamward.wire.shapes import Shape

_DELTAS = {f"{kind.stem}.delta": (kind.item, channel) for kind, channel in CHANNELS.items()}
_TEXT_ENDS = {f"{kind.stem}.done": channel for kind, channel in CHANNELS.items()}
_PARTS = {kind.type: channel for kind, channel in CHANNELS.items()}
_REASONS = {word: reason for reason, word in INCOMPLETE.items()} | {"max_tokens": Reason.LENGTH}
_PROSE = ("message", "reasoning")
_OF_THE_WHOLE = frozenset((*ENDINGS, "response.failed"))


class Response(Struct, gc=False):
    """The fields of a response that are read. The request's tools and instructions, which it echoes, are not."""

    id: str | None = None
    status: str | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    conversation: Any = None
    incomplete_details: Any = None
    error: Any = None


class Event(Struct, gc=False):
    type: str | None = None
    output_index: int | None = None
    delta: Any = None
    text: Any = None
    annotation: Any = None
    item: Json | None = None
    response: Response | None = None
    error: Any = None


_BODY = Shape(Response)


class ResponsesReader(Reader):
    shape = Shape(Event)
    opens_before_work = True
    _created = 0

    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._items: dict[Any, Item] = {}

    @property
    def is_mid_block(self) -> bool:
        return not self.finished and any(item.is_open for item in self._items.values())

    @property
    def is_at_work(self) -> bool:
        return any(item.is_open and not item.is_call and item.type != "message" for item in self._items.values())

    def parts(self, event: Event, payload: bytes, may_lack: bool = True) -> Reading:
        """Reads an event. `may_lack` says that it is the provider's, which may have left out others before it."""
        kind, index = event.type or "", event.output_index
        if not kind or kind == "error" or (event.error and is_filled(event.error)):
            if failure := failure_in(object_in(payload)):
                return [failure]
        elif event.response or kind in _OF_THE_WHOLE:
            return self._of_the_whole(event.response or Response(), kind, payload, may_lack)
        if kind == ITEM_ADDED and event.item and index is not None:
            if self._created > 1 and index in self._items:
                return [begun_again()]
            return self._start(event.item, index)
        if (item := self._items.get(index)) is None or index is None:
            if may_lack and (events := gaps.filled(object_in(payload), self._items)):
                return self._made_up(events)
            return [Opaque(binding=True)] if event.delta else []
        piece = event.delta if type(event.delta) is str else ""
        if kind == ITEM_DONE:
            return self._end(item, event.item or {}, index)
        if prose := _DELTAS.get(kind):
            home, channel = prose
            parts: list[Part] = [Text(piece, channel)] if piece else []
            if piece and item.type == home:
                item.read += len(piece)
                item.part_has_text = True
            # Otherwise the writer opens the item and the part that the text belongs in.
            fits = item.type == home and item.is_open and item.has_part
            return parts if fits or not may_lack else (self.mend(payload, parts),)
        if item.is_call:
            item.read += len(piece)
            item.checksum = _checksum(piece, item.checksum)
            return [Fragment(index, "", "", piece, 0, False, True)]
        if item.type in _PROSE:
            return self._beside_text(item, kind, event)
        return [] if event.delta == "" else [_work_of(item), Boundary()]

    def whole(self, body: bytes) -> list[Frame] | None:
        reply = _BODY.read(body)
        kind = f"response.{reply.status or 'completed'}"
        if kind == "response.failed":
            return [Frame(b"", [_failed(reply)])]
        if reply.output is None or kind not in ENDINGS or (reply.error and is_filled(reply.error)):
            return None
        frames: list[Frame] = []
        for index, given in enumerate(reply.output):
            parts, item = self._start(given, index), self._items[index]
            for part in as_dicts(given.get("summary")) + as_dicts(given.get("content")) if item.type in _PROSE else ():
                if (channel := _PARTS.get(as_str(part.get("type")))) and (text := as_str(part.get("text"))):
                    parts.append(Text(text, channel))
                    item.read += len(text)
            frames.append(WholeBlock(given, parts + self._end(item, given, index)))
        return [*frames, Frame(b"", self._ending(reply, kind))]

    def _of_the_whole(self, response: Response, kind: str, payload: bytes, may_lack: bool) -> Reading:
        if kind == "response.failed" or response.status == "failed" or (response.error and is_filled(response.error)):
            return [_failed(response)]
        if kind == "response.created":
            self._created += 1
            self.reply_id = self.reply_id or response.id or ""
            return (self.mend(payload, []),) if self._created > 1 else []
        if kind not in ENDINGS:
            return []
        if may_lack and (missing := gaps.before_the_end(response.output or [], self._items)) is not None:
            return self._made_up([*missing, object_in(payload)])
        return self._ending(response, kind)

    def _made_up(self, events: list[Json]) -> Reading:
        frames = []
        for payload in map(dumps, events):
            parts = self.parts(self.shape.read(payload), payload, may_lack=False)
            assert isinstance(parts, list)
            frames.append(self.mend(payload, parts))
        return tuple(frames)

    def _start(self, given: Json, index: int) -> list[Part]:
        item = self._items[index] = Item(as_str(given.get("id")), as_str(given.get("type")), is_for_the_client(given))
        item.has_part = item.type != "message" or bool(given.get("content"))
        if not item.is_call and item.type in _PROSE:
            return [Boundary(opens_answer=item.type == "message")]
        if not item.is_call:
            return [_work_of(item), Boundary()]
        freeform = item.type != "function_call"
        name = as_str(given.get("name")) or (item.type if freeform else "")
        return [Fragment(index, as_str(given.get("call_id")), name, freeform=freeform, exact=True)]

    def _beside_text(self, item: Item, kind: str, event: Event) -> list[Part]:
        if channel := _TEXT_ENDS.get(kind):
            text = "" if item.part_has_text else as_str(event.text)  # some providers send no deltas
            item.part_has_text = False
            item.read += len(text)
            return [Text(text, channel), Boundary()] if text else [Boundary()]
        if kind.endswith(("part.added", "part.done")):
            item.has_part = True
            return [Boundary()]
        if kind == "response.refusal.delta" and event.delta:
            item.has_refusal = True
            return [Opaque(binding=True, holds=(Text(as_str(event.delta)),))]
        return [Opaque(binding=True)] if event.delta or event.annotation else []

    def _end(self, item: Item, given: Json, index: int) -> list[Part]:
        item.is_open = False
        self.state_ids += [as_str(given.get("id")), as_str(given.get("encrypted_content"))]
        parts: list[Part] = []
        if item.is_call:
            last = Fragment(index, "", as_str(given.get("name")), exact=True)
            last.unclosed = given.get("status") == "incomplete"
            if item.type in STREAMED_CALLS:  # clients run the arguments in this event, whatever the deltas said
                final = given.get(STREAMED_CALLS[item.type][1])
                last.misplaced = isinstance(final, dict)
                final = dumps(final).decode() if last.misplaced else as_str(final)
                if len(final) != item.read or _checksum(final) != item.checksum:
                    last.arguments, last.restates = final, item.read > 0
            parts.append(last)
        elif item.type == "reasoning":
            if (content := as_str(given.get("encrypted_content"))) or not item.read:
                parts.append(Opaque(is_signature=True, holds=(Thought("", content),) if content else ()))
        elif item.type != "message":
            parts.append(_work_of(item))
        elif not item.read and (text := text_of(given.get("content"))):
            parts.append(Text(text))
        elif not item.read and given.get("content") and not all("text" in part for part in as_dicts(given["content"])):
            refusal = "".join(as_str(part.get("refusal")) for part in as_dicts(given["content"]))
            parts.append(Opaque(binding=True, holds=(Text("" if item.has_refusal else refusal),)))
        return [*parts, Boundary()]

    def _ending(self, response: Response, kind: str) -> list[Part]:
        self.finished = True
        self.reply_id = response.id or self.reply_id
        self.state_ids.append(self.reply_id)
        if response.conversation:
            self.state_ids.append(as_str(as_dict(response.conversation).get("id")))
        reason = Reason.STOP
        if kind == "response.incomplete" or response.status == "incomplete":
            reason = _REASONS.get(as_str(as_dict(response.incomplete_details).get("reason")), Reason.OTHER)
        # What clients would run is in the event that these calls never got.
        lost = [index for index, item in self._items.items() if item.is_call and item.is_open]
        parts: list[Part] = [Fragment(index, exact=True, unclosed=True) for index in lost]
        parts.append(Finish(reason, word=kind, terminal=True))
        if usage := response.usage:
            parts.append(usage_in(usage))
        return parts


def _failed(response: Response) -> Failure:
    if response.error:
        return told({"error": response.error})
    return Failure("The provider failed the response and gave no reason.", origin=Origin.PROVIDER)


def _checksum(text: str, so_far: int = 0) -> int:
    return crc32(text.encode(errors="surrogatepass"), so_far)


def _work_of(item: Item) -> Opaque:
    """Returns the part for an item that the provider makes by itself. Listing a server's tools runs none."""
    return Opaque(binding=item.type != "mcp_list_tools")
