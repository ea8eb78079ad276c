"""Rebuilds a conversation's messages from their typed fields, in the order that every API takes.

Each message is converted from itself and those before it, so one turn's history is the start of the next's, and the
target's prompt cache holds.
"""

import re
from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from hashlib import blake2s

from streamward.wire.conversation import (
    SYSTEM_ROLES,
    Content,
    Conversation,
    Media,
    Message,
    Reasoning,
    TextContent,
    ToolCall,
    ToolResult,
    image_type,
)
from streamward.wire.jsonio import Json
from streamward.wire.porting import CacheMarks, Inexpressible, LeftOut, label
from streamward.wire.seal import is_seal, seal_in
from streamward.wire.translation.tools import Toolbox

# Anthropic's characters, and OpenAI's length.
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NO_RESULT = (TextContent("(This call has no result.)"),)


class CallIds:
    """Gives calls ids that every API takes, and that no two share. Some servers start from `call_0` in each reply."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self.used = set(used)

    def fitting(self, given: str, salt: str = "") -> str:
        if given in self.used or not _CALL_ID.fullmatch(given):
            given = "call_" + blake2s(repr((given, salt, len(self.used))).encode(), digest_size=10).hexdigest()
        self.used.add(given)
        return given


class _Turn:
    """A message being built. An assistant's also gathers the results of its calls, wherever they stood."""

    __slots__ = ("content", "results", "role")

    def __init__(self, role: str, content: list[Content]) -> None:
        self.role, self.content = role, content
        self.results: dict[str, ToolResult] = {}


class History:
    """The system prompt and the messages of one request."""

    def __init__(
        self, conversation: Conversation, toolbox: Toolbox, author: str, marks: CacheMarks, left_out: LeftOut
    ) -> None:
        """`author` stands for the target: only reasoning that was sealed under this name goes back to it."""
        self._toolbox, self._author, self._left_out = toolbox, author, left_out
        self._ids, self._marks = CallIds(), marks
        self._turns: list[_Turn] = []
        #: The calls that have no result yet, under the client's id for them, or under their name if they have none.
        self._waiting: dict[str, list[tuple[_Turn, str]]] = {}
        self._call_signatures: dict[str, str] = {}
        self.system = self._said(conversation.system)
        for message in conversation.messages:
            self._add(message)

    def messages(self) -> Iterator[Message]:
        for turn in self._turns:
            yield Message(turn.role, tuple(turn.content))
            if turn.role == "assistant" and (turn.results or turn is not self._turns[-1]):
                # In the order of the calls, since many chat templates show the model no ids.
                ids = [piece.id for piece in turn.content if type(piece) is ToolCall]
                if results := [turn.results.get(id) or ToolResult(id, _NO_RESULT) for id in ids]:
                    yield Message("tool", tuple(results))

    def _add(self, message: Message) -> None:
        if message.is_partly_read and not message.content and message.role != "assistant":
            raise Inexpressible("it has a message whose content is not understood")
        if message.name:
            self._left_out.note("speaker_names")
        if message.role == "assistant":
            self._add_reply(message)
            return
        content: list[Content] = []
        for piece in message.content:
            content += self._add_result(piece) if type(piece) is ToolResult else self._said((piece,))
        if content and self._marks.of(message):
            content[-1] = content[-1].but(cache_mark=message.cache_mark)
        is_system = message.role in SYSTEM_ROLES
        if is_system and not self._turns and all(type(piece) is TextContent for piece in content):
            self.system += content
        elif content:
            self._turns.append(_Turn("system" if is_system else "user", content))

    def _add_reply(self, message: Message) -> None:
        """What the model said in one go is one message. Shown two, a model learns to announce its work and stop."""
        last = self._turns[-1] if self._turns else None
        turn = last if last and last.role == "assistant" and not last.results else _Turn("assistant", [])
        for piece in message.content:
            if type(piece) is TextContent:
                if piece.text.strip():
                    turn.content.append(TextContent(piece.text, cache_mark=self._marks.of(piece)))
            elif type(piece) is ToolCall:
                turn.content.append(self._call(piece, turn))
            elif type(piece) is Reasoning:
                # Reasoning with no text is sealed only at the first call, but the target wrote it before the answer.
                at = len(turn.content) if any(type(one) is not TextContent for one in turn.content) else 0
                turn.content[at:at] = self._unsealed(piece, message)
            else:
                self._left_out.note(f"history.{getattr(piece, 'kind', 'tool_result')}")
        if turn is not last and any(type(piece) is not Reasoning for piece in turn.content):
            self._turns.append(turn)

    def _unsealed(self, reasoning: Reasoning, message: Message) -> list[Reasoning]:
        seal = seal_in(reasoning.signature)
        if seal is None or seal.author != self._author:
            # Beside a seal, plain text is only the copy that the client was shown.
            is_copy = not reasoning.is_block and any(is_seal(one.signature) for one in message.all(Reasoning))
            if (reasoning.text or reasoning.signature) and not is_copy:
                self._left_out.note("reasoning")
            return []
        self._call_signatures |= seal.call_signatures
        return [Reasoning(one.text, one.signature, one.form, extra=one.extra) for one in seal.thoughts]

    def _call(self, call: ToolCall, turn: _Turn) -> ToolCall:
        id, toolbox = self._ids.fitting(call.id), self._toolbox
        waiting = self._waiting.setdefault(call.id or call.name, [])
        if waiting and waiting[0][0] is not turn:  # an earlier call of this id was never answered
            waiting.clear()
        waiting.append((turn, id))
        name, signature = toolbox.name_for(call.namespace, call.name), self._call_signatures.get(call.id, "")
        return ToolCall(id, name, toolbox.arguments_for(call), "", False, signature, cache_mark=self._marks.of(call))

    def _add_result(self, result: ToolResult) -> list[Content]:
        """Files a result with its call. One that has no call is returned, as something that the user says."""
        content = self._said(result.content)
        waiting = self._waiting.get(result.call_id) or self._waiting.get(result.name)
        if not (waiting or result.call_id or result.name):
            waiting = next((calls for calls in self._waiting.values() if calls), None)
        if not waiting:
            return [TextContent(f"The result of an earlier tool call ({result.name or result.call_id}):"), *content]
        turn, id = waiting.pop(0)
        turn.results[id] = ToolResult(id, tuple(content), "", result.is_error, cache_mark=self._marks.of(result))
        return []

    def _said(self, pieces: Iterable[Content]) -> list[Content]:
        """Converts what a user or a tool gave, of which nothing may be lost."""
        said: list[Content] = []
        for piece in pieces:
            if type(piece) is TextContent:
                if piece.text.strip():
                    said.append(TextContent(piece.text, cache_mark=self._marks.of(piece)))
            elif type(piece) is Media:
                said.append(_attached(piece, self._marks.of(piece)))
            else:
                raise Inexpressible(f"it has content of the type `{label(getattr(piece, 'kind', ''))}`")
        return said


def _attached(media: Media, mark: Json | None) -> Content:
    if not (media.data or media.url):
        raise Inexpressible("it names a file that is stored at the provider")
    if media.data and media.media_type.startswith("text/"):  # as a document, the APIs take only PDF
        try:
            text = a2b_base64(media.data).decode(errors="replace")
        except ValueError:
            raise Inexpressible("it has a file that is not valid base64") from None
        return TextContent(f"{media.filename}:\n{text}" if media.filename else text, cache_mark=mark)
    # Clients often mislabel an image. OpenAI does not mind, and Anthropic refuses it.
    found = image_type(media.data) if media.kind == "image" else None
    return Media(media.kind, found or media.media_type, media.data, media.url, "", media.filename, cache_mark=mark)
