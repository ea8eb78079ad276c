"""What translation needs to know of Responses, as the client's API and as the target's."""

from collections.abc import Iterator
from hashlib import blake2s

from streamward.wire.common_codec import read_tool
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
    Reasoning,
    TextContent,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
)
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str
from streamward.wire.porting import ONE_OBJECT, Exporter, Importer, Inexpressible, LeftOut, joined, label
from streamward.wire.request import Request, text_of
from streamward.wire.responses.items import TOOL_SEARCH, is_for_the_client, runs_at_the_client
from streamward.wire.responses.request import ResponsesRequest, summary_in

_SUMMARISE = (
    "This conversation is about to be replaced by a summary, from which you will carry on. Write that summary now. "
    "Give the user's goals and constraints, what has been done and decided, the names of the files, commands and "
    "values that still matter, and what is left to do. Answer with the summary alone, and call no tool."
)
_CHOICES = ("function", "custom", "allowed_tools", "auto", "none", "required", "")


class ResponsesExporter(Exporter):
    known_fields = frozenset(("input", "instructions", "tools", "tool_choice", "parallel_tool_calls")).union(
        ("include", "stream_options", "metadata", "client_metadata")
    )

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        conversation = request.conversation
        if request.data.get("prompt"):
            raise Inexpressible("it names a prompt that is stored at the provider")
        if conversation.is_partial:
            return conversation
        if (kind := as_str(as_dict(request.data.get("tool_choice")).get("type"))) not in _CHOICES:
            raise Inexpressible(f"its `tool_choice` demands the built-in tool `{label(kind)}`")
        found: list[Tool] = []
        messages = [typed for message in conversation.messages for typed in _typed(message, found)]
        if request.wants_summary:
            messages.append(Message.saying("user", _SUMMARISE))
            return conversation.but(messages=tuple(messages), tools=(), tool_choice=ToolChoice(), output=None)
        tools = (*map(_as_function, conversation.tools), *found)
        conversation = with_purpose(conversation, request.data, "text.format")
        return with_grammars(conversation.but(messages=tuple(messages), tools=tools))

    def means_prefill(self, request: Request) -> bool:
        return False


def _typed(message: Message, found: list[Tool]) -> Iterator[Message]:
    """Yields a message with typed pieces for its unknown items, and adds the tools that it brings to `found`."""
    if Unknown not in map(type, message.content):
        yield message
        return
    content: list[Content] = []
    for piece in message.content:
        item = as_dict(piece.value) if type(piece) is Unknown else {}
        kind, call_id = item.get("type"), as_str(item.get("call_id"))
        tools = [_loaded(read_tool(entry)) for entry in as_dicts(item.get("tools")) if kind != "mcp_list_tools"]
        found += tools
        if kind == "compaction":
            if not (summary := summary_in(item)):
                raise Inexpressible("its history was compacted by a provider, in a form that only that one can read")
            yield from (message.but(content=tuple(content)), Message.saying("user", summary))
            content = []
        elif kind == f"{TOOL_SEARCH}_call" and is_for_the_client(item):
            content.append(ToolCall(call_id, TOOL_SEARCH, item.get("arguments")))
        elif kind == f"{TOOL_SEARCH}_output" and is_for_the_client(item):
            names = [one.name for tool in tools for one in tool.members or (tool,)]
            said = f"These tools are now available: {', '.join(names)}" if names else "No tool was found."
            content.append(ToolResult(call_id, (TextContent(said),)))
        elif kind == "message" or item.get("role") == "assistant":  # with a refusal among its parts
            refusals = (as_str(part.get("refusal")) for part in as_dicts(item.get("content")))
            content.append(TextContent(text_of(item.get("content")) + "".join(refusals)))
        elif kind not in ("compaction_trigger", "additional_tools", f"{TOOL_SEARCH}_output"):
            content.append(piece)
    yield Message(message.role, tuple(content))


def _loaded(tool: Tool) -> Tool:
    return _as_function(tool).but(is_deferred=False, members=tuple(map(_loaded, tool.members)))


def _as_function(tool: Tool) -> Tool:
    """Of the built-in tools that the client runs, only its search says how it is called."""
    if tool.kind != "builtin" or not runs_at_the_client(tool.extra):
        return tool
    if tool.builtin != TOOL_SEARCH:
        raise Inexpressible(f"it offers `{label(tool.builtin)}`, a tool that only OpenAI's models know how to call")
    return tool.but(name=TOOL_SEARCH, kind="function", schema=tool.extra.get("parameters"))


class ResponsesImporter(Importer):
    settings = frozenset(("model", "streamed", "max_tokens", "temperature", "top_p", "verbosity", "cache_key")).union(
        ("thinking", "thinking_budget", "effort")
    )

    def written(self, conversation: Conversation, left_out: LeftOut) -> Json:
        conversation = as_openai(conversation, left_out)
        if not conversation.messages:  # the API demands some input
            conversation = conversation.but(messages=(Message("system", conversation.system),), system=())
        if lacks_word_for_json(conversation, conversation.messages[0].content):  # `instructions` do not count
            conversation = conversation.with_messages((Message("system", (ONE_OBJECT,)), *conversation.messages))
        # Left unsaid, `strict` is on, and makes every optional parameter required.
        tools = tuple(tool.but(extra={"strict": False}) for tool in conversation.tools)
        conversation = conversation.but(messages=tuple(map(_fitted, conversation.messages)), tools=tools)
        data: Json = {"input": []} | ResponsesRequest.codec.write(conversation)
        if conversation.settings.effort not in (None, "none"):
            data["reasoning"] |= {"summary": "auto"}
        # Nothing could name a stored reply, so the reasoning has to travel with the conversation.
        return data | {"store": False, "include": ["reasoning.encrypted_content"]}


def _fitted(message: Message) -> Message:
    content = filter(None, map(_fitted_piece, message.content))
    return Message("developer" if message.role == "system" else message.role, tuple(content))


def _fitted_piece(piece: Content) -> Content | None:
    if type(piece) is Media and piece.kind in ("audio", "video"):
        raise Inexpressible(f"it has {piece.kind}")
    if type(piece) is Media:
        return named(piece)
    if type(piece) is ToolResult and (piece.is_error or len(piece.content) != 1 or type(piece.content[0]) is Media):
        media = [_fitted_piece(one) or one for one in piece.content if type(one) is Media]
        text = error_text(piece, joined(piece.content))
        return ToolResult(piece.call_id, (TextContent(text), *media) if text else tuple(media))
    if type(piece) is Reasoning and not piece.signature:
        if piece.is_block:  # a summary of reasoning that the provider did not hand over
            return None
        id = "rs_" + blake2s(piece.text.encode(errors="replace"), digest_size=12).hexdigest()
        return piece.but(item_id=id, extra={"summary": [], "content": [{"type": "reasoning_text", "text": piece.text}]})
    return piece
