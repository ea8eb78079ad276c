"""A request while it is being mended."""

from collections.abc import Callable
from functools import cached_property

from streamward.wire.codec import Codec
from streamward.wire.conversation import Conversation, Piece, Settings
from streamward.wire.jsonio import Json
from streamward.wire.losses import Loss, losses
from streamward.wire.request import Request


class ReadOnce:
    """Reads bodies into conversations, each body only once."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._known: dict[int, Conversation] = {}  # each holds its body, so no id is used again

    def __call__(self, data: Json) -> Conversation:
        if id(data) not in self._known:
            self._known[id(data)] = self._codec.read(data)
        return self._known[id(data)]

    def losses(self, before: Json, after: Json) -> set[Loss]:
        """Check a rewrite. Where only settings differ, the lists of messages and tools are not read."""
        lists = [key for key, value in before.items() if isinstance(value, list) and key in self._codec.fields.holders]
        if all(after.get(key) is before[key] for key in lists):
            before, after = (body | {key: [] for key in lists} for body in (before, after))
        return losses(self(before), self(after))


class Draft:
    """Holds the body, and reads it into a conversation only for the mends that need one."""

    def __init__(
        self, request: Request, data: Json, read: ReadOnce, betas: list[str], seen: Callable[[str], str]
    ) -> None:
        #: The client's own request.
        self.request = request
        self.data, self.codec, self.betas = data, request.codec, betas
        #: Gives the thought signature that the target put on a call, by the call's id.
        self.seen = seen
        self._read = read
        self._conversation: Conversation | None = None

    @property
    def conversation(self) -> Conversation:
        if self._conversation is None:
            self._conversation = self._read(self.data)
        return self._conversation

    @cached_property
    def pieces(self) -> dict[int, Piece]:
        """The innermost piece that was read from each object, by the object's id. It is for a draft left unchanged."""
        sources = (
            (one, one.source if type(one.source) is tuple else [one.source]) for one in self.conversation.pieces()
        )
        return {id(source): one for one, each in reversed(list(sources)) for source in each if type(source) is dict}

    @property
    def settings(self) -> Settings:
        return self.codec.read_settings(self.data)

    def take(self, result: Json | Conversation | list[str]) -> bool:
        """Take what a mend gave, which is a body, a conversation or the betas, and say whether anything differs."""
        before = self.data, self.betas
        if isinstance(result, list):
            self.betas = result
        elif isinstance(result, Conversation):
            if result is not self._conversation and (data := self.codec.write(result)) is not self.data:
                self.data, self._conversation = data, result.but(body=data)
        elif result is not self.data:
            self.data, self._conversation = result, None
        return (self.data, self.betas) != before
