"""What the rest of the proxy may know of an API: its paths and headers, and how it is read and written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.framing import Framing
from streamward.wire.jsonio import Json, as_str
from streamward.wire.porting import Exporter, Importer
from streamward.wire.reader import Reader
from streamward.wire.request import Request
from streamward.wire.writer import Writer, openai_error

#: Text that the proxy turns into a stream goes in deltas of this many characters: some clients limit a line.
DELTA_SIZE = 2000
#: The type and the code of an error, where OpenAI has its own.
_OPENAI_TERMS = {
    ErrorClass.CONTEXT_OVERFLOW: (None, "context_length_exceeded"),
    ErrorClass.RATE_LIMIT: ("rate_limit_error", "rate_limit_exceeded"),
    ErrorClass.BILLING: ("insufficient_quota", "insufficient_quota"),
    ErrorClass.AUTH: (None, "invalid_api_key"),
    ErrorClass.CONTENT_POLICY: (None, "invalid_prompt"),
}


def pieces(text: str) -> list[str]:
    """Cuts a text into deltas."""
    return [text[start : start + DELTA_SIZE] for start in range(0, len(text), DELTA_SIZE)]


class Dialect(ABC):
    """One API. The defaults are OpenAI's conventions."""

    name: ClassVar[str]
    reader: ClassVar[type[Reader]]
    writer: ClassVar[type[Writer]]
    #: A second attempt's reasoning can stand apart from the first's.
    has_blocks: ClassVar[bool] = True
    #: A pattern that the JSON of its replies has even when they hold no output.
    hallmark: ClassVar[bytes]

    #: How the path of a request for an answer ends.
    path: ClassVar[str]
    #: Paths that take a request of the same shape, but generate no answer to guard.
    side_paths: ClassVar[tuple[str, ...]] = ()
    #: Only a model's API has such a path. An ordinary web application may well have a /messages.
    is_path_distinctive: ClassVar[bool] = False
    #: Its SDKs put /v1 after the base URL that they are given.
    adds_version: ClassVar[bool] = False
    #: Its clients take events that carry ids, with which they can come back to a stream.
    takes_event_ids: ClassVar[bool] = True
    #: The same path also takes a WebSocket.
    has_websocket: ClassVar[bool] = False

    #: The provider that made this API, and providers that are known not to speak it.
    vendor: ClassVar[str] = "openai"
    foreign_vendors: ClassVar[tuple[str, ...]] = ("anthropic",)
    #: The header that its clients put the key in. None if that is whichever the provider usually reads.
    key_header: ClassVar[str | None] = None
    #: Headers that every request must have.
    headers: ClassVar[Mapping[str, str]] = {}
    #: Headers and query parameters that are part of a request and never a credential, so any upstream may get them.
    option_headers: ClassVar[tuple[str, ...]] = ("openai-beta",)
    option_parameters: ClassVar[tuple[str, ...]] = ("api-version",)

    exporter: ClassVar[Exporter] = Exporter()
    #: None if no request is ever translated into this dialect.
    importer: ClassVar[Importer | None] = None
    #: Finish reasons, in lower case, that its reader does not tell from others, and that mean an unfinished reply.
    words_for_a_cut: ClassVar[tuple[str, ...]] = ()

    # Paths. These take no query unless they say so.

    def generates(self, path: str) -> bool:
        """Whether a POST to this path asks for an answer."""
        return path.rstrip("/").endswith(self.path)

    def takes(self, path: str) -> bool:
        """Whether a POST to this path holds a request of this dialect, for an answer or for something else."""
        return path.rstrip("/").endswith((self.path, *self.side_paths))

    def own_part(self, path: str) -> str | None:
        """Returns the end of a path that is the same on any server, if the path is one of this API's."""
        found = re.search(rf"^.*({self.path}(?:/.*)?)$", path)
        return found[1] if found else None

    def root_of(self, base: str) -> str | None:
        """Returns where this API's paths begin on a server whose base URL has this path. None if right below it."""
        return None

    def path_for(self, model: str, streamed: bool) -> str:
        """Returns the path and query that an SDK would use at a bare host."""
        return f"/v1{self.path}"

    def path_behind(self, reply: bytes, model: str, streamed: bool) -> str:
        """Returns a path and query to which a saved reply could be the answer."""
        return self.path_for(model, streamed)

    def attempt_path(self, path: str, model: str | None, unstreamed: bool, body: bytes) -> str:
        """Returns the client's path and query, changed for an attempt with another model, no stream or this body."""
        return path

    def stored_id_in(self, path: str) -> str | None:
        """Returns the id of the stored object that a path fetches, cancels or deletes."""
        return None

    # Clients

    def is_client(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request of any kind, such as for the list of models, shows that it follows this API's conventions.

        One that shows none is taken to follow OpenAI's.
        """
        return False

    def falls_back_to_http(self, headers: Mapping[str, str]) -> bool:
        """Whether this client takes a 426 to its WebSocket as the cue to use HTTP. Another might just fail."""
        return False

    # Requests and replies

    def is_own_reply(self, piece: bytes) -> bool:
        """Whether these bytes of a reply, streamed or not, prove this API. An application's own events must not."""
        return bool(re.search(self.hallmark, piece))

    @abstractmethod
    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        """Reads a request, given with its path and query. None if it is not this dialect's or must not be guarded."""

    @abstractmethod
    def greeting(self, model: str, streamed: bool) -> Json:
        """Returns the body of a minimal request, for playing a saved reply whose own request is not known."""

    def framing_of(self, request: Request) -> Framing:
        """Returns the framing in which this request's reply is streamed."""
        return self.writer.framing

    @abstractmethod
    def explode(self, reply: Json, request: Request) -> list[bytes] | None:
        """Returns the events that would have streamed a whole reply. None if the reply is not this dialect's."""

    def token_count(self, path: str, tokens: int) -> Json | None:
        """Returns the reply that gives this count, if a POST to the path asks only for the size of a prompt."""
        return None

    def call_signature(self, extras: Json) -> str:
        """Returns the signature among the `extras` of a call, which its provider wants back with it."""
        return ""

    # Errors

    def in_own_terms(self, failure: Failure) -> Failure:
        """Returns another API's error with only its words, and with the codes by which this API's clients go."""
        kind, code = _OPENAI_TERMS.get(failure.kind, (None, None))
        usual = "invalid_request_error" if failure.http_status < 500 else "server_error"
        return replace(failure, error={"type": kind or usual, "code": code or failure.kind.value})

    def error_body(self, failure: Failure) -> Json:
        return openai_error(failure)

    def status_of(self, failure: Failure) -> int:
        return failure.http_status

    def error_code(self, failure: Failure) -> str:
        """Returns the provider's own name for the kind of its error, if it gave one."""
        return as_str((failure.error or {}).get("code"))

    def refusal_body(self, status: int, code: str, message: str) -> Json:
        """Returns an error of the proxy's own, about a request that it did not send on."""
        error = {"type": "invalid_request_error" if status < 500 else "server_error", "code": code}
        return self.error_body(Failure(message, ErrorClass.BAD_REQUEST, status, error))
