"""Tells an inexact loop from data. Both repeat a template; data puts something new into each copy.

The later half of a window is compared with the earlier half. Each test returns the allowance that the text gets,
or None if it is no loop.
"""

import re
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median_low

from streamward.guards.repetition.runs import COPIES, Allowance, unescape

_CJK = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # and Thai: no spaces, so each character counts as a word
# Spelled out because \w leaves out the vowel signs of Indic scripts.
_LETTER = rf"[^\0-@\[-`{{-\xbf\u2000-\u303f\ud800-\U0010ffff{_CJK}]"
_WORD = re.compile(rf"[{_CJK}]|{_LETTER}+")
_WORD_OR_NUMBER = re.compile(rf"{_WORD.pattern}|[0-9]+")
_SENTENCE_END = re.compile(r"[.!?] (?<!\d\. )|[。！？।]")
_NUMBER = re.compile(r"[0-9]+(?:[-.,:][0-9]+)*")  # a date, time or decimal is one number, and never a counter
# In these patterns a NUL stands for the counter.
_IDENTIFIER = re.compile(r"\0(?:(?<=[A-Za-z_/=@]\0)|(?<=[A-Za-z]-\0)|[_@]|\.[a-z]|/\d+/)")
_PLAIN_WORD = re.compile(rf"[{_CJK}]|(?<![^\s\"'’*(]){_LETTER}++(?![\d_(=/])")
_SYNTAX = re.compile(r"[=|\t{}]|</|[;>\]]\n|[\"')\]],\n|\w\):\n|\);|\"\"\"|\\")
_KEY_AND_VALUE = re.compile(r"""["']\s?:|^[ -]*[\w.-]+:(?: \S+)?$|\S,\S+,\S""", re.MULTILINE)
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b")
_LABEL = re.compile(
    r"^(?:#+|\*\*)[^\0]{0,20}\0|(?:step|part|phase|stage|section|chapter|attempt|try|retry|iteration|round|pass|check"
    r"|thought|paso|passo|étape|schritt|шаг|步骤|第|ステップ|단계):? ?#?\0",
    re.IGNORECASE,
)
_VALUE = re.compile(r"[0-9]+|\b[A-HJ-Z]\b")
_SAYS_A_WORD = re.compile(rf"[{_CJK}]|{_LETTER}{{2}}")
_FIRST_PERSON = re.compile(r"\b(?:i|me|we|let|wait)\b|我", re.IGNORECASE)
_FIELD = re.compile(r": \0,?$|^\0,")
_SEQUENCE = re.compile(r"[A-Za-z0-9+/=\n]*")

_CHARACTERS_PER_COPY = 800  # a small window cannot hold all COPIES of a paragraph
_SAMPLE = 700
_BABBLE_LETTERS = 28
_BABBLE_TRIGRAMS = 90
_FEW_LINES = 32
_PARAGRAPH = 200
_FEWEST_WORDS = 4
_SHORT_SENTENCE = 7  # words
_FORESEEN = 0.6
_LONGEST_SLIP = 5  # trigrams, on average; one changed word spoils three

_Trigram = tuple[str, str, str]


def allowance_for(window: str) -> Allowance | None:
    """Return how long text like this may go on, or None if it is no loop."""
    copies = max(3, min(len(window) // _CHARACTERS_PER_COPY, COPIES))
    text = unescape(window)
    earlier, later = _halves(text)
    fresh = _fresh_numbers(earlier, later)
    if (fresh and not _counts_up(fresh)) or _is_drawing(later):
        return None
    if fresh:
        return _counter_allowance(earlier, later, fresh, copies)
    if _combines_values(_units(later)):
        return None
    if _is_recycled(earlier, later, copies):
        return _recycled_allowance(later)
    if _is_growing(earlier, later):
        return Allowance.LOOP
    if _is_babble(text[-len(later) - 200 :]):
        return _babble_allowance(later)
    return _noise_allowance(earlier, later, copies) if _is_prose(later) else None


def _is_drawing(text: str) -> bool:
    """Whether most lines are the rows of a board: several that differ, and hold no word."""
    lines = [line for line in text.split("\n") if line]
    rows = [line for line in lines if len(line) > 2 and not _SAYS_A_WORD.search(line)]
    return len(rows) * 2 > len(lines) and len(set(rows)) > 2


def _combines_values(units: list[str]) -> bool:
    """Whether lines of one template have values that vary independently: "Move disk 2 from A to C"."""
    templates: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for unit in set(units):
        templates[_VALUE.sub("\1", unit)].add(tuple(_VALUE.findall(unit)))
    return any(len(rows) > 3 and _vary_apart(rows) for rows in templates.values())


def _vary_apart(rows: set[tuple[str, ...]]) -> bool:
    return len(rows) > max((len(set(column)) for column in zip(*rows, strict=False)), default=1)


def _halves(text: str) -> tuple[str, str]:
    """Split a text in two at the end of a line, or else of a sentence or word, so that no fragment looks new."""
    middle = len(text) // 2
    for mark in ("\n", ". ", "。", "! ", "? ", ",", " "):
        cut, end = text.find(mark, middle), text.rfind(mark)
        if 0 <= cut < end - middle // 3 and end > len(text) - middle // 2:
            return text[: cut + len(mark)], text[cut + len(mark) : end + len(mark)]
    return text[:middle], text[middle:]


def _units(text: str) -> list[str]:
    """Split a text into lines, and those into sentences."""
    return [unit for line in _SENTENCE_END.sub("\n", text).split("\n") if (unit := line.strip(" .!?"))]


def _fresh_numbers(earlier: str, later: str) -> list[str]:
    numbers = dict.fromkeys(_NUMBER.findall(later))
    known = set(_NUMBER.findall(earlier)) if numbers else set()
    return [number for number in numbers if number not in known]


def _is_recycled(earlier: str, later: str, copies: int) -> bool:
    """Whether next to no line or sentence is new, and the usual one has been there `copies` times."""
    old, new = _units(earlier), _units(later)
    if not new:
        return False
    counts = Counter(old + new)
    usual = median_low(map(counts.__getitem__, new))
    fresh = set(new).difference(old)
    # One of a few shuffled lines may well miss the earlier half. A template brings a new line with every copy.
    strays = usual // COPIES
    if usual < copies or len(fresh) > max(2, strays):
        return False
    unique = sum(counts[unit] == 1 for unit in fresh)
    forgiven = unique < strays or (unique == 1 and copies < COPIES and len(counts) <= _FEW_LINES // 2)
    return not unique or (forgiven and _is_prose(later))


def _is_prose(text: str) -> bool:
    sample = text[-_SAMPLE:]
    words = _PLAIN_WORD.findall(sample)
    return sum(map(len, words)) * 5 > len(sample) * 2 and _marks_of_data(sample) * 30 < len(words)


def _marks_of_data(text: str) -> int:
    return len(_SYNTAX.findall(text)) + len(_KEY_AND_VALUE.findall(text)) + len(_LOG_LEVEL.findall(text))


def _recycled_allowance(text: str) -> Allowance:
    """Return the allowance for text with few distinct lines. Records, verdicts and labels get the wide one."""
    units = set(_units(text))
    distinct = "\n".join(units)
    words = _WORD.findall(distinct)
    if len(words) <= len(units) or sum(map(len, words)) * 3 < len(distinct):
        return Allowance.WIDE
    if _LOG_LEVEL.search(distinct) or _combines_slots(units) or _are_verdicts(units):
        return Allowance.WIDE
    if _is_prose(text):
        return Allowance.LOOP
    records = len(_KEY_AND_VALUE.findall(distinct)) + distinct.count("|\n") + distinct.count("</")
    return Allowance.WIDE if len(units) > _FEW_LINES or records * 2 >= len(units) else Allowance.LOOP


def _are_verdicts(units: set[str]) -> bool:
    """Whether the lines all have one subject and say different things of it. A model that dithers speaks of itself."""
    rows = {tuple(_WORD.findall(unit)) for unit in units}
    return len(rows) > 1 and len({row[:1] for row in rows}) == 1 and not any(map(_FIRST_PERSON.search, units))


def _combines_slots(units: set[str]) -> bool:
    """Whether the lines are one template with several slots for words."""
    rows = {tuple(_WORD_OR_NUMBER.findall(unit)) for unit in units}
    is_one_template = len(set(map(len, rows))) == 1 and any(len(set(slot)) == 1 for slot in zip(*rows, strict=True))
    return is_one_template and _vary_apart(rows)


def _counter_allowance(earlier: str, later: str, fresh: list[str], copies: int) -> Allowance | None:
    """Return the allowance for text with new numbers. It is a loop only if they count the copies of some prose."""
    counter = {*fresh, str(int(fresh[0]) - 1)}
    units = _units(_NUMBER.sub(lambda number: "\0" if number[0] in counter else number[0], later))
    rows = {unit for unit in units if "\0" in unit}
    labelled = all(map(_LABEL.search, rows))
    is_key = any(map(_IDENTIFIER.search, rows)) or len(rows) > len({_NUMBER.sub("\0", row) for row in rows}) + 1
    if is_key or (not labelled and (fresh[0][0] == "0" or any(map(_FIELD.search, rows)))):
        return None
    if _combines_values(units) or not (_is_prose(later) or (labelled and not _marks_of_data(later[-_SAMPLE:]))):
        return None
    words = sum(map(bool, map(_SAYS_A_WORD.match, _WORD.findall(later)))) / len(fresh)
    if words < (1.5 if labelled else _FEWEST_WORDS):  # "Item 17", FizzBuzz, an answer key
        return None
    earlier, shapes = _NUMBER.sub("\0", earlier), _NUMBER.sub("\0", later)
    # Under a label, a second copy is suspicious enough; the longer window that confirms still needs them all.
    if not _is_recycled(earlier, shapes, 2 if labelled and copies < COPIES else copies):
        noise = _noise_allowance(earlier, shapes, copies) if labelled and _is_prose(later) else None
        return noise and max(noise, Allowance.COUNTED)
    if labelled or len(later) >= _PARAGRAPH * len(fresh):
        return Allowance.COUNTED
    # The less else is said, the more the number is the point.
    row = rows.pop()
    about_the_number = rows or row.count("\0") > 1 or (words < _SHORT_SENTENCE and row.index("\0") > 1)
    return Allowance.WIDE if about_the_number else Allowance.COUNTED


def _counts_up(numbers: list[str]) -> bool:
    """Whether short numbers rise by one. A countdown ends by itself, and a long number is an id or a time."""
    if not all(number.isdigit() and len(number) < 6 for number in numbers):
        return False
    # A step of two passes over a number that the text also uses as a constant.
    steps = [after - before for before, after in pairwise(map(int, numbers))]
    return set(steps) <= {1, 2} and steps.count(2) <= 1


def _is_babble(text: str) -> bool:
    """Whether the text is a few tokens in any order, with or without spaces."""
    if len(set(text)) > _BABBLE_LETTERS:
        return False
    return len(set(zip(text, text[1:], text[2:], strict=False))) <= _BABBLE_TRIGRAMS


def _babble_allowance(text: str) -> Allowance | None:
    words = _WORD.findall(text)
    letters = "".join(words)
    if len(letters) * 5 < len(text):  # a matrix or a drawing
        return None
    if _SEQUENCE.fullmatch(text) and (not letters.islower() or set(letters) <= set("acgtun")):  # base64, DNA
        return None
    lines = text.splitlines()  # a truth table or a board has as many cells, or characters, in each
    if len(lines) > 3 and 1 in (len({len(_WORD.findall(line)) for line in lines}), len(set(map(len, lines[1:-1])))):
        return None
    is_list = (
        _marks_of_data(text) * 10 > len(words)
        or text.count('"') > len(words)
        or (text.isascii() and len(letters) == len(words))
    )
    return Allowance.WIDE if is_list else Allowance.LOOP


def _noise_allowance(earlier: str, later: str, copies: int) -> Allowance | None:
    """Return the allowance for prose in which two words mostly predict the third, with short, scattered exceptions."""
    old, new = (_trigrams(half) for half in (earlier, later))
    frequent = [trigram for trigram, count in Counter(old + new).most_common() if count >= copies]
    likeliest = set({trigram[:2]: trigram for trigram in reversed(frequent)}.values())
    foreseen = list(map(likeliest.__contains__, new))
    if sum(foreseen) <= _FORESEEN * len(new):
        return None
    departures = Counter(trigram for trigram, (was, now) in zip(new, pairwise(foreseen), strict=False) if was > now)
    if foreseen.count(False) > _LONGEST_SLIP * (departures.total() + 1):  # whole phrases are new
        return None
    recurring = {unit for unit, count in Counter(_units(later)).items() if count > 2}
    has_slots = _at_slots(departures, new) * 2 > departures.total() or _combines_slots(recurring)
    return Allowance.WIDE if has_slots else Allowance.LOOP


def _at_slots(departures: Counter[_Trigram], trigrams: list[_Trigram]) -> int:
    """How many departures are at places where the text often forks, such as the name in a form letter."""
    visits = Counter(trigrams)
    ways_on = Counter(pair for pair in pairwise(trigrams) if pair[0] in departures)
    usual = {place: count for (place, _), count in reversed(ways_on.most_common())}
    return sum(
        count for place, count in departures.items() if visits[place] - usual[place] >= max(2, visits[place] / 3)
    )


def _trigrams(text: str) -> list[_Trigram]:
    words = _WORD_OR_NUMBER.findall(text.lower())
    return list(zip(words, words[1:], words[2:], strict=False))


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
