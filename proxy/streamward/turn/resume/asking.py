"""Words the request that asks a model to carry on, and chooses the tip: the last words, which it must repeat."""

import re
from typing import NamedTuple

from streamward.config.plan import Target
from streamward.guards.markdown import FENCES
from streamward.wire.request import Request

_TIP = 40
_SPACES_FORGIVEN = 4
# Another answer may well begin with a shorter tip, such as `<li>The` or `def main(`.
_SHORTEST_QUOTE, _LONGEST_QUOTE = 16, 240
# Small models repeat a line or a sentence from its start, and seldom anything else.
_START = re.compile(r"\A\s*|\n\s*|(?<=[^\d][.!?]) \s*|[。！？]\s*")
_CONTINUE = 'Continue your answer to the end{calls}. Your reply must start with "{tip}"'
_WITH_CALLS = ", with any tool call that it leads to"
_CALL = 'Now make the tool call that was to follow. If you write any text, it must start with "{tip}"'


class Ask(NamedTuple):
    #: What the model is shown as its own message, and what it is then told.
    partial: str
    instruction: str
    tip: str


def ask_for_the_rest(answer: str, call_due: bool, has_tools: bool, again: bool) -> Ask:
    """Word the request for the rest of an answer. If an earlier one did not fit, `again` makes this one differ."""
    start = _quote_start(answer, _TIP - _SPACES_FORGIVEN if again else _SHORTEST_QUOTE)
    before, tip = answer[:start], answer[start:]
    # A model writes the tip more surely if it has not just done so. But it must see an indented line to keep in step.
    shows_all = call_due or not before.strip() or before.endswith((" " * 2, "\t", "\n "))
    instruction = (_CALL if call_due else _CONTINUE).format(tip=tip, calls=_WITH_CALLS * has_tools)
    return Ask(answer if shows_all else before.rstrip(), instruction, tip)


def reasoning_to_show(request: Request, target: Target, written: str = "", is_demanded: bool = False) -> str:
    """Return the reasoning for an assistant message that the proxy adds, if the target refuses one without it."""
    is_needed = is_demanded or target.history == "require" or (target.provider.needs_reasoning and request.has_tools)
    return (written or " ") if is_needed and request.takes_plain_reasoning else ""  # Kimi refuses an empty string


def _quote_start(answer: str, shortest: int) -> int:
    text = answer.rstrip()
    floor = max(len(text) - _LONGEST_QUOTE, 0)
    for start in reversed([found.end() for found in _START.finditer(text, floor)]):
        tip = text[start:]
        is_all = not text[:start].strip()
        is_telling = len(tip) >= (_TIP if tip.startswith(FENCES) else shortest)  # much code begins alike
        if is_all or (is_telling and _occurs_once(tip, text) and not period_of(tip)):
            return start
    start = len(text) - len(tip_of(text.lstrip()))
    word_start = max(text.rfind(space, max(start - 20, 0), start) for space in " \n") + 1
    return word_start or start


def tip_of(text: str) -> str:
    """Return the shortest end of `text` that cannot be taken for another part of it.

    It is 40 characters or more, less a few spaces that it starts with, and occurs only once. It also reaches back
    past any repetition at the end, within which repeating would look just like carrying on.
    """
    low, high = min(_TIP, len(text)), len(text)
    while low < high:
        size = (low + high) // 2 if low > _TIP else low
        if _occurs_once(text[-size:], text):
            high = size
        else:
            low = size + 1
    start = len(text) - low
    while start > 0:
        tip = text[start:].lstrip()
        period = period_of(tip)
        if len(tip) >= _TIP - _SPACES_FORGIVEN and not period and _occurs_once(tip, text):
            break
        start = max(len(text[:start].rstrip()) - (period or 1), 0)
    return text[start:].lstrip()


def _occurs_once(end: str, text: str) -> bool:
    return text.find(end) == len(text) - len(end)


def period_of(text: str) -> int:
    """Return the length of the piece that `text` repeats at least twice, or 0."""
    period = text.find(text[: (len(text) + 1) // 2], 1)
    return period if period > 0 and text[period:] == text[:-period] else 0
