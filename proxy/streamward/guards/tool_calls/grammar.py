"""Reads call markup by the templates of a format."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from streamward.config.call_formats import SLOT, CallFormat
from streamward.guards.strings import space_after
from streamward.guards.tool_calls.arguments import LENIENT
from streamward.guards.tool_calls.cursor import Cursor, Mismatch, Short
from streamward.guards.tool_calls.keywords import keywords
from streamward.guards.tool_calls.values import Bare
from streamward.wire.jsonio import Json

#: Literal words, with any white space between them.
Words = tuple[str, ...]
#: Each step is a slot, or the words between two slots.
Template = tuple[str | Words, ...]
T = TypeVar("T")

_NAME = re.compile(r"[\w./-]{1,256}")
_KEY = re.compile(r'[^<>"&/\s](?:[^<>"&\n]{0,255})')
_SKIP = re.compile(r"(\$skip)")
_NAMED_OBJECT = re.compile(r'[\[\s]*\{\s*"(?:name|tool_name)"\s*:\s*"([^"]{1,256})"')
_NAME_KEYS, _ARGUMENT_KEYS = ("name", "tool_name"), ("arguments", "parameters", "args")
_OTHER_KEYS = {"id", "tool_call_id", "type"}


class Written(NamedTuple):
    """A call as markup has it."""

    name: str
    arguments: Json
    markup: str


class State(IntEnum):
    """How well a text fits a grammar. The higher, the better."""

    #: It is something else, whatever follows.
    MISMATCH = 0
    #: It fits as far as it goes.
    SHORT = 1
    #: It starts with one or more whole calls.
    WHOLE = 2


@dataclass(slots=True)
class Reading:
    """What a grammar makes of a text from `start` on."""

    grammar: "Grammar"
    start: int
    #: Where the whole calls end, or else how far the text fitted.
    end: int = 0
    state: State = State.SHORT
    calls: list[Written] = field(default_factory=list)
    #: The tool named by a call that was begun and not ended.
    unended: str = ""


class Grammar:
    """One spelling of a format, compiled."""

    def __init__(self, rule: CallFormat, usual: str = "", spelling: str = "") -> None:
        def spelt(template: str) -> str:
            return template.replace(usual, spelling)

        self.rule = rule
        self.calls = [_compiled(spelt(template)) for template in rule.call]
        self.parameters = [_compiled(spelt(template)) for template in rule.parameter]
        self.wrappers = [(_compiled(spelt(w.open), _SKIP), _compiled(spelt(w.close), _SKIP)) for w in rule.wrappers]
        #: The calls that may come with no wrapper, since something else marks their start.
        self.unwrapped = [
            template
            for template in self.calls
            if not rule.needs_wrapper and (rule.models or not isinstance(template[0], str))
        ]
        starts = [template[0] for template in (*self.unwrapped, *(start for start, _ in self.wrappers if start))]
        #: What its markup can begin with.
        self.openers = {"{" if isinstance(start, str) else start[0] for start in starts}
        #: The tags and tokens in it, which ordinary text does not have. One that only ends a message is not among them.
        self.tags = _tags_in([*self.calls, *(end for ends in self.wrappers if ends[0] for end in ends)])

    def read(self, text: str, start: int) -> Reading:
        """Read as many blocks of calls as follow one another. A format that stands `alone` must reach the end."""
        reader, end, count = _Reader(self, text, start), 0, 0
        reading = reader.reading
        try:
            while True:
                reader.block()
                if reader.is_at_end() or not self.rule.alone:
                    end, count = reader.at, len(reading.calls)
                if reader.is_at_end():
                    break
                reader.separator()
        except Short:
            pass
        except (Mismatch, RecursionError):
            reading.state = State.MISMATCH
        reading.end = reader.at
        return Reading(self, start, end, State.WHOLE, reading.calls[:count]) if end else reading


def grammars_of(rule: CallFormat) -> Iterator[Grammar]:
    """Compile a format in each of its spellings."""
    yield Grammar(rule)
    yield from (Grammar(rule, usual, other) for usual, others in rule.spellings.items() for other in others)


def _compiled(template: str, slot: re.Pattern[str] = SLOT) -> Template:
    steps = (piece if slot.fullmatch(piece) else tuple(piece.split()) for piece in slot.split(template))
    return tuple(filter(None, steps))


def _tags_in(templates: list[Template]) -> set[str]:
    words = (word for template in templates for step in template if isinstance(step, tuple) for word in step)
    return {word for word in words if len(word) > 2 and not set(word).isdisjoint("<>[")}


@lru_cache(maxsize=256)
def _pattern(words: str | Words) -> re.Pattern[str]:
    return re.compile(r"\s*+".join(map(re.escape, words)))


class _Unclosed(Mismatch):
    """A value runs into the next parameter. No other template may read it either, or two values would become one."""


class _Reader(Cursor):
    """Reads one text by one grammar, and adds the calls that it finds to `reading`."""

    __slots__ = ("_grammar", "reading")

    def __init__(self, grammar: Grammar, text: str, at: int) -> None:
        super().__init__(text, at)
        self._grammar, self.reading = grammar, Reading(grammar, at)

    def block(self) -> None:
        """Read one call, or a wrapper with all the calls in it."""
        grammar = self._grammar
        closer = next((end for start, end in grammar.wrappers if start and self._accepts(start)), None)
        self._first_of(grammar.unwrapped if closer is None else grammar.calls, self._call)
        while closer is not None and not self._closes(closer):
            self.separator()
            self._first_of(grammar.calls, self._call)
        for _, end in grammar.wrappers:
            if not self.is_at_end():
                self._accepts(end)

    def is_at_end(self) -> bool:
        return space_after(self.text, self.at) == len(self.text)

    def separator(self) -> bool:
        return self.accept(",") or self.accept(";")

    def _closes(self, closer: Template) -> bool:
        """Move past a wrapper's closer. A wrapper that has none goes on while separators follow."""
        if closer:
            return self._accepts(closer)
        return not self.text.startswith((",", ";"), space_after(self.text, self.at))

    def _accepts(self, template: Template) -> bool:
        """Move past a wrapper's opener or closer, if all of it is there."""
        start = self.at
        try:
            for step in template:
                self._pass(step)
        except Mismatch:
            self.at = start
            return False
        return True

    def _first_of(self, templates: Sequence[Template], read: Callable[[Template], T]) -> T:
        """Read by the first template that fits. One that might yet fit gives way only to one that ends the text."""
        start = furthest = self.at
        unended: str | None = None
        for template in templates:
            try:
                found = read(template)
                if unended is None or self.is_at_end():
                    return found
            except Short:
                unended = unended or self.reading.unended
            except _Unclosed:
                raise
            except Mismatch:
                pass
            furthest, self.at = max(furthest, self.at), start
        self.at = furthest
        if unended is None:
            raise Mismatch
        self.reading.unended = unended
        raise Short

    def _call(self, template: Template) -> None:
        start, name = self.at, ""
        found: list[tuple[str, Any]] = []
        for step in template:
            if step == "$name":
                name = self.reading.unended = self.token(_NAME)
            elif step == "$object":
                found = self._objects()
            elif step == "$arguments":
                found = [(name, self._object())]
            elif step == "$keywords":
                found = [(name, keywords(self))]
            elif step == "$parameters":
                found = [(name, _as_object(self._parameters()))]
            else:
                self._pass(step)
        self.reading.calls += [Written(*call, self.text[start : self.at]) for call in found]
        self.reading.unended = ""

    def _pass(self, step: str | Words) -> None:
        if step == "$skip":
            self.token(_NAME)
        else:
            self.expect(*step)

    def _object(self) -> Any:
        if self.peek() != "{":
            raise Mismatch
        return self.json()

    def _objects(self) -> list[tuple[str, Json]]:
        """A JSON object that holds a name and arguments, or a list of them."""
        if named := _NAMED_OBJECT.match(self.text, self.at):
            self.reading.unended = named[1]
        ahead = Cursor(self.text, self.at)  # so that other JSON is not held to its end
        ahead.accept("[")
        if not any(ahead.accept("{", f'"{key}"') for key in (*_NAME_KEYS, *_ARGUMENT_KEYS, *_OTHER_KEYS)):
            raise Mismatch
        value = self.json() if self.peek() == "[" else [self._object()]
        return [_call_in(item) for item in value]

    def _parameters(self) -> list[tuple[str, Any]]:
        found = []
        while self._is_at_parameter():
            found.append(self._first_of(self._grammar.parameters, self._parameter))
        return found

    def _is_at_parameter(self) -> bool:
        for template in self._grammar.parameters:
            ahead = Cursor(self.text, self.at)
            if ahead.accept(*template[0]) and ahead.peek() != "/":
                return True
        return False

    def _parameter(self, template: Template) -> tuple[str, Any]:
        key, value = "", None
        for at, step in enumerate(template):
            if step == "$key":
                opened, key = key, self.token(_KEY).strip()
                if opened and key != opened:
                    raise Mismatch  # the closing tag names another
            elif step == "$json":
                value = self.json()
            elif step == "$nested" and self._is_at_parameter():
                inner = self._parameters()
                value = [item for _, item in inner] if {name for name, _ in inner} == {"item"} else _as_object(inner)
            elif step in ("$value", "$nested", "$string"):
                text = self._text(template[0], template[at + 1])
                value = text if step == "$string" else Bare(text)
            else:
                self._pass(step)
        return key, value

    def _text(self, opener: str | Words, closer: str | Words) -> str:
        text = self.until(_pattern(closer))
        if _pattern(opener).search(text):
            raise _Unclosed
        return _unpadded(text) if self._grammar.rule.trim else text


def _unpadded(value: str) -> str:
    """A value that starts on a line of its own also ends on one. Any other keeps its last line break."""
    line_break = next((one for one in ("\n", "\r\n") if value.startswith(one)), "")
    return value.removeprefix(line_break).removesuffix(line_break)


def _as_object(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise Mismatch
    return found


def _call_in(item: Any) -> tuple[str, Json]:
    """Any further key, such as `description`, shows that it is no call."""
    if isinstance(item, dict) and len(item.keys() - _OTHER_KEYS) == 2:
        name = next((item[key] for key in _NAME_KEYS if key in item), None)
        arguments = next((item[key] for key in _ARGUMENT_KEYS if key in item), None)
        try:
            arguments = LENIENT.decode(arguments) if isinstance(arguments, str) else arguments
        except ValueError:
            raise Mismatch from None
        if isinstance(name, str) and isinstance(arguments, dict):
            return name, arguments
    raise Mismatch
