"""Frames, written as Responses events."""

from dataclasses import dataclass, field
from io import StringIO
from secrets import token_hex

from streamward.wire.blocks import Block, BlockWriter, Kind, Role
from streamward.wire.conversation import Content
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str
from streamward.wire.offsets import Offsets
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Opaque, Opening, Text, Usage
from streamward.wire.request import Request, text_of
from streamward.wire.responses import bodies, items
from streamward.wire.responses.items import STREAMED_CALLS, PartKind
from streamward.wire.responses.request import ABANDONED_CONTENT, RENAMED, ResponsesRequest
from streamward.wire.responses.usage import counts_of, usage_in
from streamward.wire.seal import OWN_MARK
from streamward.wire.sse import SSE
from streamward.wire.writer import mark_field, openai_error

_ROLES = {
    "response.created": Role.OPENING,
    "response.queued": Role.OPENING,
    "response.in_progress": Role.OPENING,
    items.ITEM_ADDED: Role.START,
    items.ITEM_DONE: Role.END,
} | dict.fromkeys(items.ENDINGS, Role.ENDING)
_PART_KINDS = {kind_channel: kind for kind, kind_channel in items.CHANNELS.items()} | {Channel.LIFTED: items.SUMMARY}
# Codex retries every code but a few. These tell it that another try is pointless.
_CODES = {
    ErrorClass.CONTEXT_OVERFLOW: "context_length_exceeded",
    ErrorClass.BILLING: "insufficient_quota",
    ErrorClass.CONTENT_POLICY: "invalid_prompt",
}
# Until a stored response's id is sent, another attempt can still replace it. LangChain gives up after 120 s.
_STORED_ID_PATIENCE = 100.0
_OWN_ID = f"resp_{OWN_MARK}_"


@dataclass
class _Part:
    kind: PartKind
    where: Json
    text: StringIO = field(default_factory=StringIO)
    annotations: list[Json] = field(default_factory=list)
    #: The client has been told that the text is final, though not yet that the part is.
    is_said: bool = False

    def as_json(self) -> Json:
        part = items.empty_part(self.kind) | {self.kind.text_key: self.text.getvalue()}
        return part | {"annotations": self.annotations} if self.annotations else part


@dataclass
class _Item:
    """An output item as the client has it."""

    fields: Json
    parts: list[_Part] = field(default_factory=list)
    open_part: _Part | None = None

    def as_json(self) -> Json:
        homes = {part.kind.home for part in self.parts}
        return self.fields | {home: [p.as_json() for p in self.parts if p.kind.home == home] for home in homes}

    def is_all_of(self, given: Json) -> bool:
        """Whether the item came whole, in several parts, and its text has not changed."""
        texts = [part.text.getvalue() for part in self.parts]
        return len(as_dicts(given.get("content"))) > 1 and texts == [text_of(given["content"])]

    def merged_with(self, given: Json, aligned: bool) -> Json:
        """Returns the provider's final item with the text that the client has. `aligned`: both have the same parts."""
        own = self.as_json()
        theirs = as_dicts(given.get("content"))
        content = as_dicts(own.get("content"))
        texts = iter([part for part in theirs if "text" in part] if aligned else [])
        content = [_merged_part(part, next(texts, {})) if "text" in part else part for part in content]
        known = {as_str(part.get("type")) for part in content}
        content += [part for part in theirs if "text" not in part and as_str(part.get("type")) not in known]
        rest = {key: value for key, value in given.items() if key not in ("content", "summary")}
        return own | rest | ({"content": content} if content else {})


def _merged_part(own: Json, given: Json) -> Json:
    offsets = Offsets()
    offsets.note(as_str(given.get("text")), own["text"])
    notes = own.get("annotations") or offsets.moved(given.get("annotations"))
    return own | given | {"text": own["text"]} | ({"annotations": notes} if notes else {})


class ResponsesWriter(BlockWriter):
    framing = SSE
    outline, bounds = staticmethod(bodies.outline), staticmethod(bodies.bounds)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.opening_patience = _STORED_ID_PATIENCE if request.is_stored else 0
        self._response: Json = {}
        self._items: list[_Item] = []
        self._ids: set[str] = set()
        self._sequence = 0
        self._offsets = Offsets()

    @property
    def shown_id(self) -> str:
        self.catch_up()
        shown = as_str(self._response.get("id"))
        return "" if shown.startswith(_OWN_ID) else shown

    def shown_items(self) -> list[Content]:
        messages = self.request.codec.read_messages({"input": [item.as_json() for item in self._items]})
        return [piece for message in messages for piece in message.content]

    def heard(self, event: Json, frame: Frame) -> None:
        kind = event.get("type")
        if kind in (items.ITEM_ADDED, "response.content_part.added"):
            self._offsets = Offsets()
        said = "".join(part.text for part in frame.parts if isinstance(part, Text) and part.channel is Channel.ANSWER)
        is_changed = frame.edited and kind == "response.output_text.delta"
        self._offsets.note(as_str(event.get("delta")) if is_changed else said, said)

    def emit(self, event: Json) -> None:
        super().emit(event | {"sequence_number": self._sequence})
        self._sequence += 1

    def caught_up(self, events: list[Json]) -> None:
        if numbers := [number for event in events if (number := as_int(event.get("sequence_number"))) is not None]:
            self._sequence = max(numbers) + 1

    def place(self, event: Json) -> tuple[Role, int]:
        index = as_int(event.get("output_index"))
        return _ROLES.get(as_str(event.get("type")), Role.FREE if index is None else Role.INSIDE), index or 0

    def kind_of(self, start: Json) -> Kind:
        kind = as_str(as_dict(start.get("item")).get("type"))
        return {"message": Kind.ANSWER, "reasoning": Kind.REASONING}.get(kind, Kind.OTHER)

    def write_opening(self, event: Json) -> None:
        if not self._response:
            self._response = as_dict(event.get("response")) or self._blank_response()
            self.emit(event | {"type": "response.created", "response": self._response})
        elif not self.blocks and event.get("type") in ("response.queued", "response.in_progress"):
            self.emit(event | {"response": self._snapshot(as_dict(event.get("response")))})

    def opening_event(self, opening: Opening) -> Json:
        return {"response": bodies.unstored(_OWN_ID + opening.id, opening.model, opening.created, self.request.data)}

    def write_seal(self, block: Block, seal: str) -> None:
        item = self._items[block.index]
        item.fields = item.fields | {"encrypted_content": seal}

    def write_start(self, block: Block) -> None:
        item = as_dict(block.start.get("item"))
        if block.kind is Kind.ANSWER:
            item = {"type": "message", "role": "assistant", "status": "in_progress"} | item | {"content": []}
        elif block.kind is not Kind.OTHER:
            item = {"type": "reasoning"} | item | {"summary": []}
        given_id = as_str(item.get("id"))
        if (given_id in self._ids and not self.replaying) or not (given_id or block.kind is Kind.OTHER):
            stem = (given_id or ("msg" if block.kind is Kind.ANSWER else "item" if block.start else "rs")) + RENAMED
            item = item | {"id": f"{stem}{as_str(self._response.get('id'))[-16:]}_{block.index}"}
        self._ids.update(filter(None, [given_id]))
        self._items.append(_Item(item))
        self.emit(block.start | {"type": items.ITEM_ADDED, "output_index": block.index, "item": item})

    def write_text(self, block: Block, text: Text, event: Json) -> None:
        self._write_delta(block, _PART_KINDS[text.channel], text.text, event)

    def write_inside(self, block: Block, event: Json, fragment: Fragment | None) -> None:
        kind, item = as_str(event.get("type")), self._items[block.index]
        where = {"output_index": block.index} | ({"item_id": item.fields.get("id")} if "item_id" in event else {})
        if block.kind is Kind.OTHER:
            self.emit(event | where | ({"delta": fragment.arguments} if fragment and "delta" in event else {}))
        elif kind == "response.refusal.delta":
            self._write_delta(block, items.REFUSAL, as_str(event.get("delta")), event)
        elif kind.endswith("part.done"):
            self._end_part(item)
        elif kind.endswith("part.added"):
            # The client has this event if it is being replayed. Otherwise the part opens when it gets text.
            if self.replaying and (part_kind := items.PART_KINDS.get(as_str(as_dict(event.get("part")).get("type")))):
                self._part(block, part_kind)
        elif "annotation" in event:
            part = self._part(block, items.ANSWER)
            note = self._offsets.moved(event["annotation"], self._offsets.sent - part.text.tell())
            self.emit(event | part.where | {"annotation_index": len(part.annotations), "annotation": note})
            part.annotations.append(note)
        elif kind.endswith(("text.done", "refusal.done")):
            if self.replaying and item.open_part:
                item.open_part.is_said = True
        elif not kind.endswith("text.delta"):
            self.emit(event | where)

    def write_end(self, block: Block, event: Json) -> None:
        item, given = self._items[block.index], as_dict(event.get("item"))
        self._end_part(item)
        identity = {"id": item.fields["id"]} if "id" in item.fields else {}
        is_the_providers_own = self.replaying or not (block.kind is Kind.ANSWER or block.spliced)
        if given and (is_the_providers_own or item.is_all_of(given)):
            final = given | identity
        else:
            final = item.merged_with(given, aligned=not block.spliced) | identity
            if "status" in final and not given:
                final["status"] = "completed"
            if key := STREAMED_CALLS.get(as_str(final.get("type")), ("", ""))[1]:
                final[key] = "".join(block.arguments)
            if block.kind is Kind.REASONING and block.stale:
                final["encrypted_content"] = ABANDONED_CONTENT
        self._items[block.index] = _Item(final)
        self.emit(event | {"type": items.ITEM_DONE, "output_index": block.index, "item": final})

    def call_events(self, call: Fragment, start: Json) -> list[Json]:
        kind = "custom_tool_call" if call.freeform else "function_call"
        # An id that the provider has not stored is marked, so that it is left out when the client sends it back.
        item: Json = {"id": f"{'ctc' if call.freeform else 'fc'}{RENAMED}{call.id}", "type": kind}
        item |= as_dict(start.get("item")) | {"call_id": call.id, "name": call.name, "status": "completed"}
        if call.namespace:
            item["namespace"] = call.namespace
        if call.builtin == items.TOOL_SEARCH:
            return list(bodies.item_events(bodies.search_call(f"tsc{RENAMED}{call.id}", call), 0))
        _, key = STREAMED_CALLS.get(as_str(item["type"]), STREAMED_CALLS[kind])
        return list(bodies.item_events(item | {key: call.arguments}, 0))

    def write_ending(self, event: Json, finish: Finish | None, usage: Usage | None) -> None:
        if finish is None:
            return
        response = self._snapshot(as_dict(event.get("response")))
        if usage and not event:
            response["usage"] = counts_of(usage)
        elif usage and usage.prompt is not None and usage.output is not None:
            given = as_dict(response.get("usage"))
            response["usage"] = given if usage_in(given) == usage else given | counts_of(usage)
        why = items.INCOMPLETE.get(finish.reason)
        kind = finish.word or ("response.incomplete" if why else "response.completed")
        response["status"] = kind.removeprefix("response.")
        if why and not finish.word:
            response["incomplete_details"] = {"reason": why}
        if "output_text" in response:  # a convenience of the SDKs, which some servers send too
            messages = (item for item in response["output"] if item.get("type") == "message")
            response["output_text"] = "".join(text_of(item.get("content")) for item in messages)
        self.emit(event | {"type": kind, "response": response})

    def last_event(self, done: Frame | None) -> bytes:
        return done.raw if done else b""

    def fold(self, events: list[Json]) -> Json:
        reply = next((as_dict(event["response"]) for event in reversed(events) if "response" in event), {})
        assert isinstance(self.request, ResponsesRequest)
        return bodies.as_compacted(reply, self.request.data) if self.request.is_to_compact_path else reply

    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        """Writes the error twice: Codex reads `response.error`, and the OpenAI SDKs raise only on the outer copy."""
        self.catch_up()
        error, given = openai_error(failure)["error"], failure.error or {}
        # A code that the provider gave in a stream is one that the client would have got without the proxy.
        code = "" if failure.is_http else as_str(given.get("code"))
        code = code or _CODES.get(failure.kind) or str(error["code"] or failure.kind.value)
        error["code"] = as_str(given.get("code")) or code
        details = {key: value for key, value in error.items() if key in given or key == "message"}
        response = self._snapshot({}) | {"status": "failed", "error": details | {"code": code}}
        self.emit({"type": "response.failed", "response": response, "error": error} | mark_field(mark))
        return self.emitted()

    def own_opening(self) -> bytes:
        self.catch_up()
        if not (self._response or self.request.is_stored):  # a stored response is found by the provider's id
            self.rewriting = True
            self.write_opening({})
        return self.emitted()

    def heartbeat(self, opening: list[Frame], silence: float = 0) -> bytes:
        self.catch_up()
        if not self._response:
            return b": waiting\n"  # with no blank line, which older Go clients take for an empty event
        if not self.rewriting:
            self._sequence = max(self._sequence - 1, 0)  # the provider's next event keeps its own number
        # The Node SDK replaces its snapshot with this one, so it must hold all the output so far.
        self.emit({"type": "response.in_progress", "response": self._snapshot({}) | {"status": "in_progress"}})
        return self.emitted()

    def _add_sealed(self, sealed: Opaque) -> None:
        if sealed.is_signature:
            super()._add_sealed(sealed)
            return
        id = f"cmp{RENAMED}{as_str(self._response.get('id'))[-16:]}"
        event = {"item": {"id": id, "type": "compaction", "encrypted_content": sealed.seal}}
        self._close([self._open(Kind.OTHER, event)], event)

    def _blank_response(self) -> Json:
        identity = {"id": _OWN_ID + token_hex(8), "object": "response", "created_at": 0, "model": self.request.model}
        return identity | {"status": "in_progress", "output": []}

    def _snapshot(self, given: Json) -> Json:
        first = self._response or self._blank_response()
        identity = {key: first[key] for key in ("id", "created_at") if key in first}
        # A continuation's response echoes the limit that the proxy sent.
        asked = {"max_output_tokens": self.request.max_tokens} if self.request.max_tokens else {}
        return first | given | identity | asked | {"output": [item.as_json() for item in self._items]}

    def _part(self, block: Block, kind: PartKind) -> _Part:
        item = self._items[block.index]
        if item.open_part is None or item.open_part.kind is not kind:
            self._end_part(item)
            number = sum(part.kind.home == kind.home for part in item.parts)
            where = {"item_id": item.fields["id"], "output_index": block.index, kind.number: number}
            item.open_part = _Part(kind, where)
            item.parts.append(item.open_part)
            self.emit(items.part_start(kind, where))
        return item.open_part

    def _write_delta(self, block: Block, kind: PartKind, text: str, event: Json) -> None:
        item = self._items[block.index]
        if item.open_part and item.open_part.is_said:
            self._end_part(item)
        part = self._part(block, kind)
        part.text.write(text)
        delta = items.part_delta(kind, part.where, text)
        self.emit(delta | event | part.where | {"delta": text} if event.get("type") == delta["type"] else delta)

    def _end_part(self, item: _Item) -> None:
        if part := item.open_part:
            text_done, part_done = items.part_end(part.kind, part.where, part.as_json())
            if not part.is_said:
                self.emit(text_done)
            self.emit(part_done)
            item.open_part = None
