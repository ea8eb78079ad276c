"""Reads text that may not have arrived in full."""

import json
import re
from typing import Any

from streamward.guards.strings import space_after
from streamward.guards.tool_calls.arguments import LENIENT, breaks_off


class Short(Exception):
    """The text ends before it can be told whether it fits."""


class Mismatch(Exception):
    """The text does not fit, whatever follows."""


class Cursor:
    """A position in a text. Each method skips white space, then moves past what it reads."""

    __slots__ = ("at", "text")

    def __init__(self, text: str, at: int) -> None:
        self.text, self.at = text, at

    def peek(self) -> str:
        self.at = space_after(self.text, self.at)
        if self.at == len(self.text):
            raise Short
        return self.text[self.at]

    def accept(self, *words: str) -> bool:
        """Move past the words if they are all there, and say whether they were."""
        text, at = self.text, self.at
        for word in words:
            at = space_after(text, at)
            if not text.startswith(word, at):
                if len(text) - at < len(word) and word.startswith(text[at:]):
                    raise Short
                return False
            at += len(word)
        self.at = at
        return True

    def expect(self, *words: str) -> None:
        if not self.accept(*words):
            raise Mismatch

    def token(self, pattern: re.Pattern[str]) -> str:
        self.peek()
        if not (found := pattern.match(self.text, self.at)):
            raise Mismatch
        if found.end() == len(self.text):
            raise Short
        self.at = found.end()
        return found[0]

    def until(self, end: re.Pattern[str]) -> str:
        """Read the text from here up to `end`, with its white space."""
        if not (found := end.search(self.text, self.at)):
            raise Short
        text, self.at = self.text[self.at : found.start()], found.start()
        return text

    def json(self) -> Any:
        self.peek()
        try:
            value, self.at = LENIENT.raw_decode(self.text, self.at)
        except json.JSONDecodeError as error:
            if breaks_off(error):
                raise Short from None
            self.at = error.pos
            raise Mismatch from None
        except ValueError:
            raise Mismatch from None
        if isinstance(value, int | float) and self.text[self.at : self.at + 3].lower() in ("", ".", "e", "e+", "e-"):
            raise Short
        return value
