"""A seal carries another API's reasoning through the client, in the field where the client keeps a signature.

So translation needs no state. A seal is not secret and proves nothing: it says only whose reasoning this is, so that
it goes back to that target and to no other.
"""

from binascii import a2b_base64, b2a_base64
from typing import Literal

import msgspec
from msgspec import Struct

from streamward.wire.jsonio import Json, whole_characters

#: Marks what the proxy made or had to abandon, so that it is known when the client sends it back.
OWN_MARK = "streamward"
_PREFIX = f"{OWN_MARK}:seal:"


class Thought(Struct, omit_defaults=True, gc=False):
    """One stretch of reasoning, with what its provider needs to take it back. The fields are those of `Reasoning`."""

    text: str = ""
    signature: str = ""
    form: Literal["block", "redacted", "plain"] = "block"
    extra: Json = {}


class Seal(Struct, omit_defaults=True, gc=False):
    #: Stands for the upstream, model and API that wrote the reply.
    author: str = ""
    thoughts: list[Thought] = []
    #: Gemini's thought signatures, by the id that the client has for the call.
    call_signatures: dict[str, str] = {}
    #: A summary that stands for the conversation before it. Any target may read this.
    summary: str = ""

    def written(self) -> str:
        self.summary = whole_characters(self.summary)
        for thought in self.thoughts:
            thought.text = whole_characters(thought.text)
        return _PREFIX + b2a_base64(msgspec.json.encode(self), newline=False).decode()


_decode = msgspec.json.Decoder(Seal).decode


def is_seal(signature: object) -> bool:
    return isinstance(signature, str) and signature.startswith(_PREFIX)


def seal_in(signature: object) -> Seal | None:
    """Reads a seal. Returns None for a provider's own signature, and for a seal that has been damaged."""
    if not (isinstance(signature, str) and is_seal(signature)):
        return None
    try:
        return _decode(a2b_base64(signature[len(_PREFIX) :]))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
