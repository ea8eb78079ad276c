"""Turns a whole message into events, and events into a whole message."""

from collections import defaultdict
from collections.abc import Iterator

from streamward.wire import sse
from streamward.wire.dialect import pieces
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps, is_filled, is_json, loads
from streamward.wire.request import Request

_STOP_KEYS = ("stop_reason", "stop_sequence", "stop_details")


def is_reply(reply: object) -> bool:
    return isinstance(reply, dict) and isinstance(reply.get("content"), list) and not is_filled(reply.get("error"))


def cut_call(reply: Json) -> Json | None:
    """Returns the call that the token limit cut, if any. Its `input` still parses, so it would pass for whole."""
    if reply.get("stop_reason") != "max_tokens" or reply.get("incomplete_content") is not None:
        return None
    return next((block for block in as_dicts(reply["content"][-1:]) if block.get("type") == "tool_use"), None)


def outline(reply: Json) -> tuple[Json, Json]:
    """Returns the events that come before and after the blocks."""
    stop = {key: reply[key] for key in _STOP_KEYS if key in reply}
    opening = {"type": "message_start", "message": reply | dict.fromkeys(stop) | {"content": []}}
    return opening, {"type": "message_delta", "delta": stop, "usage": as_dict(reply.get("usage"))}


def bounds(block: Json, index: int) -> tuple[Json, Json]:
    start = {"type": "content_block_start", "index": index, "content_block": block}
    return start, {"type": "content_block_stop", "index": index}


def explode(reply: Json, request: Request) -> list[bytes] | None:
    if not is_reply(reply):
        return None
    opening, ending = outline(reply)
    events = [opening]
    for index, block in enumerate(as_dicts(reply["content"])):
        begun, *deltas = _exploded(block)
        start, stop = bounds(begun, index)
        events += [start, *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)]
        if block is not cut_call(reply):  # left open, it is known for what it is
            events.append(stop)
    return [sse.encode(event, as_str(event["type"])) for event in [*events, ending, {"type": "message_stop"}]]


def _exploded(block: Json) -> Iterator[Json]:
    """Yields the block as it starts, and then its deltas."""
    kind = as_str(block.get("type"))
    if kind in ("text", "thinking"):
        citations, signature = as_dicts(block.get("citations")), as_str(block.get("signature"))
        yield block | {kind: ""} | ({"citations": []} if citations else {}) | ({"signature": ""} if signature else {})
        yield from ({"type": f"{kind}_delta", kind: piece} for piece in pieces(as_str(block.get(kind))))
        yield from ({"type": "citations_delta", "citation": citation} for citation in citations)
        if signature:
            yield {"type": "signature_delta", "signature": signature}
    elif kind.endswith("tool_use") and (given := block.get("input")):
        yield block | {"input": {}}
        arguments = given if isinstance(given, str) else dumps(given).decode()
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments))
    else:
        yield block


def fold(events: list[Json]) -> Json:
    message: Json = {}
    blocks: dict[int, Json] = {}
    texts: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        index, delta = as_int(event.get("index")) or 0, as_dict(event.get("delta"))
        match event.get("type"):
            case "message_start":
                message = as_dict(event.get("message"))
            case "content_block_start":
                blocks[index] = as_dict(event.get("content_block"))
            case "content_block_delta" if index in blocks and "citation" in delta:
                blocks[index]["citations"] = [*as_dicts(blocks[index].get("citations")), delta["citation"]]
            case "content_block_delta" if index in blocks:
                for key in delta.keys() - {"type"}:
                    texts[index, key].append(as_str(delta[key]))
            case "message_delta":
                counts = {key: value for key, value in as_dict(event.get("usage")).items() if value is not None}
                rest = {key: value for key, value in event.items() if key not in ("type", "delta")}
                message |= rest | delta | {"usage": as_dict(message.get("usage")) | counts}
    for (index, key), parts in texts.items():
        text = "".join(parts)
        if key != "partial_json":
            blocks[index][key] = as_str(blocks[index].get(key)) + text
        elif text.strip():
            blocks[index]["input"] = loads(text.encode(errors="surrogatepass")) if is_json(text) else text
    return message | {"content": as_dicts(message.get("content")) + list(blocks.values())}
