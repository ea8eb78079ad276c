"""What the requests of Chat Completions, Responses and Messages spell alike: content blocks, tools and settings."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal

from streamward.wire.codec import Codec, take, take_flag, take_objects
from streamward.wire.common_fields import COMMON_FIELDS
from streamward.wire.conversation import Content, Media, Message, Piece, TextContent, Tool, ToolChoice, Unknown
from streamward.wire.fields import drop, filled, get, put, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, is_filled

#: Servers take each other's fields, so every dialect reads these, and adds its own.
COMMON_SETTINGS = {
    "model": ("model",),
    "streamed": ("stream",),
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "top_k": ("top_k",),
    "seed": ("seed",),
    "presence_penalty": ("presence_penalty",),
    "frequency_penalty": ("frequency_penalty",),
    "thinking": ("thinking.type",),
    "thinking_budget": ("thinking.budget_tokens",),
}
_SAY_NOTHING = frozenset((*COMMON_FIELDS.notes, "type"))
_TEXT_TYPES = ("text", "input_text", "output_text")
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,")
# Anthropic defines these tools and their schemas, but the client runs them.
_PREDEFINED = ("bash_", "text_editor_", "computer_", "memory_")
# Builtin tools with no name, which bring no further tools with them.
_SELF_CONTAINED = ("web_search", "file_search", "code_interpreter", "image_generation", "local_shell", "apply_patch")
_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    **dict.fromkeys(("required", "any", "tool", "function", "custom"), "required"),
}


class CommonCodec(Codec):
    fields = COMMON_FIELDS
    messages_key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"

    # Messages

    @abstractmethod
    def write_message(self, message: Message) -> Iterator[Any]:
        """Yield the items for a message that has no source."""

    @abstractmethod
    def read_other_block(self, kind: str, rest: Json, known: Json) -> Content | None:
        """Read a block that is not text, or give None. `known` holds the fields that every `Piece` has."""

    @abstractmethod
    def write_other_block(self, piece: Content) -> Json: ...

    def items(self, body: Json) -> list[Any]:
        given = body.get(self.messages_key)
        return given if isinstance(given, list) else []

    def read_backwards(self, body: Json) -> Iterator[Message]:
        """Yield each item as a message of its own, even where `read_messages` would join it to its neighbours."""
        for item in reversed(self.items(body)):
            yield from self.read_messages({self.messages_key: [item]})

    def with_items(self, body: Json, messages: Iterable[Message]) -> Json:
        items = [item for message in messages for item in message.source or self.write_message(message)]
        return body if items == self.items(body) else body | {self.messages_key: items}

    def read_message(self, item: Any) -> Message:
        """Read a message that has only a role and content."""
        if not isinstance(item, dict):
            return unknown_message(item)
        rest = dict(item)
        return message_of(item, rest, self.take_content(rest, "content"))

    def take_content(self, rest: Json, key: str) -> tuple[Content, ...]:
        """Remove and read a field that holds a string or a list of blocks. Null and an empty list stay."""
        content = rest.get(key)
        if content is None or content == []:
            return ()
        del rest[key]
        if isinstance(content, list):
            return tuple(map(self.read_block, content))
        return (TextContent(content if isinstance(content, str) else dumps(content).decode(), source=content),)

    def read_block(self, block: Any) -> Content:
        if not isinstance(block, dict):
            return Unknown("", block)
        rest, kind = dict(block), as_str(block.get("type"))
        known: Json = {"source": block, "extra": rest, "cache_mark": take_cache_mark(rest)}
        if kind in _TEXT_TYPES and isinstance(block.get("text"), str):
            return TextContent(rest.pop("text"), True, **known)
        return self.read_other_block(kind, rest, known) or Unknown(kind, block)

    def write_content(self, content: Sequence[Content]) -> Any:
        """Write a string if no piece is a block, and otherwise a list."""
        bare = [piece for piece in content if isinstance(piece, TextContent) and not piece.is_block]
        if len(bare) < len(content) or any(piece.cache_mark for piece in bare):
            return [self.write_block(piece) for piece in content]
        return bare[0].source if len(bare) == 1 and bare[0].source is not None else "\n\n".join(p.text for p in bare)

    def write_block(self, piece: Content) -> Any:
        if isinstance(piece, Unknown):
            return piece.value
        if isinstance(piece, TextContent):
            if piece.is_block and piece.source is not None:
                return piece.source
            return {"type": self.text_type, "text": piece.text} | untyped(piece)
        return piece.source or self.write_other_block(piece)

    def write_spoken(self, message: Message, role: str, content: Sequence[Content]) -> Json:
        """Write a message's role, content and further fields."""
        said = {"content": self.write_content(content)} if content else {}
        named = filled(role=role, name=message.name, id=message.item_id)
        return filled(role=role) | {"content": ""} | untyped(message) | said | named

    # Tools

    @abstractmethod
    def write_tool(self, tool: Tool) -> Json:
        """Write a tool that has no source."""

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        return tuple(map(read_tool, as_dicts(body.get("tools"))))

    def with_tools(self, body: Json, tools: Sequence[Tool]) -> Json:
        written = [tool.source or self.write_tool(tool) for tool in tools]
        if written == as_dicts(body.get("tools")):
            return body
        return body | {"tools": written} if written else without(body, "tools")

    def tool_named(self, body: Json, name: str) -> Tool | None:
        return listed_tool(body, name)

    def loaded_tools(self, body: Json) -> Iterator[Tool]:
        lists = [body.get("functions"), *(item.get("tools") for item in as_dicts(self.items(body)))]
        return (read_tool(entry) for entries in lists for entry in as_dicts(entries))

    def read_tool_choice(self, body: Json) -> ToolChoice:
        given = body.get("tool_choice")
        choice = as_dict(given)
        allowed = as_dict(choice.get("allowed_tools")) or choice
        mode = _MODES.get(as_str(allowed.get("mode") or choice.get("type") or given))
        names = filter(
            None, (as_str(_described(one).get("name")) for one in as_dicts(allowed.get("tools")) or [choice])
        )
        one_only, parallel = choice.get("disable_parallel_tool_use"), body.get("parallel_tool_calls")
        parallel = not one_only if isinstance(one_only, bool) else parallel if isinstance(parallel, bool) else None
        return ToolChoice(mode, tuple(names), parallel)

    # Settings

    def with_settings(self, body: Json, **changes: Any) -> Json:
        if "streamed" in changes and not changes["streamed"]:
            del changes["streamed"]
            body = drop(drop(body, "stream"), "stream_options")
        if "thinking" in changes and changes["thinking"] in (None, "disabled"):
            body = self.without_field(body, "thinking")
            changes.pop("thinking_budget", None)
        return super().with_settings(body, **changes)

    def asks_nothing(self, path: str, value: Any) -> bool:
        if path == "context_management":
            return bool(as_dict(value)) and all(map(_clears_thinking, as_dicts(value.get("edits"))))
        return super().asks_nothing(path, value)

    def without_field(self, body: Json, path: str) -> Json:
        # Anthropic refuses an edit that clears thinking when there is none.
        edits = as_dicts(get(body, "context_management.edits"))
        if path == "thinking" and any(map(_clears_thinking, edits)):
            kept = [edit for edit in edits if not _clears_thinking(edit)]
            body = put(body, "context_management.edits", kept) if kept else drop(body, "context_management.edits")
        return drop(body, path)


def _clears_thinking(edit: Json) -> bool:
    return as_str(edit.get("type")).startswith("clear_thinking")


def message_of(item: Json, rest: Json, content: tuple[Content, ...]) -> Message:
    """Finish reading a message. `rest` holds those fields of `item` that its content has not taken."""
    role, name, item_id, mark = take(rest, "role"), take(rest, "name"), take(rest, "id"), take_cache_mark(rest)
    unread = [key for key, value in rest.items() if key not in _SAY_NOTHING and _may_say_something(value)]
    if role != "assistant" and item.get("content") is None:
        unread.append("content")
    return Message(role, content, name, tuple(unread), source=(item,), extra=rest, cache_mark=mark, item_id=item_id)


def _may_say_something(value: Any) -> bool:
    return is_filled(value) and type(value) not in (int, float)


def unknown_message(item: Any, role: str = "other") -> Message:
    return Message(role, (Unknown(as_str(as_dict(item).get("type")), item),), source=(item,))


def take_cache_mark(rest: Json) -> Json | None:
    return rest.pop("cache_control") if rest.get("cache_control") and type(rest["cache_control"]) is dict else None


def untyped(piece: Piece) -> Json:
    """Return a piece's extra fields, with its cache mark."""
    return piece.extra | {"cache_control": piece.cache_mark} if piece.cache_mark else piece.extra


def read_tool(entry: Json) -> Tool:
    """Read a tool in the form of any of the three APIs. Its `extra` keeps the nesting that it had."""
    rest, kind = dict(entry), as_str(entry.get("type"))
    known: Json = {"source": entry, "extra": rest, "cache_mark": take_cache_mark(rest)}
    fields, is_deferred = rest, take_flag(rest, "defer_loading")
    for key in ("function", "custom"):
        if isinstance(rest.get(key), dict):
            fields = rest[key] = dict(rest[key])
    name, description = take(fields, "name"), take(fields, "description")
    if "tools" in entry:
        members = tuple(map(read_tool, take_objects(rest, "tools")))
        return Tool(name, "namespace", description, members=members, takes_plain_calls=False, **known)
    known |= {"is_deferred": is_deferred}
    if kind in ("", "function") or "input_schema" in entry:
        key = "input_schema" if "input_schema" in entry else "parameters"
        schema = None if fields.get(key) is None else fields.pop(key)
        return Tool(name, "function", description, schema, take_flag(fields, "strict"), brings_others=not name, **known)
    if kind == "custom":
        return Tool(name, "free_form", description, takes_plain_calls=False, **known)
    is_plain, brings_others = kind.startswith(_PREDEFINED), not (name or kind.startswith(_SELF_CONTAINED))
    return Tool(
        name, "builtin", description, builtin=kind, takes_plain_calls=is_plain, brings_others=brings_others, **known
    )


def listed_tool(body: Json, name: str) -> Tool | None:
    """Read only the tool of this name. Give None if there is none, or if a namespace may have another of that name."""
    entries = as_dicts(body.get("tools"))
    for entry in () if any("tools" in entry for entry in entries) else entries:
        if (entry.get("name") or as_dict(entry.get("function")).get("name")) == name:
            return read_tool(entry)
    return None


def tool_fields(tool: Tool, schema_key: str = "parameters") -> Json:
    """Return the typed fields of a tool, which every dialect spells alike but for its schema."""
    schema = {} if tool.schema is None else {schema_key: tool.schema}
    return filled(name=tool.name, description=tool.description) | schema | filled(strict=tool.is_strict)


def _described(entry: Json) -> Json:
    return as_dict(entry.get("function")) or as_dict(entry.get("custom")) or entry


def located(url: str) -> Json:
    """Return the fields of `Media` for a URL, which may hold the data itself."""
    found = _DATA_URL.match(url)
    return {"media_type": found[1], "data": url[found.end() :]} if found and found.end() < len(url) else {"url": url}


def url_of(media: Media) -> str:
    return f"data:{media.media_type};base64,{media.data}" if media.data else media.url


def as_text_arguments(arguments: Any) -> Any:
    return dumps(arguments).decode() if isinstance(arguments, dict) else arguments


def with_openai_choice(body: Json, choice: ToolChoice, named: list[Json], allowed: Json) -> Json:
    """Write a tool choice as OpenAI's two APIs do. `named` refers to each of its tools, and `allowed` lists them."""
    body = without(body, "tool_choice", "parallel_tool_calls")
    if named:
        body["tool_choice"] = named[0] if len(named) == 1 and choice.mode == "required" else allowed
    elif choice.mode:
        body["tool_choice"] = choice.mode
    return body if choice.parallel is None else body | {"parallel_tool_calls": choice.parallel}
