"""Follows a Markdown text as it arrives, to tell whether its end is in code: a fence, a span or an HTML element.

Each character is read once, and the answers do not depend on how the text was split. Fences follow CommonMark, but
for two habits of models: a fence may open at the end of a sentence, and may be indented by any amount.
"""

import re
from typing import NamedTuple

#: What every fence starts with.
FENCES = ("```", "~~~")

_FENCE = re.compile(r"([ \t>]*+)((?:(?:[-*+]|\d{1,9}[.)])[ \t]++[ \t>]*+)*+)(`{3,}+|~{3,}+)?(.*)")
_INLINE = re.compile(r"(\\*+)(`++)|\\++|<(/?)(?:pre|code)[ >]|(<!--)|-->")
# The end of a line that more text could make into another mark. Only the last few characters are searched for it.
_UNFINISHED = re.compile(r"(?:</?[a-z]{0,4}|<!-?|(?<!<!)(?<!<!-)--?)\Z")
_MAY_MATTER = re.compile(r"[`<]|~~~|-->")
#: Only so much of a line decides whether it is a fence.
_LINE_START = 1000
#: A closing fence may be indented by so much more than its opening one.
_SLACK = 3
_BATCH = 64


class _State(NamedTuple):
    #: The marks that opened the fence, their column, and how many block quotes they are in.
    fence: str = ""
    column: int = 0
    quotes: int = 0
    #: The backticks that opened the code span.
    span: str = ""
    in_html: bool = False


_PROSE = _State()


class Markdown:
    """The state at the end of a text. `add` only gathers, so text about which nothing is asked costs little."""

    __slots__ = ("_before_line", "_line_start", "_pieces", "_unread", "_within_line")

    def __init__(self, text: str = "") -> None:
        self._pieces = [text]
        self._before_line = self._within_line = _PROSE
        self._line_start = self._unread = ""

    def add(self, text: str) -> None:
        self._pieces.append(text)
        if len(self._pieces) > _BATCH:
            self._catch_up()

    @property
    def fence(self) -> str:
        """The marks that opened the fence which the last line began in, or "". Only a line break changes it."""
        self._catch_up()
        return self._before_line.fence

    @property
    def open_fence(self) -> str:
        """The marks of the fence that is left open if the text ends here, or ""."""
        self._catch_up()
        return self._after_line().fence

    @property
    def in_code(self) -> bool:
        """Whether a fence, a span, or HTML's `pre`, `code` or comment is left open if the text ends here."""
        self._catch_up()
        state = self._after_line() if self._line_start.strip() else self._before_line
        return bool(state.fence or state.span or state.in_html)

    @property
    def line_start(self) -> str:
        """The last line, up to its thousandth character."""
        self._catch_up()
        return self._line_start

    def _catch_up(self) -> None:
        if not self._pieces:
            return
        text, self._pieces = "".join(self._pieces), []
        first, *others = text.split("\n", 1)
        self._extend_line(first)
        if others:
            self._end_line()
            middle, line_break, last = others[0].rpartition("\n")
            if line_break and (self._before_line.span or _MAY_MATTER.search(middle)):
                for line in middle.split("\n"):
                    self._extend_line(line)
                    self._end_line()
            self._extend_line(last)

    def _extend_line(self, text: str) -> None:
        self._line_start += text[: _LINE_START - len(self._line_start)]
        if self._before_line.fence:
            return
        text = self._unread + text
        unfinished = _UNFINISHED.search(text, max(len(text) - len("</code"), 0))
        end = unfinished.start() if unfinished else max(len(text.rstrip("`").rstrip("\\")), len(text) - _LINE_START)
        self._within_line, self._unread = _after_inline(self._within_line, text[:end]), text[end:]

    def _end_line(self) -> None:
        self._before_line = self._within_line = self._after_line()
        self._line_start = self._unread = ""

    def _after_line(self) -> _State:
        before, line = self._before_line, _FENCE.match(self._line_start)
        assert line
        indent, bullets, marks, rest = line.groups("")
        column, quotes = len((indent + bullets).expandtabs(4)), (indent + bullets).count(">")
        if before.fence:
            is_level = not bullets and quotes == before.quotes and column <= before.column + _SLACK
            closes = is_level and marks.startswith(before.fence) and not rest.strip()
            return _State(in_html=before.in_html) if closes else before
        if marks and not (marks[0] == "`" and "`" in rest):
            return _State(marks, column, quotes, in_html=before.in_html)
        if not self._line_start.strip():
            return _State(in_html=before.in_html)  # a span ends with its paragraph
        state = _after_inline(self._within_line, self._unread)
        return _State(state.span, column, quotes, in_html=state.in_html) if state.span.startswith("```") else state


def _after_inline(state: _State, text: str) -> _State:
    if not _MAY_MATTER.search(text):
        return state
    span, in_html = state.span, state.in_html
    for found in _INLINE.finditer(text):
        backslashes, ticks, slash, comment = found.groups()
        if span:
            span = "" if ticks == span else span
        elif ticks:
            span = ticks[len(backslashes) % 2 :]  # a backslash makes the first one plain
        elif found[0][0] != "\\":
            in_html = slash == "" or bool(comment)
    return _State(span=span, in_html=in_html)
