"""Reads and writes the turns of a request to Gemini, and their parts."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from streamward.wire.call_ids import CallNamer, as_given
from streamward.wire.codec import take, take_flag, unread
from streamward.wire.common_codec import unknown_message
from streamward.wire.conversation import Content, Media, Message, Reasoning, TextContent, ToolCall, ToolResult, Unknown
from streamward.wire.fields import filled
from streamward.wire.gemini.spelling import field, key_of, listed
from streamward.wire.jsonio import Json, as_str, dumps, loads_exactly

_MEDIA_KINDS: dict[str, Literal["image", "audio", "video"]] = {"image": "image", "audio": "audio", "video": "video"}
# A tool's result is an object. By convention, one of these keys holds a result that is only text.
_TEXT_KEYS = ("output", "result", "error")


def read_content(item: Any, ids: CallNamer) -> Message:
    if not isinstance(item, dict):
        return unknown_message(item)
    rest = dict(item)
    role, content = take(rest, "role"), read_parts(item.get("parts"), ids)
    if content:
        del rest["parts"]
    role = "assistant" if role.lower() == "model" else "user" if role.lower() in ("", "function", "tool") else role
    return Message(role, content, unread=unread(rest), source=(item,), extra=rest)


def write_content(message: Message, names: dict[str, str]) -> Iterator[Any]:
    if message.role == "other":
        yield from (piece.value for piece in message.all(Unknown))
    else:
        role = "model" if message.role == "assistant" else "user"
        yield message.extra | {"role": role, "parts": write_parts(message.content, names)}


def read_parts(parts: Any, ids: CallNamer) -> tuple[Content, ...]:
    given = parts if isinstance(parts, list) else listed(parts)
    return tuple(_read_part(part, ids) if isinstance(part, dict) else Unknown("", part) for part in given)


def write_parts(content: Sequence[Content], names: dict[str, str]) -> list[Any]:
    """`names` gives the tool of each call, by its id."""
    return [piece.value if isinstance(piece, Unknown) else piece.source or _write(piece, names) for piece in content]


def _read_part(part: Json, ids: CallNamer) -> Content:
    rest = {key: value for key, value in part.items() if value is not None}
    known: Json = {"source": part, "extra": rest}
    if isinstance(rest.get("text"), str):
        if take_flag(rest, "thought"):
            return Reasoning(rest.pop("text"), take(rest, key_of(rest, "thoughtSignature")), **known)
        return TextContent(rest.pop("text"), **known)
    if call := _take_object(rest, "functionCall"):
        name, signature = as_str(call.get("name")), take(rest, key_of(rest, "thoughtSignature"))
        return ToolCall(ids.of_call(as_str(call.get("id")), name), name, call.get("args"), signature=signature, **known)
    if result := _take_object(rest, "functionResponse"):
        name, response = as_str(result.get("name")), result.get("response")
        content = (_read_response(response), *read_parts(result.get("parts"), ids))
        is_error = isinstance(response, dict) and response.keys() == {"error"}
        return ToolResult(ids.of_result(as_str(result.get("id")), name), content, name, is_error, **known)
    if media := _take_object(rest, "inlineData") or _take_object(rest, "fileData"):
        media_type, data = as_str(field(media, "mimeType")), as_str(media.get("data"))
        kind = _MEDIA_KINDS.get(media_type.partition("/")[0]) or "document"
        standard = data.replace("-", "+").replace("_", "/")  # the SDK for Python writes the base64 that is safe in URLs
        return Media(kind, media_type, standard, as_str(field(media, "fileUri")), **known)
    return Unknown(next(iter(rest), ""), part)


def _take_object(rest: Json, name: str) -> Json:
    key = key_of(rest, name)
    return rest.pop(key) if rest.get(key) and isinstance(rest[key], dict) else {}


def _read_response(response: Any) -> TextContent:
    is_wrapped = isinstance(response, dict) and len(response) == 1
    text = next((response[key] for key in _TEXT_KEYS if key in response), None) if is_wrapped else None
    return TextContent(text if isinstance(text, str) else dumps(response or {}).decode(), source=response)


def _write(piece: Content, names: dict[str, str]) -> Json:
    match piece:
        case TextContent():
            return piece.extra | {"text": piece.text}
        case Reasoning():
            return piece.extra | {"text": piece.text, "thought": True} | filled(thoughtSignature=piece.signature)
        case ToolCall(arguments=given):
            arguments = loads_exactly(given or "{}") if isinstance(given, str) else given or {}
            call = {"name": piece.name, "args": arguments} | filled(id=as_given(piece.id))
            return piece.extra | {"functionCall": call} | filled(thoughtSignature=piece.signature)
        case ToolResult():
            return piece.extra | {"functionResponse": _write_result(piece, names)}
        case Media(data=""):
            return piece.extra | {"fileData": filled(mimeType=piece.media_type, fileUri=piece.url)}
    assert isinstance(piece, Media)
    return piece.extra | {"inlineData": {"mimeType": piece.media_type, "data": piece.data}}


def _write_result(result: ToolResult, names: dict[str, str]) -> Json:
    texts = [piece for piece in result.content if isinstance(piece, TextContent)]
    response = {"error" if result.is_error else "output": "\n\n".join(text.text for text in texts)}
    if len(texts) == 1 and isinstance(texts[0].source, dict):
        response = texts[0].source
    others = write_parts([piece for piece in result.content if not isinstance(piece, TextContent)], names)
    name = result.name or names.get(result.call_id, "")
    return {"name": name, "response": response} | filled(id=as_given(result.call_id), parts=others)
