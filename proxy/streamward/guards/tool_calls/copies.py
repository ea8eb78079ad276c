"""Tells whether markup is a copy of something that the model has read. Weak models echo their prompt."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from streamward.guards.strings import with_pairs_joined
from streamward.guards.tool_calls.grammar import Written
from streamward.wire.conversation import Content, TextContent, ToolResult, Unknown

_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# What a quotation may gain or lose: line numbers, escaped white space, quotes, and the marks of comments and diffs.
_LINE_NUMBER = re.compile(r"(?:\n|\\n)[ \t]*+(?:[\w./-]++:)?\d++(?:[\t:|→-]|\\t| \|)")
_LAYOUT = re.compile(r"""\\++[nrt]?|[\s#>+*"'-]++""")
#: A copy with its keys in another order still starts with so many of the same characters. So many places are tried.
_SAME_START, _MOST_PLACES = 8, 16


def is_copied(calls: Sequence[Written], content: Iterable[Sequence[Content]]) -> bool:
    """Whether the content holds the markup of one of the calls, however it is escaped or laid out there."""
    names, wanted = {call.name for call in calls}, {_essence(call.markup) for call in calls}
    suspects = (_essence(text) for text in _texts_in(content) if any(name in text for name in names))
    return any(markup in text or _holds_reordered(text, markup) for text in suspects for markup in wanted)


def _essence(text: str) -> str:
    text = with_pairs_joined(_UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
    return _LAYOUT.sub("", _LINE_NUMBER.sub("", html.unescape(text)))


def _holds_reordered(text: str, markup: str) -> bool:
    places = islice(re.finditer(re.escape(markup[:_SAME_START]), text), _MOST_PLACES)
    stretches = (text[place.start() : place.start() + len(markup)] for place in places)
    return any(one[-1] == markup[-1] and sorted(one) == sorted(markup) for one in stretches)


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the texts in pieces of content, and every string in those that are not understood."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, TextContent):
        yield value.text
    elif isinstance(value, ToolResult):
        yield from _texts_in(value.content)
    elif isinstance(value, Unknown):
        yield from _texts_in(value.value)
    elif isinstance(value, Iterable):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)
