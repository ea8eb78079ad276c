"""What a dialect provides: it reads requests and events into the vocabulary, and writes changed ones back."""

from abc import ABC, abstractmethod
from typing import ClassVar

from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json
from streamward.wire.reader import Reader
from streamward.wire.request import Request
from streamward.wire.writer import Writer, openai_error

#: Text that the proxy turns into a stream goes in deltas of this many characters: some clients limit a line.
DELTA_SIZE = 2000


def pieces(text: str) -> list[str]:
    return [text[start : start + DELTA_SIZE] for start in range(0, len(text), DELTA_SIZE)]


class Dialect(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    #: Paths under it that take a request of the same shape, but generate no answer to guard.
    side_paths: ClassVar[tuple[str, ...]] = ()
    #: A second attempt's reasoning can stand apart from the first's.
    has_blocks: ClassVar[bool] = True
    reader: ClassVar[type[Reader]]
    writer: ClassVar[type[Writer]]

    @abstractmethod
    def request(self, body: bytes, data: Json) -> Request | None:
        """None if the body is not this dialect's, or is one that must not be guarded."""

    @abstractmethod
    def explode(self, reply: Json, request: Request) -> list[bytes] | None:
        """A non-streamed reply as the events that would have streamed it. None if it is not this dialect's."""

    def error_body(self, failure: Failure) -> Json:
        return openai_error(failure)

    def status_of(self, failure: Failure) -> int:
        return failure.http_status

    def refusal_body(self, status: int, code: str, message: str) -> Json:
        """An error of the proxy's own, about a request that it did not send on."""
        error = {"type": "invalid_request_error" if status < 500 else "server_error", "code": code}
        return self.error_body(Failure(message, ErrorClass.BAD_REQUEST, status, error))
