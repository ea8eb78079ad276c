"""The format of a capture: one turn with all that is needed to play it again. docs/observability.md describes it.

Every later release must open version 1. So a field may be added, with a default, and none may change its meaning.
"""

from typing import Any

from msgspec import Struct

from streamward.wire.failure import ErrorClass, Origin

VERSION = 1


class Record(Struct, kw_only=True, omit_defaults=True):
    """The base of every part of a capture. Fields that hold their default are left out of the file."""


class Payload(Record, kw_only=True):
    """Bytes: as text where they are UTF-8, so that the file can be read and edited, and otherwise in base64."""

    text: str | None = None
    base64: bytes | None = None

    def read(self) -> bytes:
        return self.base64 or (self.text or "").encode()

    def write(self, data: bytes) -> None:
        try:
            self.text = data.decode()
        except UnicodeDecodeError:
            self.base64 = data


class Break(Record, kw_only=True):
    """Why the bytes stopped, if the provider did not end them."""

    message: str
    kind: ErrorClass
    origin: Origin
    status: int | None = None


class Moment(Payload, kw_only=True):
    """One thing that happened to a reply: its head came, some of its bytes came, or it ended."""

    #: Seconds since the attempt was opened.
    at: float
    status: int | None = None
    headers: dict[str, str] = {}
    end: bool = False
    broke: Break | None = None


class Attempt(Record, kw_only=True):
    upstream: str
    model: str
    purpose: str
    #: Seconds since the turn began.
    start: float
    #: What was sent, unless that was the client's own body.
    request: Payload | None = None
    #: If no moment is an `end`, the proxy closed the attempt.
    reply: list[Moment]


class Destination(Record, kw_only=True):
    """One target of the route, and what the process remembered of it."""

    upstream: str
    #: Without its query.
    url: str
    model: str
    #: The keys of the upstream's config that bear on a turn.
    settings: dict[str, Any] = {}
    fields: list[dict[str, Any]] = []
    has_own_key: bool = False
    takes_client_key: bool = False
    skipped: bool = False
    honours_prefill: bool | None = None
    #: Silences that had turned out to be work, by clock.
    patience: dict[str, float] = {}


class Capture(Record, kw_only=True):
    streamward_capture: int
    streamward_version: str
    #: Its account, as at /streamward/incidents/ID.
    incident: dict[str, Any]
    #: When the turn began, in Unix time.
    time: float
    dialect: str
    #: The route's settings, as in a config file.
    policy: dict[str, Any]
    targets: list[Destination]
    #: The client had just seen this same request fail.
    is_repeat: bool = False
    is_signed: bool = False
    #: With its query. Some dialects name the model there, and say whether the reply is streamed.
    path: str = ""
    headers: dict[str, str] = {}
    request: Payload
    attempts: list[Attempt]
    #: Seconds since the turn began.
    client_left: float | None = None
    #: The replies passed the size limit, and their ends are missing.
    truncated: bool = False
