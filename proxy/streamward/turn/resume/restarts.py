"""Drops the start of a new attempt's text for as long as it only says again what the client has."""

import re

_SENTENCE_ENDS = (". ", "! ", "? ", "\n", "。", "！", "？")
_LONGEST_SENTENCE = 400
_SENTENCE = re.compile(rf".{{0,{_LONGEST_SENTENCE}}}?(?:[.!?]\s|[\n。！？])|.{{{_LONGEST_SENTENCE}}}", re.DOTALL)


class RepeatedStart:
    """Takes text that was written anew, such as reasoning, and returns what the client should get of it."""

    def __init__(self, delivered: str) -> None:
        self._old = delivered
        #: How much of the old text has been said again exactly.
        self._matched = 0
        #: Once the two differ: the new sentence that is being compared.
        self._sentence: str | None = None
        self._past = not delivered

    def feed(self, text: str) -> str:
        old = self._old
        if self._past:
            return text
        if self._sentence is None:
            expected = old[self._matched : self._matched + len(text)]
            if text.startswith(expected):
                self._matched += len(expected)
                self._past = self._matched == len(old)
                return text[len(expected) :]
            self._sentence = _last_sentence(old[: self._matched])
        self._sentence += text
        while (sentence := _SENTENCE.match(self._sentence)) and sentence[0] in old:
            self._sentence = self._sentence[sentence.end() :]
        if self._sentence in old:
            return ""
        self._past = True
        unfinished = _last_sentence(old)
        if unfinished.strip() and self._sentence.startswith(unfinished):
            return self._sentence[len(unfinished) :]
        return "\n\n" + self._sentence.lstrip()


def _last_sentence(text: str) -> str:
    return text[max(text.rfind(end) + len(end) if end in text else 0 for end in _SENTENCE_ENDS) :]
