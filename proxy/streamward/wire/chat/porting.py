"""What translation needs to know of Chat Completions, as the client's API and as the target's."""

from collections.abc import Iterator

from msgspec.structs import replace

from streamward.wire.chat.request import ChatRequest
from streamward.wire.common_porting import (
    as_openai,
    error_text,
    lacks_word_for_json,
    named,
    with_grammars,
    with_purpose,
)
from streamward.wire.conversation import (
    Content,
    Conversation,
    Media,
    Message,
    TextContent,
    ToolResult,
)
from streamward.wire.jsonio import Json, as_str
from streamward.wire.porting import ONE_OBJECT, Exporter, Importer, Inexpressible, LeftOut, in_users_voice, joined
from streamward.wire.request import Request

_MOST_STOPS = 4
_SEE_BELOW = "(The result has an attachment, which is in the next message.)"
_ATTACHED = "Attached to the result of the call {id}:"


class ChatExporter(Exporter):
    known_fields = frozenset(
        ("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stream_options", "metadata")
    )

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        data, conversation = request.data, request.conversation
        if data.get("functions") or any(message.extra.get("function_call") for message in conversation.messages):
            raise Inexpressible("it uses `functions`, which `tools` replaced")
        if data.get("audio"):
            raise Inexpressible("it asks for audio")
        if "web_search_options" in data:
            raise Inexpressible("it relies on a web search that the provider runs")
        if request.thinking_off:
            conversation = conversation.with_settings(thinking="disabled")
        conversation = with_purpose(conversation.map_messages(_with_refusal), data, "response_format.json_schema")
        return with_grammars(conversation.with_settings(max_tokens=request.max_tokens))

    def means_prefill(self, request: Request) -> bool:
        last = request.conversation.messages[-1].extra
        return bool(request.data.get("continue_final_message") or last.get("prefix") or last.get("partial"))


def _with_refusal(message: Message) -> Message:
    refusal = as_str(message.extra.get("refusal"))
    return message.but(content=(*message.content, TextContent(refusal))) if refusal else message


class ChatImporter(Importer):
    settings = frozenset(("model", "streamed", "max_tokens", "stop", "temperature", "top_p", "top_k", "seed")).union(
        ("presence_penalty", "frequency_penalty", "thinking", "thinking_budget", "effort")
    )

    def stops_taken(self, stops: tuple[str, ...]) -> tuple[str, ...]:
        return stops[:_MOST_STOPS]

    def written(self, conversation: Conversation, left_out: LeftOut) -> Json:
        conversation = as_openai(conversation, left_out)
        messages = tuple(fitted for message in conversation.messages for fitted in _fitted(message))
        if lacks_word_for_json(conversation, conversation.system):
            conversation = conversation.but(system=(*conversation.system, ONE_OBJECT))
        choice = conversation.tool_choice
        if choice.parallel:  # the default, which some servers refuse to be told
            choice = replace(choice, parallel=None)
        data: Json = {"messages": []} | ChatRequest.codec.write(conversation.but(messages=messages, tool_choice=choice))
        return data | {"stream_options": {"include_usage": True}} if conversation.settings.streamed else data


def _fitted(message: Message) -> Iterator[Message]:
    if message.role == "tool" and not all(map(_is_only_text, message.content)):
        yield from _results(message.all(ToolResult))
    elif message.role in ("assistant", "tool"):
        yield message
    else:
        message = in_users_voice(message) if message.role == "system" else message
        yield Message("user", tuple(map(_checked, message.content)))


def _is_only_text(result: Content) -> bool:
    return type(result) is ToolResult and not result.is_error and Media not in map(type, result.content)


def _results(results: list[ToolResult]) -> Iterator[Message]:
    """Yields the results as text, and then their attachments as the user's, since a result can hold only text."""
    texts, attached = [], list[Content]()
    for result in results:
        text = error_text(result, joined(result.content))
        if media := [_checked(piece) for piece in result.content if type(piece) is Media]:
            attached += [TextContent(_ATTACHED.format(id=result.call_id)), *media]
            text = f"{text}\n\n{_SEE_BELOW}".lstrip()
        texts.append(ToolResult(result.call_id, (TextContent(text),)))
    yield Message("tool", tuple(texts))
    if attached:
        yield Message("user", tuple(attached))


def _checked(piece: Content) -> Content:
    if type(piece) is Media and not piece.data and piece.kind in ("document", "audio"):
        raise Inexpressible("it gives a file by its URL, where only an image or a video can be given so")
    return named(piece) if type(piece) is Media else piece
