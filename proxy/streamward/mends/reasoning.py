"""Mends past reasoning that a provider wants, refuses, or cannot verify.

A signature is foreign to one conversation, and not to a caller. So the mends that drop signatures and ids take anchors,
the hashes of pieces of the refused request. What the provider has made since that request is left alone.
"""

from collections.abc import Callable, Collection
from functools import partial

from streamward.wire.conversation import Content, Conversation, Message, Reasoning, TextContent, ToolCall, ToolResult
from streamward.wire.request import as_tagged

#: Google documents it for calls that Gemini did not make.
PLACEHOLDER = "skip_thought_signature_validator"
#: As `require`, but on turns without tool calls too.
REQUIRE_ALWAYS = "require always"
#: As `drop`, but under either name.
DROP_ALL = "drop all"


def reshape(conversation: Conversation, forms: Collection[str]) -> Conversation:
    """Put plain reasoning in each of the forms that the `history` setting names."""
    for form in forms:
        conversation = conversation.map_messages(partial(_reshaped, form))
    return conversation


def _reshaped(form: str, message: Message) -> Message:
    if message.role != "assistant":
        return message
    by_form = {piece.form: piece for piece in message.all(Reasoning)}
    plain, renamed = by_form.get("plain"), by_form.get("renamed")
    rest = [piece for piece in message.content if piece is not plain]
    if form in ("require", REQUIRE_ALWAYS):
        if (plain and plain.text) or (form == "require" and not message.all(ToolCall)):
            return message
        # Kimi refuses an empty string.
        return message.with_content([Reasoning((renamed and renamed.text) or " ", form="plain"), *rest])
    if form == DROP_ALL:
        return message.with_content([piece for piece in rest if piece is not renamed])
    if form == "keep" or not plain:
        return message
    if plain.text and form == "rename" and not renamed:
        rest.insert(0, plain.but(form="renamed"))
    elif plain.text and form == "inline" and not message.text.lstrip().startswith("<think>"):
        bare = next((piece for piece in message.all(TextContent) if not piece.is_block), None)
        rest = [TextContent(as_tagged(plain.text) + (bare.text if bare else "")), *(p for p in rest if p is not bare)]
    return message.with_content(rest)


def sign_calls(conversation: Conversation, seen: Callable[[str], str]) -> Conversation:
    """Put a thought signature on the first call of each message that has none, as Gemini signs only that one."""

    def signed(message: Message) -> Message:
        calls = message.all(ToolCall)
        if not calls or any(call.signature for call in calls):
            return message
        first = calls[0].but(signature=seen(calls[0].id) or PLACEHOLDER)
        return message.with_content([first if piece is calls[0] else piece for piece in message.content])

    return conversation.map_messages(signed)


def sign_messages(conversation: Conversation, signed: Callable[[ToolCall], Reasoning | None]) -> Conversation:
    """Give each message with calls and no signed reasoning the block that `signed` makes for its first call."""

    def with_block(message: Message) -> Message:
        calls = message.all(ToolCall)
        block = signed(calls[0]) if calls and not any(piece.signature for piece in _blocks(message)) else None
        return message.with_content([block, *message.content]) if block else message

    return conversation.map_messages(with_block)


def require_blocks(conversation: Conversation) -> Conversation:
    """Begin each of the model's messages with a reasoning block. A blank one is added where there is none."""
    return conversation.map_messages(
        lambda one: (
            one.with_content([Reasoning(" "), *one.content]) if one.role == "assistant" and not _blocks(one) else one
        )
    )


def signature_anchor(piece: Content) -> int | None:
    if isinstance(piece, Reasoning) and piece.is_block:
        return hash(piece.signature or (piece.item_id, piece.text))
    return hash(piece.signature) if isinstance(piece, ToolCall) and piece.signature not in ("", PLACEHOLDER) else None


def item_anchor(piece: Content) -> int | None:
    return hash(piece.item_id) if piece.item_id else None


def drop_signed(conversation: Conversation, spans: Collection[tuple[int | None, int]]) -> Conversation:
    """Drop the reasoning blocks and thought signatures between two anchors, or from the start if the first is None."""

    def unsigned(message: Message) -> Message | None:
        signed = {call for call in message.all(ToolCall) if call.signature not in ("", PLACEHOLDER)}
        content = [piece.but(signature=PLACEHOLDER) if piece in signed else piece for piece in message.content]
        return _without_reasoning(message.with_content(content), _blocks(message))

    ends = _ends(conversation, signature_anchor)
    found = [(ends.get(first, 1) - 1, ends[last]) for first, last in spans if last in ends]
    return _map_spans(conversation, unsigned, found)


def drop_item_ids(conversation: Conversation, anchors: Collection[int]) -> Conversation:
    """Drop the ids of items up to the last anchor, and reasoning that is nothing but an id.

    Where nothing is stored, such reasoning is a defect wherever it stands.
    """

    def is_bare(piece: Content) -> bool:
        return isinstance(piece, Reasoning) and bool(piece.item_id) and not piece.signature

    def unnamed(message: Message) -> Message | None:
        message = message.but(item_id="") if message.item_id else message
        return message.map_content(lambda piece: None if is_bare(piece) else _unstored(piece))

    everywhere = not conversation.settings.store and any(map(is_bare, conversation.all(Reasoning)))
    ends = _ends(conversation, item_anchor)
    end = len(conversation.messages) if everywhere else max(ends.get(anchor, 0) for anchor in anchors)
    return _map_spans(conversation, unnamed, [(0, end)])


def drop_lone(conversation: Conversation) -> Conversation:
    """Drop reasoning that is not followed by what it led to, under the id which that was given."""

    def attached(message: Message) -> Message | None:
        lone, after = [], None
        for piece in reversed(message.content):
            if not isinstance(piece, Reasoning):
                after = piece
            elif after is None or (piece.item_id and not after.item_id and isinstance(after, TextContent | ToolCall)):
                lone.append(piece)
        return _without_reasoning(message, [piece for piece in lone if piece.is_block])

    return conversation.map_messages(attached)


def calls_without_thinking(conversation: Conversation) -> bool:
    """Whether the turn under way has made calls, and did not begin with reasoning."""
    opening = None
    for message in reversed(conversation.messages):
        if message.role == "assistant":
            opening = message
        elif not message.all(ToolResult):
            break
    return (
        opening is not None and bool(opening.all(ToolCall)) and not _blocks(opening.with_content(opening.content[:1]))
    )


def _blocks(message: Message) -> list[Reasoning]:
    return [piece for piece in message.all(Reasoning) if piece.is_block]


def _ends(conversation: Conversation, anchor_of: Callable[[Content], int | None]) -> dict[int | None, int]:
    """Count, for each anchor, the messages up to the last that holds it."""
    anchors = ((anchor_of(piece), at) for at, one in enumerate(conversation.messages, 1) for piece in one.content)
    return {anchor: at for anchor, at in anchors if anchor is not None}


def _map_spans(
    conversation: Conversation, change: Callable[[Message], Message | None], spans: list[tuple[int, int]]
) -> Conversation:
    within = {at for start, end in spans for at in range(start, end)}
    changed = (change(one) if at in within else one for at, one in enumerate(conversation.messages))
    return conversation.with_messages([*filter(None, changed)])


def _without_reasoning(message: Message, dropped: Collection[Reasoning]) -> Message | None:
    if not dropped:
        return message
    # A stored item is refused without the reasoning that led to it.
    gone = set(dropped)
    return message.map_content(lambda piece: None if piece in gone else _unstored(piece))


def _unstored(piece: Content) -> Content:
    return piece.but(item_id="") if piece.item_id else piece
