"""Reads arguments written as in a program: Python's `a="x", b=[1]`, and Gemma's `a:<|"|>x<|"|>,b:[1]`."""

import ast
import re
from typing import Any

from streamward.guards.strings import with_pairs_joined
from streamward.guards.tool_calls.cursor import Cursor, Mismatch, Short
from streamward.wire.jsonio import Json

# Chat templates are Jinja, which prints these as Python does.
WORDS = {"True": True, "False": False, "None": None}
#: The tokens that Gemma 4 and FunctionGemma put round a string.
_GEMMA_QUOTES = {quote: re.compile(re.escape(quote)) for quote in ('<|"|>', "<escape>")}
#: A literal cannot hold these as they are.
_RAW = {ord(character): repr(character)[1:-1] for character in "\n\r\0"}
_KEY = re.compile(r"[\w$@.-]+")
_STRINGS = {quote: re.compile(rf"{quote}(?:[^{quote}\\]++|\\.)*+{quote}", re.DOTALL) for quote in "'\""}
# Python warns of any other escape, and JSON reads some of those otherwise.
_SOUND_ESCAPES = re.compile(r"""(?:[^\\]++|\\[\\'"abfnrtvxuU])*+""")


def keywords(cursor: Cursor) -> Json:
    """Read keyword arguments up to the closing bracket, and leave that."""
    found: Json = {}
    while cursor.peek() not in ")}":
        key = _string(cursor) if cursor.peek() in "<'\"" else cursor.token(_KEY)
        if key in found or not (cursor.accept("=") or cursor.accept(":")):
            raise Mismatch
        found[key] = _value(cursor)
        if not cursor.accept(","):
            break
    return found


def literal_in(text: str) -> Any:
    """Return the list or object that the text spells as Python prints it, or else the text itself."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        value = _value(cursor := Cursor(text, 0))
    except (Short, Mismatch, RecursionError):
        return text
    return text if text[cursor.at :].strip() else value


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
    for quote, end in _GEMMA_QUOTES.items():
        if cursor.accept(quote):
            text = cursor.until(end)
            cursor.expect(quote)
            return text
    if cursor.peek() == "<":
        raise Mismatch
    if not (found := _STRINGS[cursor.peek()].match(cursor.text, cursor.at)):
        raise Short
    cursor.at = found.end()
    if not _SOUND_ESCAPES.fullmatch(found[0]):
        raise Mismatch
    try:
        return with_pairs_joined(ast.literal_eval(found[0].translate(_RAW)))
    except (SyntaxError, ValueError):
        raise Mismatch from None
