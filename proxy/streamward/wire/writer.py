"""Writes frames as the bytes that the client gets."""

from abc import ABC, abstractmethod
from operator import attrgetter

from streamward.wire.conversation import Content
from streamward.wire.failure import Failure
from streamward.wire.framing import Framing
from streamward.wire.jsonio import Json, dumps, dumps_whole, object_in
from streamward.wire.parts import Frame
from streamward.wire.request import Request

_NOT_OF_THE_ERROR = ("error", "choices", "sequence_number")
is_edited = attrgetter("edited")


def mark_field(mark: Json | None) -> Json:
    return {"streamward": mark} if mark else {}


def marked(body: bytes, mark: Json | None) -> bytes:
    """Returns the body's own bytes, with the `streamward` object added if it is a JSON object."""
    if not mark or not (data := object_in(body)):
        return body
    if "streamward" in data:  # from another such proxy
        return dumps(data | mark_field(mark))
    inside, _, rest = body.rpartition(b"}")
    return b'%b,"streamward":%b}%b' % (inside, dumps(mark), rest)


def openai_error(failure: Failure) -> Json:
    """Returns an `error` object with a string `message` and no `choices`, the only shape that all clients raise on."""
    own = {key: value for key, value in (failure.error or {}).items() if key not in _NOT_OF_THE_ERROR}
    defaults = {"message": "", "type": "upstream_error", "param": None, "code": failure.kind.value}
    return {"error": defaults | own | {"message": failure.message}}


class Writer(ABC):
    """Writes one turn to the client, as one message however many attempts it took."""

    framing: Framing
    #: Seconds for which the opening events may be kept back. After that the client needs them for its heartbeats.
    opening_patience = float("inf")
    #: Even events that no guard edited are now written anew.
    rewriting = False

    def __init__(self, request: Request) -> None:
        self.request = request

    @property
    def shown_id(self) -> str:
        """The provider's id for the reply, as the client has it, in the dialects where a later request can name it."""
        return ""

    def shown_items(self) -> list[Content]:
        """Returns the output items that a later request can name, as the client has them, if they were rewritten."""
        return []

    @abstractmethod
    def write(self, frames: list[Frame]) -> bytes: ...

    @abstractmethod
    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        """Writes the last frames of a whole reply."""

    def body(self, frames: list[Frame], given: bytes | None, mark: Json | None) -> bytes:
        """Writes a whole reply as one JSON value. `given` is the provider's body, if it sent no stream."""
        if given is None:
            events = self.framing.splitter().feed(self.end(frames, None))
            reply = self.fold([data for data in map(self.framing.data_of, events) if data])
        elif any(map(is_edited, frames)):
            reply = self.revised(object_in(given), frames)
        else:
            return marked(given, mark)
        return dumps_whole(reply | mark_field(mark))

    @abstractmethod
    def revised(self, reply: Json, frames: list[Frame]) -> Json:
        """Returns the provider's JSON reply, changed to say what its frames now say."""

    @abstractmethod
    def fold(self, events: list[Json]) -> Json:
        """Returns the unstreamed reply that these events add up to."""

    @abstractmethod
    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        """Writes an error that ends the stream, in the one shape that every client raises on."""

    def own_opening(self) -> bytes:
        """Opens the reply under an id of the proxy's, if heartbeats need that and the provider has not."""
        return b""

    @abstractmethod
    def heartbeat(self, opening: list[Frame], silence: float = 0) -> bytes:
        """Writes an event that means nothing. `opening` is what has come but not been sent.

        By the next heartbeat the client will have had nothing but heartbeats for `silence` seconds.
        """

    @abstractmethod
    def rejoin(self) -> None:
        """Notes that the frames which follow come from another attempt."""

    def with_mark(self, written: bytes, mark: Json | None) -> bytes:
        """Returns the events with the `streamward` object added to the last that holds JSON."""
        framing = self.framing
        events = framing.splitter().feed(written) if mark else []
        for position in reversed(range(len(events))):
            if data := framing.data_of(events[position]):
                events[position] = framing.encode(data | mark_field(mark), framing.fields(events[position]).name)
                return b"".join(events)
        return written
