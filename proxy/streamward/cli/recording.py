"""Reads a reply as people save one: the body alone, the output of `curl -i`, or JSON with status and body."""

import re
from dataclasses import dataclass, field
from http.client import HTTPException, parse_headers
from io import BytesIO

from streamward.cli.playback import parts_in, plain_request
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DIALECTS
from streamward.wire.failure import Failure
from streamward.wire.jsonio import as_dict, as_int, dumps, loads
from streamward.wire.parts import Done, Opaque

_STATUS_LINE = re.compile(rb"HTTP/[\d.]+ (\d{3})[^\n]*\n")
_MODEL = re.compile(rb'"model(?:Version)?" ?: ?"([^"\\]{1,200})"')


@dataclass(slots=True)
class Recording:
    """A saved reply, with its status and headers if the file holds them."""

    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, saved: bytes) -> "Recording":
        recording = cls(saved.removeprefix(b"\xef\xbb\xbf"))
        while line := _STATUS_LINE.match(recording.body):  # a proxy's 200 or a 100 Continue may come first
            rest = BytesIO(recording.body[line.end() :])
            try:
                headers = {name.lower(): value for name, value in parse_headers(rest).items()}
            except HTTPException:
                break
            recording = cls(rest.read(), int(line[1]), headers)
        try:
            wrapper = as_dict(loads(recording.body))
        except ValueError:
            return recording
        if (status := as_int(wrapper.get("status"))) and "body" in wrapper:
            body = wrapper["body"]
            headers = {name.lower(): str(value) for name, value in as_dict(wrapper.get("headers")).items()}
            return cls(body.encode(errors="replace") if isinstance(body, str) else dumps(body), status, headers)
        return recording

    @property
    def is_stream(self) -> bool:
        return re.search(rb'(?m)^(data|event):|\}\r?\n\{"|\A\s*\[', self.body) is not None

    @property
    def model(self) -> str:
        found = _MODEL.search(self.body)
        return found[1].decode(errors="replace") if found else ""

    @property
    def dialect(self) -> Dialect:
        """The dialect that understands the most of the reply. An error reads alike in all, and goes to the first."""

        def understood(dialect: Dialect) -> tuple[int, int]:
            parts = parts_in(dialect, plain_request(dialect, "", self.is_stream, self.body), self.body)
            named = len(re.findall(dialect.hallmark, self.body))  # for a reply with no output
            return sum(not isinstance(part, Opaque | Failure | Done) for part in parts), named

        return max(DIALECTS, key=understood)
