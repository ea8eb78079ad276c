"""A client's request as the core sees it, whatever its dialect.

What every turn needs is a cheap property here, read straight from the body. The whole of it is read into a
`Conversation` only when a fault calls for that.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

from streamward.wire.codec import Codec
from streamward.wire.conversation import Content, Conversation, Message, OutputFormat, Reasoning, Settings, TextContent
from streamward.wire.jsonio import Json, as_dicts, as_str, dumps
from streamward.wire.losses import losses

#: What a provider wants done with reasoning that the client sends back.
History = Literal["keep", "drop", "rename", "inline", "require"]
_ATTACHMENT = re.compile(rb"[A-Za-z0-9+/_-]{100}")
_ATTACHMENT_SIZE = 4000


@dataclass(frozen=True, slots=True)
class Continuation:
    """Asks for the rest of a cut answer."""

    partial: str
    #: What to tell the model. None for a prefill, where the provider simply carries on.
    instruction: str | None
    max_tokens: int | None
    request_fields: Json
    message_fields: Json
    #: Goes with `partial`, for a provider that refuses an assistant message without reasoning.
    reasoning: str = ""

    def applied_to(self, conversation: Conversation) -> Conversation:
        """Return the conversation that asks for the rest, without the `request_fields`."""
        messages, partial = list(conversation.messages), self.partial
        if messages and _is_prefill(messages[-1]):
            partial = messages.pop().text + partial
        thought = [Reasoning(self.reasoning, form="plain")] if self.reasoning else []
        messages.append(Message("assistant", (*thought, TextContent(partial)), extra=self.message_fields))
        if self.instruction:
            messages.append(Message.saying("user", self.instruction))
        elif conversation.output and conversation.output.kind != "other":  # a grammar would begin the value anew
            conversation = conversation.but(output=None)
        return limited(conversation.with_messages(messages), self.max_tokens)


def limited(conversation: Conversation, most: int | None) -> Conversation:
    """Lower the token limit, if there is one, and turn thinking off if its budget would fill the new limit."""
    settings = conversation.settings
    if not most or not settings.max_tokens or settings.max_tokens <= most:
        return conversation
    if (settings.thinking_budget or 0) >= most:
        conversation = conversation.with_settings(thinking="disabled", thinking_budget=None)
    return conversation.with_settings(max_tokens=most)


def _is_prefill(message: Message) -> bool:
    others = (piece for piece in message.content if not isinstance(piece, TextContent))
    return message.role == "assistant" and all(isinstance(one, Reasoning) and not one.is_block for one in others)


class Request(ABC):
    """A client's request, and what the core needs to know of it."""

    codec: ClassVar[Codec]
    #: What stands shortly before the base64 of an attachment.
    attachment_marker: ClassVar[bytes] = b"base64"
    model: str
    streamed: bool
    has_tools: bool
    max_tokens: int | None
    choices = 1
    #: The client asked for a usage event after the finish.
    awaits_usage = False
    #: The client asked for a running count in every event.
    wants_running_usage = False
    #: A finish of `stop` after tool calls is right for this request.
    stops_after_calls = False
    #: An assistant message can carry reasoning that is only text, with no signature.
    takes_plain_reasoning = False
    #: The client wrote the model's template itself, so it expects the model's own markup in the answer.
    wants_raw_text = False
    #: The client's headers, where there was a client.
    headers: Mapping[str, str] = {}
    #: The client's signature covers the body, so it can only be sent as it is.
    is_signed = False
    #: The proxy made it from a request in another API.
    is_translated = False

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        """`path` includes the query, which may hold a key. A dialect sets `model` and the other plain attributes."""
        self.body, self.data, self.path = body, data, path

    def with_data(self, data: Json) -> Self:
        """Return the same client's request with another body."""
        changed = type(self)(dumps(data), data, self.path)
        changed.headers, changed.is_signed = self.headers, self.is_signed
        return changed

    @cached_property
    def conversation(self) -> Conversation:
        """The whole request, typed. This takes time in proportion to its size, so no healthy turn asks for it."""
        return self.codec.read(self.data)

    @cached_property
    def settings(self) -> Settings:
        return self.codec.read_settings(self.data)

    @property
    def output(self) -> OutputFormat | None:
        return self.codec.read_output(self.data)

    @cached_property
    def prompt_tokens(self) -> int:
        """A rough count, from the size. An image costs far fewer tokens than its base64 would."""
        body, size = self.body, len(self.body)
        at = body.find(self.attachment_marker) if size > _ATTACHMENT_SIZE else -1
        while at >= 0:
            found = _ATTACHMENT.search(body, at, at + 300)
            end = body.find(b'"', found.start()) if found else -1
            size -= max(end - at - _ATTACHMENT_SIZE, 0)
            at = body.find(self.attachment_marker, max(end, at + 1))
        return size // 4

    @cached_property
    def thinking_off(self) -> bool:
        """Whether the request tells the model not to reason."""
        return self.settings.thinking == "disabled" or self.settings.effort == "none"

    @property
    def asks_for_reasoning(self) -> bool:
        return bool(self.settings.thinking or self.settings.effort) and not self.thinking_off

    @property
    def excludes_reasoning(self) -> bool:
        """Whether the client has asked to be shown no reasoning."""
        return self.thinking_off

    @property
    def repeatable(self) -> bool:
        """Whether it is safe to send again. It is not if that could do something twice, or store two answers."""
        return True

    @property
    def can_run_twice_at_once(self) -> bool:
        """Whether it may be raced. A tool of the provider's may begin in both attempts before either is closed."""
        return self.repeatable

    def takes_prefill(self, with_fields: bool) -> bool:
        """Whether it can end in an assistant message. `with_fields`: the provider needs fields of its own for that."""
        return True

    def finds_usage_in(self, event: bytes) -> bool:
        """Whether an event holds token counts in a field of the provider's own, where this client may look for them."""
        return False

    def references(self) -> Iterator[str]:
        """Ids and signatures that only the upstream which made them can read. Blank ones do not count."""
        return iter(())

    def signatures(self) -> Iterator[str]:
        """Those of the `references` that only sign past reasoning, which a mend can drop."""
        return iter(())

    @property
    def is_deterministic(self) -> bool:
        """Whether sending it again is likely to bring the same words."""
        return self.settings.temperature == 0 or self.settings.seed is not None

    @property
    def is_stored(self) -> bool:
        """Whether the provider keeps the reply, so that later requests may name it by its id."""
        return False

    def deletion_path(self, reply_id: str) -> str | None:
        """Where, below the request's own path, a stored reply is deleted."""
        return None

    def item_ids(self) -> Iterator[str]:
        """Yield the ids of the history's items, in a dialect whose provider may have stored them."""
        return iter(())

    def only_names(self, piece: Content) -> bool:
        """Whether a piece of the history is only the id of a stored item."""
        return False

    def unstored(self, piece: Content) -> Content:
        """Return a piece of the history in a form that does not rely on anything that the provider has stored."""
        return piece.but(item_id="")

    @property
    def has_stop_sequences(self) -> bool:
        return any(self.settings.stop or ())

    @property
    def wants_nothing(self) -> bool:
        """Whether it only warms a cache, so that an empty reply is the right one."""
        return self.settings.max_tokens == 0

    @property
    def expects_usage(self) -> bool:
        """Whether a provider of its API would end the reply with token counts."""
        return True

    @property
    def wants_summary(self) -> bool:
        """Whether it asks for the conversation in a compacted form, and not for an answer."""
        return False

    @property
    def reads_errors_in_stream(self) -> bool:
        """Whether the client recovers from a provider's error event, but not from the same error as a status."""
        return False

    @property
    def unjoinable(self) -> str | None:
        """Why the answers of two attempts cannot be made one, if they cannot."""
        return None

    @property
    def json_schema(self) -> Json | None:
        """The schema of an answer that must be JSON, or an empty one for any JSON. `continued` lifts that demand."""
        return None

    @property
    def structured(self) -> bool:
        """Whether the answer must fit a schema or grammar, which a continuation would start anew."""
        return self.output is not None

    @abstractmethod
    def spoken(self) -> Iterator[tuple[str, str]]:
        """The role and text of each message of the prompt."""

    def with_history(self, data: Json, history: History) -> Json:
        """Return `data` without the reasoning blocks that the proxy made: the same object, if it has none."""
        return data

    def continued(self, data: Json, continuation: Continuation) -> Json:
        """Return the body that asks for the rest of an answer. It holds all that `data` did."""
        asked = self.codec.read(data)
        written = self.codec.write(continuation.applied_to(asked))
        if asked.messages and _is_prefill(asked.messages[-1]):  # the answer is joined to that
            asked = asked.with_messages(asked.messages[:-1])
        if lost := losses(asked, self.codec.read(written)) - {"contract"}:
            raise ValueError(f"a continuation would lose: {', '.join(sorted(lost))}")
        return written | continuation.request_fields

    def last_human_text(self) -> str:
        return next((text for role, text in reversed(list(self.spoken())) if role == "user" and text), "")

    def reworded(
        self, data: Json, model: str | None, continuation: Continuation | None = None, unstreamed: bool = False
    ) -> bytes:
        """The body for one attempt, from `self.data` or a changed copy: the client's own bytes, if nothing differs."""
        if model and model != self.model:
            data = self.codec.with_settings(data, model=model)
        if continuation:
            data = self.continued(data, continuation)
        if unstreamed:
            data = self.codec.with_settings(data, streamed=False)
        return self.body if data is self.data else dumps(data)


def as_tagged(reasoning: str) -> str:
    return f"<think>\n{reasoning}</think>\n\n"


def text_of(content: object) -> str:
    """A message's content, which every dialect allows as a string or as a list of typed parts."""
    return content if isinstance(content, str) else "".join(as_str(part.get("text")) for part in as_dicts(content))
