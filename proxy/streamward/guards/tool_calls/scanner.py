"""Finds the markup that ends a text, while the text arrives, with the same result wherever its pieces part."""

from collections.abc import Callable
from functools import lru_cache

from streamward.config.call_formats import CallFormat
from streamward.config.plan import Plan, Target
from streamward.config.rules import matches
from streamward.guards.markers import Markers
from streamward.guards.strings import Pieces, space_after
from streamward.guards.tool_calls.grammar import Grammar, Reading, State, grammars_of
from streamward.guards.tool_calls.prose import Prose

#: After so many openers that led to nothing, the text is about markup. This bounds the work, so an opener
#: far into a line, which has to be read again, counts as several.
_MOST_FALSE_ALARMS, _CHARACTERS_IN_AN_ALARM = 2048, 256
#: Held text is read again once it has grown by this share, which keeps the work linear.
_GROWTH = 1.25


class Formats:
    """The grammars that apply to a model, by what their markup begins with."""

    def __init__(self, grammars: list[Grammar]) -> None:
        self._by_opener: dict[str, list[Grammar]] = {}
        for grammar in grammars:
            for opener in grammar.openers:
                self._by_opener.setdefault(opener, []).append(grammar)
        anywhere = {opener for grammar in grammars if not grammar.rule.alone for opener in grammar.openers}
        self.anywhere = Markers(anywhere, ignore_case=False)
        #: An opener that follows one of these is in the middle of markup.
        self.inner_ends = (*{tag for grammar in grammars for tag in grammar.tags}, "}", "},", "};")
        self.at_start = Markers(self._by_opener, ignore_case=False)

    def best_reading(self, text: str, start: int, is_alone: bool) -> Reading:
        openers = (opener for opener in self._by_opener if text.startswith(opener, start))
        grammars = {grammar: None for opener in openers for grammar in self._by_opener[opener]}
        readings = (grammar.read(text, start) for grammar in grammars if is_alone or not grammar.rule.alone)
        return max(readings, key=lambda reading: (reading.state, reading.end))


@lru_cache(maxsize=1024)
def formats_for(plan: Plan, target: Target, call_is_demanded: bool) -> Formats:
    rules = plan.rules.call_formats
    wanted = (rule for rule in rules if not rule.models or call_is_demanded or matches(rule.models, target.model))
    return _compiled(_ByIdentity(wanted))


class _ByIdentity(tuple[CallFormat, ...]):
    """Rules hold lists, so they have no hash of their own. Many models share one set of them."""

    def __hash__(self) -> int:
        return hash(tuple(map(id, self)))


@lru_cache(maxsize=64)
def _compiled(rules: _ByIdentity) -> Formats:
    return Formats([grammar for rule in rules for grammar in grammars_of(rule)])


class Scanner:
    """Keeps back the end of a text for as long as it may be markup."""

    def __init__(self, formats: Formats, is_tool: Callable[[str], bool], earlier: str = "") -> None:
        self._formats, self._is_tool, self._prose = formats, is_tool, Prose(earlier)
        #: It has let nothing but white space go.
        self.is_blank = not earlier.strip()
        self._openers = formats.anywhere
        self._kept = Pieces()
        self._read_again_at = self._false_alarms = 0
        #: How many characters at the end of the text it keeps back.
        self.kept = 0
        self._reading: Reading | None = None
        #: Nothing further in this text can be a call.
        self._spent = False

    def passes(self, text: str) -> bool:
        """Takes the text if a glance shows that none of it need be kept."""
        if self.kept or (self.is_blank and (not text[:1].strip() or self._formats.at_start.could_be_in(text[0]))):
            return False
        if self._openers.could_be_in(text):
            stays_fenced = "\n" not in text and self._prose.is_fenced
            if not stays_fenced and self._openers.find(text, False).start < len(text):
                return False
        self._prose.add(text)
        self.is_blank = False
        return True

    def feed(self, text: str) -> None:
        self._kept.add(text)
        self.kept += len(text)
        if self.kept >= self._read_again_at:
            self.scan()

    def let_go(self) -> None:
        """The kept text is no markup after all."""
        text = self._kept.text
        self._prose.add(text)
        self.is_blank = self.is_blank and not text.strip()
        self._kept, self.kept, self._read_again_at = Pieces(), 0, 0

    def scan(self) -> Reading | None:
        """What the kept text is, if it begins with an opener."""
        text = self._kept.text
        start = self._markup_start(text)
        self._kept, self.kept = Pieces(text[start:]), len(text) - start
        self._read_again_at = int(self.kept * _GROWTH) if self._reading or self.is_blank else 0
        return self._reading

    def _markup_start(self, text: str) -> int:
        self._reading, passed, at = None, 0, 0
        if self.is_blank:
            # White space before a call goes with it: Anthropic refuses a blank text block in the next turn.
            at = space_after(text, 0)
            found = self._formats.at_start.at_start(text[at:], final=False)
            if at == len(text) or (found.marker is None and found.start == 0):
                return 0
            if found.marker and (at := self._read(text, at)) < 0:
                return 0
            self.is_blank = False
        while not self._spent:
            found = self._openers.find(text, False, at)
            self._prose.add(text[passed : found.start])
            passed = found.start
            if found.marker is None:
                return passed
            if self._prose.is_fenced:
                at = found.end
                continue
            is_text = self._prose.only_shows_next() or self._prose.ends_with(self._formats.inner_ends)
            if (at := found.end if is_text else self._read(text, passed)) < 0:
                return passed
            self._false_alarms += 1 + len(self._prose.line) // _CHARACTERS_IN_AN_ALARM
            self._spent = self._spent or self._false_alarms > _MOST_FALSE_ALARMS
        return len(text)

    def _read(self, text: str, start: int) -> int:
        """Where to look on from, or -1 if the text from `start` may be markup."""
        reading = self._formats.best_reading(text, start, self.is_blank)
        if reading.state is not State.MISMATCH:
            self._reading = reading
            return -1
        # What follows a broken call may be the inside of one of its values, or the second half of a batch.
        self._spent = bool(reading.unended) and self._is_tool(reading.unended)
        return max(reading.end, start + 1)
