"""Finds JSON in text: how deep a value is while it is written, and the whole values that stand in prose."""

import json
import re

_OBJECT_OR_LIST_OF_THINGS = r'\{\s*["}]|\[\s*["{\[]'
_STARTS = re.compile(_OBJECT_OR_LIST_OF_THINGS)
# In prose these are mostly footnotes and check boxes.
_STARTS_WITH_LISTS = re.compile(rf"{_OBJECT_OR_LIST_OF_THINGS}|\[(?:\]|\s*(?:-?\d|true|false|null))")
_ONLY_A_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)[^\n]*+\n\s*+([^\s{\[][^\n]*+)\s*+\1\s*+")
_SENTENCE_IS_OPEN = re.compile(r"[^\W_],?[ `*]*\Z")
_SENTENCE_GOES_ON = re.compile(r"[`*]*,? +([^\W\d_])")
_EMPTY_OR_FOOTNOTE = re.compile(r"\{\s*\}|\[\d*\]")
_FENCE_OPENS = re.compile(r"(?:```|~~~)\w* *\Z")
_LOOKED_BACK = 20
_DECODER = json.JSONDecoder()


class Nesting:
    """Follows the brackets and strings of a JSON text that arrives in pieces. It checks no syntax."""

    __slots__ = ("_open_escape", "depth", "in_string")

    def __init__(self) -> None:
        self.depth, self.in_string, self._open_escape = 0, False, ""

    def add(self, text: str) -> None:
        text = self._open_escape + text
        if "\\" in text:
            text = text.replace("\\\\", "").replace('\\"', "")
        self._open_escape = "\\" if text.endswith("\\") else ""
        pieces = text.split('"')
        self.depth += _net_brackets("".join(pieces[self.in_string :: 2]))
        self.in_string ^= len(pieces) % 2 == 0


def values_in(text: str, lists_too: bool) -> list[slice]:
    """Where the outermost JSON values in a text are. Lists of numbers and keywords count only if `lists_too`.

    There are none if any value is broken or stands inside open brackets, since a part must not pass for the whole.
    """
    if fenced := _ONLY_A_FENCE.fullmatch(text):  # a lone string or number
        return [slice(fenced.start(2), fenced.start(2) + len(fenced[2].rstrip()))]
    starts, found, end = _STARTS_WITH_LISTS if lists_too else _STARTS, [], 0
    while start := starts.search(text, end):
        if _net_brackets(text[end : start.start()]):
            return []
        try:
            end = _DECODER.raw_decode(text, start.start())[1]
        except (ValueError, RecursionError):
            return []
        found.append(slice(start.start(), end))
    # What follows may be the rest of a value that was closed too soon.
    return [] if _net_brackets(text[end:]) else found


def is_only_mentioned(text: str, place: slice) -> bool:
    """Whether a value is a word of a sentence, as in `Send {"id": 1} and I will look`, and so is not the answer."""
    before = text[max(place.start - _LOOKED_BACK, 0) : place.start]
    if not _SENTENCE_IS_OPEN.search(before) or _FENCE_OPENS.search(before):
        return False
    next_word = _SENTENCE_GOES_ON.match(text, place.stop)
    return bool((next_word and not next_word[1].isupper()) or _EMPTY_OR_FOOTNOTE.fullmatch(text[place]))


def _net_brackets(text: str) -> int:
    return text.count("{") + text.count("[") - text.count("}") - text.count("]")
