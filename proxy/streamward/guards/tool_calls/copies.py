"""Tells whether markup is an example, or a copy from a message or a tool's result. Weak models echo what they read."""

import re
from collections.abc import Iterator

from streamward.guards.strings import with_pairs_joined
from streamward.guards.tool_calls.grammar import Reading, Written
from streamward.guards.tool_calls.values import strings_in
from streamward.wire.jsonio import Json, as_dicts
from streamward.wire.request import Request

_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# What a quotation may gain or lose: line numbers, escaped white space, and the marks of comments and diffs.
_LINE_NUMBER = re.compile(r"(?:\n|\\n)[ \t]*+(?:[\w./-]++:)?\d++(?:[\t:|→-]|\\t| \|)")
_LAYOUT = re.compile(r"\\++[nrt]?|[\s#>+*-]++")
_SHORTEST_TAG, _ROOM_FOR_A_NAME = 6, 200
_MARKUP = re.compile(r"[<{=]")
_OWN_ROLES = ("assistant", "system", "developer")
_OWN_ITEMS = ("function_call", "custom_tool_call", "reasoning")


def is_copied(calls: list[Written], request: Json) -> bool:
    names, wanted = {call.name for call in calls}, set(map(_essence, {call.markup for call in calls}))
    suspects = (_essence(text) for text in _read_by_the_model(request) if any(name in text for name in names))
    return any(markup in text for text in suspects for markup in wanted)


def is_asked_about(reading: Reading, request: Request) -> bool:
    """The user's last message names the format's tag and shows no call in it, so the reply may end in an example."""
    asked = request.last_human_text()
    tags = (opener for opener in reading.grammar.openers if opener[0] in "<[" and len(opener) >= _SHORTEST_TAG)
    after_tag = next((asked.partition(tag)[2][:_ROOM_FOR_A_NAME] for tag in tags if tag in asked), None)
    return after_tag is not None and not (_MARKUP.search(after_tag) and reading.calls[0].name in after_tag)


def _essence(text: str) -> str:
    text = with_pairs_joined(_UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
    return _LAYOUT.sub("", _LINE_NUMBER.sub("", text))


def _read_by_the_model(request: Json) -> Iterator[str]:
    given = request.get("messages") or request.get("input")
    if isinstance(given, str):
        yield given
    for item in as_dicts(given):
        if item.get("role") not in _OWN_ROLES and item.get("type") not in _OWN_ITEMS:
            yield from (text for _, text in strings_in(item))
