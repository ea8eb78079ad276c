"""Makes frames for the client's writer out of the frames of a reply in another API.

They have no bytes, only parts. Calls come whole, each stretch of reasoning ends in a seal, and the finish and the usage
come last, once.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from streamward.wire.dialect import DELTA_SIZE, pieces
from streamward.wire.parts import (
    Channel,
    Finish,
    Fragment,
    Frame,
    Opaque,
    Opening,
    Part,
    Reason,
    Text,
    Usage,
    tokens_for,
)
from streamward.wire.seal import Seal, Thought
from streamward.wire.translation.history import CallIds
from streamward.wire.translation.requests import Translation

_ANSWER, _SIGNED = Channel.ANSWER, Channel.SIGNED  # a look-up in an enum is slow


class _Call:
    """A call whose fragments are being gathered."""

    def __init__(self, first: Fragment) -> None:
        self.whole = Fragment(None, first.id)
        self.arguments: list[str] = []

    def add(self, fragment: Fragment) -> None:
        whole = self.whole
        whole.id, whole.extras = whole.id or fragment.id, fragment.extras or whole.extras
        whole.withdrawn |= fragment.withdrawn
        if fragment.name != whole.name:
            whole.name += fragment.name
        if fragment.restates:
            self.arguments.clear()
        self.arguments.append(fragment.arguments)


class ReplyTranslator:
    """Translates the reply of one attempt."""

    def __init__(self, translation: Translation, opening: Opening) -> None:
        self._translation, self._opening = translation, opening
        #: The client's writer was last given frames of this reply, so it needs no `Opening`.
        self.is_opened = False
        #: The reasoning since the last seal: what the provider has signed, and the text that has come after that.
        self._thoughts: list[Thought] = []
        self._thinking: list[str] = []
        self._is_signed = self._is_shown = False
        self._hides_reasoning = translation.original.excludes_reasoning
        #: A call that a guard wrote anew is numbered by its new place, and one that is still `exact` by its old.
        self._calls: dict[tuple[int, bool], _Call] = {}
        #: From the first call on, everything waits for the end, so that each call is whole and keeps its place.
        self._waiting: list[Part | Thought | _Call] = []
        self._finish = Finish(Reason.STOP)
        self._usage: Usage | None = None
        self._size = 0
        #: Names for the client's `streamward` object.
        self.left_out: set[str] = set()
        self.is_usage_estimated = False

    def opening(self) -> list[Frame]:
        self.is_opened = True
        return [Frame.made(self._opening)]

    def translate(self, frames: Iterable[Frame]) -> list[Frame]:
        """Returns what the client may have now."""
        out = [] if self.is_opened else self.opening()
        for frame in frames:
            if (text := frame.plain) and not self._waiting:
                self._say(text, out)
            else:
                self._take(frame.parts, out)
        return out

    def end(self, frames: Iterable[Frame]) -> list[Frame]:
        """Returns all the rest of a whole reply."""
        self.is_opened = False
        translation, out = self._translation, self.translate(frames)
        calls, signatures = self._whole_calls()
        for held in self._waiting:
            if isinstance(held, Text):
                self._say(held, out)
            elif isinstance(held, Thought):
                self._note_signed(held)
            elif held in calls:
                self._seal(out, signatures)
                out.append(Frame.made(calls[held]))
                signatures = {}
        if self._is_shown:
            self._seal(out)
        finish = Finish(self._reason(bool(calls)))
        if translation.stops and (found := _first_stop(translation.stops, out)):
            out, finish = _shortened(out, found[0]), Finish(Reason.STOP, stop=found[1])
        if translation.original.wants_summary:
            out = _as_summary(out)
        return [*out, Frame.made(finish, *self._counts())]

    def _take(self, parts: Iterable[Part | Thought], out: list[Frame]) -> None:
        for part in parts:
            if getattr(part, "choice", 0):
                continue
            if type(part) is Fragment:
                if (key := (part.call, part.exact)) not in self._calls:
                    self._calls[key] = _Call(part)
                    self._waiting.append(self._calls[key])
                self._calls[key].add(part)
            elif isinstance(part, Text | Thought) and self._waiting:
                self._waiting.append(part)
            elif type(part) is Text:
                self._say(part, out)
            elif type(part) is Thought:
                self._note_signed(part)
            elif type(part) is Opaque:
                self._take(part.holds, out)
                if not (part.holds or part.is_signature):
                    self.left_out.add("reply_extras")
            elif type(part) is Finish:
                self._finish = part
            elif type(part) is Usage:
                self._usage = part.after(self._usage)

    def _say(self, part: Text, out: list[Frame]) -> None:
        if not (text := part.text):
            return
        self._size += len(text)
        if part.channel is not _ANSWER:
            self._thinking.append(text)
            self._is_signed, self._is_shown = part.channel is _SIGNED, not self._hides_reasoning
            if self._hides_reasoning:
                return
            part = Text(text, _SIGNED)
        elif self._is_shown:
            self._seal(out)
        if len(text) > DELTA_SIZE:
            out += [Frame.made(Text(piece, part.channel)) for piece in pieces(text)]
        else:
            out.append(frame := Frame(b"", [part], part))
            frame.edited = True

    def _note_signed(self, thought: Thought) -> None:
        if thought.form == "redacted":
            self._end_thought()
        else:
            thought, self._thinking = replace(thought, text="".join(self._thinking)), []
        self._thoughts.append(thought)

    def _end_thought(self) -> None:
        if self._thinking:
            self._thoughts.append(Thought("".join(self._thinking), form="block" if self._is_signed else "plain"))
            self._thinking = []

    def _seal(self, out: list[Frame], call_signatures: dict[str, str] | None = None) -> None:
        """Ends the reasoning so far. What came with no text is sealed only before a call, where providers need it."""
        self._end_thought()
        if self._thoughts or call_signatures:
            seal = Seal(self._translation.author, self._thoughts, call_signatures or {})
            out.append(Frame.made(Opaque(is_signature=True, seal=seal.written())))
        self._thoughts, self._is_shown = [], False

    def _whole_calls(self) -> tuple[dict[object, Fragment], dict[str, str]]:
        """Returns each call as the client is to have it, and the signatures that the target put on them."""
        translation, ids = self._translation, CallIds(self._translation.call_ids)
        calls: dict[object, Fragment] = {}
        signatures = {}
        for call in (call for call in self._calls.values() if not call.whole.withdrawn):
            id, arguments = ids.fitting(call.whole.id, self._opening.id), "".join(call.arguments)
            if signature := translation.dialect.call_signature(call.whole.extras or {}):
                signatures[id] = signature
            self._size += len(arguments)
            whole = Fragment(len(calls), id, call.whole.name, arguments, call=len(calls))
            calls[call] = translation.toolbox.restored(whole)
        return calls, signatures

    def _reason(self, has_calls: bool) -> Reason:
        finish = self._finish
        if finish.reason in (Reason.LENGTH, Reason.FILTERED):
            return finish.reason
        if finish.word.lower() in self._translation.dialect.words_for_a_cut:
            return Reason.LENGTH
        return Reason.TOOL_CALLS if has_calls else Reason.STOP

    def _counts(self) -> list[Usage]:
        """Agents compact their context by these, so what the target does not count is estimated."""
        translation, usage = self._translation, self._usage or Usage(None, None)
        if not translation.original.expects_usage:
            return []
        if not usage.prompt or usage.output is None:
            self.is_usage_estimated = True
            output = tokens_for(self._size) if usage.output is None else usage.output
            usage = replace(usage, prompt=usage.prompt or translation.request.prompt_tokens, output=output)
        return [replace(usage, cached=min(usage.cached, usage.prompt or 0))]  # Azure's Grok can report more


def _answer_in(frame: Frame) -> str:
    return frame.plain.text if frame.plain and frame.plain.channel is _ANSWER else ""


def _first_stop(stops: Iterable[str], frames: list[Frame]) -> tuple[int, str] | None:
    """Returns the place of the first stop sequence in the frames' answer, and that sequence."""
    answer = "".join(map(_answer_in, frames))
    return min(((at, stop) for stop in stops if (at := answer.find(stop)) >= 0), default=None)


def _shortened(frames: list[Frame], left: int) -> list[Frame]:
    """Returns the frames up to the first `left` characters of their answer."""
    kept = []
    for frame in frames:
        if len(text := _answer_in(frame)) > left:
            kept += [Frame.made(Text(text[:left]))] if left else []
            break
        kept.append(frame)
        left -= len(text)
    return kept


def _as_summary(frames: list[Frame]) -> list[Frame]:
    """Returns the opening, and the answer as one seal."""
    seal = Seal(summary="".join(map(_answer_in, frames)).strip())
    return [frames[0], Frame.made(Opaque(binding=True, seal=seal.written()))]
