"""Turns a whole completion into chunks, and chunks into a whole completion."""

from typing import Any

from streamward.wire import sse
from streamward.wire.chat.reader import REASONING_KEYS, as_delta, numbered
from streamward.wire.dialect import DELTA_SIZE, pieces
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int
from streamward.wire.request import Request

_TEXT_KEYS = (*REASONING_KEYS, "content")
_JOINED = frozenset((*_TEXT_KEYS, "refusal", "arguments", "input", "transcript", "data"))


def explode(reply: Json, request: Request) -> list[bytes] | None:
    if not isinstance(reply.get("choices"), list):
        return None
    choices = as_deltas(reply)
    whole = reply | {"object": "chat.completion.chunk"}
    envelope = {key: whole[key] for key in ("id", "object", "created", "model") if key in whole}
    chunks = [
        envelope | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": None}]}
        for choice in choices
        for delta in _small_deltas(choice["delta"])
    ]
    whole["choices"] = [choice | {"delta": {}} for choice in choices]
    chunks.append(whole)
    if request.awaits_usage and whole.get("usage"):
        chunks.append(envelope | {"choices": [], "usage": whole.pop("usage")})
    return [*map(sse.encode, chunks), sse.DONE]


def as_deltas(reply: Json) -> list[Json]:
    """Returns the choices of a completion in the form of those of a chunk."""
    choices = as_dicts(reply.get("choices"))
    return [
        {key: value for key, value in choice.items() if key != "message"}
        | {"index": index, "delta": as_delta(as_dict(choice.get("message")) or as_dict(choice.get("delta")))}
        for choice, index in zip(choices, numbered([choice.get("index") for choice in choices]), strict=True)
    ]


def _small_deltas(message: Json) -> list[Json]:
    rest = {key: value for key, value in message.items() if value and key != "role"}
    deltas: list[Json] = [{"role": message.get("role") or "assistant", "content": ""}]
    if "reasoning_details" in rest:  # they hold the reasoning too, which would be read twice if it came apart from them
        deltas.append({key: rest.pop(key) for key in (*REASONING_KEYS, "reasoning_details") if key in rest})
    for key in _TEXT_KEYS:
        if isinstance(rest.get(key), str):
            deltas += [{key: piece} for piece in pieces(rest.pop(key))]
    for call in as_dicts(rest.pop("tool_calls", None)):
        function = as_dict(call.get("function"))
        arguments = function.get("arguments")
        if not isinstance(arguments, str) or len(arguments) <= DELTA_SIZE:
            deltas.append({"tool_calls": [call]})
            continue
        deltas.append({"tool_calls": [call | {"function": function | {"arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": call["index"], "function": {"arguments": p}}]} for p in pieces(arguments)]
    return [*deltas, rest] if rest else deltas


def fold(chunks: list[Json]) -> Json:
    reply: Json = {}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        reply |= {key: value for key, value in chunk.items() if value or key not in reply}
        for choice in as_dicts(chunk.get("choices")):
            _merge(choices.setdefault(as_int(choice.get("index")) or 0, {}), choice)
    return reply | {"object": "chat.completion", "choices": [_as_message(choices[index]) for index in sorted(choices)]}


class _Pieces(list[str]):
    """A string still being gathered; adding to a string each time would cost the square of its length."""


def _merge(into: dict[Any, Any], more: dict[Any, Any]) -> None:
    for key, value in more.items():
        known = into.get(key)
        if key == "tool_calls" and as_dicts(value):
            for call in as_dicts(value):
                _merge(into, {key: {as_int(call.get("index")) or 0: call}})
        elif isinstance(value, dict):
            into[key] = known = as_dict(known)
            _merge(known, value)
        elif isinstance(value, str) and key in _JOINED and (known is None or isinstance(known, _Pieces)):
            into[key] = known = known or _Pieces()
            known.append(value)
        elif isinstance(known, list) and isinstance(value, list | str):
            into[key] = known = _as_items(known)
            known += _as_items(value)
        elif value or key not in into:
            into[key] = value


def _as_items(value: list[Any] | str) -> list[Any]:
    """Returns content as a list of typed parts, since Mistral changes to that form in mid-reply."""
    if isinstance(value, str | _Pieces):
        return [{"type": "text", "text": text}] if (text := "".join(value)) else []
    return value


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    return {key: _joined(item) for key, item in value.items()} if isinstance(value, dict) else value


def _as_message(merged: Json) -> Json:
    choice: Json = _joined(merged)
    message = {"role": "assistant", "content": None} | as_dict(choice.pop("delta", None))
    if isinstance(calls := message.get("tool_calls"), dict):
        message["tool_calls"] = [{key: call[key] for key in call if key != "index"} for call in calls.values()]
    return choice | {"message": message}
