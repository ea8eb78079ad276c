"""Turns the body of one upstream reply into frames, going by its bytes, since its content type may be wrong."""

from collections.abc import Mapping
from itertools import takewhile

from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin, failure_in, from_http, told
from streamward.wire.jsonio import as_dicts, is_json, loads
from streamward.wire.parts import Done, Frame, Opaque
from streamward.wire.request import Request

MEGABYTE = 1 << 20
_LONGEST_ERROR = MEGABYTE
# The sign of an event may begin this far before the end of a chunk.
_OVERLAP = 8
_BLANK = b" \t\r\n\xef\xbb\xbf"


class Decoder:
    """Decodes the reply to one attempt as it arrives, whether it is a stream, one JSON value or an HTTP error."""

    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        event_mb: float,
        held_mb: float,
        status: int,
        headers: Mapping[str, str],
    ) -> None:
        self._dialect, self._request, self._event_mb, self._held_mb = dialect, request, event_mb, held_mb
        self.status, self.headers = status, headers
        framing = self._framing = dialect.framing_of(request)
        self.reader, self._splitter = dialect.reader(framing), framing.splitter()
        self._longest_event = event_mb * MEGABYTE
        self._is_stream: bool | None = False if status >= 300 else None
        self._pieces: list[bytes] = []
        self._size = 0
        self._ends_in_brace = False
        #: The size at which the body was last tried as JSON, and whether it was.
        self._parsed = 0, False
        #: Set when the reply turns out to be one JSON value.
        self.body: bytes | None = None

    @property
    def is_body(self) -> bool:
        """Whether the reply is one JSON value, or an error of any kind, and not a stream."""
        return self._is_stream is False

    @property
    def has_whole_body(self) -> bool:
        """Whether a whole reply in one JSON value has arrived, though the provider has not ended the body."""
        if not (self.is_body and self._ends_in_brace):
            return False
        if self._parsed[0] != self._size:
            body = b"".join(self._pieces)
            self._parsed = self._size, is_json(body) and not self.reader.may_go_on(body)
        return self._parsed[1]

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._is_stream is None and (start := chunk.lstrip(_BLANK)):
            self._is_stream = self._framing.is_stream(start, self._request.streamed)
            if self._is_stream and self._pieces:
                chunk, self._pieces = b"".join([*self._pieces, chunk]), []
        elif self._pieces and self.status < 300 and self._framing.holds_events(self._pieces[-1][-_OVERLAP:] + chunk):
            self._is_stream, chunk, self._pieces = True, b"".join([*self._pieces, chunk]), []
        if self._is_stream:
            fits = self._splitter.pending + len(chunk) <= self._longest_event
            events = self._splitter.feed(chunk)
            return self.reader.read(events) if fits else self._read_within_limit(events)
        self._pieces.append(chunk)
        self._size += len(chunk)
        if last := chunk.rstrip()[-1:]:
            self._ends_in_brace = last == b"}"
        if self.status >= 300 and self._size > _LONGEST_ERROR:
            return self.end()
        if self._size > self._held_mb * MEGABYTE:
            return [too_large("The reply", "held_mb", self._held_mb)]
        return []

    def end(self) -> list[Frame]:
        """Returns the frames in whatever is left once the body has ended."""
        body, self._pieces = b"".join(self._pieces), []
        if self.status >= 300:
            return [Frame(b"", [from_http(self.status, self.headers, body)])]
        if self._is_stream is False:
            try:
                frames = self._from_body(body)
            except ValueError:
                return self._as_events(body)
            self.body = body
            return frames
        rest = self._splitter.flush()
        return self.reader.read_last(rest) if rest else []

    def _read_within_limit(self, events: list[bytes]) -> list[Frame]:
        fitting = list(takewhile(lambda event: len(event) <= self._longest_event, events))
        frames = self.reader.read(fitting)
        if len(fitting) < len(events) or self._splitter.pending > self._longest_event:
            frames.append(too_large("One event", "event_mb", self._event_mb))
        return frames

    def _as_events(self, body: bytes) -> list[Frame]:
        """Reads a body that is no JSON value as a stream, since one can open with bare JSON."""
        self._is_stream = True
        if self._framing.holds_events(body):
            return self.feed(body) + self.end()
        return [Frame(b"", [Failure("The provider's reply is not valid JSON.", ErrorClass.CORRUPT_STREAM)])]

    def _from_body(self, body: bytes) -> list[Frame]:
        if not self._request.streamed and (frames := self.reader.whole(body)) is not None:
            return frames
        reply = loads(body)
        if isinstance(reply, dict):
            # The client asked for a stream, so the reply must become one.
            if self._request.streamed and (events := self._dialect.explode(reply, self._request)) is not None:
                return self.reader.read(events)
            if failure := failure_in(reply):
                return [Frame(b"", [failure])]
        elif any(item.get("error") for item in as_dicts(reply)):
            return [Frame(b"", [told(reply)])]
        if self._request.streamed or self._request.is_translated:
            return [Frame(b"", [Failure("The provider sent JSON that is no completion.", ErrorClass.CORRUPT_STREAM)])]
        return [Frame(b"", [Opaque(), Done()])]


def too_large(what: str, setting: str, megabytes: float) -> Frame:
    message = f"{what} from the provider is over {megabytes:g} MB, the limit set by limits.{setting}."
    return Frame(b"", [Failure(message, ErrorClass.TOO_LARGE, origin=Origin.PROXY, rule=setting)])
