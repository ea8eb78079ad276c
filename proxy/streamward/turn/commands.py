"""What a turn asks of its runner."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from streamward.config.plan import Target
from streamward.wire.dialect import Dialect


class Head(Struct, frozen=True):
    """The status line and headers for the client."""

    status: int
    upstream_headers: Mapping[str, str]
    #: These replace any of the upstream's.
    own_headers: Mapping[str, str] = {}
    #: The body is a stream of events.
    is_stream: bool = False


class Open(Struct, frozen=True):
    """Send an upstream request."""

    attempt: int
    target: Target
    #: The request's own `body` object, if nothing differs.
    body: bytes
    #: Replaces the end of the base URL's path.
    base_path: str | None = None
    #: Headers to replace, or to drop where the value is None.
    header_changes: Mapping[str, str | None] = {}
    #: The path and query to ask for, and the dialect that the request is in. None where it is the client's.
    path: str | None = None
    dialect: Dialect | None = None


class Close(Struct, frozen=True):
    """Give up an upstream request. No more events of it are wanted."""

    attempt: int
    #: The provider has said all that it will, so the connection may be kept for another request.
    spent: bool = False


class Successor(NamedTuple):
    """What stands for an id that a client was shown."""

    #: The server, since two may use the same id, and a digest of the credentials of the caller who was shown it.
    owner: str
    shown: str
    #: The id of the reply that holds the whole answer. For an item: `DROP`, `INLINE` or `UNLINK`.
    holder: str


class Supersede(Struct, frozen=True):
    """The client has the ids of a stored reply that another attempt finished. Save these, and delete that reply."""

    resumed_replies: Sequence[Successor]
    #: Where the unfinished reply is, and its path below the request's own. None if the API cannot delete it.
    target: Target
    subpath: str | None


class Commit(Struct, frozen=True):
    """Begin the client's reply."""

    head: Head


class Send(Struct, frozen=True):
    """Write these bytes to the client."""

    data: bytes


class Wake(Struct, frozen=True):
    """Send `Woken` at this time, and not at any that was asked for before."""

    at: float


class EndReply(Struct, frozen=True):
    """End the client's reply with `data`. Every attempt has been closed."""

    data: bytes
    #: Break the connection, since the status is out and nothing in the body could tell the client of the failure.
    broken: bool = False


Command = Open | Close | Supersede | Commit | Send | Wake | EndReply
