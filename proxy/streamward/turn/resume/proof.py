"""Words and judges the tiny request that shows whether a target carries on from a trailing assistant message."""

from collections.abc import Sequence

from streamward.config.rules import Prefill
from streamward.wire.conversation import Message, TextContent
from streamward.wire.jsonio import Json
from streamward.wire.parts import Channel, Frame, Text
from streamward.wire.request import Request

_QUESTION = "Count from 1 to 20. Separate the numbers with commas."
_PREFILL = "1, 2, 3, 4, 5, 6, 7"
# A model that answers anew may go on counting too, but does not begin with the comma.
_CERTAIN = ", 8"
_LONGEST = 1000


def proof_request(request: Request, model: str, prefill: Prefill) -> Json:
    """Return the body of the request, with the prefill worded as the continuation's would be."""
    blank = request.codec.read(request.codec.blank(request.data))
    # Streamed, like the continuation: llama.cpp echoes the prefill only in a reply that is not.
    short = blank.with_settings(model=model, temperature=0, max_tokens=8, streamed=True)
    counting = Message("assistant", (TextContent(_PREFILL),), extra=prefill.message)
    return request.codec.write(short.followed_by(Message.saying("user", _QUESTION), counting)) | prefill.request


def is_proof_request(body: bytes) -> bool:
    return len(body) < _LONGEST and _QUESTION.encode() in body and _PREFILL.encode() in body


def proves(frames: Sequence[Frame]) -> bool:
    """Whether the reply goes on counting. That of a router does not count, as it may choose another provider next."""
    texts = [part for frame in frames for part in frame.parts if isinstance(part, Text)]
    is_routed = any(b'"provider":' in frame.raw for frame in frames)
    only_answers = all(text.channel is Channel.ANSWER for text in texts)
    return only_answers and not is_routed and "".join(text.text for text in texts).startswith(_CERTAIN)
