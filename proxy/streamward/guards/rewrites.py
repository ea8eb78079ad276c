"""Makes literal replacements in the answer, before delivery, so that deltas and final text agree."""

import re
from functools import cached_property, lru_cache

from streamward.config.plan import Target
from streamward.config.rules import Rewrite
from streamward.guards.guard import Context
from streamward.guards.markdown import Markdown
from streamward.guards.markers import Markers
from streamward.guards.strings import Pieces
from streamward.guards.textfilter import Scanner, TextFilter
from streamward.guards.tool_calls.scanner import CallValues
from streamward.wire.parts import Channel, Frame, Text

# A model emits its token straight after a word or a line. One that follows these is being talked about.
_BEFORE_A_MENTION = frozenset(" `'\"“‘(*=|")
_ABOUT_TOKENS = re.compile(
    r"(?:special|control|stop|end.of.\w+)[ _-]token|chat[ _]template|tokenizer|\b[be]os\b|chatml"
)
_ANSWER = Channel.ANSWER


@lru_cache(maxsize=1024)
def _table(target: Target) -> tuple[Markers, dict[str, Rewrite]]:
    rules = {rule.find: rule for rule in reversed(target.rewrites)}
    return Markers(rules, ignore_case=False), rules


class _RewriteScanner(Scanner):
    def __init__(self, context: Context, choice: int) -> None:
        self.markers, self._rules = _table(context.target)
        self._context, self._request, self._choice = context, context.request, choice
        self.pending = ""
        self._last, self._markdown = context.delivered[-1:], Markdown(context.delivered)
        #: The text since the last token, which is searched for call markup only when another comes.
        self._since_token = Pieces() if context.request.has_tools else None

    @property
    def waiting(self) -> bool:
        return bool(self.pending)

    def alike_until(self, text: str, start: int) -> int:
        if self.pending:
            return start
        found = self.markers.could_be_in(text, start)
        return found.start() if found else len(text)

    def passes(self, text: str) -> bool:
        """Takes the text if a glance shows that no marker starts in it."""
        if self.markers.could_be_in(text):
            return False
        self._last = text[-1:]
        self._markdown.add(text)
        if self._since_token:
            self._since_token.add(text)
        return True

    def feed(self, text: str, final: bool = False) -> list[Text]:
        text, pieces, position = self.pending + text, [], 0
        while True:
            start, end, marker = self.markers.find(text, final, position)
            pieces.append(before := text[position:start])
            self._last = before[-1:] or self._last
            self._markdown.add(before)
            if self._since_token:
                self._since_token.add(before)
            if marker is None:
                break
            stays = self._rules[marker].token and self._is_meant(marker)
            pieces.append(marker if stays else self._rules[marker].replace)
            position, self.changed = end, self.changed or not stays
        self.pending = text[start:]
        return [Text(rewritten, _ANSWER, self._choice)] if (rewritten := "".join(pieces)) else []

    def _is_meant(self, token: str) -> bool:
        """Whether the token is talked about, or is part of an argument of a call that is written as text."""
        if self._since_token:
            text, self._since_token = self._since_token.text, Pieces()
            if (is_in_a_value := self._call_values.include(text, token)) is not None:
                return is_in_a_value
        return self._last in _BEFORE_A_MENTION or self._markdown.in_code or self._is_about_tokens

    @cached_property
    def _call_values(self) -> CallValues:
        return CallValues(self._context)

    @cached_property
    def _is_about_tokens(self) -> bool:
        # An earlier answer may have leaked one, which makes it no subject.
        said = "\n".join(text for role, text in self._request.spoken() if role != "assistant")
        named = any(rule.token and find.strip("<|｜>") in said for find, rule in self._rules.items())
        return named or bool(_ABOUT_TOKENS.search(self._request.last_human_text().lower()))


class Rewrites(TextFilter[_RewriteScanner]):
    """Applies a target's `rewrites`."""

    name = "rewrite"
    scanner_type = _RewriteScanner

    def take(self, frame: Frame, out: list[Frame]) -> None:
        text, scanner = frame.plain, self.scanners.get(0)
        if self.runs or self.held or (scanner and scanner.pending):
            passes = False
        elif text:
            passes = text.channel is not _ANSWER or (scanner is not None and scanner.passes(text.text))
        else:
            passes = self.context.request.choices == 1 and Text not in map(type, frame.parts)
        if passes:
            out.append(frame)
        else:
            super().take(frame, out)
