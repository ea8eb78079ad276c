"""Reads a Responses request into a conversation, and writes one back.

The items that the model wrote in one go are read as one message, with a piece for each.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from streamward.wire.codec import take
from streamward.wire.common_codec import (
    COMMON_SETTINGS,
    CommonCodec,
    as_text_arguments,
    located,
    tool_fields,
    unknown_message,
    untyped,
    url_of,
    with_openai_choice,
)
from streamward.wire.conversation import (
    Content,
    Media,
    Message,
    OutputFormat,
    Reasoning,
    TextContent,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
)
from streamward.wire.fields import drop, filled, get, put, without
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str

_SMALLEST_LIMIT = 16


class ResponsesCodec(CommonCodec):
    dialect = "responses"
    messages_key = "input"
    text_type = "input_text"
    default_settings: ClassVar = {"store": True}
    setting_paths = COMMON_SETTINGS | {
        "max_tokens": ("max_output_tokens",),
        "effort": ("reasoning.effort", "reasoning_effort"),
        "verbosity": ("text.verbosity",),
        "store": ("store",),
        "previous_reply": ("previous_response_id",),
        "user": ("user",),
        "cache_key": ("prompt_cache_key",),
    }

    def items(self, body: Json) -> list[Any]:
        given = body.get("input")
        return given if isinstance(given, list) else [{"role": "user", "content": given}] if given else []

    def loaded_tools(self, body: Json) -> Iterator[Tool]:
        yield from super().loaded_tools(body)
        if body.get("prompt"):  # a stored prompt may have tools of its own
            yield Tool("", "builtin", brings_others=True)

    def is_partial(self, body: Json) -> bool:
        referred = (item for item in as_dicts(body.get("input")) if is_reference(item) and not _is_reasoning(item))
        return bool(body.get("previous_response_id") or body.get("conversation") or any(True for _ in referred))

    def read_system(self, body: Json) -> tuple[Content, ...]:
        return self.take_content({"instructions": body.get("instructions") or None}, "instructions")

    def read_messages(self, body: Json) -> Iterator[Message]:
        run: list[Content] = []
        sources: list[Json] = []
        for item in self.items(body):
            piece = self._read_output(item) if isinstance(item, dict) else None
            speaks_after_a_call = run and isinstance(run[-1], ToolCall) and isinstance(piece, TextContent | Reasoning)
            if run and (piece is None or speaks_after_a_call):
                yield Message("assistant", tuple(run), source=tuple(sources))
                run, sources = [], []
            if piece:
                run.append(piece)
                sources.append(item)
            else:
                yield self._read_input(item)
        if run:
            yield Message("assistant", tuple(run), source=tuple(sources))

    def _read_output(self, item: Json) -> Content | None:
        """Read an item that the model wrote, or give None for any other."""
        kind, rest = as_str(item.get("type")), dict(item)
        known: Json = {"source": item, "extra": rest, "item_id": (item_id := take(rest, "id"))}
        if kind in ("function_call", "custom_tool_call"):
            key = "arguments" if kind == "function_call" else "input"
            arguments = None if rest.get(key) is None else rest.pop(key)
            names = take(rest, "call_id"), take(rest, "name")
            return ToolCall(*names, arguments, take(rest, "namespace"), kind == "custom_tool_call", **known)
        if _is_reasoning(item):
            return Reasoning(_thought_in(item), take(rest, "encrypted_content"), **known)
        if item.get("role") == "assistant":
            content = self.take_content(dict(item), "content")
            if not all(isinstance(piece, TextContent) for piece in content):
                return Unknown("message", item)
            is_block = not isinstance(item.get("content"), str)
            return TextContent(
                _text_in(item["content"]) if is_block and content else take(rest, "content"), is_block, **known
            )
        return (
            None if "role" in item or kind.endswith(("_output", "_response")) else Unknown(kind, item, item_id=item_id)
        )

    def _read_input(self, item: Any) -> Message:
        kind = as_dict(item).get("type")
        if kind in ("function_call_output", "custom_tool_call_output"):
            rest = dict(item)
            content, call_id, item_id = self.take_content(rest, "output"), take(rest, "call_id"), take(rest, "id")
            is_free_form = kind == "custom_tool_call_output"
            result = ToolResult(call_id, content, is_free_form=is_free_form, source=item, extra=rest, item_id=item_id)
            return Message("tool", (result,), source=(item,))
        if kind not in ("message", None):
            return unknown_message(item, "other" if "role" in item else "tool")
        return self.read_message(item)

    def with_messages(self, body: Json, system: Sequence[Content], messages: Sequence[Message]) -> Json:
        text = "\n\n".join(piece.text for piece in system if isinstance(piece, TextContent))
        if text != "\n\n".join(piece.text for piece in self.read_system(body) if isinstance(piece, TextContent)):
            body = without(body, "instructions") | filled(instructions=text)
        return self.with_items(body, messages)

    def write_message(self, message: Message) -> Iterator[Any]:
        if message.role in ("assistant", "tool", "other"):
            yield from map(self._write_item, message.content)
            return
        results = message.all(ToolResult)
        yield from map(self._write_item, results)
        if (said := [piece for piece in message.content if not isinstance(piece, ToolResult)]) or not results:
            yield self.write_spoken(message, message.role, said)

    def _write_item(self, piece: Content) -> Any:
        if isinstance(piece, Unknown):
            return piece.value
        if isinstance(piece.source, dict) and (not isinstance(piece, TextContent) or "role" in piece.source):
            return piece.source
        known = piece.extra | filled(id=piece.item_id)
        match piece:
            case ToolCall():
                kind, key = ("custom_tool_call", "input") if piece.is_free_form else ("function_call", "arguments")
                arguments = {} if piece.arguments is None else {key: as_text_arguments(piece.arguments)}
                named = filled(call_id=piece.id, name=piece.name, namespace=piece.namespace)
                return {"type": kind} | known | named | arguments
            case ToolResult():
                kind = "custom_tool_call_output" if piece.is_free_form else "function_call_output"
                output = {"output": self.write_content(piece.content)} if piece.content else {}
                return {"type": kind, "output": ""} | known | filled(call_id=piece.call_id) | output
            case Reasoning():
                summary = [{"type": "summary_text", "text": piece.text}] if piece.text else []
                is_as_read = piece.extra and _thought_in(piece.extra) == piece.text
                said = {} if is_as_read else {"summary": summary}
                return {"type": "reasoning"} | known | said | filled(encrypted_content=piece.signature)
            case TextContent():
                is_as_read = "content" in known and _text_in(known["content"]) == piece.text
                return {"role": "assistant"} | known | ({} if is_as_read else {"content": piece.text})
        return {"role": "user", "content": [self.write_block(piece)]}  # the API has no media from the assistant

    def read_other_block(self, kind: str, rest: Json, known: Json) -> Content | None:
        if kind == "input_image":
            return Media("image", **located(take(rest, "image_url")), file_id=take(rest, "file_id"), **known)
        if kind != "input_file":
            return None
        where = located(rest.pop("file_data")) if "data" in located(as_str(rest.get("file_data"))) else {}
        named: Json = {
            "file_id": take(rest, "file_id"),
            "filename": take(rest, "filename"),
            "url": take(rest, "file_url"),
        }
        return Media("document", **where, **named, **known)

    def write_other_block(self, piece: Content) -> Json:
        assert isinstance(piece, Media)
        if piece.kind == "image":
            return {"type": "input_image"} | untyped(piece) | filled(image_url=url_of(piece), file_id=piece.file_id)
        where = filled(file_data=piece.data and url_of(piece), file_url=piece.url, file_id=piece.file_id)
        return {"type": "input_file"} | untyped(piece) | where | filled(filename=piece.filename)

    def write_tool(self, tool: Tool) -> Json:
        kind = tool.builtin or ("custom" if tool.kind == "free_form" else tool.kind)
        members = [member.source or self.write_tool(member) for member in tool.members]
        return (
            {"type": kind} | untyped(tool) | tool_fields(tool) | filled(defer_loading=tool.is_deferred, tools=members)
        )

    def with_tool_choice(self, body: Json, choice: ToolChoice) -> Json:
        named = [{"type": "function", "name": name} for name in choice.names]
        allowed = {"type": "allowed_tools", "mode": choice.mode or "auto", "tools": named}
        return with_openai_choice(body, choice, named, allowed)

    def read_output(self, body: Json) -> OutputFormat | None:
        asked = as_dict(get(body, "text.format"))
        if (kind := asked.get("type")) in (None, "text"):
            return None
        if kind != "json_schema":
            return OutputFormat("json" if kind == "json_object" else "other")
        return OutputFormat(
            "schema", as_dict(asked.get("schema")), as_str(asked.get("name")), asked.get("strict") is True
        )

    def with_output(self, body: Json, output: OutputFormat | None) -> Json:
        if not output or output.kind == "other":
            return drop(body, "text.format")
        schema = {"type": "json_schema", "name": output.name or "response", "schema": output.schema}
        asked = schema | {"strict": output.is_strict} if output.kind == "schema" else {"type": "json_object"}
        return put(body, "text.format", asked)

    def with_settings(self, body: Json, **changes: Any) -> Json:
        if changes.get("max_tokens"):
            changes["max_tokens"] = max(changes["max_tokens"], _SMALLEST_LIMIT)
        return super().with_settings(body, **changes)


def is_reference(item: Json) -> bool:
    """Whether an item only names a stored one."""
    return item.get("type") in ("item_reference", None) and "role" not in item


def _is_reasoning(item: Json) -> bool:
    kind = item.get("type")
    return kind == "reasoning" or (kind == "item_reference" and as_str(item.get("id")).startswith("rs_"))


def _text_in(parts: Any, between: str = "") -> str:
    return between.join(as_str(part.get("text")) for part in as_dicts(parts))


def _thought_in(item: Json) -> str:
    return _text_in(item.get("content"), "\n\n") or _text_in(item.get("summary"), "\n\n")
