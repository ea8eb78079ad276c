"""Reads a call's arguments as JSON text, and recovers those that are broken in a way that has one reading.

Recovery cuts and splices the model's own text. Nothing is parsed and written again, which would round its numbers.
"""

import json
import re
from itertools import groupby, pairwise
from typing import Any, NamedTuple, Self

from streamward.guards.strings import shared_length, space_after
from streamward.guards.tool_calls.defects import Defect


class Number(float):
    """A number with a fraction or an exponent, which remembers how it was written."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class _Object(NamedTuple):
    """One of several JSON values in a row."""

    value: Any
    text: str


#: Takes raw control characters in strings, and refuses NaN and Infinity as other languages do.
LENIENT = json.JSONDecoder(strict=False, parse_constant=int, parse_float=Number)
_LEADING_BLANKS = re.compile(r"(?:\s*\{\s*\})++(?=\s*\{)")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_ESCAPES = {code: json.dumps(chr(code))[1:-1] for code in range(32)}
# Read backwards, a quote is escaped if an odd number of backslashes follows it.
_BACKWARD_TOKEN = re.compile(r'[{}]|"(?:[^"]++|"(?=\\(?:\\\\)*+(?!\\)))*+"')
# What the decoder leaves unread of a value that breaks off: part of a word, a number or an escape.
_STUB = re.compile(r"\s*|t(ru?)?|f(a(ls?)?)?|n(ul?)?|-|\.|[eE][+-]?|\\?u[0-9a-fA-F]{0,4}(\\(u[0-9a-fA-F]{0,4})?)?")
_MOST_JOINED = 128
_MOST_OVERLAPS = 8


def written(value: Any) -> str:
    """Write a value as JSON, with each `Number` as it was read."""
    if isinstance(value, dict):
        return "{" + ", ".join([f"{written(key)}: {written(inner)}" for key, inner in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join([written(inner) for inner in value]) + "]"
    if isinstance(value, Number):
        return value.text
    # Half a surrogate pair goes back to its escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def with_controls_escaped(text: str) -> str:
    """Escape the raw line breaks and other control characters in the strings of a JSON text."""
    return _STRING.sub(lambda string: string[0].translate(_ESCAPES), text)


def canonical(text: str) -> str:
    """Return a text that is the same for the same arguments, whatever their spacing and the order of their keys."""
    try:
        # As a float, a long number would equal its neighbours.
        return json.dumps(json.loads(text, strict=False, parse_float=lambda digits: {"": digits}), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def breaks_off(error: json.JSONDecodeError) -> bool:
    """Whether the text was sound as far as it went."""
    return error.msg.startswith("Unterminated string") or _STUB.fullmatch(error.doc, error.pos) is not None


def looks_cut(text: str) -> bool:
    """Whether the text is the beginning of some JSON."""
    try:
        _objects(text)
    except json.JSONDecodeError as error:
        return breaks_off(error)
    except (ValueError, RecursionError):
        pass
    return False


def recovered(text: str) -> tuple[list[str], Defect] | None:
    """Return the arguments of each call that invalid JSON stands for, and what was wrong. None if that is unsure."""
    blanks = _LEADING_BLANKS.match(text)
    text = text[blanks.end() :] if blanks else text
    try:
        objects = _objects(text)
    except json.JSONDecodeError as error:
        # `{"a":{"a":1}` could be a snapshot and its successor, but also a cut.
        last = None if breaks_off(error) else _last_snapshot(text.strip())
        return None if last is None else ([with_controls_escaped(last)], Defect.RESENT)
    except (ValueError, RecursionError):
        return None
    if not all(isinstance(one.value, dict) for one in objects):
        return None
    filled = (one for one in objects if one.value)
    distinct = [next(same) for _, same in groupby(filled, lambda one: written(one.value))] or objects[:1]
    if not all(_are_two_calls(first.value, second.value) for first, second in pairwise(distinct)):
        return None
    is_alone = len(objects) == 1 and not blanks
    defect = Defect.CONTROL_CHARACTER if is_alone else Defect.RESENT if len(distinct) == 1 else Defect.JOINED
    return [with_controls_escaped(one.text) for one in distinct], defect


def _objects(text: str) -> list[_Object]:
    objects, at, text = [], 0, text.strip()
    while at < len(text):
        value, end = LENIENT.raw_decode(text, at)
        objects.append(_Object(value, text[at:end]))
        if len(objects) > _MOST_JOINED:
            raise ValueError("too many values")
        at = space_after(text, end)
    return objects


def _are_two_calls(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two objects contradict each other. If they do not, they may be halves or stages of one call."""
    return not all(_may_grow_into(first[key], second[key]) for key in first.keys() & second.keys())


def _may_grow_into(earlier: Any, later: Any) -> bool:
    """Whether `earlier` may be a snapshot of `later` unfinished. Some servers send those, with brackets closed."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return not _are_two_calls(earlier, later)
    if isinstance(earlier, list) and isinstance(later, list):
        return len(earlier) <= len(later) and all(map(_may_grow_into, earlier, later))
    return earlier is None or written(later).startswith(written(earlier).removesuffix('"'))


def _last_snapshot(text: str) -> str | None:
    """Return the object at the end, if all before it is beginnings of that object.

    Where the fragments parted is not used: events that arrive together are read as one.
    """
    depth = 0
    for token in _BACKWARD_TOKEN.finditer(text[::-1]):
        depth += {"}": 1, "{": -1}.get(token[0], 0)
        if depth <= 0:
            start = len(text) - token.end()
            try:
                value = LENIENT.decode(last := text[start:])
            except (ValueError, RecursionError):
                return None
            return last if isinstance(value, dict) and _is_beginnings(text[:start], last) else None
    return None


def _is_beginnings(text: str, whole: str) -> bool:
    """Whether `text` is nothing but beginnings of `whole`, one after another."""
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
