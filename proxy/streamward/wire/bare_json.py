"""Framings with nothing round each JSON object but a separator: a line for each, or one array of them all."""

import re

from streamward.wire.framing import Fields, Framing

_BLANK = b" \t\r\n\xef\xbb\xbf"
_STRUCTURE = re.compile(rb'\\.?|["{}\]]', re.DOTALL)


class _Splitter:
    """Keeps an unfinished event in pieces and joins them once, so a huge one costs time in proportion to its size."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.pending = 0

    def _keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self.pending += len(piece)

    def _take(self, last: bytes = b"") -> bytes:
        event = b"".join([*self._pieces, last])
        self._pieces, self.pending = [], 0
        return event


class _LineSplitter(_Splitter):
    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        lines = [line + b"\n" for line in lines]
        if lines and self.pending:
            lines[0] = self._take(lines[0])
        if rest:
            self._keep(rest)
        return lines

    def flush(self) -> bytes:
        rest = self._take()
        return rest + b"\n" if rest.strip() else b""


class JsonLines(Framing):
    content_type = "application/x-ndjson"

    def splitter(self) -> _LineSplitter:
        return _LineSplitter()

    def is_stream(self, start: bytes, is_expected: bool) -> bool:
        """A whole reply on one line is a stream of one event. Only an indented one must be read as a body."""
        return is_expected and not start.startswith((b"{\n", b"{\r"))

    def holds_events(self, body: bytes) -> bool:
        return b"}\n{" in body

    def plain_payload(self, event: bytes) -> bytes:
        return event if event[:1] == b"{" else b""

    def fields(self, event: bytes) -> Fields:
        """Only a line of JSON is safe to forward: the clients for Python and Go fail even on a blank one."""
        line = event.strip(_BLANK)
        return Fields("", line, b"", line + b"\n") if line[:1] == b"{" else Fields("", b"", line, b"")

    def event(self, payload: bytes, name: str = "") -> bytes:
        return payload + b"\n"


class _ArraySplitter(_Splitter):
    """Each event is an object with the bracket or comma before it. The last event is the closing bracket."""

    _depth = 0
    _in_string = _is_escaped = False

    def feed(self, chunk: bytes) -> list[bytes]:
        events, start = [], 0
        skipped, self._is_escaped = self._is_escaped, self._is_escaped and not chunk
        for found in _STRUCTURE.finditer(chunk, skipped):
            token = found[0]
            if token == b'"':
                self._in_string = not self._in_string
            elif token[:1] == b"\\":
                self._is_escaped = len(token) == 1
            elif not self._in_string:
                self._depth = max(self._depth + (token == b"{") - (token == b"}"), 0)
                if not self._depth:
                    events.append(self._take(chunk[start : found.end()]))
                    start = found.end()
        if start < len(chunk):
            self._keep(chunk[start:])
        return events

    def flush(self) -> bytes:
        rest = self._take()
        return rest if rest.strip(_BLANK + b"[,") else b""


class JsonArray(Framing):
    content_type = "application/json; charset=UTF-8"
    end_payload = b"]"

    def splitter(self) -> _ArraySplitter:
        return _ArraySplitter()

    def is_stream(self, start: bytes, is_expected: bool) -> bool:
        return is_expected and start[:1] != b"{"

    def holds_events(self, body: bytes) -> bool:
        return False

    def plain_payload(self, event: bytes) -> bytes:
        return event[start:] if (start := event.find(b"{")) >= 0 else b""

    def fields(self, event: bytes) -> Fields:
        payload = self.plain_payload(event) or event.strip(_BLANK + b"[,")
        return Fields("", payload, b"", event) if payload[:1] in b"{]" else Fields("", b"", payload, b"")

    def event(self, payload: bytes, name: str = "") -> bytes:
        return b",\r\n" + payload

    def placed(self, event: bytes, is_first: bool) -> bytes:
        """Each attempt opens an array of its own, and the client must get only one."""
        lead = b"[" if is_first else b","
        return event if event.lstrip()[:1] == lead else lead + self.plain_payload(event)

    def closing(self, given: bytes) -> bytes:
        return given or b"]"


LINES, ARRAY = JsonLines(), JsonArray()
