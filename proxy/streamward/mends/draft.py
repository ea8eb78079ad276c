"""A request while it is being mended."""

from collections.abc import Callable

from streamward.wire.conversation import Conversation, Settings
from streamward.wire.jsonio import Json
from streamward.wire.request import Request


class Draft:
    """Holds the body, and reads it into a conversation only for the mends that need one."""

    def __init__(self, request: Request, data: Json, betas: list[str], seen: Callable[[str], str]) -> None:
        #: The client's own request.
        self.request = request
        self.data, self.codec, self.betas = data, request.codec, betas
        #: Gives the thought signature that the target put on a call, by the call's id.
        self.seen = seen
        self._conversation: Conversation | None = None

    @property
    def conversation(self) -> Conversation:
        if self._conversation is None:
            self._conversation = self.codec.read(self.data)
        return self._conversation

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
