"""How a new attempt is to carry on from what the client has."""

from enum import StrEnum

from msgspec import Struct

from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Continuation


class Method(StrEnum):
    #: The provider carries on from the partial answer.
    PREFILL = "prefill"
    #: The model is asked to repeat its last words and go on.
    ASK = "ask"
    #: The request is sent again as it was, and must say the same again.
    REPLAY = "replay"


class Delivered(Struct, frozen=True):
    """What the client has."""

    answer: str = ""
    reasoning: str = ""
    #: An estimate of the tokens in the two.
    tokens: int = 0
    has_signature: bool = False
    #: The attempt that wrote the answer went on to a tool call. So the text is complete, and a call is due.
    call_due: bool = False


class Join(Struct, frozen=True, kw_only=True):
    """The change to the request, and what the reply must do to be accepted."""

    #: None for a correction, of whose reply only the calls are wanted.
    method: Method | None
    delivered: Delivered
    #: None where the request is simply sent again.
    continuation: Continuation | None = None
    #: What an ask must repeat. It ends as the answer does.
    tip: str = ""
    base_path: str | None = None
    #: The provider was not shown the white space at the end of the answer.
    trimmed: bool = False
    #: Answer text of the reply that is being corrected, which the client has not had yet.
    preface: str = ""
    #: The size of the client's own prompt, as an earlier attempt reported it.
    prompt_tokens: int | None = None

    @property
    def needs_call(self) -> bool:
        return self.method is None or self.delivered.call_due


class Misfit(Exception):
    """The new text cannot be joined to the old with certainty. The argument says why."""


def misfit(why: str) -> Failure:
    message = f"The new attempt could not be joined to the delivered text: {why}."
    return Failure(message, ErrorClass.CORRUPT_STREAM, origin=Origin.SEAM, rule="misfit")


SKIPPED_TO_CALL = misfit("it went to a tool call without finishing the text")
