"""Every mend, in the order in which they are applied. The order is fixed, so the same mends give the same bytes."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from streamward.config.refusal_rules import MendName
from streamward.mends import calls, pairing, parameters, reasoning, schemas, turns
from streamward.mends.clues import Clue
from streamward.mends.draft import Draft
from streamward.mends.history import History, Part
from streamward.mends.layouts import ChatLayout
from streamward.mends.paths import get
from streamward.wire.jsonio import Json, dumps

Apply = Callable[[Draft, Any], Json | History | list[str]]
Read = Callable[[Draft, Clue], Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class Remedy:
    #: For logs and incidents.
    what: str
    #: Takes the values that `read` has given for this request or an earlier one.
    apply: Apply
    #: What the mend needs to know, from the refused request and the error. Nothing, if it cannot help.
    read: Read = lambda draft, clue: [None]
    #: The defect is one whatever the provider, so it is mended even if no rule knows the error.
    certain: bool = False
    #: What was read holds for later turns too.
    lasting: bool = True


def _history(what: str, change: Callable[[History], History], certain: bool = False) -> Remedy:
    return Remedy(what, lambda draft, _: change(draft.history), certain=certain)


def _schema(what: str, change: Callable[[Json], Json]) -> Remedy:
    """An error seldom says which keyword it means, so what it teaches holds only for the same tools."""

    def tools(draft: Draft) -> int:
        return hash(dumps(draft.data.get("tools")))

    return Remedy(
        what,
        lambda draft, refused: change(draft.data) if tools(draft) in refused else draft.data,
        lambda draft, _: [tools(draft)],
    )


def _in_chat(apply: Apply) -> Apply:
    """For fields that the other dialects do not have."""
    return lambda draft, values: apply(draft, values) if isinstance(draft.layout, ChatLayout) else draft.data


def _last(anchor_of: Callable[[Part], int | None]) -> Read:
    return lambda draft, _: [anchor for part in draft.history.parts() if (anchor := anchor_of(part)) is not None][-1:]


def _signatures(draft: Draft, clue: Clue) -> Iterable[Hashable]:
    binding = get(draft.data, "thinking.block_binding.prefix_mismatch_behavior")
    return [] if binding == "error" else _last(reasoning.signature_anchor)(draft, clue)


def _figure(clue: Clue, name: str) -> int:
    digits = clue.get(name, "").replace(",", "")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else 0


def _room(draft: Draft, clue: Clue) -> list[int]:
    prompt = _figure(clue, "prompt") or _figure(clue, "total") - parameters.token_limit(draft.data)
    room = _figure(clue, "window") - prompt
    return [room] if prompt > 0 and room >= parameters.LEAST_ROOM else []


def _path(draft: Draft, clue: Clue) -> list[tuple[str, ...]]:
    if "fields" in clue:
        return [(key,) for key in re.findall(r"\w+", clue["fields"][:200].lower())]
    keys = re.findall(r"[a-z_]\w*", f"{clue.get('within', '')} {clue.get('field', '')}"[:200].lower())
    return [path] if (path := tuple(key for key in keys if key != "body")) else []


def _unstored(draft: Draft, clue: Clue) -> list[str]:
    """An error names one call at a time, so one that is `like` others stands for them all."""
    if "id" not in clue or not draft.history.partial:
        return []
    return [clue["like"] if re.fullmatch(clue.get("like", ""), clue["id"]) else re.escape(clue["id"])]


def _unthinking(draft: Draft, _: object) -> Json:
    refused = get(draft.data, "thinking.type") == "enabled" and reasoning.calls_without_thinking(draft.history)
    return parameters.thinking_off(draft.data) if refused else draft.data


_OF_HISTORY: dict[MendName, Remedy] = {
    "surrogates": Remedy(
        "replaced half a surrogate pair", lambda draft, _: turns.replace_surrogates(draft.data), certain=True
    ),
    "empty_calls": _history("dropped empty tool calls", calls.drop_empty, certain=True),
    "thought_signatures": Remedy(
        "put thought signatures back on calls",
        _in_chat(lambda draft, _: reasoning.sign_calls(draft.history, draft.seen)),
    ),
    "signatures": Remedy(
        "dropped reasoning that the provider cannot verify",
        lambda draft, anchors: reasoning.drop_signed(draft.history, anchors),
        _signatures,
    ),
    "lone_reasoning": _history("dropped reasoning that nothing follows", reasoning.drop_lone),
    "item_ids": Remedy(
        "sent items without their ids",
        lambda draft, anchors: reasoning.drop_item_ids(draft.history, anchors, draft.stored),
        _last(reasoning.item_anchor),
    ),
    "call_names": _history("replaced characters in the names of past calls", calls.clean_names),
    "arguments": _history("made the arguments of past calls valid", calls.make_arguments_valid, certain=True),
    "empty_messages": _history("dropped empty messages", turns.drop_empty_messages, certain=True),
    "blank_text": _history("dropped blank text", turns.drop_blank_text),
    "repeated_ids": _history("renamed calls that share an id", pairing.rename_repeated, certain=True),
    "unstored_call": Remedy(
        "sent results as text, as their calls are not stored",
        lambda draft, patterns: pairing.unpair_unstored(draft.history, patterns),
        _unstored,
    ),
    "pairing": _history("paired tool calls with results", pairing.pair, certain=True),
    "stored_call": Remedy(
        "added a result for a stored call",
        lambda draft, ids: pairing.answer_stored_calls(draft.history, ids),
        lambda draft, clue: [clue["id"]] if "id" in clue else [],
        lasting=False,
    ),
    "call_ids": Remedy(
        "mapped call ids to ones that fit",
        lambda draft, limits: pairing.fit_ids(draft.history, limits),
        lambda draft, clue: [_figure(clue, "most")],
    ),
    "short_ids": _history("mapped call ids to nine characters", pairing.shorten_ids),
    "developer_role": _history("sent developer messages as system", turns.rename_developer),
    "late_system": _history("sent later system messages as user text", turns.demote_late_system),
    "no_system": _history("sent system messages as user text", turns.demote_system),
    "after_tool": _history("added an assistant turn after tool results", turns.speak_after_tools),
    "alternate": _history("made the roles alternate", turns.alternate),
    "text_parts": _history("joined text parts into strings", turns.join_text_parts),
    "history": Remedy(
        "sent past reasoning in another form",
        _in_chat(lambda draft, forms: reasoning.reshape(draft.history, forms)),
        lambda draft, clue: [clue.get("form", "drop")],
    ),
}
_OF_SETTINGS: dict[MendName, Remedy] = {
    "effort": Remedy(
        "took the nearest effort level",
        lambda draft, changes: parameters.change_efforts(draft.data, changes),
        lambda draft, clue: parameters.nearest_efforts(draft.data, clue.get("levels", "").lower()),
    ),
    "token_limit": Remedy(
        "lowered the token limit to the model's",
        lambda draft, figures: parameters.lower_limit(draft.data, figures),
        lambda draft, clue: [most] if (most := _figure(clue, "most") or _figure(clue, "below") - 1) > 0 else [],
    ),
    "token_room": Remedy(
        "lowered the token limit to the room left",
        lambda draft, figures: parameters.lower_limit(draft.data, figures),
        _room,
        lasting=False,
    ),
    "thinking_budget": Remedy("lowered the thinking budget", lambda draft, _: parameters.lower_budget(draft.data)),
    "thinking_off": Remedy("turned thinking off until the tool calls end", _unthinking),
    "adaptive_thinking": Remedy(
        "asked for adaptive thinking", lambda draft, _: parameters.adaptive_thinking(draft.data)
    ),
    "field": Remedy(
        "dropped or renamed a field that the model lacks",
        lambda draft, paths: parameters.drop_fields(draft.data, paths),
        _path,
    ),
    "no_effort": Remedy("set the effort to none", _in_chat(lambda draft, _: parameters.no_effort(draft.data))),
    "beta": Remedy(
        "dropped a beta that the provider lacks",
        lambda draft, names: [beta for beta in draft.betas if beta.lower() not in names],
        lambda draft, clue: re.findall(r"[\w.-]+", clue.get("betas", "")[:1000].lower()),
    ),
    "schema_shape": _schema("gave tool schemas the shape that the provider asks for", schemas.reshape),
    "schema_subset": _schema("kept tool schemas to the provider's keywords", schemas.to_subset),
    "schema_patterns": _schema("moved the patterns in tool schemas to descriptions", schemas.drop_patterns),
}
MENDS = _OF_HISTORY | _OF_SETTINGS
HISTORY_MENDS = frozenset(_OF_HISTORY)
