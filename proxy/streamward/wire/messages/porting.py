"""What translation needs to know of Messages, as the client's API and as the target's."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from streamward.wire.common_codec import read_tool
from streamward.wire.conversation import (
    Content,
    Conversation,
    Media,
    Message,
    Reasoning,
    TextContent,
    Tool,
    ToolCall,
    ToolResult,
    Unknown,
)
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, is_json, loads
from streamward.wire.messages.request import MessagesRequest
from streamward.wire.porting import (
    ONE_OBJECT,
    Exporter,
    Importer,
    Inexpressible,
    LeftOut,
    effort_of,
    in_users_voice,
    label,
)
from streamward.wire.request import Request
from streamward.wire.schemas import closed, has_free_keys, unbounded

# Claude Code's first system block is a note to Anthropic. It differs between conversations, and would spoil a cache.
_BILLING_NOTE = "x-anthropic-billing-header:"
# The API demands a limit. A model that allows less says so, and a mend then lowers it.
_DEFAULT_LIMIT = 32_000
_FITTING = "Answer with JSON that fits this schema, and nothing else: "


class MessagesExporter(Exporter):
    known_fields = frozenset(("messages", "system", "tools", "tool_choice", "output_format"))

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        conversation = request.conversation
        if request.data.get("mcp_servers") or request.data.get("container"):
            raise Inexpressible("it relies on an MCP server or a container that the provider runs")
        if predefined := [tool for tool in conversation.tools if tool.kind == "builtin" and tool.takes_plain_calls]:
            raise Inexpressible(
                f"it offers `{label(predefined[0].builtin)}`, a tool that only Claude knows how to call"
            )
        tools = _Tools(conversation.tools)
        messages: list[Message] = []
        for message in conversation.messages:
            if not _needs_typing(message.content):
                messages.append(message)
                continue
            if summary := _summary_in(message):  # the API ignores all that came before it
                messages = [Message.saying("user", summary)]
            messages.append(message.but(content=tuple(_typed(message.content, tools))))
        system = [piece for piece in conversation.system if not getattr(piece, "text", "").startswith(_BILLING_NOTE)]
        return conversation.but(messages=tuple(messages), system=tuple(system), tools=tuple(tools.offered()))


class _Tools:
    """Follows the tools that a conversation loads and removes."""

    def __init__(self, declared: tuple[Tool, ...]) -> None:
        self._declared = declared
        self._loaded: dict[str, Tool] = {}
        self._removed: set[str] = set()

    def load(self, name: str, definition: Json | None = None) -> None:
        self._removed.discard(name)
        deferred = (tool for tool in self._declared if tool.name == name and tool.is_deferred)
        if tool := read_tool(definition) if definition else next(deferred, None):
            self._loaded[name] = tool.but(is_deferred=False)

    def remove(self, name: str) -> None:
        self._removed.add(name)

    def offered(self) -> Iterator[Tool]:
        """Loaded tools come last, in the order of loading, so that the list changes only at its end."""
        declared = (tool for tool in self._declared if tool.name not in self._loaded)
        return (tool for tool in (*declared, *self._loaded.values()) if tool.name not in self._removed)


def _needs_typing(content: tuple[Content, ...]) -> bool:
    for piece in content:
        if type(piece) in (Unknown, Media) or (type(piece) is ToolResult and _needs_typing(piece.content)):
            return True
    return False


def _summary_in(message: Message) -> str:
    blocks = (piece.value for piece in message.content if type(piece) is Unknown and piece.kind == "compaction")
    return next((as_str(block.get("content")) for block in blocks), "")


def _typed(content: tuple[Content, ...], tools: _Tools) -> Iterator[Content]:
    for piece in content:
        if type(piece) is Unknown:
            yield from _understood(piece, as_dict(piece.value), tools)
        elif type(piece) is ToolResult:
            yield piece.but(content=tuple(_typed(piece.content, tools)))
        elif type(piece) is Media and (context := as_str(piece.extra.get("context"))):
            yield from (TextContent(context), piece)
        else:
            yield piece


def _understood(piece: Unknown, block: Json, tools: _Tools) -> Iterator[Content]:
    source, tool = as_dict(block.get("source")), as_dict(block.get("tool"))
    definition = as_dict(tool.get("definition"))
    name = as_str(block.get("tool_name") or tool.get("name") or definition.get("name"))
    if piece.kind in ("tool_reference", "tool_addition") and name:
        tools.load(name, definition)
        yield TextContent(f"The tool {name} is now available.")
    elif piece.kind == "tool_removal" and name:
        tools.remove(name)
        yield TextContent(f"The tool {name} is no longer available.")
    elif piece.kind == "search_result" or (piece.kind == "document" and source.get("type") in ("text", "content")):
        said = (
            block.get("title"),
            block.get("source"),
            block.get("context"),
            source.get("data"),
            source.get("content"),
        )
        yield TextContent("\n".join(filter(None, map(as_str, said))))
        inner = as_dicts(block.get("content") or source.get("content"))
        yield from map(MessagesRequest.codec.read_block, inner)
    elif piece.kind != "compaction":
        yield piece


class MessagesImporter(Importer):
    has_cache_marks = has_prefill = True
    settings = frozenset(
        ("model", "streamed", "max_tokens", "stop", "temperature", "top_p", "top_k", "cache_key")
    ).union(("thinking", "thinking_budget", "effort"))

    def stops_taken(self, stops: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(str.strip, stops))

    def written(self, conversation: Conversation, left_out: LeftOut) -> Json:
        system = [piece.but(is_block=True) for piece in conversation.system]
        messages = list(map(_fitted, conversation.messages))
        if not messages:  # the API demands one
            messages, system = [Message("user", tuple(system))], []
        tools = tuple(
            tool.but(schema=_without_bounds(tool.schema, left_out)) if tool.is_strict else tool
            for tool in conversation.tools
        )
        output = conversation.output
        if (schema := output and output.schema) and has_free_keys(schema):
            left_out.note("strict")
            output, system = None, [*system, TextContent(_FITTING + dumps(schema).decode(), True)]
        elif output and schema:
            output = replace(output, schema=closed(_without_bounds(schema, left_out)))
        elif output:  # the API has no JSON without a schema
            left_out.note("json_mode")
            output, system = None, [*system, ONE_OBJECT.but(is_block=True)]
        fitted = conversation.but(messages=tuple(messages), system=tuple(system), tools=tools, output=output)
        data: Json = {"messages": []} | MessagesRequest.codec.write(_with_fitting_settings(fitted, left_out))
        # OpenAI caches every prompt, so an agent written for it sets no marks, and would pay ten times as much.
        is_agent = conversation.tools or conversation.settings.cache_key
        return data | {"cache_control": {"type": "ephemeral"}} if is_agent and not _has_marks(fitted) else data


def _without_bounds(schema: Json, left_out: LeftOut) -> Json:
    if (plain := unbounded(schema)) != schema:
        left_out.note("bounds")
    return plain


def _with_fitting_settings(conversation: Conversation, left_out: LeftOut) -> Conversation:
    settings, effort = conversation.settings, effort_of(conversation)
    changes: dict[str, Any] = {"max_tokens": settings.max_tokens or _DEFAULT_LIMIT, "effort": None, "thinking": None}
    changes["thinking_budget"] = None
    if effort not in (None, "none") and conversation.tool_choice.mode == "required":
        left_out.note("effort")  # a call cannot be demanded of a model that thinks
    elif effort not in (None, "none"):
        changes |= {"thinking": "adaptive", "effort": {"minimal": "low", "xhigh": "high"}.get(effort, effort)}
        tuning = [name for name in ("temperature", "top_p", "top_k") if getattr(settings, name) is not None]
        left_out.note(*tuning)  # nor can it be tuned
        return conversation.with_settings(**changes, **dict.fromkeys(tuning))
    if settings.temperature is not None:
        changes["temperature"] = min(settings.temperature, 1)
    return conversation.with_settings(**changes)


def _has_marks(conversation: Conversation) -> bool:
    pieces = (piece for message in conversation.messages for piece in message.content)
    return any(piece.cache_mark for piece in (*conversation.system, *conversation.tools, *pieces))


def _fitted(message: Message) -> Message:
    message = in_users_voice(message) if message.role == "system" else message
    return Message(message.role, tuple(filter(None, map(_fitted_piece, message.content))))


def _fitted_piece(piece: Content) -> Content | None:
    if type(piece) is TextContent:
        return TextContent(piece.text, True, cache_mark=piece.cache_mark)
    if type(piece) is ToolCall:
        return piece.but(arguments=_as_object(piece.arguments))
    if type(piece) is ToolResult and Media in map(type, piece.content):
        return piece.but(content=tuple(filter(None, map(_fitted_piece, piece.content))))
    if type(piece) is Reasoning:
        return piece.but(extra={"signature": ""} if piece.form == "block" else {}) if piece.is_block else None
    if type(piece) is Media and piece.kind in ("audio", "video"):
        raise Inexpressible(f"it has {piece.kind}")
    return piece.but(filename="") if type(piece) is Media and piece.kind == "image" else piece


def _as_object(arguments: Any) -> Json:
    """The API takes only an object, so what a model once wrote wrongly is kept as a string inside one."""
    value = (
        loads(arguments.encode(errors="surrogatepass"))
        if isinstance(arguments, str) and is_json(arguments)
        else arguments
    )
    return value if isinstance(value, dict) else {"arguments": arguments}
