"""A whole response as the events that would have streamed it."""

from collections.abc import Iterator

from streamward.wire import sse
from streamward.wire.dialect import pieces
from streamward.wire.jsonio import Json, as_dicts, as_str
from streamward.wire.responses.items import (
    ITEM_ADDED,
    ITEM_DONE,
    PART_KINDS,
    STREAMED_CALLS,
    part_delta,
    part_end,
    part_start,
)


def explode(reply: Json) -> list[bytes] | None:
    status = reply.get("status") or "completed"
    if status == "failed":
        return [sse.encode({"type": "response.failed", "response": reply})]
    if not isinstance(reply.get("output"), list) or status not in ("completed", "incomplete") or reply.get("error"):
        return None
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(as_dicts(reply["output"])):
        events += item_events(item, index)
    events.append({"type": f"response.{status}", "response": reply})
    return [sse.encode(event | {"sequence_number": at}, as_str(event["type"])) for at, event in enumerate(events)]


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
