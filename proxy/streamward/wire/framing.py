"""How a stream is cut into events. An event stays bytes, so that it can be forwarded exactly as it came."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

from streamward.wire.jsonio import Json, dumps_whole, object_in


class Splitter(Protocol):
    """Cuts the bytes of one stream into events, each with whatever separates it from its neighbours."""

    #: The size of the unfinished event.
    pending: int

    def feed(self, chunk: bytes) -> list[bytes]: ...

    def flush(self) -> bytes:
        """Returns what is left when the stream ends, closed as an event. It is empty if that is only white space."""


class Fields(NamedTuple):
    """An event, taken apart."""

    name: str
    data: bytes
    #: What a conforming parser would drop or choke on. Providers put errors there.
    stray: bytes
    #: The part of the event that is safe to forward.
    safe: bytes


class Framing(ABC):
    """One way to put a series of JSON objects into the body of a reply."""

    content_type: ClassVar[str]
    #: The payload of the event that says that no more will follow.
    end_payload: ClassVar[bytes] = b"[DONE]"

    @abstractmethod
    def splitter(self) -> Splitter: ...

    @abstractmethod
    def is_stream(self, start: bytes, is_expected: bool) -> bool:
        """Whether a body that starts so, after any white space, is a stream and not one JSON value."""

    @abstractmethod
    def holds_events(self, body: bytes) -> bool:
        """Whether a body that looked like one JSON value, and is not, can be read as a stream."""

    @abstractmethod
    def plain_payload(self, event: bytes) -> bytes:
        """Returns the JSON object in an event of the usual form, quickly. For any other event it is empty."""

    @abstractmethod
    def fields(self, event: bytes) -> Fields:
        """Takes apart an event of any form."""

    @abstractmethod
    def event(self, payload: bytes, name: str = "") -> bytes:
        """Makes an event of one line of JSON."""

    def has_data(self, events: bytes) -> bool:
        """Whether a client's parser gets anything from these bytes, as it does not from comments or white space."""
        return b"{" in events

    def placed(self, event: bytes, is_first: bool) -> bytes:
        """Returns the event as it must be written at the start of a stream, or later in one."""
        return event

    def closing(self, given: bytes) -> bytes:
        """Returns what the framing itself needs at the end of a stream. `given` is the provider's last event."""
        return b""

    def encode(self, data: Json, name: str = "") -> bytes:
        return self.event(dumps_whole(data), name)

    def data_of(self, event: bytes) -> Json:
        """Returns the JSON object in an event that has been read before. It is empty for an event with none."""
        payload = self.plain_payload(event) or self.fields(event).data
        return object_in(payload) if payload[:1] == b"{" else {}
