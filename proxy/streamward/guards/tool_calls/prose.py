"""Follows the text before call markup, to tell whether the markup is in code, a quotation or a sentence."""

import re

from streamward.guards.markdown import Markdown

_QUOTED_LINE = re.compile(r" {4}|\t| *[>|]")
# A model's call follows a sentence, or is glued to its last word. One that is talked of sits inside a sentence.
_INSIDE_SENTENCE = re.compile(r"""(?:[\w,;]\s+|["'“‘«「(\[{=_\\]|[-–—=>→#/|]\s+|^\s*(?:[-*+]|\d+[.)])\s+)\Z""")
_TAIL = 80


class Prose(Markdown):
    """The answer so far."""

    __slots__ = ("_tail",)

    def __init__(self) -> None:
        super().__init__()
        self._tail = ""

    def _catch_up(self) -> None:
        self._tail = (self._tail + "".join(self._pieces))[-_TAIL:]
        super()._catch_up()

    @property
    def only_shows_next(self) -> bool:
        """Whether what follows is in code, a block quotation or a table."""
        return bool(self.fence or self.in_code or _QUOTED_LINE.match(self.line_start))

    def is_unfinished(self, markup_ends: tuple[str, ...]) -> bool:
        """Whether it ends in the middle of a sentence, or of markup."""
        self._catch_up()
        return self._tail.rstrip().endswith(markup_ends) or bool(
            _INSIDE_SENTENCE.search(self._tail.rpartition("\n")[2])
        )
