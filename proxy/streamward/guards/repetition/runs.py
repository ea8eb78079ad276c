"""What the loop trackers have in common."""

from dataclasses import dataclass
from enum import IntEnum

BLOCK = 500  # characters examined at a time
COPIES = 5  # fewer is no loop: a file may be printed three times, and a draft revised as often


class Allowance(IntEnum):
    """How long a stretch may go on. The likelier that it is meant, the more room it gets."""

    LOOP = 1
    #: Prose that differs only in a counter: a runaway list of steps, or a template that was asked for.
    COUNTED = 2
    #: Blank grids, short rows, and choices among a few values.
    WIDE = 3


@dataclass(slots=True)
class Run:
    """A stretch of looping text that reaches up to the last block."""

    start: int
    room: Allowance
    blur: int = 0  # the loop may have begun so much later than `start`
    held_from: int | None = None  # where it became suspect


def unescape(text: str) -> str:
    """Read the escapes that hide the shape of a text inside a JSON string."""
    if "\\" not in text:
        return text
    if "\\u" in text:
        text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    return text.replace("\\n", "\n").replace("\\r", "").replace("\\t", "\t").replace('\\"', '"')
