"""Compares a new attempt's text with what the client already has, and lets through only what is new."""

import re
from enum import StrEnum

TIP = 40
# A prefill that repeats this much of the end, yet less than the tip, may be overlapping or may mean it.
_DOUBTFUL_OVERLAP = 3
_DOUBTFUL_OPENING = 12
_SURE_OPENING = 200
_ENOUGH_TO_JUDGE = 80
_OPENING_MARKS = "([{<\"'“‘`*_#/=-"
_WORD = re.compile(r"[^\W\d_]{4,}|[\u3040-\u9fff\uac00-\ud7af]{2}")
_SENTENCE_STARTER = re.compile(r"(The|This|There|An?|It|In|Let|Once|Here|When|To)\b")
# How replies and refusals begin, and the middle of an answer hardly ever does.
_REPLY_OPENER = re.compile(
    r"(Sure|Certainly|Of course|Absolutely|Okay|OK|Sorry|Apologies|Unfortunately)[,.!]|Here(['’]s| is| are)\b|As an AI"
    r"|I(['’]m| am) (sorry|unable)|I apologi[sz]e|I can(not|['’]t) (help|assist|continue)|好的|当然|抱歉|对不起"
)
_MID_SENTENCE = re.compile(r"[\w,;] ?\Z")
_LOOKS_ENDED = re.compile(r"""([.!?。！？…}\]>]["'”’)*_]*|```|[^\w\s\x00-\u2fff])\s*\Z""")
_SENTENCE = re.compile(r".*?(?:[.!?]\s|[\n。！？])", re.DOTALL)


class Method(StrEnum):
    #: The provider carries on from the partial answer.
    PREFILL = "prefill"
    #: The model is asked to repeat its last words and go on.
    ASK = "ask"
    #: The request is sent again as it was, and must say the same again.
    REPLAY = "replay"


class Misfit(Exception):
    """The new text cannot be joined to the old with certainty."""


def shared_start(one: str, other: str) -> int:
    """How many characters the two begin with alike."""
    differing = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))


def tip_of(text: str) -> str:
    """What a new attempt must repeat: the shortest end of `text` that can be nothing else.

    It is 40 characters or more, less any white space that it starts with, and occurs only once. It also reaches back
    past any repetition at the end, within which repeating would look just like carrying on.
    """
    low, high = min(TIP, len(text)), len(text)
    while low < high:
        size = (low + high) // 2 if low > TIP else low
        if _occurs_once(text[-size:], text):
            high = size
        else:
            low = size + 1
    start = len(text) - low
    while start > 0 and (not (tip := text[start:].lstrip()) or not _occurs_once(tip, text) or _period_of(tip)):
        start = max(start - (_period_of(tip) or 1), 0) if tip else len(text[:start].rstrip()) - 1
    return text[start:].lstrip()


def _occurs_once(end: str, text: str) -> bool:
    return text.find(end) == len(text) - len(end)


def _period_of(text: str) -> int:
    """The length of the piece that `text` repeats at least twice, or 0."""
    period = text.find(text[: (len(text) + 1) // 2], 1)
    return period if period > 0 and text[period:] == text[:-period] else 0


def quote_of(text: str) -> str:
    """The tip, widened to the start of a word, which a model can repeat more surely."""
    start = len(text) - len(tip_of(text.lstrip()))
    floor = max(start - 20, 0)
    while start > floor and not text[start - 1].isspace():
        start -= 1
    return text[start:]


class Aligner:
    """Feed it the new attempt's answer. It returns the text to deliver, or raises `Misfit`."""

    def __init__(self, delivered: str, method: Method, trimmed: bool = False) -> None:
        # Models and providers add and drop white space at the start of a reply, so none is compared.
        self._old = delivered.lstrip()
        self._method, self._trimmed = method, trimmed
        self._tip = self._old if method is Method.REPLAY else tip_of(self._old)
        self._lead = ""
        #: While all the new text is found in the old, it is `_old[_start:_end]`.
        self._start = self._end = 0
        #: The new text once it has left the old, while it is checked for starting over.
        self._fresh: str | None = None
        self._repeated = 0
        self.joined = False
        #: A prefill that reasons first is not simply carrying on, and must repeat the tip like any other.
        self.must_repeat = method is not Method.PREFILL

    def feed(self, text: str) -> str:
        if self.joined:
            return text
        if self._fresh is not None:
            self._fresh += text
        elif not self._follow(text):
            return ""
        return self._judge(final=False)

    def end(self, more_follows: bool) -> str:
        """The new text is over. `more_follows`: a tool call or a token limit explains why."""
        if self.joined:
            return ""
        if self._fresh is None:
            self._leave(self._old[self._start : self._end])
        rest = self._judge(final=True)
        if not (rest.strip() or more_follows or self._was_complete()):
            raise Misfit
        return rest

    def _was_complete(self) -> bool:
        """The new attempt added nothing. Was the cut at the very end, or has the model just not carried on?"""
        if self._method is Method.PREFILL:
            return False  # a provider that ignores the prefill adds nothing too
        replayed = self._method is Method.REPLAY or self._repeated == len(self._old) > len(quote_of(self._old))
        return replayed or _LOOKS_ENDED.search(self._old[-20:]) is not None

    def _follow(self, text: str) -> bool:
        """Track the new text within the old. True once it has passed the end of the old, or left it."""
        old = self._old
        if self._start == self._end:
            visible = text.lstrip()
            self._lead += text[: len(text) - len(visible)]
            text = visible
        if old.startswith(text, self._end) and self._end + len(text) < len(old):
            self._end += len(text)
            return False
        new = old[self._start : self._end] + text
        # The tip occurs once in the old text, so there is only one way in which the new can cover it.
        if (at := new.find(self._tip)) >= 0 and old.endswith(repeat := new[: at + len(self._tip)]):
            if self._method is Method.PREFILL and (len(repeat) < _DOUBTFUL_OPENING or _period_of(repeat)):
                raise Misfit  # the answer itself may well go on so
            self._repeated, self._fresh = len(repeat), new[len(repeat) :]
            return True
        start = old.find(new, self._start)
        if start >= 0 and (not self.must_repeat or start <= len(old) - len(self._tip)):
            self._start, self._end = start, start + len(new)
            return False
        self._leave(new)
        return True

    def _leave(self, new: str) -> None:
        """The new text does not repeat the tip. Only a prefill may do that."""
        if self.must_repeat or self._end - self._start >= TIP or (new[:TIP] in self._old and len(new) >= TIP):
            raise Misfit
        self._fresh = new

    def _judge(self, final: bool) -> str:
        fresh = self._fresh or ""
        if self._repeated:
            opening = self._old[:_SURE_OPENING]
            if len(opening) >= TIP and fresh.lstrip().startswith(opening):
                raise Misfit
            undecided = not fresh.strip() or (len(opening) >= TIP and opening.startswith(fresh.lstrip()))
        else:
            undecided = self._may_yet_start_over(fresh, final)
        if undecided and not final:
            return ""
        text = fresh if self._repeated else self._gap() + fresh
        self.joined = True
        return text

    def _may_yet_start_over(self, new: str, final: bool) -> bool:
        """Raise if a prefill's text overlaps, starts over or refuses. True if it is too soon to tell."""
        old, spaced = self._old, self._lead + new
        tail = old[-len(self._tip) :]
        for text, end in ((spaced, tail), (new, tail), (new, tail.rstrip())):
            at = end.find(text[:_DOUBTFUL_OVERLAP]) if len(text) >= _DOUBTFUL_OVERLAP else -1
            while at >= 0:
                if text.startswith(end[at:]) and not end[at:].isspace():
                    raise Misfit
                at = end.find(text[:_DOUBTFUL_OVERLAP], at + 1)
        shared = shared_start(new, old)
        if shared >= _DOUBTFUL_OPENING and old.find(old[:shared], 1) < 0:
            raise Misfit
        if not new or (self._lead and not self._trimmed) or new[0].islower() or not new[0].isalpha():
            return False
        if self._lead and not old[-1].isspace():
            return False
        # It begins as a reply does: with a capital, or in a script that has none.
        if len(new) < _ENOUGH_TO_JUDGE and not final:
            return True
        first_word = new.split()[0]
        attached = not (old[-1].isspace() or old[-1].isupper() or old[-1] in _OPENING_MARKS)
        if _REPLY_OPENER.match(new) or (new[0].isupper() and attached):
            raise Misfit
        if _MID_SENTENCE.search(old[-2:]) and (_SENTENCE_STARTER.match(new) or first_word == old.split()[0]):
            raise Misfit
        words = set(_WORD.findall(new[:_ENOUGH_TO_JUDGE].lower()))
        opening = old[: 2 * _ENOUGH_TO_JUDGE].lower()
        if len(words) >= 3 and 2 * sum(word in opening for word in words) >= len(words):
            raise Misfit
        return False

    def _gap(self) -> str:
        """The white space that a prefill began with, less what the client has and the provider was not shown."""
        had = self._old[len(self._old.rstrip()) :] if self._trimmed else ""
        if self._lead.startswith(had):
            return self._lead[len(had) :]
        if self._lead or (self._fresh and not self._fresh[0].isalnum()):
            raise Misfit
        return ""


class Retread:
    """Drops the start of a new attempt's reasoning for as long as it only says again what the client has."""

    def __init__(self, delivered: str) -> None:
        self._old = delivered
        self._matched = 0
        self._astray: str | None = None
        self._past = not delivered

    def feed(self, text: str) -> str:
        old = self._old
        if self._past:
            return text
        if self._astray is None:
            expected = old[self._matched : self._matched + len(text)]
            if text.startswith(expected):
                self._matched += len(expected)
                self._past = self._matched == len(old)
                return text[len(expected) :]
            self._astray = _last_sentence(old[: self._matched])
        self._astray += text
        while (sentence := _SENTENCE.match(self._astray)) and sentence[0] in old:
            self._astray = self._astray[sentence.end() :]
        if self._astray in old:
            return ""
        self._past = True
        unfinished = _last_sentence(old)
        if unfinished.strip() and self._astray.startswith(unfinished):
            return self._astray[len(unfinished) :]
        return "\n\n" + self._astray.lstrip()


def _last_sentence(text: str) -> str:
    start = max(text.rfind(end) + len(end) if end in text else 0 for end in (". ", "! ", "? ", "\n", "。", "！", "？"))
    return text[start:]
