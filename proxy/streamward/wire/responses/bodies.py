"""A whole response as the events that would have streamed it."""

from collections.abc import Iterator

from streamward.wire import sse
from streamward.wire.dialect import pieces
from streamward.wire.jsonio import Json, as_dicts, as_str, is_filled
from streamward.wire.request import Request
from streamward.wire.responses.items import (
    ENDINGS,
    ITEM_ADDED,
    ITEM_DONE,
    PART_KINDS,
    STREAMED_CALLS,
    part_delta,
    part_end,
    part_start,
)


def outline(reply: Json) -> tuple[Json, Json]:
    """The events before and after the items."""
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
