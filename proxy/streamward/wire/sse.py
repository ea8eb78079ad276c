"""Server-sent events: the framing of most dialects."""

import re
from functools import lru_cache

from streamward.wire.framing import Fields, Framing
from streamward.wire.jsonio import Json, dumps

_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_NAME = re.compile(rb"event: (?!error\n)[\w.]{1,64}\n")
DONE = b"data: [DONE]\n\n"
_BOM = b"\xef\xbb\xbf"


class EventSplitter:
    """Cuts a byte stream into events, each with its closing blank line.

    An unfinished event is kept in pieces and joined once, so a huge one costs time in proportion to its size.
    """

    __slots__ = ("_pieces", "_tail", "pending")

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._tail = b""
        self.pending = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        if self.pending:
            window = self._tail + chunk
            if b"\n\n" not in window and (b"\r" not in window or not _BLANK_LINE.search(window)):
                self._keep(chunk)
                return []
            chunk = self._take() + chunk
        if 13 in chunk:
            events, rest = _split_any_newlines(chunk)
        else:
            events = chunk.split(b"\n\n")
            rest = events.pop()
            events = [chunk] if len(events) == 1 and not rest else [event + b"\n\n" for event in events]
        if rest:
            self._keep(rest)
        return events

    def flush(self) -> bytes:
        rest = self._take()
        if (last := rest.splitlines()[-1:]) and _is_half_a_field_name(last[0]):  # it would read as an error's words
            rest = rest.removesuffix(last[0])
        rest = rest.rstrip(b"\r\n")
        return rest + b"\n\n" if rest.strip() else b""

    def _keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._tail = (self._tail + piece[-3:])[-3:]
        self.pending += len(piece)

    def _take(self) -> bytes:
        kept = b"".join(self._pieces)
        self._pieces, self._tail, self.pending = [], b"", 0
        return kept


def _is_half_a_field_name(line: bytes) -> bool:
    return any(name.startswith(line.removeprefix(_BOM)) for name in (b"data", b"event", b"id", b"retry", _BOM))


def _split_any_newlines(data: bytes) -> tuple[list[bytes], bytes]:
    *events, rest = data.split(b"\r\n\r\n")
    if not any(10 in event or 13 in event for event in (*events, rest)):  # one line each, as Gemini sends them
        return [event + b"\r\n\r\n" for event in events], rest
    events, start = [], 0
    for blank in _BLANK_LINE.finditer(data):
        if blank.end() == len(data) and blank.group() == b"\r\n\r":
            break  # its line feed is still to come
        events.append(data[start : blank.end()])
        start = blank.end()
    return events, data[start:]


class ServerSentEvents(Framing):
    content_type = "text/event-stream; charset=utf-8"

    def splitter(self) -> EventSplitter:
        return EventSplitter()

    def is_stream(self, start: bytes, is_expected: bool) -> bool:
        return start[:1] not in b"{["

    def holds_events(self, body: bytes) -> bool:
        return b"\ndata:" in body

    def plain_payload(self, event: bytes) -> bytes:
        head, _, payload = event.rstrip().partition(b"data: ")
        # The numbers are `{` and the two line ends, which are found far faster so than as bytes.
        is_one_object = payload and payload[0] == 123 and 10 not in payload and 13 not in payload
        return payload if is_one_object and (not head or (len(head) <= 80 and _is_name(head))) else b""

    def fields(self, event: bytes) -> Fields:
        """Takes an event apart. `id:`, `retry:` and events without data are unsafe: they crash the OpenAI SDKs."""
        name, data, stray, comments, safe = "", [], [], [], []
        for line in event.removeprefix(_BOM).splitlines(keepends=True):
            field, _, value = line.rstrip(b"\r\n").partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.strip().decode(errors="replace")
            elif not field:
                comments.append(line)
            elif field == b"error":
                name = "error"
                stray.append(value)
                continue
            else:
                if field not in (b"id", b"retry"):
                    stray.append(line)
                continue
            safe.append(line)
        payload = b"\n".join(data).strip()
        return Fields(name, payload, b"".join(stray).strip(), b"".join(safe if payload else comments))

    def event(self, payload: bytes, name: str = "") -> bytes:
        head = b"event: %b\ndata: " % name.encode(errors="replace") if name else b"data: "
        return head + payload + b"\n\n"

    def has_data(self, events: bytes) -> bool:
        return events.find(b"data:") >= 0  # `in` takes twice as long, since it first tries its operand as a number


@lru_cache(256)
def _is_name(line: bytes) -> bool:
    """Whether these bytes are just the line that names an event, and the name is not `error`."""
    return _NAME.fullmatch(line) is not None


SSE = ServerSentEvents()
fields, event, data_of = SSE.fields, SSE.event, SSE.data_of


def encode(data: Json, name: str = "") -> bytes:
    """Makes an event, in which half a surrogate pair stays as it is."""
    return event(dumps(data), name)
