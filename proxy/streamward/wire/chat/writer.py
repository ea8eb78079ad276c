"""Frames, written as Chat Completions chunks."""

from collections import defaultdict

from streamward.wire import sse
from streamward.wire.chat import bodies
from streamward.wire.chat.choices import fill
from streamward.wire.chat.stencil import Stencil
from streamward.wire.chat.usage import counts_of, usage_in
from streamward.wire.failure import Failure
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_int
from streamward.wire.offsets import Offsets
from streamward.wire.parts import OUTPUT, Channel, Done, Finish, Frame, Opaque, Opening, Part, Text, Usage
from streamward.wire.request import Request, text_of
from streamward.wire.seal import OWN_MARK
from streamward.wire.writer import Writer, mark_field, openai_error

_ANSWER = Channel.ANSWER  # a look-up in an enum is slow
_GIVEN_AS_ANSWER = (Channel.ANSWER, Channel.LIFTED)
_OF_A_CHOICE = (*OUTPUT, Finish)
# The AI SDK names a completion after its first chunk, unless that is blank. A made-up id would have to replace the real
# one, which users look up later.
_NAMELESS = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
# The OpenAI SDK for Python would keep even a blank name, but skips a chunk that has no `object`, as Azure sends one.
_SKIPPED_IN_PYTHON = _NAMELESS | {"object": ""}


class ChatWriter(Writer):
    framing = sse.SSE
    #: The fields that name this completion, as the client first saw them.
    _identity: Json | None = None
    _role_sent = False
    _stencil: Stencil | None = None
    _seals = 0

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        #: Events that the identity can be read from, should it be needed.
        self._first_sent: list[Frame] = []
        #: SDKs take these from the first or the last chunk, which may be one that the proxy made.
        self._labels: Json = {}
        #: The fields around each chunk, while a translated attempt writes.
        self._translated_envelope: Json = {}
        self._offsets: dict[int, Offsets] = defaultdict(Offsets)

    def write(self, frames: list[Frame]) -> bytes:
        if not self._first_sent:
            self._first_sent = frames
        written = []
        for frame in frames:
            is_changed = frame.edited or self.rewriting
            for part in () if frame.edited else frame.parts:
                if type(part) is Text and part.channel is _ANSWER:
                    self._offsets[part.choice].sent += len(part.text)
                elif type(part) is Opaque and self._offsets[part.choice].cuts:
                    is_changed = True
            written.append(self._rewritten(frame) if is_changed else frame.raw)
        return b"".join(written)

    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        done = sse.DONE
        if frames and Done in map(type, frames[-1].parts):
            frames, done = frames[:-1], frames[-1].raw or sse.DONE
        return self.with_mark(self.write(frames), mark) + done

    def revised(self, reply: Json, frames: list[Frame]) -> Json:
        chunk = reply | {"choices": bodies.as_deltas(reply)}
        self._revise(chunk, [part for frame in frames for part in frame.parts])
        self._move_citations(chunk["choices"])
        return bodies.fold([chunk])

    def fold(self, events: list[Json]) -> Json:
        return bodies.fold(events)

    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        return sse.encode(openai_error(failure) | mark_field(mark))

    def heartbeat(self, opening: list[Frame], silence: float = 0) -> bytes:
        self._learn_identity(self._first_sent or opening)
        is_python = self.request.headers.get("x-stainless-lang") == "python"
        envelope = self._envelope() if self._identity else _SKIPPED_IN_PYTHON if is_python else _NAMELESS
        return sse.encode(envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": None}]})

    def rejoin(self) -> None:
        self._learn_identity(self._first_sent)
        self._role_sent = bool(self._first_sent)
        self.rewriting = self._role_sent or self._identity is not None
        self._stencil, self._translated_envelope = None, {}
        for choice, offsets in self._offsets.items():
            self._offsets[choice] = Offsets(offsets.sent)

    def _learn_identity(self, frames: list[Frame]) -> None:
        if self._identity is None:
            chunks = (sse.data_of(frame.first_event) for frame in frames)
            if chunk := next((chunk for chunk in chunks if chunk.get("id")), None):
                self._identity = {key: chunk[key] for key in ("id", "created", "model") if key in chunk}
                self._labels = {key: chunk[key] for key in ("system_fingerprint", "service_tier") if key in chunk}

    def _envelope(self) -> Json:
        blank = _NAMELESS | {"model": self.request.model}
        return blank | (self._identity or {}) | self._labels

    def _rewritten(self, frame: Frame) -> bytes:
        if not frame.raw and self._translated_envelope:
            return self._translated(frame)
        if frame.parts and type(opening := frame.parts[0]) is Opening:
            return self._opened(opening)
        stencil = self._stencil = self._stencil or Stencil()
        if written := stencil.apply(frame):
            if frame.edited and (text := frame.plain) and text.channel in _GIVEN_AS_ANSWER:
                self._offsets[0].note(text.text, text.text if text.channel is _ANSWER else "")
            return written
        if frame.members:
            return b"".join(map(self._rewritten, frame.split()))
        written = self._written_anew(frame)
        stencil.cut(frame, written)
        return written

    def _opened(self, opening: Opening) -> bytes:
        """Begins the part of the reply that a translated attempt writes."""
        own = {"id": f"chatcmpl-{OWN_MARK}-{opening.id}", "created": opening.created, "model": opening.model}
        self._identity = self._identity or own
        self._translated_envelope = self._envelope()
        is_first, self._role_sent = not self._role_sent, True
        return self._chunk({"role": "assistant"}) if is_first else b""

    def _translated(self, frame: Frame) -> bytes:
        if text := frame.plain:
            if text.channel is not _ANSWER:
                return self._chunk({"reasoning_content": text.text})
            self._offsets[0].sent += len(text.text)
            return self._chunk({"content": text.text})
        written, choice = b"", {"index": 0}
        for part in frame.parts:
            if type(part) is Opaque:  # where OpenRouter's clients keep a signature, and send it back
                self._seals += 1
                detail = {"type": "reasoning.encrypted", "data": part.seal, "index": self._seals - 1}
                written += self._chunk({"reasoning_details": [detail]})
            elif type(part) is Usage:
                written += self.framing.encode(self._translated_envelope | {"choices": [], "usage": counts_of(part)})
            else:
                fill(choice, [part])
                written += self.framing.encode(self._translated_envelope | {"choices": [choice]})
        return written

    def _chunk(self, delta: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return self.framing.encode(self._translated_envelope | {"choices": [choice]})

    def _written_anew(self, frame: Frame) -> bytes:
        if not (chunk := sse.data_of(frame.raw)):
            if not frame.parts:
                return frame.raw
            self._learn_identity(self._first_sent)
            chunk = self._envelope()
        if frame.edited:
            self._revise(chunk, frame.parts)
        choices = as_dicts(chunk.get("choices"))
        self._move_citations(choices)
        if self.rewriting:
            chunk |= self._identity or {}
            for choice in choices if self._role_sent else ():  # SDKs would join the roles into "assistantassistant"
                as_dict(choice.get("delta")).pop("role", None)
        if choices and not frame.parts and not any(as_dict(choice.get("delta")).get("role") for choice in choices):
            return b""
        return self.framing.encode(chunk)

    def _revise(self, chunk: Json, parts: list[Part]) -> None:
        """Make the chunk say what the parts say."""
        chunk.pop("error", None)
        choices = {as_int(choice.get("index")) or 0: choice for choice in as_dicts(chunk.get("choices"))}
        owned: dict[int, list[Part]] = {index: [] for index in choices}
        for part in parts:
            if isinstance(part, _OF_A_CHOICE):
                owned.setdefault(part.choice, []).append(part)
            elif isinstance(part, Usage):
                _count(chunk, part)
        for index, own in owned.items():
            choice = choices.setdefault(index, {"index": index})
            given = text_of(as_dict(choice.get("delta")).get("content"))
            self._offsets[index].note(given, fill(choice, own))
        chunk["choices"] = list(choices.values())

    def _move_citations(self, choices: list[Json]) -> None:
        for choice in choices:
            if notes := as_dict(choice.get("delta")).get("annotations"):
                choice["delta"]["annotations"] = self._offsets[as_int(choice.get("index")) or 0].moved(notes)


def _count(chunk: Json, usage: Usage) -> None:
    if usage.prompt is None or usage.output is None:
        return
    given = as_dict(chunk.get("usage"))
    if usage_in(given) == usage:
        return
    # The provider's own breakdowns are of other counts, so they would not add up to these.
    others = {key: value for key, value in given.items() if "tokens" not in key}
    is_itemised = usage.cached or usage.cache_write or usage.reasoning or any("details" in key for key in given)
    counts = {key: value for key, value in counts_of(usage).items() if is_itemised or "details" not in key}
    chunk["usage"] = others | counts
