"""Chat Completions chunks, read into parts."""

from typing import Any

from streamward.wire.failure import failure_in
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps
from streamward.wire.parts import Channel, Finish, Fragment, Opaque, Part, Reason, Text, Usage
from streamward.wire.reader import Reader
from streamward.wire.request import text_of

#: Several may carry the same text, so only the first that is filled counts.
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_READ = frozenset(("content", "tool_calls", "function_call", "reasoning_details", *REASONING_KEYS))
#: Fields of a delta that describe it and are no output. Any other that is filled is output of an unknown kind.
_LABELS = frozenset(("role", "index", "channel", "token_id", "name", "provider_metadata"))
_BINDING = ("audio", "executed_tools", "images", "refusal")
_CALL_KEYS = frozenset(("index", "id", "type", "function", "custom"))
_REASONS = {reason.value: reason for reason in Reason} | {"function_call": Reason.TOOL_CALLS}


class ChatReader(Reader):
    exact_calls = _has_calls = False

    def plain_text(self, data: Any) -> str | None:
        choices = data["choices"]
        if len(choices) != 1 or data.get("usage") or data.get("error"):
            return None
        choice = choices[0]
        if choice["index"] or choice.get("finish_reason") or choice.get("tool_calls") or choice.get("error"):
            return None
        if choice.get("logprobs"):  # a run that is edited keeps only its first event's fields
            return None
        found = None
        for key, value in choice["delta"].items():
            if not value or key in _LABELS:
                continue
            if key == "tool_calls" and not found:
                found = self._plain_arguments(value)
                if found:
                    continue
            if found or type(value) is not str:
                return None
            if key == "content":
                self.lane = Channel.ANSWER
            elif key in REASONING_KEYS:
                self.lane = Channel.REASONING
            else:
                return None
            found = value
        return found

    def _plain_arguments(self, calls: Any) -> str | None:
        (call,) = calls
        index, function = call["index"], call["function"]
        arguments = function["arguments"]
        if not self._has_calls or call.get("id") or function.get("name") or not call.keys() <= _CALL_KEYS:
            return None
        if type(index) is not int or type(arguments) is not str:
            return None
        self.lane = index
        return arguments

    def parts(self, data: Json) -> list[Part]:
        parts: list[Part] = []
        failure = failure_in(data)
        for choice in as_dicts(data.get("choices")):
            parts += _choice_parts(choice)
            if not failure and choice.get("error"):
                failure = failure_in(choice)
        parts = [part for part in parts if type(part) is not Fragment or self._is_of_a_call(part)]
        if usage := as_dict(data.get("usage")):
            parts.append(Usage(as_int(usage.get("prompt_tokens")), as_int(usage.get("completion_tokens"))))
        if failure:
            parts.append(failure)
        return parts

    def _is_of_a_call(self, fragment: Fragment) -> bool:
        """Some servers put a blank call in every delta."""
        says_something = bool(fragment.id or fragment.name or fragment.arguments)
        self._has_calls = self._has_calls or says_something
        return says_something or (self._has_calls and not fragment.exact)


def _choice_parts(choice: Json) -> list[Part]:
    index = as_int(choice.get("index")) or 0
    delta = as_dict(choice.get("delta"))
    parts = _delta_parts(delta, index) if delta else []
    if choice.get("tool_calls") and not delta.get("tool_calls"):  # Together, for some models
        parts += [_fragment(call, index, misplaced=True) for call in as_dicts(choice["tool_calls"])]
    if (word := as_str(choice.get("finish_reason"))).lower() not in ("", "null", "none"):
        parts.append(Finish(_REASONS.get(word, Reason.OTHER), index, word))
    return parts


def _delta_parts(delta: Json, choice: int) -> list[Part]:
    filled = {key for key, value in delta.items() if value and key not in _LABELS}
    if not filled:
        return []
    parts: list[Part] = []
    content, details = delta.get("content"), as_dicts(delta.get("reasoning_details"))
    signed = any(_is_signed(detail) for detail in details)
    if reasoning := reasoning_in(delta):
        parts.append(Text(reasoning, Channel.SIGNED if signed else Channel.REASONING, choice))
    elif details:
        parts.append(Opaque(choice, seal=True))
    if answer := text_of(content):
        parts.append(Text(answer, Channel.ANSWER, choice))
    parts += [_fragment(call, choice) for call in as_dicts(delta.get("tool_calls"))]
    if call := as_dict(delta.get("function_call")):
        parts.append(Fragment(0, "", as_str(call.get("name")), _arguments(call.get("arguments")), choice, exact=True))
    if any(_holds_something(delta[key]) for key in filled - _READ) or other_content(content):
        parts.append(Opaque(choice, binding=any(delta.get(key) for key in _BINDING)))
    return parts


def reasoning_in(delta: Json) -> str:
    for key in REASONING_KEYS:
        if text := as_str(delta.get(key)):
            return text
    thoughts = "".join(text_of(item.get("thinking")) for item in as_dicts(delta.get("content")))  # Mistral
    return thoughts or text_of(delta.get("reasoning_details"))


def other_content(content: object) -> list[Json]:
    return [item for item in as_dicts(content) if item.get("type") not in ("text", "thinking")]


def _is_signed(detail: Json) -> bool:
    return bool(detail.get("signature") or detail.get("data")) or as_str(detail.get("format")).startswith("anthropic")


def _holds_something(value: object) -> bool:
    return any(value.values()) if isinstance(value, dict) else True


def _arguments(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def _fragment(call: Json, choice: int, misplaced: bool = False) -> Fragment:
    freeform = bool(call.get("custom"))
    inner = as_dict(call.get("custom" if freeform else "function"))
    return Fragment(
        as_int(call.get("index")),
        as_str(call.get("id")),
        as_str(inner.get("name")),
        _arguments(inner.get("input" if freeform else "arguments")),
        choice,
        freeform=freeform,
        misplaced=misplaced,
        extras=None if call.keys() <= _CALL_KEYS else {key: call[key] for key in call if key not in _CALL_KEYS},
    )
