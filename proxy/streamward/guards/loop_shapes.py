"""Tells an inexact loop from data. Both repeat a template; data puts something new into each copy.

The later half of a window is compared with the earlier half. Each test answers with the room that the text gets:
1 for a loop, TENFOLD where it may as well be meant, None for no loop.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import median_low

from streamward.guards.loop_runs import COPIES, TENFOLD, unescape

_CJK = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # and Thai: no spaces, so each character counts as a word
_WORD = re.compile(rf"[{_CJK}]|[^\W\d_{_CJK}]+")
_SENTENCE_END = re.compile(r"[.!?] (?<!\d\. )|[。！？]")
_NUMBER = re.compile(r"[0-9]+(?:[-.,:/][0-9]+)*")  # a date, time or decimal is one number, and never a counter
_IDENTIFIER = re.compile(r"[0-9](?:(?<=[A-Za-z_/=@][0-9])|(?<=[A-Za-z]-[0-9])|[_@])")
_SYNTAX = "{}[]<>=|;_\t\\$"
_KEY_AND_VALUE = re.compile(r"""["']\s?:|^[ -]*[\w.-]+:(?: \S+)?$|\S,\S+,\S""", re.MULTILINE)
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b")
_STEP = re.compile(
    r"(?:step|part|phase|stage|section|chapter|attempt|try|retry|iteration|round|pass|check|thought"
    r"|paso|passo|étape|schritt|шаг|步骤|第|ステップ|단계) ?#?\0|^ *(?:#+|\*\*)[^\n\0]{0,20}\0",
    re.IGNORECASE,
)
_SEQUENCE = re.compile(r"[A-Za-z0-9+/=\n]*")

_CHARACTERS_PER_COPY = 800  # a small window cannot hold all COPIES of a paragraph
_BABBLE_LETTERS = 28
_BABBLE_TRIGRAMS = 90
_FEW_LINES = 32
_PARAGRAPH = 200
_PREDICTABLE = 0.85


def room_for(window: str) -> int | None:
    copies = max(2, min(len(window) // _CHARACTERS_PER_COPY, COPIES))
    text = unescape(window)
    earlier, later = _halves(text)
    if fresh := _fresh_numbers(earlier, later):
        return _counter_room(earlier, later, fresh, copies)
    if _is_recycled(earlier, later, copies):
        return _recycled_room(later)
    if _is_babble(text[-len(later) - 200 :]):
        return _babble_room(later)
    if _is_prose(later):
        return _noise_room(earlier, later, copies)
    return 1 if _is_growing(earlier, later) else None


def _halves(text: str) -> tuple[str, str]:
    """Cut at the ends of lines, else of sentences, else of words, so that no fragment looks new."""
    middle = len(text) // 2
    for mark in ("\n", ". ", "。", "! ", "? ", ",", " "):
        cut, end = text.find(mark, middle), text.rfind(mark)
        if 0 <= cut < end - middle // 3 and end > len(text) - middle // 2:
            return text[: cut + len(mark)], text[cut + len(mark) : end + len(mark)]
    return text[:middle], text[middle:]


def _units(text: str) -> list[str]:
    """Lines, and the sentences within them."""
    return [unit for line in _SENTENCE_END.sub("\n", text).split("\n") if (unit := line.strip(" .!?"))]


def _fresh_numbers(earlier: str, later: str) -> list[str]:
    numbers = dict.fromkeys(_NUMBER.findall(later))
    known = set(_NUMBER.findall(earlier)) if numbers else set()
    return [number for number in numbers if number not in known]


def _is_recycled(earlier: str, later: str, copies: int) -> bool:
    """Whether no line or sentence is new, and the usual one has been there `copies` times."""
    old, new = _units(earlier), _units(later)
    if not new:
        return False
    counts = Counter(old + new)
    fresh = set(new).difference(old)
    # One of a few shuffled lines may well miss the earlier half, but it does not stay unique.
    if len(fresh) > 2 or any(counts[unit] == 1 for unit in fresh):
        return False
    return median_low(map(counts.__getitem__, new)) >= copies


def _is_prose(text: str) -> bool:
    sample = text[-1000:]
    words = _WORD.findall(sample)
    return (
        sum(map(sample.count, _SYNTAX)) * 60 < len(sample)
        and sum(map(len, words)) * 2 > len(sample)
        and len(_KEY_AND_VALUE.findall(sample)) * 25 < len(words)
        and not _LOG_LEVEL.search(sample)
    )


def _recycled_room(text: str) -> int:
    """Records with a few possible values, lists of labels and drawings have few distinct lines, yet say something."""
    units = set(_units(text))
    distinct = "\n".join(units)
    words = _WORD.findall(distinct)
    if len(words) <= len(units) or sum(map(len, words)) * 3 < len(distinct):
        return TENFOLD
    if _is_prose(text):
        return 1
    records = len(_KEY_AND_VALUE.findall(distinct)) + distinct.count("|\n") + distinct.count("</")
    return TENFOLD if len(units) > _FEW_LINES or records * 2 >= len(units) else 1


def _counter_room(earlier: str, later: str, fresh: list[str], copies: int) -> int | None:
    """New numbers are news, unless they only count the copies of some prose."""
    if not _counts_up(fresh):
        return None
    counter = {*fresh, str(int(fresh[0]) - 1)}
    counted = _NUMBER.sub(lambda number: "\0" if number[0] in counter else number[0], later)
    rows = [unit for unit in _units(counted) if "\0" in unit]
    steps = all(map(_STEP.search, set(rows)))
    headings = steps and not any(map(later.count, _SYNTAX))
    if not (headings or _is_prose(later)) or _IDENTIFIER.search(counted.translate(_ONLY_COUNTER)):
        return None
    if len(set(rows)) > len({_NUMBER.sub("\0", row) for row in set(rows)}) + 1:  # another number varies too
        return None
    earlier, shapes = _NUMBER.sub("\0", earlier), _NUMBER.sub("\0", later)
    if not _is_recycled(earlier, shapes, copies):
        return _noise_room(earlier, shapes, copies) if steps and _is_prose(later) else None
    if steps or len(later) >= _PARAGRAPH * len(fresh):
        return 1
    if len(_WORD.findall(later)) < 4 * len(fresh):  # "Item 17", FizzBuzz
        return None
    # A row that names its number twice, or one of several verdicts on a number, may be about that number.
    return 1 if len(set(rows)) == 1 and rows[0].count("\0") == 1 else TENFOLD


_ONLY_COUNTER = str.maketrans("0123456789\0", "          1")


def _counts_up(numbers: list[str]) -> bool:
    """A countdown ends by itself, and a long or padded number is an id or a time."""
    if not all(number.isdigit() and len(number) < 6 and number[0] != "0" for number in numbers):
        return False
    # A step of two passes over a number that the text also uses as a constant.
    steps = [after - before for before, after in pairwise(map(int, numbers))]
    return set(steps) <= {1, 2} and steps.count(2) <= 1


def _is_babble(text: str) -> bool:
    """Whether the text is a few tokens in any order, with or without spaces."""
    if len(set(text)) > _BABBLE_LETTERS:
        return False
    return len(set(zip(text, text[1:], text[2:], strict=False))) <= _BABBLE_TRIGRAMS


def _babble_room(text: str) -> int | None:
    words = _WORD.findall(text)
    letters = "".join(words)
    if len(letters) * 3 < len(text):  # a matrix or a drawing
        return None
    if _SEQUENCE.fullmatch(text) and (not letters.islower() or set(letters) <= set("acgtun")):  # base64, DNA
        return None
    lines = text.splitlines()
    if len(lines) > 3 and len({len(_WORD.findall(line)) for line in lines}) == 1:  # a truth table, a board
        return None
    is_list = text.count(",") * 10 >= len(words) * 9 or (text.isascii() and len(letters) == len(words))
    return TENFOLD if is_list else 1


def _noise_room(earlier: str, later: str, copies: int) -> int | None:
    """Prose loops if two words nearly always give away the third."""
    old, new = _WORD.findall(earlier.lower()), _WORD.findall(later.lower())
    words = old + new
    counts = Counter(zip(words, words[1:], words[2:], strict=False))
    likeliest = {trigram[:2]: trigram for trigram, count in reversed(counts.most_common()) if count >= copies}
    expected = set(likeliest.values())
    trigrams = list(zip(new, new[1:], new[2:], strict=False))
    # A changed word also spoils the two trigrams after it; those are not held against the text.
    surprises = sum(was and not now for was, now in pairwise(map(expected.__contains__, trigrams)))
    foreseen = sum(map(expected.__contains__, trigrams))
    if not trigrams or foreseen < 0.6 * len(trigrams) or surprises > (1 - _PREDICTABLE) * len(trigrams):
        return None
    return TENFOLD if _fills_a_slot(new, set(old)) else 1


def _fills_a_slot(words: list[str], known: set[str]) -> bool:
    """Noise falls anywhere. New words that always come at the same place are the names in a form letter."""
    places = [before for before, word in pairwise(words) if word not in known and before in known]
    return len(set(places)) * 2 <= len(places) > 0


def _is_growing(earlier: str, later: str) -> bool:
    """Whether every new line is an old one with a word said yet once more: `a_status_status_status`."""
    old = set(earlier.split("\n"))
    fresh = set(later.split("\n")) - old
    if not fresh or not all(map(_stutters, fresh)):
        return False
    longest = {frozenset(_WORD.findall(line)): len(line) for line in sorted(old, key=len)}
    return all(len(line) > longest.get(frozenset(_WORD.findall(line)), len(line)) for line in fresh)


def _stutters(line: str) -> bool:
    words = _WORD.findall(line)
    return len(words) - len(set(words)) >= 4 and max(map(len, words)) > 1
