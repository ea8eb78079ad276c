"""Tracks exact loops, in which the text equals itself one period earlier."""

import re

from streamward.guards.repetition.runs import BLOCK, COPIES, Allowance, Run, unescape
from streamward.guards.strings import shared_length

LONGEST_PERIOD = 16_000
SHORT_PERIOD = 1_000  # suspected from its second copy; a longer one may be a file, and only from its fourth
SHORTEST_MARKED = 400

_HISTORY = LONGEST_PERIOD + 2 * BLOCK
_NEAR = 3_000  # below 2,500 characters, str.find uses an algorithm with a quadratic worst case
_FAR_EVERY = 11 * BLOCK  # a long period is long in coming, so the whole history is seldom searched
_MARK_ANCHOR = 120
_SAMPLE = 200  # a period is judged on so many characters at least

_LETTER = re.compile(r"[^\W\d_]")
_NO_LETTERS = re.compile(r"[0-9\W_]+")
_HEX_NUMBER = re.compile(r"\b0[xX][0-9a-fA-F]+")
# A UUID or a hash is mostly digits, but no number.
_HEX_ID = re.compile(r"(?<![0-9a-f-])(?=[0-9-]*[a-f])[0-9a-f-]{12,}", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_MARKUP = re.compile(r"</?\w[^<>]*>|^[^<>]*>|<[^<>]*\Z|&\w+;|\\[a-z]+")
_BLANK = re.compile(r"[^\W_]\W{1,4}___|\[ \] \w")
_ROW_END = re.compile(r"[\n\]}]")
_CLOSES_A_ROW = re.compile(r"[\]})]")
_SAYS_A_WORD = re.compile(r"(?<![#\w])[^\W\d_]{2}")
_SHORTEST_ROW = 10
_FEWEST_CELLS = 8
# A short string, a keyword or an empty element, as a cell of an array or of markup.
_VALUE = re.compile(r"""(["'])[\w#. -]{0,24}\1|\b(?:null|nil|none|true|false|nan)\b|<(\w+)[^<>]*(?:></\2|/)>""", re.I)
_BASE64_FILL = "A/\n"  # runs of 0x00 and 0xFF
_BASE64_END = re.compile(r"(?:[A-Za-z0-9+/\n]{16}|base64,[A-Za-z0-9+/]*)\Z")


class Periods:
    """Follows one period at a time. A block costs one comparison while the period holds, else one linear search."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self._backwards = ""  # newest character first, so that str.find meets the shortest period first
        self._position = 0
        self._period = 0
        self._start = 0
        self._searched_at = 0

    def add(self, block: str, echoed: bool) -> None:
        """Take the next block. One that is not `echoed` is known to have no copy close by."""
        newest = block[::-1]
        self._backwards = newest + self._backwards[:_HISTORY]
        self._position += len(block)
        if not (self._period and self._backwards.startswith(newest, self._period)):
            self.run = None
            self._period = 0
            if self._position % _FAR_EVERY == 0:
                self._search(newest, _HISTORY)
            elif echoed and len(block) == BLOCK and self._position - self._searched_at > BLOCK:
                self._searched_at = self._position  # every other block is soon enough, and halves the worst case
                self._search(newest, _NEAR)
        if self._period and not self.run and self._is_worth_reporting():
            self.run = Run(self._start, self._allowance())

    def recent(self, size: int = _HISTORY) -> str:
        return self._backwards[:size][::-1]

    def is_short(self) -> bool:
        return 0 < self._period <= SHORT_PERIOD

    def is_settled(self) -> bool:
        """Whether the period has come often enough to be a loop."""
        return 0 < self._period * COPIES <= self._position - self._start

    def _search(self, newest: str, reach: int) -> None:
        self._period = max(self._backwards.find(newest, 1, reach), 0)
        if self._period:
            self._start = self._position - self._period - shared_length(self._backwards, self._period, self._backwards)

    def _is_worth_reporting(self) -> bool:
        length = self._position - self._start
        if self.is_short():
            return length >= 2 * max(self._period, BLOCK)
        return length > 3 * self._period + BLOCK

    def _allowance(self) -> Allowance:
        length = self._position - self._start
        before = self._backwards[length : length + 100][::-1]
        return Allowance.WIDE if _is_data(self.recent(self._period), before) else Allowance.LOOP


def is_repetitive(recent: str, total: int) -> bool:
    """Whether a finished text of `total` characters ends in an exact loop, or is mostly one."""
    for after in (0, len(recent) // 4):
        backwards = recent[: len(recent) - after][::-1]
        period = backwards.find(backwards[:_MARK_ANCHOR], 1, _NEAR)
        if period < 0:
            continue
        length = period + shared_length(backwards, period, backwards)
        if length < max(SHORTEST_MARKED, period * COPIES, total // 2 if after else 0):
            continue
        unit = backwards[:period][::-1]
        # Rules, borders and blank grids repeat too, but not for long.
        long_enough = length >= 3 * SHORTEST_MARKED or _LETTER.search(unescape(unit))
        if long_enough and not _is_data(unit, backwards[length : length + 100][::-1]):
            return True
    return False


def _is_data(period: str, before: str) -> bool:
    """Whether what repeats is a row of numbers or of blank cells, a blank form, or the blank part of a base64 file."""
    period = period[:_NEAR]
    copies = _SAMPLE // len(period) + 5
    text = unescape(period * copies)[8:-8]  # the ends may hold half an escape
    if not text.strip(_BASE64_FILL):
        return bool(text.strip() and _BASE64_END.search(unescape(before)))
    if _is_numbers(text[: max(len(period), _SAMPLE)]) or _is_values(text) or _BLANK.search(text):
        return True
    return _is_blank_row(_MARKUP.sub("|", text), copies)


def _is_numbers(text: str) -> bool:
    text = _HEX_ID.sub("id", _HEX_NUMBER.sub("0", text))
    digits = sum(map(text.count, "0123456789"))
    return digits > 0 and digits >= len(_NO_LETTERS.sub("", text))


def _is_values(text: str) -> bool:
    """Whether the text is the cells of an array or of markup."""
    values = list(_VALUE.finditer(text))[1:-1]  # the ends may lie inside one that was cut
    if len(values) < 2:
        return False
    between = _VALUE.sub("", text[values[0].start() : values[-1].end()])
    # A grid closes its rows, and a flat array is filled with one value. Several words in turn, for ever, are a loop.
    words = {value[0] for value in values if value[1] and _SAYS_A_WORD.search(value[0])}
    if (len(words) > 1 or any(" " in word for word in words)) and not _CLOSES_A_ROW.search(between):
        return False
    return not _LETTER.search(between) and ("," in between or bool(values[0][2]))


def _is_blank_row(text: str, copies: int) -> bool:
    # "!" is token 0 of many vocabularies, which a model emits when its numbers overflow.
    if len(text) + 16 < _SHORTEST_ROW * copies or not (_ROW_END.search(text) and text.strip("! \t\n")):
        return False
    words = _WORD.findall(text)[1:-1]
    kinds = len(set(words))
    return kinds <= 2 and len(words) >= _FEWEST_CELLS * kinds * (copies - 1)
