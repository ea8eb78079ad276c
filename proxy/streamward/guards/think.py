"""Moves reasoning that a model wrote in tags out of the answer."""

import re
from typing import Literal

from streamward.config.rules import Tag
from streamward.guards.guard import Context
from streamward.guards.markdown import Markdown
from streamward.guards.markers import Markers
from streamward.guards.tags import endings, is_spelled_as, is_the_applications, vocabulary
from streamward.guards.textfilter import Scanner, TextFilter
from streamward.wire.parts import Boundary, Channel, Finish, Fragment, Frame, Opaque, Part, Reason, Text

_LONGEST_LEADING_SPACE = 1000
_WITH_ATTRIBUTES = re.compile(r"<(\w+)\s[^<>]{0,200}(>|\Z)")
_GAP = re.compile(r"\s*\n|\s*")  # after a line break, indentation belongs to the answer
_SENTENCE_GOES_ON = re.compile(r" [a-z(]|[.,:;] ")
_UNTELLING = ("", " ", ".", ",", ":", ";")  # too little of the text after an opener to say that
_MID_SENTENCE = re.compile(r"[\w,] \Z")
_OPEN_QUOTE = re.compile(r"""(?:[\s(\[={]|[\s(=]r)["'`]\Z""")
_PUNCTUATION = re.compile(r"\s*[^\w\s]")
_LOOK_BEHIND = 3
_ANSWER, _LIFTED = Channel.ANSWER, Channel.LIFTED

_State = Literal[
    "before",  # no visible text yet, so an opener counts
    "inside",  # reasoning, unless the reply finishes normally with no closer
    "unproven",  # reasoning only if a closer comes
    "answer",
]


class ThinkScanner(Scanner):
    """Finds the reasoning blocks of one choice."""

    _tag: Tag
    _ends: Markers

    def __init__(self, context: Context, choice: int) -> None:
        self._context, self._choice = context, choice
        self._tags = vocabulary(context.target, context.plan, context.bare_closer)
        self._owned: dict[str, bool] = {}
        self._state: _State = "before"
        self._pending = self._opener = self._tail = ""
        #: All of the open block, which may yet turn out to be the answer. Bytes grow in place, and strings do not.
        self.block = bytearray()
        self._live = self._after_block = self._native = self._block_is_blank = False

    @property
    def waiting(self) -> bool:
        return bool(self._pending) or self._state == "unproven" or (self._state == "inside" and not self._live)

    @property
    def inside(self) -> bool:
        return self._state == "inside"

    @property
    def is_mid_block(self) -> bool:
        """Whether the text ends in a block or in half an opener. Half a bare word, such as "a", may be an answer."""
        return self.inside or (self._state == "before" and _PUNCTUATION.match(self._pending) is not None)

    def alike_until(self, text: str, start: int) -> int:
        if self._pending:
            return start
        if self._state in ("inside", "unproven"):
            return self._ends.find(text, False, start).start
        stays_prose = self.spent or (not self._after_block and self._tags.is_plain_start(text[start : start + 1]))
        return len(text) if stays_prose else start

    def notice(self, part: Part) -> list[Text]:
        if isinstance(part, Text) or (isinstance(part, Opaque) and part.is_signature):
            self._native = True
            return self.feed("", final=True) if self._state == "unproven" else []
        out = super().notice(part)
        reason = part.reason if isinstance(part, Finish) else None
        if isinstance(part, Boundary) and not self._context.request.streamed:
            reply = self._context.reply  # a body's ending is known, and its text must stay in its block
            reason = Reason.TOOL_CALLS if reply.calls.by_choice else reply.finishes.get(0)
        if not (self.inside and (reason or isinstance(part, Fragment))):
            return out
        if reason is Reason.STOP:
            self._state, self.changed = "answer", self.changed or self._live
            self._say(self._opener + self._take_block(), out)
        else:
            self._leave_block(out)
            self._state = "before" if isinstance(part, Fragment) else "inside"
        return out

    def end(self) -> list[Text]:
        out = super().end()
        if self.inside:
            self._leave_block(out)
        return out

    def feed(self, text: str, final: bool = False) -> list[Text]:
        out: list[Text] = []
        rest: str | None = self._pending + text
        self._pending = ""
        while rest is not None:  # each step returns the text that the next state must read
            if self._state == "before":
                rest = self._before(rest, final, out)
            elif self._state == "answer":
                rest = self._answer(rest, final, out)
            else:
                rest = self._within(rest, final, out)
        return out

    def _before(self, text: str, final: bool, out: list[Text]) -> str | None:
        visible = text.lstrip()
        if len(text) - len(visible) > _LONGEST_LEADING_SPACE:
            return self._start_answer(text, final)
        if not visible:
            if not final:
                self._pending = text
            elif not self._after_block:
                self._say(text, out)
            elif text:
                self.changed = True
            return None
        if visible[0].lower() not in self._tags.first_characters:
            return self._start_answer(text, final)
        start, end, marker = self._tags.leading.at_start(visible, final)
        written = visible[:end]
        if marker is None and (attributed := _WITH_ATTRIBUTES.match(visible)):
            tag = self._tags.by_opener.get(f"<{attributed[1].lower()}>")
            if tag and not tag.plain and (attributed[2] or not final):
                start, end, marker = 0, attributed.end(), tag.open if attributed[2] else None
        tag, after = self._tags.by_opener.get(marker.lower()) if marker else None, visible[end : end + 2]
        if (marker is None and start == 0) or (tag and after in _UNTELLING and not final):
            self._pending = text
            return None
        if marker and not tag and (marker[0] != "[" or written == marker):
            self.changed = self._after_block = True
        elif tag and self._opens(tag, written, after):
            proven = not (tag.needs_closer or _SENTENCE_GOES_ON.match(after))
            self._enter(tag, proven, opener=text[: len(text) - len(visible) + end])
        else:
            return self._start_answer(text, final)
        return visible[end:]

    def _opens(self, tag: Tag, written: str, after: str) -> bool:
        # A marker that is a bare word runs straight into the reasoning: "analysisWe need".
        is_word = tag.needs_closer and tag.open[-1].isalpha() and not after[:1].isalnum()
        if is_word or (tag.needs_closer and (self._native or self._after_block)):
            return False
        return is_spelled_as(tag, written) and not self._is_the_applications(tag)

    def _start_answer(self, text: str, final: bool) -> str | None:
        tag, request = self._tags.preopened, self._context.request
        if tag and not (self._native or self._after_block or request.excludes_reasoning):
            signs = None if request.asks_for_reasoning else self._tags.thoughts_begin
            found = signs and signs.at_start(text, final)
            if found and found.marker is None and found.start == 0:
                self._pending = text
                return None
            if (not found or found.marker) and not self._is_the_applications(tag):
                self._enter(tag, proven=self._context.target.closer_only == "live", opener="")
                return text
        self._state = "answer"
        gap = _GAP.match(text, 0, _LONGEST_LEADING_SPACE) if self._after_block else None
        if gap and gap.end():
            self.changed = True
            return text[gap.end() :]
        return text

    def _enter(self, tag: Tag, proven: bool, opener: str) -> None:
        self._tag, self._opener, self._tail, self._block_is_blank = tag, opener, "", True
        self._state = "inside" if proven else "unproven"
        self._ends = endings(tag.close, tuple(tag.until), "") if proven else endings(tag.close, (), tag.open)
        self._live = proven and self._context.request.streamed
        self.changed = self.changed or self._live

    def _within(self, text: str, final: bool, out: list[Text]) -> str | None:
        start, end, marker = self._ends.find(text, final)
        while marker and not self._ends_block(marker, self._tail + text[max(start - _LOOK_BEHIND, 0) : start]):
            start, end, marker = self._ends.find(text, final, end)
        thought = text[:start]
        self.block += thought.encode(errors="surrogatepass")
        self._tail = (self._tail + thought)[-_LOOK_BEHIND:]
        if self._live:
            self.changed = self.changed or bool(text)
            self._think(thought, out)
        if marker is None and (self.inside or not final):
            self._pending = text[start:]
            if not self._live:
                self._show_to_watcher(thought)
            return None
        if not self.inside and (marker != self._tag.close or self._closer_is_text()):
            self._state = "answer"
            return self._opener + self._take_block() + text[start:]
        self._leave_block(out)
        self._state, self._after_block, self.changed = "before", True, True
        return text[end:] if marker == self._tag.close else text[start:]

    def _ends_block(self, marker: str, before: str) -> bool:
        tag = self._tag
        if marker == tag.close:
            return not _OPEN_QUOTE.search(before[-_LOOK_BEHIND:])
        return marker in tag.until or (marker == tag.open and not self._opener)  # prose that names both tags

    def _closer_is_text(self) -> bool:
        """Whether the closer stands within a line of fenced code, or inside a sentence where no rule expects it."""
        may_be_code = self._context.bare_closer or not self._tail.endswith("\n")
        if may_be_code and Markdown(self.block.decode(errors="surrogatepass")).open_fence:
            return True
        is_doubtful = self._context.bare_closer or (self._opener and not self._tag.needs_closer)
        return bool(is_doubtful and _MID_SENTENCE.search(self._tail))

    def _take_block(self) -> str:
        block, self.block = self.block, bytearray()
        return block.decode(errors="surrogatepass")

    def _leave_block(self, out: list[Text]) -> None:
        """End the block as reasoning, and emit it if it was held."""
        if self._live:
            self.block.clear()
        else:
            self._think(self._take_block(), out)
            self._live = self.changed = True

    def _answer(self, text: str, final: bool, out: list[Text]) -> str | None:
        if not self._context.target.mid_answer:
            self.spent = True
            self._say(text, out)
            return None
        start, end, marker = self._tags.live_openers.find(text, final)
        tag = self._tags.by_opener[marker.lower()] if marker else None
        if tag is None:
            self._say(text[:start], out)
            self._pending = text[start:]
            return None
        if self._opens(tag, text[start:end], ""):
            self._say(text[:start], out)
            self._enter(tag, proven=True, opener=text[start:end])
        else:
            self._say(text[:end], out)
        return text[end:]

    def _is_the_applications(self, tag: Tag) -> bool:
        if tag.open not in self._owned:
            self._owned[tag.open] = is_the_applications(tag, self._context.request)
        return self._owned[tag.open]

    def _say(self, text: str, out: list[Text]) -> None:
        if text:
            out.append(Text(text, _ANSWER, self._choice))

    def _think(self, text: str, out: list[Text]) -> None:
        if self._block_is_blank:
            text = text.lstrip("\r\n")
            self._block_is_blank = not text
        if text and not self._native:
            out.append(Text(text, _LIFTED, self._choice))
        elif text:
            self._show_to_watcher(text)

    def _show_to_watcher(self, text: str) -> None:
        if self._context.watch_held_text and self._context.request.streamed:
            self._context.watch_held_text(self._choice, text)


class ThinkTags(TextFilter[ThinkScanner]):
    """Moves tagged reasoning out of the answer. For most models it is done at the answer's first character."""

    name = "think_tags"
    scanner_type = ThinkScanner
    #: Reasoning of the provider's own, which the scanner has noticed and need not see again.
    _native: Channel | None = None

    def take(self, frame: Frame, out: list[Frame]) -> None:
        text = frame.plain
        if self.runs or self.held:
            passes = False
        elif text and text.channel is not _ANSWER:
            passes, self._native = text.channel is self._native, text.channel
        elif self.scanners:
            passes = False
        else:
            passes = True
            for part in frame.parts:
                if type(part) is Text or type(part) is Opaque:
                    passes = self.spent = self._is_plain_answer(part)
                    break
        if passes:
            out.append(frame)
        else:
            super().take(frame, out)

    def _is_plain_answer(self, first: Text | Opaque) -> bool:
        context = self.context
        if type(first) is not Text or first.channel is not _ANSWER or context.request.choices > 1:
            return False
        return vocabulary(context.target, context.plan, context.bare_closer).is_plain_start(first.text[:1])

    @property
    def held_bytes(self) -> int:
        return super().held_bytes + sum(len(scanner.block) for scanner in self.scanners.values())

    @property
    def is_mid_block(self) -> bool:
        return any(scanner.is_mid_block for scanner in self.scanners.values())
