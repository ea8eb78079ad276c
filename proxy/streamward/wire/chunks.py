"""Writing for the dialects in which every event has the shape of a whole reply: Ollama's and Gemini's.

Their calls come whole, in one fragment each, and their last event holds both the finish and the usage.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from streamward.wire.jsonio import Json
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Part, Text, Usage
from streamward.wire.writer import Writer, mark_field


class ChunkWriter(Writer):
    """Keeps the client's stream well formed. A dialect says how one event is written."""

    #: The fields that name a reply, which must not change in the middle of it.
    identity_keys: ClassVar[tuple[str, ...]] = ()
    #: The fields of the provider's first event that events of the proxy's own repeat.
    label_keys: ClassVar[tuple[str, ...]] = ()
    _first_event = b""
    _is_begun = False
    #: The values of `identity_keys` that the client has, once another attempt has taken over.
    _identity: Mapping[str, Any] = {}

    @abstractmethod
    def blank_event(self) -> Json:
        """Returns an event that says nothing, and that every client takes."""

    @abstractmethod
    def revise(self, event: Json, parts: list[Part]) -> Json:
        """Returns the event changed to say what the parts say, with every field that they know nothing of."""

    def shows(self, part: Part) -> bool:
        """Whether a part that the proxy made or translated needs an event."""
        is_hidden = isinstance(part, Text) and part.channel is not Channel.ANSWER and self.request.excludes_reasoning
        return isinstance(part, Text | Fragment | Finish) and not is_hidden

    def write(self, frames: list[Frame]) -> bytes:
        return self._sent(self._events(frames))

    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        marker = frames[-1].raw if frames and frames[-1].parts == [Done()] else b""
        events = self._events(_with_one_ending(frames))
        if events:
            events[-1] = self.with_mark(events[-1], mark)
        return self._sent(events) + self.framing.closing(marker)

    def revised(self, reply: Json, frames: list[Frame]) -> Json:
        return self.revise(reply, [part for frame in frames for part in frame.parts])

    def heartbeat(self, opening: list[Frame], silence: float = 0) -> bytes:
        return self._sent([self.framing.encode(self._own_event())])

    def rejoin(self) -> None:
        self._identity = self._from_first_event(self.identity_keys)
        self.rewriting = bool(self._identity)

    def failed(self, error: Json, mark: Json | None) -> bytes:
        """Writes an error as the last event of the stream."""
        return self._sent([self.framing.encode(error | mark_field(mark))]) + self.framing.closing(b"")

    def _events(self, frames: list[Frame]) -> list[bytes]:
        events = []
        for frame in frames:
            raw = frame.raw
            if raw and not (frame.edited or self.rewriting):
                if frame.plain or self.framing.has_data(raw):  # a comment or an end marker would break the SDKs
                    events.append(raw)
            else:
                events += filter(None, map(self._written_anew, frame.split()))
            if raw and not self._first_event:
                self._first_event = frame.first_event if self.framing.has_data(raw) else b""
        return events

    def _written_anew(self, frame: Frame) -> bytes:
        event, parts = self.framing.data_of(frame.raw), frame.parts
        if not event:
            event = self._own_event() if any(map(self.shows, parts)) else {}
        if not event or (frame.edited and not parts):
            return b""
        return self.framing.encode({**self.revise(event, parts), **self._identity})

    def _own_event(self) -> Json:
        return self.blank_event() | self._from_first_event(self.identity_keys + self.label_keys)

    def _from_first_event(self, keys: tuple[str, ...]) -> Json:
        first = self.framing.data_of(self._first_event) if keys else {}
        return {key: first[key] for key in keys if key in first}

    def _sent(self, events: list[bytes]) -> bytes:
        placed = []
        for event in events:
            placed.append(self.framing.placed(event, not self._is_begun))
            self._is_begun = True
        return b"".join(placed)


def _with_one_ending(frames: list[Frame]) -> list[Frame]:
    """Puts the finish and the usage into one frame where the proxy has parted them. Programs read only the last."""
    finish, usage = (
        next((f for f in reversed(frames) if kind in map(type, f.parts)), None) for kind in (Finish, Usage)
    )
    if finish is None or usage is None or finish is usage or (finish.raw and usage.raw):
        return frames
    kept, made = (usage, finish) if usage.raw else (finish, usage)
    if kept.has_output and any(frame.has_output for frame in frames[frames.index(kept) + 1 :]):
        # It cannot go last, since later text would overtake its own.
        ending = Frame.made(*(part for part in (*finish.parts, *usage.parts) if isinstance(part, Finish | Usage)))
        return [*(frame.without(Finish, Usage) if frame in (finish, usage) else frame for frame in frames), ending]
    kept.edit([*kept.parts, *(part for part in made.parts if isinstance(part, Finish | Usage))])
    return [*(frame.without(Finish, Usage) if frame is made else frame for frame in frames if frame is not kept), kept]
