"""Makes one choice of a chunk say what its parts now say, and keeps every field that they know nothing of."""

from streamward.wire.chat.reader import REASONING_KEYS, has_signed_reasoning, is_json_value, other_content, reasoning_in
from streamward.wire.jsonio import Json, as_dict
from streamward.wire.parts import Channel, Finish, Fragment, Opaque, Part, Text

_ANSWER, _LIFTED = Channel.ANSWER, Channel.LIFTED  # a look-up in an enum is slow
_OF_REASONING = frozenset((*REASONING_KEYS, "reasoning_details"))


def fill(choice: Json, parts: list[Part]) -> str:
    """Writes the parts into the choice, and returns the text of the answer that it then holds."""
    answer = reasoning = lifted = ""
    fragments, finish, is_signed = [], None, False
    for part in parts:
        match part:
            case Text() if part.channel is _ANSWER:
                answer += part.text
            case Text() if part.channel is _LIFTED:
                lifted += part.text
            case Text():
                reasoning += part.text
                is_signed |= part.channel is Channel.SIGNED
            case Fragment():
                fragments.append(part)
            case Finish():
                finish = part.word or part.reason.value
            case Opaque(is_signature=True):
                is_signed = True
    choice.pop("error", None)
    choice.pop("tool_calls", None)
    delta = choice["delta"] = as_dict(choice.get("delta"))
    _fill_texts(delta, answer, reasoning, is_signed)
    if lifted:
        delta["reasoning_content"] = lifted
    _fill_calls(delta, fragments)
    choice["finish_reason"] = finish
    return answer


def _fill_texts(delta: Json, answer: str, reasoning: str, is_signed: bool) -> None:
    content = delta.get("content")
    field = next(filter(delta.get, REASONING_KEYS), None)
    stands = is_signed or (reasoning and not has_signed_reasoning(delta))
    if not stands or reasoning != reasoning_in(delta):
        for key in _OF_REASONING.intersection(delta):
            del delta[key]
        if reasoning and (field or not isinstance(content, list)):
            delta[field or "reasoning_content"] = reasoning
    if is_json_value(content):
        return
    if isinstance(content, list):
        thoughts = [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}]
        items = (thoughts if reasoning and not field else []) + other_content(content)
        delta["content"] = [*items, {"type": "text", "text": answer}] if items and answer else items or answer
    elif answer or content:
        delta["content"] = answer


def _fill_calls(delta: Json, fragments: list[Fragment]) -> None:
    if not fragments:
        delta.pop("tool_calls", None)
        delta.pop("function_call", None)
    elif fragments[0].exact or (as_dict(delta.get("function_call")).get("name") and not delta.get("tool_calls")):
        delta["function_call"] = _tool_call(fragments[0])["function"]
    else:
        delta["tool_calls"] = [_tool_call(fragment) for fragment in fragments]


def _tool_call(fragment: Fragment) -> Json:
    kind, payload = ("custom", "input") if fragment.freeform else ("function", "arguments")
    call: Json = {"index": fragment.index}
    if fragment.id:
        call |= {"id": fragment.id, "type": kind}
    call[kind] = ({"name": fragment.name} if fragment.name else {}) | {payload: fragment.arguments}
    return call | (fragment.extras or {})
