"""Reads arguments that are not JSON as they stand, where they have one reading."""

import json
import re
from itertools import groupby, pairwise
from typing import Any

from streamward.guards.strings import shared_length, space_after
from streamward.guards.tool_calls.defects import Defect
from streamward.wire.jsonio import Json

#: Takes raw control characters in strings, and refuses NaN and Infinity as other languages do.
LENIENT = json.JSONDecoder(strict=False, parse_constant=int)
_LEADING_BLANKS = re.compile(r"(?:\s*\{\s*\})++(?=\s*\{)")
# Read backwards, a quote is escaped if an odd number of backslashes follows it.
_BACKWARD_TOKEN = re.compile(r'[{}]|"(?:[^"]++|"(?=\\(?:\\\\)*+(?!\\)))*+"')
# What the decoder leaves unread of a value that breaks off: part of a word, a number or an escape.
_STUB = re.compile(r"\s*|t(ru?)?|f(a(ls?)?)?|n(ul?)?|-|\.|[eE][+-]?|\\?u[0-9a-fA-F]{0,4}(\\(u[0-9a-fA-F]{0,4})?)?")
_MOST_JOINED = 128
_MOST_OVERLAPS = 8


def written(value: Any) -> str:
    """Raises ValueError for a number that JSON cannot hold."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair goes back to its escape


def breaks_off(error: json.JSONDecodeError) -> bool:
    """Whether the text was sound as far as it went."""
    return error.msg.startswith("Unterminated string") or _STUB.fullmatch(error.doc, error.pos) is not None


def looks_cut(text: str) -> bool:
    try:
        _values(text)
    except json.JSONDecodeError as error:
        return breaks_off(error)
    except (ValueError, RecursionError):
        pass
    return False


def recovered(text: str) -> tuple[list[Json], Defect] | None:
    """The arguments of each call that `text` stands for, and what was wrong."""
    blanks = _LEADING_BLANKS.match(text)
    text = text[blanks.end() :] if blanks else text
    try:
        values = _values(text)
    except json.JSONDecodeError as error:
        # `{"a":{"a":1}` could be a snapshot and its successor, but also a cut.
        last = None if breaks_off(error) else _last_snapshot(text.strip())
        return None if last is None else ([last], Defect.RESENT)
    except (ValueError, RecursionError):
        return None
    if not all(isinstance(value, dict) for value in values):
        return None
    if len(values) == 1 and not blanks:
        return values, Defect.CONTROL_CHARACTER
    distinct = [next(same) for _, same in groupby(filter(None, values), repr)] or [{}]
    if len(distinct) == 1:
        return distinct, Defect.RESENT
    return (distinct, Defect.JOINED) if all(_are_two_calls(*pair) for pair in pairwise(distinct)) else None


def _values(text: str) -> list[Any]:
    values, at, text = [], 0, text.strip()
    while at < len(text):
        value, end = LENIENT.raw_decode(text, at)
        values.append(value)
        if len(values) > _MOST_JOINED:
            raise ValueError("too many values")
        at = space_after(text, end)
    return values


def _are_two_calls(first: Json, second: Json) -> bool:
    """Objects that agree wherever they meet may be halves or stages of one call."""
    return any(first[key] != second[key] for key in first.keys() & second.keys())


def _last_snapshot(text: str) -> Json | None:
    """The object at the end, if all before it is beginnings of that object.

    Where the fragments parted is not used: events that arrive together are read as one.
    """
    depth = 0
    for token in _BACKWARD_TOKEN.finditer(text[::-1]):
        depth += {"}": 1, "{": -1}.get(token[0], 0)
        if depth <= 0:
            start = len(text) - token.end()
            try:
                value = LENIENT.decode(text[start:])
            except (ValueError, RecursionError):
                return None
            return value if isinstance(value, dict) and _is_beginnings(text[:start], text[start:]) else None
    return None


def _is_beginnings(text: str, whole: str) -> bool:
    covered = 0
    while covered < len(text):
        # The last beginning may have seemed to run on into the next, which then starts a little earlier.
        start = covered + 1
        for _ in range(_MOST_OVERLAPS):
            if (start := text.rfind("{", 0, start)) < 0:
                return False
            if (reach := start + shared_length(text, start, whole)) > covered:
                break
        else:
            return False
        covered = reach
    return True
