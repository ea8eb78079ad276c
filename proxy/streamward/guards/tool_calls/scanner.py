"""Finds call markup in a text while the text arrives, with the same result wherever its pieces part."""

import re
from collections.abc import Callable
from functools import lru_cache

from streamward.config.call_formats import CallFormat
from streamward.config.plan import Plan, Target
from streamward.config.rules import matches
from streamward.guards.guard import Context
from streamward.guards.markdown import Markdown
from streamward.guards.markers import Markers
from streamward.guards.strings import Pieces, space_after
from streamward.guards.tool_calls.grammar import Grammar, Reading, State, grammars_of
from streamward.guards.tool_calls.prose import Prose
from streamward.guards.tool_calls.tools import Tools

#: After so many openers that led to nothing, the text is about markup. This bounds the work.
_MOST_FALSE_ALARMS = 2048
#: A tag, and then more than words about that tag.
_STARTS_AS_MARKUP = re.compile(r"[<\[\]][^\s{]{4,60}?[>\]]\s*+[{\[<]")
#: Held text is read again once it has grown by this share, which keeps the work linear.
_GROWTH = 1.25
#: Past so many characters of reading it again, all that is held is taken to be inside a value.
_MOST_READ_AGAIN = 4_000_000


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
        """Read the text from an opener by each grammar that has it. `is_alone`: only white space comes before."""
        openers = (opener for opener in self._by_opener if text.startswith(opener, start))
        grammars = {grammar: None for opener in openers for grammar in self._by_opener[opener]}
        readings = (grammar.read(text, start) for grammar in grammars if is_alone or not grammar.rule.alone)
        return max(readings, key=lambda reading: (reading.state, reading.end))


@lru_cache(maxsize=1024)
def formats_for(plan: Plan, target: Target, call_is_demanded: bool) -> Formats:
    """Return the formats that count for a target."""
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
    """Keeps back a text from the first place at which calls may start, until that turns out to be something else."""

    def __init__(self, formats: Formats, is_tool: Callable[[str], bool], earlier: str = "") -> None:
        """`earlier` is text that comes first, and that cannot be kept back any more."""
        self._formats, self._is_tool, self._prose = formats, is_tool, Prose()
        #: It has let nothing but white space go.
        self.is_blank = True
        self._openers = formats.anywhere
        self._kept = Pieces()
        self._read_again_at = self._false_alarms = 0
        #: How many characters at the end of the text it keeps back.
        self.kept = 0
        self._reading: Reading | None = None
        #: It has let a call go as text. Calls are lifted all or none, so it looks for no more.
        self._has_given_up = False
        if earlier:
            self.feed(earlier)
            self.let_go()

    @property
    def text(self) -> str:
        """The text that it keeps back."""
        return self._kept.text

    @property
    def has_seen_no_call(self) -> bool:
        """Whether it neither keeps markup nor has let any go."""
        return self.scan() is None and not self._has_given_up

    def passes(self, text: str) -> bool:
        """Take the text if a glance shows that none of it need be kept."""
        if self.kept or (self.is_blank and (not text[:1].strip() or self._formats.at_start.could_be_in(text[0]))):
            return False
        if self._openers.could_be_in(text):
            stays_fenced = "\n" not in text and self._prose.fence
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
        """Treat the kept text as ordinary text after all."""
        text = self.text
        self._prose.add(text)
        self.is_blank = self.is_blank and not text.strip()
        self._has_given_up |= bool(self._reading and (self._reading.calls or self._is_tool(self._reading.unended)))
        self._kept, self.kept, self._read_again_at, self._reading = Pieces(), 0, 0, None

    def scan(self) -> Reading | None:
        """Let go of what cannot be markup. Returns the reading of the markup that the kept text then starts with."""
        text = self.text
        start = self._markup_start(text)
        self._kept, self.kept = Pieces(text[start:]), len(text) - start
        self._read_again_at = int(self.kept * _GROWTH) if self._reading or self.is_blank else 0
        if self._reading:
            self._reading.start -= start
            self._reading.end -= start
        return self._reading

    def readings(self) -> list[Reading]:
        """Read every stretch of markup in the kept text, as if the text ended here. Only the last may not be whole."""
        if (first := self.scan()) is None:
            return []
        text, found, between, at = self.text, [first], Markdown(), first.end
        for _ in range(_MOST_FALSE_ALARMS):
            if found[-1].state is not State.WHOLE or (opener := self._openers.find(text, True, at)).marker is None:
                return found
            reading = self._formats.best_reading(text, opener.start, is_alone=False)
            if reading.state is State.WHOLE or self._is_broken_call(text, reading):
                between.add(f"{text[found[-1].end : opener.start]}\n")
                if between.in_code and reading.state is State.WHOLE:
                    reading.state = State.MISMATCH
                found.append(reading)
            at = max(reading.end, opener.start + 1)
        return [*found, Reading(first.grammar, at, at, State.MISMATCH)]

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
        while not self._has_given_up:
            found = self._openers.find(text, False, at)
            self._prose.add(text[passed : found.start])
            passed = found.start
            if found.marker is None:
                return passed
            if self._prose.fence:
                at = found.end
                continue
            if (at := found.end if self._prose.only_shows_next else self._read(text, passed)) < 0:
                return passed
            self._false_alarms += 1
            self._has_given_up |= self._false_alarms > _MOST_FALSE_ALARMS
        return len(text)

    def _read(self, text: str, start: int) -> int:
        """Return where to look on from, or -1 if the text from `start` may be calls."""
        reading = self._formats.best_reading(text, start, self.is_blank)
        if reading.state is State.MISMATCH:
            self._has_given_up = self._is_broken_call(text, reading)
        elif reading.state is State.WHOLE and not reading.grammar.rule.alone:
            is_talked_of = self._prose.is_unfinished(self._formats.inner_ends)
            self._has_given_up = is_talked_of or not self._is_tool(reading.calls[0].name)
        if reading.state is State.MISMATCH or self._has_given_up:
            return max(reading.end, start + 1)
        self._reading = reading
        return -1

    def _is_broken_call(self, text: str, reading: Reading) -> bool:
        """What follows a broken call may be the inside of one of its values, or the second half of a batch."""
        starts_as_one = _STARTS_AS_MARKUP.match(text, reading.start, reading.end + 1)
        return bool(reading.calls or starts_as_one or (reading.unended and self._is_tool(reading.unended)))


def scanner_for(context: Context, tools: Tools, earlier: str = "") -> Scanner:
    """Make a scanner for the formats that count in an attempt."""
    return Scanner(formats_for(context.plan, context.target, tools.are_demanded), tools.has, earlier)


class CallValues:
    """Tells a guard that removes pieces of the answer which of them belong to a value in call markup."""

    def __init__(self, context: Context) -> None:
        self._scanner = scanner_for(context, Tools(context.request, context.schema_budget))
        self._characters_read = 0

    def include(self, more_text: str, piece: str) -> bool | None:
        """Whether a piece that comes next goes on with a call, or follows a whole one. None if it is in other text."""
        scanner = self._scanner
        scanner.feed(more_text)
        self._characters_read += scanner.kept
        if self._characters_read > _MOST_READ_AGAIN:
            return scanner.kept > 0
        for last in scanner.readings()[-1:]:
            if last.state is State.WHOLE and not scanner.text[last.end :].strip():
                return False
            if last.grammar.read(scanner.text + piece, last.start).state is State.SHORT:
                return True
        return None
