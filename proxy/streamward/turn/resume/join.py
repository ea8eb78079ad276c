"""Describes how a new attempt is to carry on from what the client has."""

from enum import StrEnum

from msgspec import Struct

from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Usage, tokens_in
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

    #: None for a correction.
    method: Method | None
    #: All of a correction's reply is wanted, in place of what the client lacks of the flawed one. Else only its calls.
    wants_new_reply: bool = False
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
    #: The counts that an earlier attempt reported for the client's own prompt.
    own_usage: Usage | None = None
    #: About how many tokens of the reply that is being corrected are kept, though the client has not had them yet.
    kept_tokens: int = 0

    @property
    def wants_only_calls(self) -> bool:
        return self.method is None and not self.wants_new_reply

    @property
    def needs_call(self) -> bool:
        """Whether a reply with no tool call does not fit."""
        return not self.wants_new_reply and (self.method is None or self.delivered.call_due)

    def as_one_attempt(self, usage: Usage, dropped_bytes: int) -> Usage:
        """Estimate the usage of the client's own request, had one attempt written all that the client gets.

        `usage` is what the new attempt reports, and `dropped_bytes` how much of its text the client does not get.
        """
        old, asked, own = self.delivered, self.continuation, self.own_usage
        if usage.prompt and not own:
            added = tokens_in(asked.partial + asked.reasoning + (asked.instruction or "")) if asked else 0
            cached = min(usage.cached, prompt := max(usage.prompt - added, 1))
            own = Usage(prompt, None, cached, min(usage.cache_write, prompt - cached))
        size = tokens_in(old.answer + old.reasoning)
        dropped = round(dropped_bytes / 4 * (old.tokens / size if size else 1))
        output = usage.output and max(usage.output - dropped + old.tokens + self.kept_tokens, 1)
        reasoning = min(usage.reasoning, output or 0)
        estimate = Usage(None, output, reasoning=reasoning, extra_reasoning=usage.extra_reasoning)
        return estimate.after(own) if usage.prompt else estimate


class Misfit(Exception):
    """The new text cannot be joined to the old with certainty. The argument says why."""


def misfit(why: str) -> Failure:
    message = f"The new attempt could not be joined to the delivered text: {why}."
    return Failure(message, ErrorClass.CORRUPT_STREAM, origin=Origin.SEAM, rule="misfit")


SKIPPED_TO_CALL = misfit("it went to a tool call without finishing the text")
