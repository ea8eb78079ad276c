"""Turns a whole response into the events that would have streamed it."""

from collections.abc import Iterator

from streamward.wire import sse
from streamward.wire.dialect import pieces
from streamward.wire.jsonio import Json, as_dicts, as_str, is_filled, object_in
from streamward.wire.parts import Fragment
from streamward.wire.request import Request
from streamward.wire.responses.items import (
    ENDINGS,
    ITEM_ADDED,
    ITEM_DONE,
    PART_KINDS,
    STREAMED_CALLS,
    TOOL_SEARCH,
    part_delta,
    part_end,
    part_start,
)

#: A response repeats these fields of its request. Strict clients need them, with these defaults.
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "previous_response_id", "reasoning")),
    **{"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "temperature": 1, "top_p": 1, "metadata": {}},
    **{"text": {"format": {"type": "text"}}, "truncation": "disabled"},
}


def unstored(id: str, model: str, created: int, request: Json) -> Json:
    """Returns a response that the proxy makes itself, as it is before any output."""
    identity = {"id": id, "object": "response", "created_at": created, "model": model, "store": False}
    echoed = {key: default if request.get(key) is None else request[key] for key, default in _ECHOED.items()}
    blank: Json = {"status": "in_progress", "output": [], "error": None, "incomplete_details": None, "usage": None}
    return identity | blank | echoed


def search_call(id: str, call: Fragment) -> Json:
    """Returns the item for a search of tools that the client runs."""
    known = {"id": id, "type": f"{TOOL_SEARCH}_call", "call_id": call.id, "execution": "client", "status": "completed"}
    return known | {"arguments": object_in(call.arguments.encode(errors="replace"))}


def as_compacted(reply: Json, request: Json) -> Json:
    """Returns what /responses/compact answers: the user's messages, and then the item that stands for the rest."""
    kept = [{"type": "message"} | item for item in as_dicts(request.get("input")) if item.get("role") == "user"]
    for item in kept:
        if isinstance(item.get("content"), str):
            item["content"] = [{"type": "input_text", "text": item["content"]}]
    known = {key: reply.get(key) for key in ("id", "created_at", "usage")}
    return known | {"object": "response.compaction", "output": kept + as_dicts(reply.get("output"))}


def outline(reply: Json) -> tuple[Json, Json]:
    """Returns the events that come before and after the items."""
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    ending = f"response.{reply.get('status') or 'completed'}"
    return {"type": "response.created", "response": begun}, {"type": ending, "response": reply}


def bounds(block: Json, index: int) -> tuple[Json, Json]:
    where = {"output_index": index, "item": block}
    return {"type": ITEM_ADDED, **where}, {"type": ITEM_DONE, **where}


def explode(reply: Json, request: Request) -> list[bytes] | None:
    opening, ending = outline(reply)
    if ending["type"] == "response.failed":
        return [sse.encode(ending)]
    if not isinstance(reply.get("output"), list) or ending["type"] not in ENDINGS or is_filled(reply.get("error")):
        return None
    inside = [event for index, item in enumerate(as_dicts(reply["output"])) for event in item_events(item, index)]
    events = enumerate([opening, *inside, ending])
    return [sse.encode(event | {"sequence_number": at}, as_str(event["type"])) for at, event in events]


def item_events(item: Json, index: int) -> Iterator[Json]:
    where = {"item_id": item.get("id"), "output_index": index}
    kind = as_str(item.get("type"))
    homes = [home for home in ("summary", "content") if item.get(home) and kind in ("message", "reasoning")]
    begun: Json = item | {home: [] for home in homes} | ({"status": "in_progress"} if "status" in item else {})
    stem, key = STREAMED_CALLS.get(kind, ("", ""))
    yield {"type": ITEM_ADDED, "output_index": index, "item": begun | ({key: ""} if key else {})}
    for home in homes:
        for number, part in enumerate(as_dicts(item[home])):
            if part_kind := PART_KINDS.get(as_str(part.get("type"))):
                at = where | {part_kind.number: number}
                yield part_start(part_kind, at)
                yield from (part_delta(part_kind, at, piece) for piece in pieces(as_str(part.get(part_kind.text_key))))
                for position, annotation in enumerate(as_dicts(part.get("annotations"))):
                    note = {"annotation_index": position, "annotation": annotation}
                    yield {"type": "response.output_text.annotation.added", **at, **note}
                yield from part_end(part_kind, at, part)
    if key:
        yield from ({"type": f"{stem}.delta", **where, "delta": piece} for piece in pieces(as_str(item.get(key))))
        yield {"type": f"{stem}.done", **where, "name": item.get("name"), key: as_str(item.get(key))}
    yield {"type": ITEM_DONE, "output_index": index, "item": item}
