"""The record of a request that was passed through unguarded, so that its id leads to its status and its error."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamward.config.plan import Endpoint
from streamward.observe.blanking import BLANK, Blanker
from streamward.observe.credentials import secrets_in
from streamward.observe.text import printable, shortened
from streamward.wire.failure import from_http
from streamward.wire.jsonio import Json, loads

#: How much of a request, and of an error that answers it, is kept while it passes.
MOST_KEPT = 1 << 17
_LONGEST_PATH = 200


@dataclass(slots=True)
class PassedRequest:
    """A request on its way through, with as much of its body as it takes to show an error safely."""

    id: str
    method: str
    #: With its query.
    path: str
    headers: Mapping[str, str]
    to: Endpoint
    #: The start of the request's body.
    sent: bytes
    #: Whether the body was longer than what is kept of it.
    is_partial: bool = False

    def account(self, status: int, error: bytes) -> Json:
        """Describe it in the shape of a turn's account. `error` is the reply's body, if that is an error."""
        told = {
            "request_id": self.id,
            "verdict": "passed",
            "request": printable(shortened(f"{self.method} {self.path.partition('?')[0]}", _LONGEST_PATH)),
            "upstream": self.to.name,
            "status": status,
            "advice": "Nothing: streamward passes such a request on as it is, and its reply too.",
            "attempts": [],
        }
        if not error:
            return told
        if self.is_partial or "Content-Encoding" in self.headers:
            return told | {"words": f"{BLANK} (the request cannot be searched for what they quote)"}
        try:
            data = loads(self.sent)
        except ValueError:
            data = self.sent.decode(errors="replace")
        blanker = Blanker(data, secrets_in(self.headers, self.path, [data], [self.to]))
        failure = from_http(status, {}, error)
        return told | {"code": blanker.code(failure), "words": blanker.words(failure)}
