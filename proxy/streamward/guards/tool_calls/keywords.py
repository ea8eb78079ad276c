"""Arguments written as in a program: Python's `a="x", b=[1]`, and Gemma's `a:<|"|>x<|"|>,b:[1]`."""

import ast
import re
from typing import Any

from streamward.guards.strings import with_pairs_joined
from streamward.guards.tool_calls.cursor import Cursor, Mismatch, Short
from streamward.guards.tool_calls.values import WORDS
from streamward.wire.jsonio import Json

_GEMMA_QUOTE = '<|"|>'
_GEMMA_END = re.compile(re.escape(_GEMMA_QUOTE))
_KEY = re.compile(r"[\w$@.-]+")
_STRINGS = {quote: re.compile(rf"{quote}(?:[^{quote}\\]++|\\.)*+{quote}", re.DOTALL) for quote in "'\""}
# Python warns of any other escape, and JSON reads some of those otherwise.
_SOUND_ESCAPES = re.compile(r"""(?:[^\\]++|\\[\\'"abfnrtvxuU])*+""")


def keywords(cursor: Cursor) -> Json:
    """Reads up to the closing bracket, and leaves that."""
    found: Json = {}
    while cursor.peek() not in ")}":
        key = _string(cursor) if cursor.peek() in "<'\"" else cursor.token(_KEY)
        if key in found or not (cursor.accept("=") or cursor.accept(":")):
            raise Mismatch
        found[key] = _value(cursor)
        if not cursor.accept(","):
            break
    return found


def _value(cursor: Cursor) -> Any:
    if cursor.peek() in "<'\"":
        return _string(cursor)
    if cursor.accept("{"):
        found = keywords(cursor)
        cursor.expect("}")
        return found
    if cursor.accept("["):
        items = []
        while cursor.peek() != "]":
            items.append(_value(cursor))
            if not cursor.accept(","):
                break
        cursor.expect("]")
        return items
    for word, value in WORDS.items():
        if cursor.accept(word):
            return value
    return cursor.json()


def _string(cursor: Cursor) -> str:
    if cursor.peek() == "<":
        cursor.expect(_GEMMA_QUOTE)
        text = cursor.until(_GEMMA_END)
        cursor.expect(_GEMMA_QUOTE)
        return text
    if not (found := _STRINGS[cursor.peek()].match(cursor.text, cursor.at)):
        raise Short
    cursor.at = found.end()
    if not _SOUND_ESCAPES.fullmatch(found[0]):
        raise Mismatch
    try:
        return with_pairs_joined(ast.literal_eval(found[0].replace("\n", "\\n")))
    except (SyntaxError, ValueError):
        raise Mismatch from None
