"""From frames to the client's bytes."""

from abc import ABC, abstractmethod
from operator import attrgetter

from streamward.wire import sse
from streamward.wire.failure import Failure
from streamward.wire.jsonio import Json, dumps, dumps_whole, object_in
from streamward.wire.parts import Frame
from streamward.wire.request import Request

_NOT_OF_THE_ERROR = ("error", "choices", "sequence_number")
is_edited = attrgetter("edited")


def encoded(event: Json, name: str = "") -> bytes:
    return sse.event(dumps_whole(event), name)


def mark_field(mark: Json | None) -> Json:
    return {"streamward": mark} if mark else {}


def with_mark(written: bytes, mark: Json | None) -> bytes:
    """The events, with the `streamward` object on the last that holds JSON."""
    if not mark:
        return written
    events = sse.EventSplitter().feed(written)
    for position in reversed(range(len(events))):
        if data := sse.data_of(events[position]):
            events[position] = sse.encode(data | mark_field(mark), sse.fields(events[position]).name)
            return b"".join(events)
    return written


def marked(body: bytes, mark: Json | None) -> bytes:
    """The body's own bytes, with the `streamward` object added if it is a JSON object."""
    if not mark or not (data := object_in(body)):
        return body
    if "streamward" in data:  # from another such proxy
        return dumps(data | mark_field(mark))
    inside, _, rest = body.rpartition(b"}")
    return b'%b,"streamward":%b}%b' % (inside, dumps(mark), rest)


def openai_error(failure: Failure) -> Json:
    """An `error` object with a string `message` and no `choices`: the only shape that every client raises on."""
    own = {key: value for key, value in (failure.error or {}).items() if key not in _NOT_OF_THE_ERROR}
    defaults = {"message": "", "type": "upstream_error", "param": None, "code": failure.kind.value}
    return {"error": defaults | own | {"message": failure.message}}


class Writer(ABC):
    """Writes one turn to the client, as one message however many attempts it took."""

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

    def shown_items(self) -> list[Json]:
        """The output items that a later request can name, as the client has them, if they were written anew."""
        return []

    @abstractmethod
    def write(self, frames: list[Frame]) -> bytes: ...

    @abstractmethod
    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        """The last frames of a whole reply."""

    def body(self, frames: list[Frame], given: bytes | None, mark: Json | None) -> bytes:
        """All the frames of a whole reply as one JSON value. `given` is the provider's, if it sent no stream."""
        if given is None:
            events = sse.EventSplitter().feed(self.end(frames, None))
            reply = self.fold([data for data in map(sse.data_of, events) if data])
        elif any(map(is_edited, frames)):
            reply = self.revised(object_in(given), frames)
        else:
            return marked(given, mark)
        return dumps_whole(reply | mark_field(mark))

    @abstractmethod
    def revised(self, reply: Json, frames: list[Frame]) -> Json:
        """The provider's JSON reply, made to say what its frames now say."""

    @abstractmethod
    def fold(self, events: list[Json]) -> Json:
        """What these events come to, as a reply that is not streamed."""

    @abstractmethod
    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        """An error in the one shape that every client raises on."""

    def own_opening(self) -> bytes:
        """Opens the reply under an id of the proxy's, if heartbeats need that and the provider has not."""
        return b""

    @abstractmethod
    def heartbeat(self, opening: list[Frame]) -> bytes:
        """An event that means nothing. `opening` is what has come but not been sent."""

    @abstractmethod
    def rejoin(self) -> None:
        """What follows comes from another attempt."""
