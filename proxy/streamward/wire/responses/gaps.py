"""Some providers leave out events or fields that clients need. This works out what they would have said."""

from dataclasses import dataclass

from streamward.wire.jsonio import Json, as_dict, as_int, as_str
from streamward.wire.responses.bodies import item_events
from streamward.wire.responses.items import CHANNELS, ITEM_ADDED, ITEM_DONE, STREAMED_CALLS

_ITEM_OF_DELTA = {f"{kind.stem}.delta": kind.item for kind in CHANNELS} | {
    f"{stem}.delta": item for item, (stem, _) in STREAMED_CALLS.items()
}


@dataclass(slots=True)
class Item:
    """An output item that the provider has begun."""

    id: str
    type: str
    is_call: bool
    is_open: bool = True
    #: Characters of text or arguments read so far.
    read: int = 0
    part_has_text: bool = False
    has_refusal: bool = False
    #: Clients have somewhere to put its text.
    has_part: bool = True
    #: Of the arguments read so far, so that they need not be kept twice.
    checksum: int = 0


def filled(event: Json, items: dict[int, Item]) -> list[Json] | None:
    """Returns the events that should stand for `event`, or None if it lacks nothing."""
    kind = as_str(event.get("type"))
    if not (kind in (ITEM_ADDED, ITEM_DONE) or kind in _ITEM_OF_DELTA or "item_id" in event):
        return None
    given, item = as_int(event.get("output_index")), as_dict(event.get("item"))
    item_id = as_str(item.get("id") or event.get("item_id"))
    item_type = as_str(item.get("type")) or _ITEM_OF_DELTA.get(kind)
    index = _index_of(item_id, kind, item_type, items) if given is None else given
    placed = event | {"output_index": index}
    if index not in items and kind == ITEM_DONE and item:
        return list(item_events(item, index))
    if index not in items and kind in _ITEM_OF_DELTA:
        begun = {"type": _ITEM_OF_DELTA[kind]} | ({"id": item_id} if item_id else {})
        return [{"type": ITEM_ADDED, "output_index": index, "item": begun}, placed]
    return [placed] if given is None else None


def _index_of(item_id: str, kind: str, item_type: str | None, items: dict[int, Item]) -> int:
    if kind != ITEM_ADDED:
        for index, item in reversed(items.items()):
            could_be_it = item.is_open and item_type in (None, item.type)
            if (item.id == item_id) if item.id and item_id else could_be_it:
                return index
    return _next_index(items)


def _next_index(items: dict[int, Item]) -> int:
    return max(items, default=-1) + 1


def before_the_end(output: list[Json], items: dict[int, Item]) -> list[Json] | None:
    """The final object may finish items that were left open, and hold others that were never streamed.

    Returns the events that are missing before it, or None if it is right as it is.
    """
    if [(final.get("id"), False) for final in output] == [(item.id, item.is_open) for item in items.values()]:
        return None
    by_id = {item.id: index for index, item in items.items() if item.id}
    named = [by_id.get(as_str(final.get("id"))) for final in output]
    unmatched = {index: items[index] for index in sorted(items.keys() - set(named))}
    missing, new_index = [], _next_index(items)
    for final, index in zip(output, named, strict=True):
        if index is None:  # some providers change an item's id as they go
            index = next((at for at, item in unmatched.items() if item.type == final.get("type")), None)
        if index is not None:
            unmatched.pop(index, None)
            if items[index].is_open:
                missing.append({"type": ITEM_DONE, "output_index": index, "item": final})
        elif final.get("type") != "reasoning" or not items:  # added now, it would follow what it led to
            missing += item_events(final, new_index)
            new_index += 1
    left_open = any(item.is_open for item in unmatched.values())
    return missing if missing or left_open or (items and not output) else None
