"""Tells whether a cut text ends where a sentence does, and so may be complete."""

import re

from streamward.guards.markdown import Markdown

_STOP = re.compile(r"""(?P<word>\S*?)(?P<stop>[.!?:。！？：…])(?P<closers>["'”’)*_]*)\Z""")
# A point or a colon after one of these may be inside a number, an abbreviation or an address.
_GOES_ON = re.compile(r"[./:@]|\d\Z|\A\W*(?:[^\W\d]|www|https?|ftp|wss?|localhost)\Z")
_CODE_SPAN = re.compile(r"`[^`]*`")
_OPEN_EMPHASIS = re.compile(r"""(?<![\w*])(\*\*?)[\w"'“‘](?:(?!\1).)*+\Z""")
_BRACKETS = {"(": ")", "[": "]", "{": "}", "“": "”"}
_LONGEST_WORD, _LONGEST_LINE = 200, 4000


def ends_a_sentence(text: str) -> bool:
    line = _CODE_SPAN.sub("code", text.rstrip()[-_LONGEST_LINE:].rpartition("\n")[2])
    found = _STOP.match(line[-_LONGEST_WORD:].rpartition(" ")[2])
    if not found or _has_open_mark(line) or Markdown(text).in_code:
        return False
    is_label = found["stop"] in ":：" and found["closers"].startswith(("*", "_"))
    return not (is_label or (found["stop"].isascii() and _GOES_ON.search(found["word"])))


def _has_open_mark(line: str) -> bool:
    if line.count('"') % 2 or _OPEN_EMPHASIS.search(line):
        return True
    return any(line.count(opener) > line.count(closer) for opener, closer in _BRACKETS.items())
