"""Every mend, in the order in which they are applied. The order is fixed, so the same mends give the same bytes."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from streamward.config.refusal_rules import MendName
from streamward.mends import caching, calls, images, limits, pairing, parameters, reasoning, schemas, turns
from streamward.mends.clues import Clue
from streamward.mends.draft import Draft
from streamward.mends.lessons import Change
from streamward.wire.conversation import Content, Conversation, Message, Reasoning, Tool, ToolCall
from streamward.wire.jsonio import Json, dumps
from streamward.wire.losses import Loss

Apply = Callable[[Draft, Any], Json | Conversation | list[str]]
Read = Callable[[Draft, Clue], Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class Remedy:
    """How one mend is made."""

    #: What it does, for logs and incidents.
    what: str
    #: Makes the change, from the values that `read` has given for this request or an earlier one.
    apply: Apply
    #: Finds what the mend needs to know in the refused request and the error. It gives nothing if it cannot help.
    read: Read = lambda draft, clue: [None]
    #: What the mend may cost. A rewrite that loses anything else is not sent.
    loses: tuple[Loss, ...] = ()
    #: No provider takes this defect, so it is mended whatever the error says.
    certain: bool = False
    #: Whose later requests get the mend at once, if it worked. One that also changes what some providers take is for
    #: its own conversation, since it would cost a healthy one its prompt cache.
    lasts_for: Literal["caller", "conversation", "nobody"] = "caller"


def _of(change: Callable[[Conversation], Conversation]) -> Apply:
    return lambda draft, _: change(draft.conversation)


def _with(change: Callable[[Conversation, Any], Conversation]) -> Apply:
    return lambda draft, values: change(draft.conversation, values)


def _schema(what: str, change: Callable[[Tool], Tool]) -> Remedy:
    """Make a mend of tool schemas. An error seldom names a keyword, so its lesson holds only for the same tools."""

    def fingerprint(draft: Draft) -> int:
        return hash(dumps([tool.source for tool in draft.codec.read_tools(draft.request.data)]))

    def apply(draft: Draft, refused: Any) -> Json:
        if fingerprint(draft) not in refused:
            return draft.data
        return draft.codec.with_tools(draft.data, [change(tool) for tool in draft.codec.read_tools(draft.data)])

    return Remedy(what, apply, lambda draft, _: [fingerprint(draft)])


def _anchors(messages: Iterable[Message], anchor_of: Callable[[Content], int | None]) -> list[int]:
    return [anchor for message in messages for piece in message.content if (anchor := anchor_of(piece)) is not None]


def _signed_span(draft: Draft, clue: Clue) -> list[tuple[int | None, int]]:
    start = _figure(clue, "from")
    anchors = _anchors(draft.conversation.messages[start:], reasoning.signature_anchor)
    if not anchors or draft.settings.on_voided_reasoning == "error":
        return []
    return [(anchors[0] if start else None, anchors[-1])]


def _level(draft: Draft, clue: Clue) -> list[tuple[str, str, str]]:
    setting = "verbosity" if "verbosity" in clue.get("field", "") else "effort"
    nearest = limits.nearest_level(asked := getattr(draft.settings, setting), clue.get("levels", ""))
    return [(setting, asked, nearest)] if nearest else []


def _image_size(draft: Draft, clue: Clue) -> list[images.Size]:
    length = _figure(clue, "bytes") or _figure(clue, "megabytes") * 1_000_000
    side = _figure(clue, "pixels")
    if not (side or length):
        return [images.Size()]
    return [images.Size(side or 1 << 30, length or 1 << 40)]


def _figure(clue: Clue, name: str) -> int:
    digits = clue.get(name, "").replace(",", "")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else 0


def _room(draft: Draft, clue: Clue) -> list[int]:
    prompt = _figure(clue, "prompt") or _figure(clue, "total") - (draft.settings.max_tokens or 0)
    room = _figure(clue, "window") - prompt
    return [room] if prompt > 0 and room >= limits.LEAST_ROOM else []


def _fields(draft: Draft, clue: Clue) -> list[str | parameters.Note]:
    if "fields" in clue:
        paths = [(key,) for key in re.findall(r"\w+", clue["fields"][:200].lower())]
    else:
        keys = re.findall(r"[a-z_]\w*", f"{clue.get('within', '')} {clue.get('field', '')}"[:200].lower())
        paths = [tuple(key for key in keys if key != "body")]
    return [field for path in paths if path for field in parameters.fields_named(draft.data, draft.codec, path)]


def _unstored(draft: Draft, clue: Clue) -> list[str]:
    """Give a pattern for the ids of calls that are not stored. An error names one, which may be `like` others."""
    if "id" not in clue or not draft.conversation.is_partial:
        return []
    return [clue["like"] if re.fullmatch(clue.get("like", ""), clue["id"]) else re.escape(clue["id"])]


def _sign_calls(draft: Draft, _: object) -> Json | Conversation:
    return reasoning.sign_calls(draft.conversation, draft.seen) if draft.codec.has_call_signatures else draft.data


def _sign_messages(draft: Draft, _: object) -> Conversation:
    def block(call: ToolCall) -> Reasoning | None:
        return draft.codec.signature_block(call.id, call.signature or draft.seen(call.id) or reasoning.PLACEHOLDER)

    return reasoning.sign_messages(draft.conversation, block)


def _fit_marks(draft: Draft, ways: Any) -> Conversation:
    automatic = sum(isinstance(draft.data.get(key), dict) for key in draft.codec.fields.caching)
    return caching.fit_marks(caching.move_marks(draft.conversation, ways), automatic)


def _reshape_reasoning(draft: Draft, forms: Any) -> Json | Conversation:
    return reasoning.reshape(draft.conversation, forms) if draft.codec.fields.plain_reasoning else draft.data


def _thinking_off(draft: Draft, _: object) -> Json:
    is_refused = draft.settings.thinking == "enabled" and reasoning.calls_without_thinking(draft.conversation)
    return draft.codec.with_settings(draft.data, thinking="disabled") if is_refused else draft.data


def _lower_limit(draft: Draft, figures: Any) -> Json:
    return limits.lower_limit(draft.data, draft.codec, figures)


_OF_HISTORY: dict[MendName, Remedy] = {
    "surrogates": Remedy(
        "replaced half a surrogate pair",
        lambda draft, _: turns.replace_surrogates(draft.data),
        loses=("text", "call", "reasoning", "unknown"),
        certain=True,
    ),
    "empty_calls": Remedy(
        "dropped empty tool calls",
        lambda draft, _: calls.drop_empty(draft.conversation, draft.codec.fields.call_list),
        loses=("call",),
        certain=True,
    ),
    "thought_signatures": Remedy("put thought signatures back on calls", _sign_calls),
    "signatures": Remedy(
        "dropped reasoning that the provider cannot verify", _with(reasoning.drop_signed), _signed_span, ("reasoning",)
    ),
    "signature_blocks": Remedy("put thought signatures where the router wants them", _sign_messages),
    "lone_reasoning": Remedy("dropped reasoning that nothing follows", _of(reasoning.drop_lone), loses=("reasoning",)),
    "item_ids": Remedy(
        "sent items without their ids",
        _with(reasoning.drop_item_ids),
        lambda draft, _: _anchors(draft.conversation.messages, reasoning.item_anchor)[-1:],
        ("reasoning",),
    ),
    "call_names": Remedy("replaced characters in the names of past calls", _of(calls.clean_names)),
    "arguments": Remedy(
        "made the arguments of past calls valid",
        lambda draft, _: calls.make_arguments_valid(draft.conversation, draft.codec.has_text_arguments),
        loses=("call",),
        certain=True,
        lasts_for="conversation",
    ),
    "empty_messages": Remedy(
        "dropped empty messages",
        _of(turns.drop_empty_messages),
        loses=("reasoning", "cache mark"),
        certain=True,
        lasts_for="conversation",
    ),
    "blank_text": Remedy(
        "dropped blank text", _of(turns.drop_blank_text), loses=("reasoning", "cache mark"), lasts_for="conversation"
    ),
    "repeated_ids": Remedy("renamed calls that share an id", _of(pairing.rename_repeated), certain=True),
    "unstored_call": Remedy(
        "sent results as text, as their calls are not stored", _with(pairing.unpair_unstored), _unstored
    ),
    "pairing": Remedy(
        "paired tool calls with results",
        _of(pairing.pair),
        loses=("cache mark",),
        certain=True,
        lasts_for="conversation",
    ),
    "stored_call": Remedy(
        "added a result for a stored call",
        _with(pairing.answer_stored_calls),
        lambda draft, clue: [clue["id"]] if "id" in clue else [],
        lasts_for="nobody",
    ),
    "call_ids": Remedy(
        "mapped call ids to ones that fit", _with(pairing.fit_ids), lambda draft, clue: [_figure(clue, "most")]
    ),
    "short_ids": Remedy("mapped call ids to nine characters", _of(pairing.shorten_ids)),
    "developer_role": Remedy("sent developer messages as system", _of(turns.rename_developer)),
    "late_system": Remedy("sent later system messages as user text", _of(turns.demote_late_system)),
    "no_system": Remedy("sent system messages as user text", _of(turns.demote_system)),
    "after_tool": Remedy("added an assistant turn after tool results", _of(turns.speak_after_tools)),
    "alternate": Remedy("made the roles alternate", _of(turns.alternate)),
    "text_parts": Remedy("joined text parts into strings", _with(turns.join_text_parts), loses=("cache mark",)),
    "history": Remedy(
        "sent past reasoning in another form",
        _reshape_reasoning,
        lambda draft, clue: [clue.get("form", "drop")],
        ("reasoning",),
    ),
    "thinking_blocks": Remedy("added the reasoning blocks that the provider needs", _of(reasoning.require_blocks)),
}
_OF_SETTINGS: dict[MendName, Remedy] = {
    "image_size": Remedy(
        "scaled down an image", _with(images.scale_down), _image_size, ("attachment",), lasts_for="conversation"
    ),
    "cache_marks": Remedy("sent at most four cache marks, in order and in place", _fit_marks, loses=("cache mark",)),
    "effort": Remedy(
        "took the nearest level that the model has",
        lambda draft, changes: limits.change_levels(draft.data, draft.codec, changes),
        _level,
    ),
    "token_limit": Remedy(
        "lowered the token limit to the model's",
        _lower_limit,
        lambda draft, clue: [most] if (most := _figure(clue, "most") or _figure(clue, "below") - 1) > 0 else [],
    ),
    "no_limit": Remedy(
        "removed a token limit that filled the window",
        lambda draft, windows: limits.lift_limit(draft.data, draft.codec, windows),
        lambda draft, clue: [window] if (window := _figure(clue, "window")) else [],
    ),
    "token_room": Remedy("lowered the token limit to the room left", _lower_limit, _room, lasts_for="nobody"),
    "thinking_budget": Remedy(
        "lowered the thinking budget", lambda draft, _: limits.lower_budget(draft.data, draft.codec)
    ),
    "adaptive_thinking": Remedy(
        "asked for adaptive thinking", lambda draft, _: limits.adaptive_thinking(draft.data, draft.codec)
    ),
    "thinking_switch": Remedy(
        "set thinking as the model needs it",
        lambda draft, switches: limits.switch_thinking(draft.data, draft.codec, switches),
        lambda draft, clue: [(clue["switch"], clue["value"][:40])] if {"switch", "value"} <= clue.keys() else [],
    ),
    "thinking_off": Remedy("turned thinking off until the tool calls end", _thinking_off, lasts_for="conversation"),
    "field": Remedy(
        "dropped or renamed a field that the model lacks",
        lambda draft, fields: parameters.drop_fields(draft.data, draft.codec, fields),
        _fields,
        ("reasoning", "cache mark"),
    ),
    "no_effort": Remedy(
        "set the effort to none", lambda draft, _: draft.codec.with_settings(draft.data, effort="none")
    ),
    "beta": Remedy(
        "dropped a beta that the provider lacks",
        lambda draft, names: [beta for beta in draft.betas if beta.lower() not in names],
        lambda draft, clue: re.findall(r"[\w.-]+", clue.get("betas", "")[:1000].lower()),
    ),
    "schema_shape": _schema("gave tool schemas the shape that the provider asks for", schemas.reshape),
    "schema_subset": _schema("kept tool schemas to the provider's keywords", schemas.to_subset),
    "schema_keywords": _schema("kept tool schemas to the commonest keywords", schemas.to_keywords),
    "schema_patterns": _schema("moved the patterns in tool schemas to descriptions", schemas.drop_patterns),
}
MENDS = _OF_HISTORY | _OF_SETTINGS
HISTORY_MENDS = frozenset(_OF_HISTORY)
CERTAIN = [Change(name) for name, remedy in MENDS.items() if remedy.certain]


def changes_for(mend: MendName, refused: Draft, clue: Clue) -> list[Change]:
    return [Change(mend, value) for value in MENDS[mend].read(refused, clue)]


def apply_all(draft: Draft, changes: Iterable[Change]) -> list[MendName]:
    """Make the changes in the order of the catalogue, and return the mends that found something to change."""
    values: dict[MendName, list[Hashable]] = {}
    for change in changes:
        values.setdefault(change.mend, []).append(change.value)
    return [name for name, remedy in MENDS.items() if name in values and draft.take(remedy.apply(draft, values[name]))]
