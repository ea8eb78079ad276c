"""The sizes and records that the loop trackers share."""

from dataclasses import dataclass
from enum import IntEnum

BLOCK = 500  # characters examined at a time
COPIES = 5  # fewer is no loop: a file may be printed three times, and a draft revised as often


class Allowance(IntEnum):
    """How long a stretch may go on. The likelier it is to be meant, the longer that is."""

    LOOP = 1
    #: Prose that differs only in a counter: a runaway list of steps, or a template that was asked for.
    COUNTED = 2
    #: Blank grids, short rows, and choices among a few values.
    WIDE = 3


@dataclass(slots=True)
class Run:
    """A stretch of looping text that reaches up to the last block."""

    start: int
    allowance: Allowance
    #: The loop may have begun this many characters after `start`.
    uncertainty: int = 0
    #: The offset at which it became suspect.
    held_from: int | None = None


def unescape(text: str) -> str:
    """Undo the escapes of a JSON string, which hide the lines and quotes of the text inside it."""
    if "\\" not in text:
        return text
    if "\\u" in text:
        text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    return text.replace("\\n", "\n").replace("\\r", "").replace("\\t", "\t").replace('\\"', '"')
