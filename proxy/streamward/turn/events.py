"""What a turn is told. Times are seconds on any steady clock. Attempts are numbered from 0."""

from collections.abc import Mapping

from msgspec import Struct

from streamward.wire.failure import Failure


class Event(Struct, frozen=True):
    now: float


class Started(Event, frozen=True):
    """The client's request has been read, and the turn begins."""


class Answered(Event, frozen=True):
    """The status line and headers of a reply have come."""

    attempt: int
    status: int
    headers: Mapping[str, str]


class Received(Event, frozen=True):
    """Bytes of a reply's body have come."""

    attempt: int
    data: bytes


class Ended(Event, frozen=True):
    """No more bytes will come. `failure` is None if the provider ended the body."""

    attempt: int
    failure: Failure | None = None


class Woken(Event, frozen=True):
    """The time of the last `Wake` has come."""


class ClientBlocked(Event, frozen=True):
    """The client is not reading, so nothing is read from the provider either."""


class ClientDrained(Event, frozen=True):
    """The client has taken all that was written to it, and reading goes on."""


class ClientLeft(Event, frozen=True):
    """The client has closed its connection."""


class Aborted(Event, frozen=True):
    """The proxy must end the turn now, with this error."""

    failure: Failure
    #: What was thrown, if a bug is the cause.
    bug: Exception | None = None
