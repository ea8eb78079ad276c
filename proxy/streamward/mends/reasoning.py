"""Past reasoning that a provider wants, refuses, or cannot verify.

A signature is foreign to one conversation and not to a caller. So those mends take anchors: the hash of the last
part that was refused. All up to an anchor is mended, and what the provider has made since then is left alone.
"""

from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from streamward.mends.history import History, Message, Part, text
from streamward.wire.jsonio import as_str
from streamward.wire.request import as_tagged

#: Google documents it for calls that Gemini did not make.
PLACEHOLDER = "skip_thought_signature_validator"
#: As `require`, but on turns without tool calls too.
REQUIRE_ALWAYS = "require always"


def reshape(history: History, forms: Collection[str]) -> History:
    """`reasoning_content` in the forms that the `history` setting names."""
    for form in forms:
        history = history.map_messages(partial(_reshaped, form))
    return history


def _reshaped(form: str, message: Message) -> Message:
    if message.role != "assistant":
        return message
    fields = dict(message.fields)
    if form in ("require", REQUIRE_ALWAYS):
        if fields.get("reasoning_content") or (form == "require" and not message.all("call")):
            return message
        # Kimi refuses an empty string.
        return message.but(fields=fields | {"reasoning_content": as_str(fields.get("reasoning")) or " "})
    if form == "keep" or "reasoning_content" not in fields:
        return message
    reasoning, parts, texts = as_str(fields.pop("reasoning_content")), message.parts, message.all("text")
    if reasoning and form == "rename":
        fields.setdefault("reasoning", reasoning)
    elif reasoning and form == "inline" and not (texts and texts[0].value.lstrip().startswith("<think>")):
        bare = next((part for part in texts if part.raw is None), None)
        parts = (text(as_tagged(reasoning) + (bare.value if bare else "")), *(p for p in parts if p is not bare))
    return message.but(fields=fields, parts=parts)


def sign_calls(history: History, seen: Callable[[str], str]) -> History:
    """Gemini signs only the first of the calls that it makes together."""

    def signed(message: Message) -> Message:
        calls = message.all("call")
        if not calls or any(call.signature for call in calls):
            return message
        first = replace(calls[0], signature=seen(calls[0].id) or PLACEHOLDER)
        return message.with_parts([first if part is calls[0] else part for part in message.parts])

    return history.map_messages(signed)


def signature_anchor(part: Part) -> int | None:
    if part.kind == "reasoning":
        return hash(part.signature or str(part.raw))
    return hash(part.signature) if part.signature not in ("", PLACEHOLDER) else None


def item_anchor(part: Part) -> int | None:
    return hash(part.item_id) if part.item_id else None


def drop_signed(history: History, anchors: Collection[int]) -> History:
    def unsigned(message: Message) -> Message | None:
        calls = [replace(p, signature=PLACEHOLDER) if p.kind == "call" and p.signature else p for p in message.parts]
        return _without_reasoning(message.with_parts(calls), message.all("reasoning"))

    return history.map_messages(unsigned, _end(history, signature_anchor, anchors))


def drop_item_ids(history: History, anchors: Collection[int], stored: bool) -> History:
    """Reasoning that is nothing but an id goes whole. Where nothing is stored, it is a defect anywhere."""

    def bare(part: Part) -> bool:
        return part.kind == "reasoning" and bool(part.item_id) and not part.signature

    def unnamed(message: Message) -> Message | None:
        return message.without_field("id").map_parts(lambda part: None if bare(part) else _unstored(part))

    everywhere = not stored and any(map(bare, history.parts()))
    return history.map_messages(unnamed, None if everywhere else _end(history, item_anchor, anchors))


def drop_lone(history: History) -> History:
    """Reasoning must be followed by what it led to, under the id that this was given."""

    def attached(message: Message) -> Message | None:
        lone, after = [], None
        for part in reversed(message.parts):
            if part.kind != "reasoning":
                after = part
            elif after is None or (part.item_id and not after.item_id and after.kind != "other"):
                lone.append(part)
        return _without_reasoning(message, lone)

    return history.map_messages(attached)


def calls_without_thinking(history: History) -> bool:
    """Whether the turn under way has made calls, and did not begin with reasoning."""
    opening = None
    for message in reversed(history.messages):
        if message.role == "assistant":
            opening = message
        elif not message.all("result"):
            break
    return opening is not None and bool(opening.all("call")) and opening.parts[0].kind != "reasoning"


def _end(history: History, anchor_of: Callable[[Part], int | None], anchors: Collection[int]) -> int:
    found = (at for at, m in enumerate(history.messages, 1) if any(anchor_of(part) in anchors for part in m.parts))
    return max(found, default=0)


def _without_reasoning(message: Message, dropped: list[Part]) -> Message | None:
    if not dropped:
        return message
    # A stored item is refused without the reasoning that led to it.
    gone = set(dropped)
    return message.map_parts(lambda part: None if part in gone else _unstored(part))


def _unstored(part: Part) -> Part:
    return replace(part, item_id="") if part.item_id else part
