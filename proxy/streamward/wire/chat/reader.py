"""Chat Completions chunks and bodies, read into parts."""

from typing import Any

from msgspec import Struct

from streamward.wire.chat.usage import usage_in
from streamward.wire.failure import Failure, failure_in
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, is_filled, object_in
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Opaque, Part, Reason, Text
from streamward.wire.reader import Reader
from streamward.wire.request import text_of
from streamward.wire.seal import Thought
from streamward.wire.shapes import Shape

#: Several may carry the same text, so only the first that is filled counts.
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
#: Fields of a delta that describe it and are no output. Any other that is filled is output of an unknown kind.
_LABELS = frozenset(("role", "index", "channel", "token_id", "name", "provider_metadata"))
_BINDING = ("audio", "executed_tools", "images", "refusal")
_CALL_KEYS = frozenset(("index", "id", "type", "function", "custom"))
_REASONS = {reason.value: reason for reason in Reason} | {"function_call": Reason.TOOL_CALLS}
_ANSWER, _REASONING = Channel.ANSWER, Channel.REASONING  # a look-up in an enum is slow


class Choice(Struct, gc=False):
    index: int | None = None
    delta: Json | None = None
    message: Json | None = None
    finish_reason: str | None = None
    #: Together puts them here, for some models.
    tool_calls: Any = None
    error: Any = None


class Chunk(Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Json | None = None
    error: Any = None
    object: Any = None
    type: Any = None


class ChatReader(Reader):
    shape = Shape(Chunk)
    _has_calls = False

    def parts(self, chunk: Chunk, payload: bytes) -> list[Part]:
        parts: list[Part] = []
        failure: Failure | None = None
        for choice in chunk.choices or ():
            index = choice.index or 0
            if index > self.last_choice:
                self.last_choice = index
            answer = thought = ""
            calls = others = None
            for key, value in choice.delta.items() if choice.delta else ():
                if key == "content" and type(value) is str:
                    answer = value
                elif not value:
                    if key == "content" and is_json_value(value):
                        others = choice.delta
                elif key == "tool_calls":
                    calls = value
                elif key in REASONING_KEYS:
                    thought = thought or (value if type(value) is str else "")
                elif key not in _LABELS:
                    others = choice.delta
            if others:
                parts += _rich_parts(others, index)
            else:
                if thought:
                    parts.append(Text(thought, _REASONING, index))
                if answer:
                    parts.append(Text(answer, _ANSWER, index))
            if calls or choice.tool_calls:
                self._add_calls(calls or choice.tool_calls, index, not calls, parts)
            if (word := choice.finish_reason) and word.lower() not in ("null", "none"):
                self.finished = True
                # Gemini adds its own reason after a colon.
                parts.append(Finish(_REASONS.get(word.partition(":")[0], Reason.OTHER), index, word))
            if choice.error and is_filled(choice.error):
                failure = failure or failure_in({"error": choice.error})
        if usage := chunk.usage:
            self.usage_payload = payload
            parts.append(usage_in(usage))
        says_error = (chunk.error and is_filled(chunk.error)) or chunk.object == "error" or chunk.type == "error"
        if says_error or not chunk.choices:
            data = object_in(payload)
            if usage and not says_error:
                data.pop("error", None)  # it is blank
            if (outer := failure_in(data)) and (outer.error or not failure):  # else only the choice's has words
                failure = outer
        if failure:
            parts.append(failure)
        return parts

    def whole(self, body: bytes) -> list[Frame] | None:
        reply: Chunk = self.shape.read(body)
        if reply.choices is None:
            return None
        for choice, index in zip(reply.choices, numbered([choice.index for choice in reply.choices]), strict=True):
            choice.index, choice.delta = index, as_delta(choice.message or choice.delta or {})
        parts = self.parts(reply, body)
        return [Frame(b"", parts if parts and type(parts[-1]) is Failure else [*parts, Done()])]

    def _add_calls(self, calls: object, choice: int, misplaced: bool, parts: list[Part]) -> None:
        for call in calls if type(calls) is list else ():
            if type(call) is dict:
                fragment = _fragment(call, choice, misplaced)
                # Some servers put a blank call in every delta.
                if self._has_calls or fragment.id or fragment.name or fragment.arguments:
                    self._has_calls = True
                    parts.append(fragment)


def numbered(indexes: list[Any]) -> list[int]:
    """Returns the numbers of a body's choices, which are their own unless those cannot tell them apart."""
    distinct = {index for index in indexes if type(index) is int}
    return indexes if len(distinct) == len(indexes) else list(range(len(indexes)))


def as_delta(message: Json) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    return message | {"tool_calls": [call | {"index": index} for index, call in enumerate(as_dicts(calls))]}


def _rich_parts(delta: Json, choice: int) -> list[Part]:
    """Reads a delta that holds more than strings of text, except for its `tool_calls`."""
    parts: list[Part] = []
    content, details = delta.get("content"), as_dicts(delta.get("reasoning_details"))
    if reasoning := reasoning_in(delta):
        parts.append(Text(reasoning, Channel.SIGNED if has_signed_reasoning(delta) else _REASONING, choice))
    signed = tuple(_thought(one) for one in details if one.get("signature") or one.get("data"))
    if signed or (details and not reasoning):
        signs_text = any(one.get("signature") for one in details)
        parts.append(Opaque(choice, is_signature=True, signs_text=signs_text, holds=signed))
    if answer := text_of(content):
        parts.append(Text(answer, _ANSWER, choice))
    if is_filled(call := as_dict(delta.get("function_call"))):
        parts.append(Fragment(0, "", as_str(call.get("name")), _arguments(call.get("arguments")), choice, exact=True))
    unknown = delta.keys() - _LABELS - {"content", "tool_calls", "function_call", "reasoning_details", *REASONING_KEYS}
    if any(is_filled(delta[key]) for key in unknown) or other_content(content) or is_json_value(content):
        words = dumps(content).decode() if is_json_value(content) else as_str(delta.get("refusal"))
        binding = any(is_filled(delta.get(key)) for key in _BINDING)
        parts.append(Opaque(choice, binding, holds=(Text(words, _ANSWER, choice),) if words else ()))
    return parts


def _thought(detail: Json) -> Thought:
    extra = {key: value for key, value in detail.items() if key not in ("text", "signature", "data")}
    if data := as_str(detail.get("data")):
        return Thought("", data, "redacted", extra)
    return Thought("", as_str(detail.get("signature")), "block", extra)


def reasoning_in(delta: Json) -> str:
    for key, value in delta.items():
        if key in REASONING_KEYS and value and type(value) is str:
            return value
    thoughts = "".join(text_of(item.get("thinking")) for item in as_dicts(delta.get("content")))  # Mistral
    return thoughts or text_of(delta.get("reasoning_details"))


def other_content(content: object) -> list[Json]:
    return [item for item in as_dicts(content) if item.get("type") not in ("text", "thinking")]


def is_json_value(content: object) -> bool:
    """Whether content is neither text nor a list of typed parts. Cloudflare sends structured output already parsed."""
    if isinstance(content, list):
        return not all(isinstance(item, dict) and ("type" in item or "text" in item) for item in content)
    return not (content is None or isinstance(content, str))


def has_signed_reasoning(delta: Json) -> bool:
    return any(
        detail.get("signature") or detail.get("data") or as_str(detail.get("format")).startswith("anthropic")
        for detail in as_dicts(delta.get("reasoning_details"))
    )


def _arguments(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def _fragment(call: Json, choice: int, misplaced: bool) -> Fragment:
    inner, freeform = call.get("function"), False
    if custom := call.get("custom"):
        # Snowflake sends both, and leaves one blank. Only a call's first fragment need have a type.
        is_named = call.get("type") == "custom"
        freeform = is_named if is_filled(custom) == is_filled(inner) else is_filled(custom)
        inner = custom if freeform else inner
    if type(inner) is not dict:
        inner = {}
    index, call_id, name = call.get("index"), call.get("id"), inner.get("name")
    arguments = inner.get("input" if freeform else "arguments")
    fragment = Fragment(
        index if type(index) is int else None,
        call_id if type(call_id) is str else "",
        name if type(name) is str else "",
        arguments if type(arguments) is str else _arguments(arguments),
        choice,
        freeform,
    )
    fragment.misplaced = misplaced or not (type(arguments) is str or arguments is None)
    if not _CALL_KEYS.issuperset(call):
        fragment.extras = {key: call[key] for key in call if key not in _CALL_KEYS}
    return fragment
